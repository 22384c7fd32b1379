"""Synthesis of a visible image for a labeled thermal image that has none.

The result need not be photorealistic. After fusion it must perturb the thermal image as a real one does:
with its own clutter, with edges that reinforce or cancel the thermal edges, and with plausible objects.
"""

import math

import cv2
import numpy as np

from efvs_fusion.detection.boxes import Detection, stack_boxes
from efvs_fusion.geometry.homography import get_image_size
from efvs_fusion.training.augmentation import flip_randomly, sample_smooth_noise
from efvs_fusion.training.datasets.image_pairs import apply_agc
from efvs_fusion.training.datasets.scene import Scene

# How often a patch of a real object of the same class is pasted into an object's box.
PASTE_PROBABILITIES = {"person": 0.4, "bicycle": 0.6, "car": 0.8}
DISTRACTOR_COUNT = 3  # Background patches are pasted too, so that paste artifacts do not predict objects.
CANDIDATE_PATCH_COUNT = 40
MIN_PATCH_SIDE_PX = 10
MIN_PATCH_STD_GRAY_LEVELS = 8
MAX_IMAGES_PER_SET = 150

Roi = tuple[slice, slice]  # Rows, columns.


class VisibleImageSynthesizer:
    """Composes visible images from the backgrounds and objects of real, labeled (H, W) uint8 images."""

    def __init__(self, scene_sets: list[list[Scene]]) -> None:
        labeled_images = [
            (scene.visible, scene.objects)
            for scenes in scene_sets
            for scene in scenes[:: math.ceil(len(scenes) / MAX_IMAGES_PER_SET)]
            if scene.visible is not None
        ]
        self._backgrounds = [_blur_objects(image, objects) for image, objects in labeled_images]
        self._patches_by_label: dict[str, list[np.ndarray]] = {label: [] for label in PASTE_PROBABILITIES}
        for image, objects in labeled_images:
            for detection, roi in zip(objects, _list_rois(objects), strict=True):
                if detection.label in PASTE_PROBABILITIES and _is_usable_patch(image[roi]):
                    self._patches_by_label[detection.label].append(image[roi])

    def synthesize_image(
        self, thermal: np.ndarray, objects: list[Detection], rng: np.random.Generator
    ) -> np.ndarray:
        """Return (H, W) uint8 luminance that is aligned with `thermal` and its `objects`."""
        background = self._sample_background(rng)
        image: np.ndarray = cv2.resize(background, get_image_size(thermal)).astype(np.float32)
        mean = float(image.mean())
        image = mean + (image - mean) * rng.uniform(0.4, 1.3)
        illumination = np.clip(mean / 90, 0.3, 1)

        self._paste_distractors(image, illumination, rng)
        self._paste_objects(image, objects, illumination, rng)
        image += illumination * _synthesize_correlated_edges(thermal, rng)
        noise_std = rng.uniform(0, 3)
        image += noise_std * rng.standard_normal(image.shape, np.float32)
        return image.clip(0, 255).astype(np.uint8)

    def _sample_background(self, rng: np.random.Generator) -> np.ndarray:
        image = self._backgrounds[rng.integers(len(self._backgrounds))]
        margins_px = rng.uniform(0, 0.2, 4) * np.repeat(image.shape, 2)
        top, bottom, left, right = margins_px.astype(int)
        return flip_randomly(image[top : -1 - bottom, left : -1 - right], rng)

    def _paste_distractors(self, image: np.ndarray, illumination: float, rng: np.random.Generator) -> None:
        for _ in range(DISTRACTOR_COUNT):
            top_left = rng.uniform(0, 0.8, 2) * get_image_size(image)
            bottom_right = top_left + rng.uniform(15, 130, 2)
            roi = _convert_box_to_roi(np.concatenate([top_left, bottom_right]))
            patch = self._sample_background(rng)[roi]
            if patch.size:
                _blend_patch(image[roi], patch, illumination)

    def _paste_objects(
        self, image: np.ndarray, objects: list[Detection], illumination: float, rng: np.random.Generator
    ) -> None:
        for detection, roi in zip(objects, _list_rois(objects), strict=True):
            region = image[roi]
            patches = self._patches_by_label.get(detection.label)
            if region.size and patches and rng.random() < PASTE_PROBABILITIES[detection.label]:
                patch = _select_similar_patch(patches, region.shape, rng)
                _blend_patch(region, patch, illumination * rng.uniform(0.6, 1.2))


def _convert_box_to_roi(box: np.ndarray) -> Roi:
    left, top, right, bottom = box.round().clip(min=0).astype(int)
    return np.s_[top:bottom, left:right]


def _list_rois(objects: list[Detection]) -> list[Roi]:
    return [_convert_box_to_roi(box) for box in stack_boxes(objects)]


def _is_usable_patch(patch: np.ndarray) -> bool:
    return min(patch.shape) >= MIN_PATCH_SIDE_PX and patch.std() > MIN_PATCH_STD_GRAY_LEVELS


def _blur_objects(image: np.ndarray, objects: list[Detection]) -> np.ndarray:
    """Return the image with its objects blurred beyond recognition, for use as a background."""
    mask: np.ndarray = np.zeros(image.shape, np.float32)
    for roi in _list_rois(objects):
        mask[roi] = 1
    mask = cv2.blur(cv2.dilate(mask, np.ones((11, 11))), (11, 11))
    blurred = cv2.blur(cv2.blur(image, (61, 61)), (61, 61))
    return cv2.blendLinear(blurred, image, mask, 1 - mask)


def _select_similar_patch(
    patches: list[np.ndarray], shape: tuple[int, ...], rng: np.random.Generator
) -> np.ndarray:
    """Return a patch that fits `shape`. Aspect ratio counts most: it separates a car's side from its rear."""
    patches = [patches[index] for index in rng.integers(len(patches), size=CANDIDATE_PATCH_COUNT)]
    log_ratios = np.log(np.array([patch.shape for patch in patches]) / shape)
    aspect_ratio_cost = np.ptp(log_ratios, axis=1)
    upscaling_cost = (-log_ratios.mean(1)).clip(min=0)
    costs = 3 * aspect_ratio_cost + upscaling_cost + rng.random(len(patches))
    return flip_randomly(patches[costs.argmin()], rng)


def _blend_patch(region: np.ndarray, patch: np.ndarray, contrast: float) -> None:
    """Blend `patch` into `region` in place, at the region's brightness and with feathered edges."""
    patch = cv2.resize(patch, get_image_size(region), interpolation=cv2.INTER_AREA).astype(np.float32)
    row_alpha, column_alpha = ((3 * np.hanning(side + 2)[1:-1]).clip(max=1) ** 0.5 for side in region.shape)
    foreground = region.mean() + contrast * (patch - np.median(patch))
    region += np.outer(row_alpha, column_alpha) * (foreground - region)


def _synthesize_correlated_edges(thermal: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a signed image with the thermal edges, slightly shifted and with random tone curves."""
    shift_px = rng.normal(0, 2, 2).round().astype(int)
    shifted = np.roll(apply_agc(thermal), shift_px, (0, 1))
    first_mapping = cv2.LUT(shifted, _sample_tone_curve(rng))
    second_mapping = cv2.LUT(shifted, _sample_tone_curve(rng))
    weight = cv2.resize(sample_smooth_noise(64, 8, rng), get_image_size(thermal))
    return cv2.blendLinear(first_mapping, second_mapping, weight, 1 - weight)


def _sample_tone_curve(rng: np.random.Generator) -> np.ndarray:
    # The mean slope is negative, because warm objects, especially people, are often dark in visible light.
    knots = rng.normal(np.linspace(15, -25, 5), 25)
    return np.interp(np.arange(256), np.linspace(0, 255, len(knots)), knots).astype(np.float32)

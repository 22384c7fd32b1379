"""Finding small bright objects in either camera's image, and restoring their contrast after fusion."""

import cv2
import numpy as np

from efvs_fusion.fusion.tone_mapping import MAX_LEVEL
from efvs_fusion.geometry.homography import Size, get_image_size
from efvs_fusion.utils.jit import compile_kernel

# The median of 5x5 cells is the background of an object that is up to 2.5 cells wide.
FINE_CELL_PX = 3
COARSE_CELL_PX = 15
# By a patch's contrast, how much of that is terrain, which would show as blotches.
PATCH_REJECTION_LUT = np.interp(np.arange(256), (0, 40, 110), (0, 40, 0)).astype(np.float32)
CLUTTER_RAMP_LEVELS = (12, 36)  # Saliency, from that of clutter to that of a target.
TARGET_WEIGHT_LUT = np.interp(np.arange(256), CLUTTER_RAMP_LEVELS, (0, 255)).astype(np.uint8)
MIN_CONTRAST_RATIO = 0.6  # Of a target's contrast in the fused image to its saliency.
HEADROOM_RAMP_LEVELS = (5, 210)  # Thermal saliency, from taking none of the headroom to taking all of it.
HEADROOM_FRACTION_LUT = (255 * np.interp(np.arange(256), HEADROOM_RAMP_LEVELS, (0, 0.9)) ** 0.8).astype(
    np.uint8
)
SURROUND_CELL_PX = 4
WIDE_SURROUND_WEIGHT = 0.05


def compute_saliency(image: np.ndarray, gain: float, reject_patches: bool = False) -> np.ndarray:
    """Return `gain` times each pixel's excess over its local background, as (H, W) uint8.

    The background is dilated, so the bright side of an edge between two large regions has no response.
    Restoring contrast therefore makes no halo along such an edge. With `reject_patches`, a large object of
    low contrast has none either.
    """
    size = get_image_size(image)
    smoothed = cv2.GaussianBlur(image, (3, 3), 0)
    fine = cv2.medianBlur(cv2.resize(smoothed, _divide_size(size, FINE_CELL_PX)), 5)
    coarse = cv2.medianBlur(cv2.resize(fine, _divide_size(size, COARSE_CELL_PX)), 5)
    fine = _dilate(fine)
    coarse = cv2.resize(_dilate(coarse), get_image_size(fine))
    if reject_patches:
        rejected_levels = PATCH_REJECTION_LUT.take(_scale_difference(fine, coarse, gain))
        coarse = cv2.add(coarse, (rejected_levels / np.float32(gain)).astype(coarse.dtype))
    background = cv2.resize(cv2.min(fine, coarse), size)
    foreground = cv2.min(smoothed, image)  # Smoothing rejects noise, but must not widen an object.
    return _scale_difference(foreground, background, gain)


def restore_targets(luminance: np.ndarray, saliency: np.ndarray, thermal_saliency: np.ndarray) -> np.ndarray:
    """Return (H, W) uint8 `luminance` with its targets raised toward MAX_LEVEL.

    First, whatever is salient in either camera gets a minimum contrast against its surround, which undoes any
    cancellation. Then a warm target takes a part of the remaining headroom, so it shows even on a highlight.
    """
    weights = cv2.LUT(saliency, TARGET_WEIGHT_LUT)
    surround = _inpaint_targets(luminance, weights)
    headroom_fractions = cv2.LUT(thermal_saliency, HEADROOM_FRACTION_LUT)
    restored = np.empty(luminance.shape, np.uint8)
    planes = luminance, surround, saliency, weights, headroom_fractions, restored
    _raise_targets(*(plane.ravel() for plane in planes))
    return restored


@compile_kernel
def _raise_targets(
    luminance: np.ndarray,
    surround: np.ndarray,
    saliency: np.ndarray,
    weights: np.ndarray,
    headroom_fractions: np.ndarray,
    output: np.ndarray,
) -> None:
    f32 = np.float32  # Mixing in a Python number would make the loop float64, and half as fast.
    for index in range(len(output)):
        contrast = f32(MIN_CONTRAST_RATIO) * f32(saliency[index])
        headroom = max(f32(MAX_LEVEL) - f32(surround[index]), f32(1))
        floor = f32(surround[index]) + contrast * headroom / np.sqrt(
            contrast * contrast + headroom * headroom
        )
        level = f32(luminance[index])
        level += f32(weights[index]) * f32(1 / 255) * max(floor - level, f32(0))
        level += f32(headroom_fractions[index]) * f32(1 / 255) * max(f32(MAX_LEVEL) - level, f32(0))
        output[index] = np.int32(level + f32(0.5))


def _inpaint_targets(luminance: np.ndarray, target_weights: np.ndarray) -> np.ndarray:
    """Return the local mean of the pixels that are not targets, by normalized convolution at two scales."""
    size = get_image_size(luminance)
    grid_size = _divide_size(size, SURROUND_CELL_PX)
    values = cv2.resize(luminance, grid_size).astype(np.float32)
    weights = (256 - cv2.resize(_dilate(target_weights), grid_size).astype(np.float32)) ** 2
    weighted_sum, weight_sum = (
        cv2.blur(plane, (3, 3)) + WIDE_SURROUND_WEIGHT * cv2.blur(plane, (21, 21))
        for plane in (values * weights, weights)
    )
    return cv2.resize(cv2.convertScaleAbs(weighted_sum / weight_sum), size)


def _scale_difference(image: np.ndarray, background: np.ndarray, gain: float) -> np.ndarray:
    return cv2.addWeighted(image, gain, background, -gain, 0, dtype=cv2.CV_8U)


def _dilate(image: np.ndarray) -> np.ndarray:
    return cv2.dilate(image, np.ones((3, 3), np.uint8))


def _divide_size(size: Size, divisor: int) -> Size:
    return max(round(size[0] / divisor), 1), max(round(size[1] / divisor), 1)

"""Reading the detector's scenes from a directory of images and labels, or from a recording."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from efvs_fusion.config import Config
from efvs_fusion.detection.boxes import Detection, transform_detections
from efvs_fusion.detection.builtin_backend import BuiltinBackend
from efvs_fusion.detection.network_input import MIN_LONG_SIDE_PX, resize_image
from efvs_fusion.errors import InputError
from efvs_fusion.fusion.warping import ThermalWarp
from efvs_fusion.geometry.alignment import Alignment
from efvs_fusion.geometry.homography import Size, compute_scale, get_image_size
from efvs_fusion.io.labeled_images import LabeledImages
from efvs_fusion.io.labels import IGNORE_LABEL
from efvs_fusion.pipeline.aligned_pairs import crop_aligned_pair, find_overlap_box
from efvs_fusion.pipeline.image_pair import ImagePairPipeline
from efvs_fusion.sensors.encodings import compute_luminance
from efvs_fusion.training.datasets.image_pairs import convert_thermal_to_uint8
from efvs_fusion.training.datasets.pseudo_labels import generate_pseudo_labels
from efvs_fusion.training.datasets.recording import extract_aligned_pairs
from efvs_fusion.training.datasets.scene import Scene, SceneSource

log = logging.getLogger(__name__)


class SceneReader:
    """Returns scenes at the scale at which the detector runs. The shipped detector labels unlabeled ones."""

    def __init__(self, config: Config, align: bool) -> None:
        """With `align`, each pair is registered. Otherwise its two images must show the same view."""
        self._config = config
        self._pipeline = ImagePairPipeline(config) if align else None

    def read_directory(self, images: LabeledImages) -> list[Scene]:
        scenes = list(
            tqdm(self._read_scenes(images), images.directory.name, len(images.stems), mininterval=5)
        )
        if skipped_count := len(images.stems) - len(scenes):
            problem = (
                f"{images.directory}: registration failed on {skipped_count} of {len(images.stems)} pairs"
            )
            if not scenes:
                raise InputError(problem)
            log.warning("%s, which are skipped", problem)
        return scenes

    def read_recording(self, path: Path, topics: dict[str, str]) -> list[Scene]:
        pairs = extract_aligned_pairs(path, topics, self._config)
        return [self._make_scene(pair[..., 0].copy(), pair[..., 1].copy(), None) for pair in pairs]

    def _read_scenes(self, images: LabeledImages) -> Iterator[Scene]:
        for stem in images.stems:
            raw_thermal, bgr = images.read_images(stem)
            thermal = convert_thermal_to_uint8(raw_thermal)
            visible = None if bgr is None else compute_luminance(bgr)
            if self._pipeline and bgr is not None and visible is not None:
                alignment = self._pipeline.register_images([(raw_thermal, bgr)])
                if alignment.trusted:
                    yield self._align_scene(images, stem, thermal, visible, alignment)
                continue
            size = _select_size(get_image_size(thermal if visible is None else visible), max(thermal.shape))
            yield self._make_scene(
                resize_image(thermal, size),
                None if visible is None else resize_image(visible, size),
                images.labels.read_objects(stem, size) if images.labels else None,
            )

    def _align_scene(
        self, images: LabeledImages, stem: str, thermal: np.ndarray, visible: np.ndarray, alignment: Alignment
    ) -> Scene:
        """Return the scene in the visible geometry, cropped to what both cameras see."""
        thermal_size, visible_size = alignment.sizes
        scale = max(compute_scale(thermal_size, alignment.visible_from_thermal), 1)
        size = _select_size(visible_size, max(visible_size) / scale)
        resized_alignment = alignment.resize_visible(size)
        top_left, bottom_right = find_overlap_box(resized_alignment)

        objects = None
        if labels := images.labels:
            if labels.is_for_thermal(*alignment.sizes):
                objects = _warp_objects(
                    labels.read_objects(stem, thermal_size), thermal_size, ThermalWarp(resized_alignment)
                )
            else:
                objects = labels.read_objects(stem, size)
            objects = _crop_objects(objects, top_left, bottom_right - top_left)
        thermal, visible = crop_aligned_pair(thermal, resize_image(visible, size), resized_alignment)
        return self._make_scene(thermal.copy(), visible.copy(), objects)

    def _make_scene(
        self, thermal: np.ndarray, visible: np.ndarray | None, objects: list[Detection] | None
    ) -> Scene:
        if objects is None:
            return Scene(
                SceneSource.PSEUDO_LABELED, thermal, visible, generate_pseudo_labels(self._teacher, thermal)
            )
        return Scene(SceneSource.LABELED, thermal, visible, objects)

    @cached_property
    def _teacher(self) -> BuiltinBackend:
        return BuiltinBackend(self._config.detection)


def _select_size(size: Size, thermal_long_side_px: float) -> Size:
    scale = max(thermal_long_side_px, MIN_LONG_SIDE_PX) / max(size)
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)


def _warp_objects(objects: list[Detection], thermal_size: Size, warp: ThermalWarp) -> list[Detection]:
    """Return thermal objects in the visible geometry. Warping a mask includes every term of the alignment."""
    warped_objects = []
    for detection in objects:
        x0, y0, x1, y1 = np.round(detection.box).clip(min=0).astype(int)
        mask = np.zeros(thermal_size[::-1], np.uint8)
        mask[y0:y1, x0:x1] = 1
        x, y, width, height = cv2.boundingRect(warp.warp_mask(mask))
        if width:
            warped_objects.append(replace(detection, box=(x, y, x + width, y + height)))
    return warped_objects


def _crop_objects(objects: list[Detection], top_left: np.ndarray, size: np.ndarray) -> list[Detection]:
    """Return the objects in a crop's pixels. One whose center is outside it becomes a region to ignore."""
    cropped_objects = []
    for detection in transform_detections(objects, lambda points: points - top_left):
        center = np.reshape(detection.box, (2, 2)).mean(0)
        is_inside = (center >= 0).all() and (center < size).all()
        cropped_objects.append(detection if is_inside else replace(detection, label=IGNORE_LABEL))
    return cropped_objects

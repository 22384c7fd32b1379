"""The stages for single image pairs, with no state between calls. Each loads on first use."""

import logging
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from efvs_fusion.calibration.calibrator import Calibrator
from efvs_fusion.config import Config
from efvs_fusion.detection.detector import Detector
from efvs_fusion.errors import InputError
from efvs_fusion.fusion.fuser import Fuser
from efvs_fusion.geometry.alignment import Alignment
from efvs_fusion.geometry.crop import Crop
from efvs_fusion.geometry.homography import get_image_size
from efvs_fusion.pipeline.stage_cache import StageCache
from efvs_fusion.registration.estimator import AlignmentEstimator
from efvs_fusion.sensors.thermal_layout import find_padding_crop
from efvs_fusion.sensors.types import Frame

log = logging.getLogger(__name__)


class ImagePairPipeline:
    def __init__(self, config: Config, stage_cache: StageCache | None = None) -> None:
        """A pipeline that shares `stage_cache` is valid only until the next one uses it."""
        self._stage_cache = stage_cache or StageCache()
        self._config = config
        self._calibrator = Calibrator(config.calibration)

    def register_images(self, pairs: Sequence[tuple[np.ndarray, np.ndarray]]) -> Alignment:
        """Return the one alignment of (thermal, visible) pairs from one rig, between their own pixels."""
        crop = find_padding_crop(pairs[0][0])
        return self._register_scenes(pairs, crop).undo_thermal_crop(crop)

    def fuse_images(
        self, thermal: np.ndarray, visible: np.ndarray, aligned: bool, name: str = "fuse"
    ) -> np.ndarray:
        """Return the fused BGR image. `aligned` skips registration, and `name` prefixes any warning."""
        crop = find_padding_crop(thermal)
        if aligned or self._config.registration.registration == "aligned":
            alignment = Alignment.from_registered_images(crop, get_image_size(visible))
        else:
            alignment = self._register_scenes([(thermal, visible)], crop)
        return self._fuse_scene(crop.crop_image(thermal), visible, alignment, name)

    def fuse_with_alignment(
        self, thermal: np.ndarray, visible: np.ndarray, alignment: Alignment
    ) -> np.ndarray:
        """Return the fused BGR image, for a result of `register_images`."""
        sizes = get_image_size(thermal), get_image_size(visible)
        if alignment.sizes != sizes:
            raise InputError(
                f"alignment: it is for thermal and visible sizes of {alignment.sizes}, not {sizes}"
            )
        crop = find_padding_crop(thermal)
        return self._fuse_scene(crop.crop_image(thermal), visible, alignment.apply_thermal_crop(crop), "fuse")

    def _fuse_scene(
        self, thermal: np.ndarray, visible: np.ndarray, alignment: Alignment, name: str
    ) -> np.ndarray:
        if not alignment.trusted:
            log.warning("%s: the images do not confirm the alignment; the result may show ghosting", name)
        return self._fuser.fuse_images(thermal, visible, alignment)

    def _register_scenes(self, pairs: Sequence[tuple[np.ndarray, np.ndarray]], crop: Crop) -> Alignment:
        """Return the alignment of the thermal images' `crop`."""
        scene_pairs = [
            (crop.crop_image(thermal) if get_image_size(thermal) == crop.source_size else thermal, visible)
            for thermal, visible in pairs
        ]
        self._calibrator.latest_frames["thermal"] = Frame(0, scene_pairs[0][0], crop=crop)
        prior = self._calibrator.compute_prior_alignment(*map(get_image_size, scene_pairs[0]))
        return self._estimator.register_images(scene_pairs, prior)

    @cached_property
    def detector(self) -> Detector:
        detector = self._stage_cache.get_stage(Detector, self._config.detection)
        detector.validate_classes(detector.config)
        return detector

    @cached_property
    def _estimator(self) -> AlignmentEstimator:
        return self._stage_cache.get_stage(AlignmentEstimator, self._config.registration)

    @cached_property
    def _fuser(self) -> Fuser:
        return self._stage_cache.get_stage(Fuser, self._config.fusion)

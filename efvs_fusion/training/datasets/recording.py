"""Aligned training pairs from a recording of one camera rig."""

import logging
import math
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from efvs_fusion.calibration.calibrator import Calibrator
from efvs_fusion.config import Config
from efvs_fusion.errors import InputError
from efvs_fusion.geometry.alignment import Alignment
from efvs_fusion.geometry.homography import (
    get_image_size,
)
from efvs_fusion.io.factory import open_recording
from efvs_fusion.io.recording import Recording
from efvs_fusion.pipeline.aligned_pairs import crop_aligned_pair, find_overlap_box
from efvs_fusion.registration.estimator import AlignmentEstimator
from efvs_fusion.sensors.encodings import compute_luminance
from efvs_fusion.sensors.frontend import SensorFrontend
from efvs_fusion.sensors.synchronizer import FramePair, FrameSynchronizer
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND
from efvs_fusion.training.datasets.image_pairs import AlignedPair, convert_thermal_to_uint8, limit_image_size

log = logging.getLogger(__name__)

MAX_PAIR_COUNT = 100
POOLED_PAIR_COUNT = 8  # The alignment is estimated from this many of them.
MAX_EXPOSURE_GAP_NS = NANOSECONDS_PER_SECOND // 50  # Over a longer gap, motion misaligns the two images.
SYNCHRONIZER_MAX_AGE_NS = NANOSECONDS_PER_SECOND // 5
MIN_OVERLAP_SIDE_PX = 64

UnalignedPair = tuple[np.ndarray, np.ndarray]  # Thermal as recorded, and visible luminance.


def extract_aligned_pairs(path: Path, topics: dict[str, str], config: Config) -> list[AlignedPair]:
    """Return up to `MAX_PAIR_COUNT` evenly spaced pairs of a bag or directory, cropped to their overlap.

    One alignment is estimated for all of them, so the rig must be rigid.
    """
    # Calibration from motion is never solved here, so tracking features for it would be wasted.
    calibrator = Calibrator(config.calibration.model_copy(update={"self_calibrate": False}))
    pairs = _select_pairs(open_recording(path, topics), calibrator)
    if not pairs:
        max_gap_s = MAX_EXPOSURE_GAP_NS / NANOSECONDS_PER_SECOND
        raise InputError(f"{path}: no thermal frame is within {max_gap_s} s of a visible frame")

    pooled_pairs = pairs[:: math.ceil(len(pairs) / POOLED_PAIR_COUNT)]
    prior = calibrator.compute_prior_alignment(*map(get_image_size, pairs[0]))
    alignment = AlignmentEstimator(config.registration).register_images(pooled_pairs, prior)
    if not alignment.trusted:
        raise InputError(
            f"{path}: registration failed on {len(pooled_pairs)} image pairs, "
            "so the recording cannot be used for training"
        )

    top_left, bottom_right = find_overlap_box(alignment)
    width, height = bottom_right - top_left
    if min(width, height) < MIN_OVERLAP_SIDE_PX:
        raise InputError(
            f"{path}: the two cameras' views overlap in {width}x{height} pixels; "
            f"each side must be at least {MIN_OVERLAP_SIDE_PX}"
        )
    log.info("%s: extracted %d pairs of %dx%d pixels", path, len(pairs), width, height)
    return [_align_pair(pair, alignment) for pair in pairs]


def _select_pairs(recording: Recording, calibrator: Calibrator) -> list[UnalignedPair]:
    """Return the first simultaneous pair in each of `MAX_PAIR_COUNT` equal segments of the recording.

    Pairs whose image sizes differ from those of the first pair are skipped.
    """
    pairs_by_segment: dict[int, UnalignedPair] = {}
    expected_sizes = None
    frame_pairs = _synchronize_frames(recording, calibrator)
    visible_pairs = ((pair.thermal, pair.visible) for pair in frame_pairs if pair.visible)
    for frame_index, (thermal, visible) in enumerate(visible_pairs):
        if thermal is None or abs(thermal.stamp_ns - visible.stamp_ns) > MAX_EXPOSURE_GAP_NS:
            continue
        sizes = (thermal.size, visible.size)
        expected_sizes = expected_sizes or sizes
        segment = min(frame_index * MAX_PAIR_COUNT // max(recording.frame_count, 1), MAX_PAIR_COUNT - 1)
        if segment not in pairs_by_segment and sizes == expected_sizes:
            pairs_by_segment[segment] = (thermal.image, compute_luminance(visible.image))
    return list(pairs_by_segment.values())


def _synchronize_frames(recording: Recording, calibrator: Calibrator) -> Iterator[FramePair]:
    frontend = SensorFrontend(calibrator, FrameSynchronizer(SYNCHRONIZER_MAX_AGE_NS))
    for reading in recording.read_readings():
        yield from frontend.add_reading(reading)
    yield from frontend.flush()


def _align_pair(pair: UnalignedPair, alignment: Alignment) -> AlignedPair:
    thermal, visible = pair
    crops = crop_aligned_pair(convert_thermal_to_uint8(thermal), visible, alignment)
    size = limit_image_size(get_image_size(crops[0]))
    return np.dstack([cv2.resize(crop, size, interpolation=cv2.INTER_AREA) for crop in crops])

"""The registration stage: maintains the alignment, and whether the latest images confirm it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from efvs_fusion.config import RegistrationConfig
from efvs_fusion.geometry.alignment import Alignment
from efvs_fusion.geometry.pyramid import ImagePyramid
from efvs_fusion.geometry.remap import undistort_image
from efvs_fusion.inference.engine import InferenceEngine
from efvs_fusion.registration.matcher_tracker import MatcherTracker
from efvs_fusion.registration.matching import GrayImagePair
from efvs_fusion.registration.prealigned_tracker import PrealignedTracker
from efvs_fusion.registration.time_offset import MIN_CORRECTION_NS, search_time_offset
from efvs_fusion.registration.update_schedule import UpdateSchedule
from efvs_fusion.registration.window_tracker import WindowTracker
from efvs_fusion.sensors.agc import ThermalAgc
from efvs_fusion.sensors.encodings import compute_luminance
from efvs_fusion.sensors.image_motion import RigMotion
from efvs_fusion.sensors.rate_limiter import RateLimiter
from efvs_fusion.sensors.synchronizer import FramePair
from efvs_fusion.sensors.types import Frame

TIME_OFFSET_SEARCH_RATE_HZ = 1
MAX_POOLED_PAIR_COUNT = 32  # More cost time and memory, and add no accuracy.


class AlignmentTracker(Protocol):
    """A registration method."""

    engines: list[InferenceEngine]

    def reset_state(self) -> None:
        """Discard all history."""

    def track_alignment(
        self, images: GrayImagePair, pair: FramePair, previous: Alignment, config: RegistrationConfig
    ) -> Alignment:
        """Return the alignment after a sequence's next pair, whose preprocessed images are `images`.

        `config` holds the current values of the reconfigurable parameters.
        """

    def estimate_alignment(self, image_pairs: Sequence[GrayImagePair], prior: Alignment) -> Alignment:
        """Return one alignment for all pairs. No history is used or changed."""


# By the value of the `registration` parameter. The arguments are `config` and `live`.
TRACKER_CLASSES: dict[str, Callable[[RegistrationConfig, bool], AlignmentTracker]] = {
    "matcher": MatcherTracker,
    "window": WindowTracker,
    "aligned": PrealignedTracker,
}


class AlignmentEstimator:
    """Registers a sequence or single images."""

    def __init__(self, config: RegistrationConfig, live: bool = False) -> None:
        self.config = config
        self.alignment: Alignment | None = None
        self._tracker = TRACKER_CLASSES[config.registration](config, live)
        self._schedule = UpdateSchedule(config.registration_hz)
        self._time_offset_limiter = RateLimiter(TIME_OFFSET_SEARCH_RATE_HZ)
        self._nominal_offset_ns = 0
        self._previous_prior: Alignment | None = None

    @property
    def is_compiling(self) -> bool:
        return any(engine.is_compiling for engine in self._tracker.engines)

    @property
    def measures_time_offset(self) -> bool:
        """Whether to call `update_time_offset`. Input that is already registered is also synchronized."""
        return self.config.registration != "aligned"

    @property
    def time_offset_ns(self) -> int | None:
        """The thermal clock minus the visible clock, if the images have measured it."""
        return self.alignment.time_offset_ns if self.alignment else None

    def restart_sequence(self) -> None:
        """Discard the tracker's history. The homography and the time offset remain as the initial guess."""
        self._tracker.reset_state()
        if self.alignment:
            self.alignment = replace(self.alignment.mark_unconfirmed(), displacement=None)

    def try_schedule_update(self, pair: FramePair) -> bool:
        """Return whether this complete pair is due for an update, and if so, count that as made."""
        assert pair.visible
        return self._schedule.try_schedule_update(pair.visible.stamp_ns, pair.motion)

    def update_alignment(self, pair: FramePair, prior: Alignment) -> Alignment:
        """Update and return `self.alignment`, from a sequence's next pair. It must have both frames."""
        assert pair.thermal
        assert pair.visible
        previous = self._resume_or_reset_tracking(prior)
        images = _preprocess_images(pair.thermal.image, pair.visible.image, prior)
        alignment = self._tracker.track_alignment(images, pair, previous, self.config)
        self.alignment = replace(alignment, stamp_ns=pair.visible.stamp_ns)
        self._schedule.add_update(previous, self.alignment)
        return self.alignment

    def update_time_offset(self, motion: RigMotion, prior: Alignment) -> Alignment | None:
        """Search for the cameras' time offset, if due. Return `self.alignment` if it has a new one."""
        if not (
            motion.thermal_steps
            and motion.visible_steps
            and self._time_offset_limiter.try_acquire(motion.visible_steps[-1].end_ns)
        ):
            return None
        previous = self._resume_or_reset_tracking(prior)
        time_offset_ns = search_time_offset(motion, previous)
        if (
            abs(motion.nominal_offset_ns - motion.current_offset_ns) > MIN_CORRECTION_NS
            and motion.nominal_offset_ns != self._nominal_offset_ns
        ):
            time_offset_ns = motion.nominal_offset_ns  # Calibration has just measured it against the gyro.
        self._nominal_offset_ns = motion.nominal_offset_ns
        if time_offset_ns is None:
            return None
        self.alignment = replace(previous, time_offset_ns=time_offset_ns)
        self.restart_sequence()  # The filter and the field have absorbed a part of the lag.
        return self.alignment

    def register_images(self, pairs: Sequence[tuple[np.ndarray, np.ndarray]], prior: Alignment) -> Alignment:
        """Return one alignment for all (thermal, visible) `pairs`, independently of earlier calls."""
        pairs = pairs[:: math.ceil(len(pairs) / MAX_POOLED_PAIR_COUNT)]
        image_pairs = [_preprocess_images(thermal, visible, prior) for thermal, visible in pairs]
        return self._tracker.estimate_alignment(image_pairs, prior)

    def _resume_or_reset_tracking(self, prior: Alignment) -> Alignment:
        """Return the alignment to update. New image sizes, distortion or extrinsics restart from `prior`."""
        previous_prior = self._previous_prior
        self._previous_prior = prior
        if self.alignment and previous_prior and _is_same_prior(previous_prior, prior):
            return replace(self.alignment, cameras=prior.cameras)
        self._tracker.reset_state()
        self.alignment = replace(prior, time_offset_ns=self.time_offset_ns)
        return self.alignment


def _is_same_prior(previous: Alignment, current: Alignment) -> bool:
    if not previous.has_same_cameras(current):
        return False
    return np.allclose(previous.visible_from_thermal, current.visible_from_thermal)


def _preprocess_images(thermal: np.ndarray, visible: np.ndarray, prior: Alignment) -> GrayImagePair:
    thermal_camera, visible_camera = prior.distorted_cameras
    thermal_gray = ThermalAgc().process_frame(Frame(0, thermal))
    visible_gray = compute_luminance(visible)
    return GrayImagePair(
        thermal=ImagePyramid(undistort_image(thermal_gray, thermal_camera)),
        visible=ImagePyramid(undistort_image(visible_gray, visible_camera)),
    )

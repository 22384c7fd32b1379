"""Targetless calibration: buffers the recent camera and gyro motion, and fits one to the other."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from efvs_fusion.calibration.feature_tracker import CornerCorrespondences, CornerTracker, downsample_frame
from efvs_fusion.calibration.gyro_integration import GyroIntegrator
from efvs_fusion.calibration.initialization import MIN_INTERVALS, search_fit
from efvs_fusion.calibration.optimization import BearingObservations
from efvs_fusion.calibration.validation import (
    AXES,
    MAX_STANDARD_ERRORS,
    CameraCalibrationResult,
    RigCalibrationResult,
    check_excitation,
    validate_fit,
)
from efvs_fusion.geometry.camera import Camera
from efvs_fusion.geometry.homography import Size
from efvs_fusion.sensors.rate_limiter import RateLimiter
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame, ImuSample
from efvs_fusion.topics import CAMERA_NAMES

TRACKING_RATE_HZ = 20
MAX_QUEUED_FRAMES = 100  # At least five seconds.
MAX_INTERVALS = 360  # About 30 s.
MAX_BACKWARD_JUMP_S = 1  # A stamp that goes back further than this indicates a looping bag.
DEFAULT_FIELD_OF_VIEW_DEG = 50  # The initial guess for an uncalibrated camera.
TIME_OFFSET_SEARCH_RADIUS_S = 0.65
TIME_OFFSET_SEARCH_STEP_S = 0.01

GYRO_HISTORY_S = 60.0
MAX_GYRO_SAMPLES = 60_000
MIN_GYRO_DURATION_S = 1
RECENT_WINDOW_S = 6.0  # Covers the queued frames.
EXCITATION_INTERVAL_S = 0.25  # Long enough to average out vibration.
EXCITATION_STRIDE_S = 0.1


class CameraMotionBuffer:
    """One camera's recent corner tracks. One thread may call `add_frame` while another calls the rest."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.image_size: Size = (0, 0)
        self.total_interval_count = 0  # Includes those that have left the buffer.
        self._rate_limiter = RateLimiter(TRACKING_RATE_HZ)
        self._queued_frames: deque[tuple[Frame, Size]] = deque(maxlen=MAX_QUEUED_FRAMES)  # With raw sizes.
        self._clock_offsets_s: deque[float] = deque(maxlen=MAX_QUEUED_FRAMES)
        self._tracker = CornerTracker(self.image_size)
        self._tracked_stamp_ns = 0
        self._correspondences: deque[CornerCorrespondences] = deque(maxlen=MAX_INTERVALS)

    def add_frame(self, frame: Frame, imu_time_s: float) -> None:
        """Queue a frame. `imu_time_s`, the IMU's latest stamp, gives a coarse offset between the clocks."""
        if self._rate_limiter.try_acquire(frame.stamp_ns):
            self._queued_frames.append((downsample_frame(frame), frame.size))
            self._clock_offsets_s.append(imu_time_s - frame.stamp_ns / NANOSECONDS_PER_SECOND)

    def discard_queued_frames(self) -> None:
        self._queued_frames.clear()

    def track_queued_frames(self) -> None:
        for _ in range(len(self._queued_frames)):
            frame, raw_size = self._queued_frames.popleft()
            elapsed_ns = frame.stamp_ns - self._tracked_stamp_ns
            if raw_size != self.image_size or elapsed_ns < -MAX_BACKWARD_JUMP_S * NANOSECONDS_PER_SECOND:
                self.image_size = raw_size
                self._tracker = CornerTracker(raw_size)
                self._correspondences.clear()
            elif elapsed_ns <= 0:
                continue
            correspondences = self._tracker.track_frame(frame)
            self._tracked_stamp_ns = frame.stamp_ns
            self._correspondences.extend(correspondences)
            self.total_interval_count += len(correspondences)

    def fit_to_gyro(
        self, gyro: GyroIntegrator, camera: Camera | None, expected_offset_s: float
    ) -> CameraCalibrationResult:
        """Return the validated fit of the tracked corners. `camera` is None if it is uncalibrated."""
        if len(self._correspondences) < MIN_INTERVALS:
            return CameraCalibrationResult(None, f"too few {self._name} frames have trackable corners")
        observations = BearingObservations.from_correspondences(
            self._correspondences,
            camera or Camera.from_field_of_view(self.image_size, DEFAULT_FIELD_OF_VIEW_DEG),
            is_calibrated=camera is not None,
        )
        clock_offset_s = float(np.median(self._clock_offsets_s.copy()))
        solution = search_fit(observations, gyro, _make_time_offset_grid([expected_offset_s, clock_offset_s]))
        if solution is None:
            reason = (
                f"no continuous, varying gyro signal covers the {self._name} frames; "
                f"the IMU's stamps are {clock_offset_s:+.2f} s from the camera's"
            )
            return CameraCalibrationResult(None, reason)

        fit, is_ambiguous = solution
        intervals_s = observations.select_covered(gyro, fit.time_offset_s).intervals_s + fit.time_offset_s
        rates = gyro.compute_mean_rates(intervals_s)
        result = validate_fit(fit, is_ambiguous, intervals_s, rates, MAX_STANDARD_ERRORS[self._name])
        if camera is None and self._name == "visible":  # An unknown principal point biases the rotation.
            width, height = self.image_size
            reason = (
                "the visible camera is uncalibrated: "
                f"it needs CameraInfo or a rig file for {width}x{height} images"
            )
            return replace(result, rejection_reason=reason)
        return result


class MotionCalibrator:
    """Calibrates both cameras against the gyro.

    The `add_*` methods only queue data, so one thread may call them while another calls the rest.
    """

    def __init__(self, get_camera: Callable[[str, Size], Camera | None]) -> None:
        self._get_camera = get_camera
        self._camera_buffers = {name: CameraMotionBuffer(name) for name in CAMERA_NAMES}
        self._gyro_samples: deque[tuple[float, ...]] = deque(maxlen=MAX_GYRO_SAMPLES)  # (time_s, x, y, z)

    @property
    def visible_interval_count(self) -> int:
        """The number of intervals that have been tracked in the visible camera so far."""
        return self._camera_buffers["visible"].total_interval_count

    def add_imu_sample(self, sample: ImuSample) -> None:
        """Queue a raw sample, in the IMU's axes and on its clock."""
        time_s = sample.stamp_ns / NANOSECONDS_PER_SECOND
        samples = self._gyro_samples
        if samples and time_s < samples[-1][0] - MAX_BACKWARD_JUMP_S:
            samples.clear()
        if np.isfinite(sample.gyro).all():
            samples.append((time_s, *sample.gyro.tolist()))
        while samples and samples[0][0] < time_s - GYRO_HISTORY_S:
            samples.popleft()

    def add_frame(self, name: str, frame: Frame) -> None:
        """Queue a frame of the `visible` or `thermal` camera, unless there is no gyro sample yet."""
        if self._gyro_samples:
            self._camera_buffers[name].add_frame(frame, imu_time_s=self._gyro_samples[-1][0])

    def track_queued_frames(self) -> None:
        for buffer in self._camera_buffers.values():
            buffer.track_queued_frames()

    def estimate_calibration(self, skip_if_unexcited: bool = False) -> RigCalibrationResult:
        """Return the calibration that the buffered motion gives.

        With `skip_if_unexcited`, a static rig's frames are not tracked, and no fit is computed that could
        not be trusted.
        """
        samples = np.array(self._gyro_samples.copy())
        if len(samples) < 2 or np.ptp(samples[:, 0]) < MIN_GYRO_DURATION_S:
            reason = f"less than {MIN_GYRO_DURATION_S} s of IMU data"
            return RigCalibrationResult(CameraCalibrationResult(None, reason))
        gyro = GyroIntegrator.from_samples(samples)

        if skip_if_unexcited:
            recent_excitation = _check_recent_excitation(gyro, RECENT_WINDOW_S)
            if recent_excitation.unexcited_axes == AXES:
                for buffer in self._camera_buffers.values():
                    buffer.discard_queued_frames()
                return RigCalibrationResult(recent_excitation)
        self.track_queued_frames()
        excitation = _check_recent_excitation(gyro, GYRO_HISTORY_S)
        if skip_if_unexcited and excitation.rejection_reason:
            return RigCalibrationResult(excitation)

        visible = self._fit_camera("visible", gyro, expected_offset_s=0.0)
        if visible.fit is None:
            return RigCalibrationResult(excitation if excitation.rejection_reason else visible)
        if skip_if_unexcited and not visible.trusted:
            return RigCalibrationResult(visible)
        thermal = self._fit_camera("thermal", gyro, expected_offset_s=visible.fit.time_offset_s)
        return RigCalibrationResult(visible, thermal)

    def _fit_camera(
        self, name: str, gyro: GyroIntegrator, expected_offset_s: float
    ) -> CameraCalibrationResult:
        buffer = self._camera_buffers[name]
        return buffer.fit_to_gyro(gyro, self._get_camera(name, buffer.image_size), expected_offset_s)


def _make_time_offset_grid(centers_s: list[float]) -> np.ndarray:
    """Return the sorted multiples of 0.01 s within TIME_OFFSET_SEARCH_RADIUS_S of any center."""
    steps_s = np.arange(-TIME_OFFSET_SEARCH_RADIUS_S, TIME_OFFSET_SEARCH_RADIUS_S, TIME_OFFSET_SEARCH_STEP_S)
    return np.unique(np.add.outer(centers_s, steps_s).round(2))


def _check_recent_excitation(gyro: GyroIntegrator, window_s: float) -> CameraCalibrationResult:
    end_times_s = gyro.times_s[-1] - np.arange(0, window_s, EXCITATION_STRIDE_S)
    intervals_s = np.column_stack([end_times_s - EXCITATION_INTERVAL_S, end_times_s])
    is_covered = intervals_s[:, 0] >= gyro.times_s[0]
    return check_excitation(gyro.compute_mean_rates(intervals_s[is_covered]))

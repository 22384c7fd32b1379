"""The one path from sensor readings to synchronized pairs, for the nodes and the offline commands alike."""

from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np

from efvs_fusion.faults import Fault
from efvs_fusion.geometry.camera import Camera
from efvs_fusion.geometry.homography import Size
from efvs_fusion.geometry.transform_tree import StaticTransform
from efvs_fusion.sensors.delay_line import DelayLine
from efvs_fusion.sensors.image_motion import MotionHistory, RigMotion
from efvs_fusion.sensors.imu_buffer import ImuBuffer
from efvs_fusion.sensors.imu_monitor import ImuMonitor, StampOrderMonitor
from efvs_fusion.sensors.motion_prediction import predict_motion
from efvs_fusion.sensors.navigation import NavigationBuffer
from efvs_fusion.sensors.rate_limiter import RateLimiter
from efvs_fusion.sensors.stream_monitor import StreamMonitor
from efvs_fusion.sensors.synchronizer import FramePair, Synchronizer
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame, ImuSample, Reading
from efvs_fusion.topics import CAMERA_NAMES, NAVIGATION_SENSOR_NAMES, TF_STATIC_SENSOR

# With a gyro and exposures this close, the images add only a little flow from translation.
MAX_CLOSE_EXPOSURE_GAP_NS = NANOSECONDS_PER_SECOND // 50
REDUCED_FLOW_RATE_HZ = 8
MIN_CLOSE_PAIR_COUNT = 30  # Before the rate is reduced. A slower camera's gaps are only sometimes close.


class SensorCalibration(Protocol):
    """Relates each sensor to the visible camera, and receives every reading so that it can measure that."""

    @property
    def thermal_time_offset_ns(self) -> int:
        """The thermal clock minus the visible clock."""

    def get_camera(self, name: str, size: Size, /) -> Camera | None:
        """Return a camera's intrinsics for images of this size, if they are known."""

    def set_camera(self, name: str, camera: Camera | None, /) -> None:
        """Receive a camera's intrinsics from its CameraInfo."""

    def add_frame(self, name: str, frame: Frame, /) -> None:
        """Receive a frame that is stamped on its own camera's clock."""

    def add_imu_sample(self, sample: ImuSample, /) -> ImuSample | None:
        """Return the sample in the visible camera's axes and on its clock, or None to discard it."""

    def add_static_transforms(self, transforms: list[StaticTransform], /) -> None:
        """Receive the transforms of a /tf_static message."""


class SensorFrontend:
    """Repairs stamps, monitors the sensors, synchronizes the cameras and attaches the rig's motion.

    With no `synchronizer` it only feeds `calibration`, and forms no pairs. `get_rig_motion` needs
    `track_thermal_motion`.
    """

    def __init__(
        self,
        calibration: SensorCalibration,
        synchronizer: Synchronizer | None = None,
        track_thermal_motion: bool = False,
    ) -> None:
        self.measured_time_offset_ns: int | None = None  # From registration. It overrides calibration's.
        self.latest_frames: dict[str, Frame] = {}  # By camera, each on its own clock.
        self.latest_attitude: ImuSample | None = None  # What `calibration` returned for the last IMU sample.
        self._calibration = calibration
        self._synchronizer = synchronizer
        self._monitors = {
            camera: StreamMonitor(camera, partial(self._has_rig_moved, camera)) for camera in CAMERA_NAMES
        }
        self._imu_monitor = ImuMonitor()
        self._imu_order_monitor = StampOrderMonitor()
        self._imu_buffer = ImuBuffer()
        self._navigation_buffer = NavigationBuffer()
        self._delay_line = DelayLine()
        self._histories = {camera: MotionHistory() for camera in CAMERA_NAMES}
        self._track_thermal_motion = track_thermal_motion
        self._flow_limiter = RateLimiter(REDUCED_FLOW_RATE_HZ)
        self._close_pair_count = 0  # Consecutive ones, with a gyro.

    @property
    def visible_delay_ns(self) -> int:
        """How long each visible frame waits for a thermal stream that lags."""
        return max(self._delay_line.visible_delay_ns, 0)

    def get_rig_motion(self) -> RigMotion:
        steps = [self._histories[camera].list_steps() for camera in ("thermal", "visible")]
        return RigMotion(steps[0], steps[1], self._calibration.thermal_time_offset_ns, self._time_offset_ns)

    def add_reading(self, reading: Reading) -> list[FramePair]:
        """Return the pairs that this reading completes, on the visible camera's clock."""
        arrival_ns, sensor, value = reading
        if sensor in CAMERA_NAMES:
            return self._add_frame(sensor, value, arrival_ns)
        if sensor == "imu":
            self._add_imu_sample(value, arrival_ns)
        elif sensor in NAVIGATION_SENSOR_NAMES:
            self._navigation_buffer.add_sample(value, arrival_ns)
        elif sensor == TF_STATIC_SENSOR:
            self._calibration.add_static_transforms(value)
        else:
            self._calibration.set_camera(sensor.removesuffix("_info"), value)
        return []

    def flush(self) -> list[FramePair]:
        """Return the pairs that are still pending at the end of a recording."""
        if self._synchronizer is None:
            return []
        pairs = self._pair_readings(self._delay_line.flush(), self._synchronizer) + self._synchronizer.flush()
        return [self._attach_motion(pair) for pair in pairs]

    def list_faults(self) -> list[Fault]:
        faults = self._synchronizer.list_faults() if self._synchronizer else []
        faults += [fault for monitor in self._monitors.values() for fault in monitor.list_faults()]
        return faults + (self._imu_order_monitor.list_faults() or self._imu_monitor.list_faults())

    @property
    def _time_offset_ns(self) -> int:
        measured_ns = self.measured_time_offset_ns
        return self._calibration.thermal_time_offset_ns if measured_ns is None else measured_ns

    def _add_frame(self, camera: str, frame: Frame, arrival_ns: int) -> list[FramePair]:
        offset_ns = self._time_offset_ns if camera == "thermal" else 0
        frame = self.latest_frames[camera] = self._monitors[camera].add_frame(frame, arrival_ns, offset_ns)
        if camera == "visible":
            self._imu_monitor.compare_clocks(frame.stamp_ns, arrival_ns)
        self._calibration.add_frame(camera, frame)
        if self._synchronizer is None:
            return []
        if self._track_thermal_motion or (camera == "visible" and self._is_image_motion_due(frame)):
            self._histories[camera].add_frame(frame)
        reading = Reading(
            arrival_ns, camera, replace(frame.shift_stamp(-offset_ns), clock_shift_ns=-offset_ns)
        )
        due_readings = self._delay_line.add_reading(reading, self._time_offset_ns)
        return [self._attach_motion(pair) for pair in self._pair_readings(due_readings, self._synchronizer)]

    def _is_image_motion_due(self, visible: Frame) -> bool:
        return self._close_pair_count < MIN_CLOSE_PAIR_COUNT or self._flow_limiter.try_acquire(
            visible.stamp_ns
        )

    @staticmethod
    def _pair_readings(readings: list[Reading], synchronizer: Synchronizer) -> list[FramePair]:
        add_frame = {"visible": synchronizer.add_visible_frame, "thermal": synchronizer.add_thermal_frame}
        return [pair for _, camera, frame in readings for pair in add_frame[camera](frame)]

    def _add_imu_sample(self, sample: ImuSample, arrival_ns: int) -> None:
        if not sample.stamp_ns:
            sample = replace(sample, stamp_ns=arrival_ns)
        self._imu_order_monitor.add_stamp(sample.stamp_ns)
        if self._imu_order_monitor.is_out_of_order:
            self.latest_attitude = None
        elif self._imu_monitor.update_frozen(sample, arrival_ns, self._is_rig_still):
            # Calibration must not integrate it, and the other nodes need the cause.
            self.latest_attitude = ImuSample(sample.stamp_ns, np.zeros(3), np.zeros(3), is_frozen=True)
        else:
            self.latest_attitude = self._calibration.add_imu_sample(sample)
        if self.latest_attitude:
            self._imu_monitor.add_attitude(self.latest_attitude)
            self._imu_buffer.add_sample(self.latest_attitude)

    def _attach_motion(self, pair: FramePair) -> FramePair:
        imu_fault = self._imu_monitor.fault
        imu_buffer = ImuBuffer() if imu_fault else self._imu_buffer
        reference_frame = pair.visible or pair.thermal
        assert reference_frame
        pair = replace(
            pair,
            attitude=imu_buffer.predict_attitude(reference_frame.stamp_ns),
            imu_fault=imu_fault,
            navigation=self._navigation_buffer.predict_state(reference_frame.stamp_ns),
        )
        if not (pair.thermal and pair.visible):
            return pair
        camera = self._calibration.get_camera("visible", pair.visible.size)
        stamps_ns = pair.thermal.exposure_stamp_ns, pair.visible.stamp_ns
        is_close = camera and pair.attitude and abs(stamps_ns[0] - stamps_ns[1]) <= MAX_CLOSE_EXPOSURE_GAP_NS
        self._close_pair_count = self._close_pair_count + 1 if is_close else 0
        motion = predict_motion(*stamps_ns, self._histories["visible"], camera, imu_buffer.integrate_rotation)
        return replace(pair, motion=motion)

    def _has_rig_moved(self, camera: str, start_ns: int, end_ns: int, now_ns: int) -> bool:
        """Return whether a sensor other than `camera` shows motion."""
        other_camera = self._monitors["thermal" if camera == "visible" else "visible"].freeze_detector
        return any(sensor.has_moved(start_ns, end_ns, now_ns) for sensor in (self._imu_monitor, other_camera))

    def _is_rig_still(self) -> bool:
        return any(monitor.freeze_detector.is_stationary for monitor in self._monitors.values())

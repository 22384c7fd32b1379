"""Reading an IMU from sensor_msgs/Imu, or from PX4's SensorCombined and VehicleAttitude."""

from typing import Any, NamedTuple

import numpy as np
from scipy import constants
from scipy.spatial.transform import Rotation

from efvs_fusion.conversions.readers import read_imu
from efvs_fusion.sensors.imu_buffer import MAX_EXTRAPOLATION_NS
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, ImuSample

NANOSECONDS_PER_MICROSECOND = 1000
PX4_FRAME_ID = "base_link_frd"  # MAVROS's name for the autopilot's forward-right-down body frame.
SPECIFIC_FORCE_AT_REST_NED = np.array([0, 0, -constants.g])


class _Attitude(NamedTuple):
    stamp_ns: int
    ned_from_body: Rotation
    reset_count: int  # The estimator increments it when the attitude jumps.


class ImuReader:
    """PX4's samples keep their FRD axes and their NED world."""

    def __init__(self) -> None:
        self._attitude: _Attitude | None = None

    def read_sample(self, message: Any) -> ImuSample | None:
        """Read a message of the IMU's topic. A VehicleAttitude gives a sample only after a previous one."""
        if hasattr(message, "angular_velocity"):
            return read_imu(message)
        if hasattr(message, "gyro_rad"):
            return self._read_sensor_combined(message)
        previous = self._attitude
        self.add_attitude(message)
        return _differentiate_attitude(previous, self._attitude) if previous and self._attitude else None

    def add_attitude(self, message: Any) -> None:
        """Store a VehicleAttitude, which gives the following SensorCombined samples their orientation."""
        w, x, y, z = map(float, message.q)
        self._attitude = None
        if np.isclose(np.linalg.norm([w, x, y, z]), 1, atol=0.01):
            stamp_ns = int(message.timestamp_sample or message.timestamp) * NANOSECONDS_PER_MICROSECOND
            self._attitude = _Attitude(stamp_ns, Rotation.from_quat([x, y, z, w]), message.quat_reset_counter)

    def _read_sensor_combined(self, message: Any) -> ImuSample:
        stamp_ns = int(message.timestamp) * NANOSECONDS_PER_MICROSECOND
        gyro = np.array(message.gyro_rad, float)
        ned_from_body = None
        attitude = self._attitude
        if attitude and abs(stamp_ns - attitude.stamp_ns) <= MAX_EXTRAPOLATION_NS and np.isfinite(gyro).all():
            elapsed_s = (stamp_ns - attitude.stamp_ns) / NANOSECONDS_PER_SECOND
            ned_from_body = (attitude.ned_from_body * Rotation.from_rotvec(gyro * elapsed_s)).as_matrix()
        return ImuSample(
            stamp_ns, gyro, np.array(message.accelerometer_m_s2, float), ned_from_body, PX4_FRAME_ID
        )


def _differentiate_attitude(first: _Attitude, second: _Attitude) -> ImuSample | None:
    """Return the sample midway between two attitudes, with gravity as the only acceleration."""
    interval_ns = second.stamp_ns - first.stamp_ns
    if not 0 < interval_ns <= 2 * MAX_EXTRAPOLATION_NS or first.reset_count != second.reset_count:
        return None
    rotation_vector = (first.ned_from_body.inv() * second.ned_from_body).as_rotvec()
    ned_from_body = (first.ned_from_body * Rotation.from_rotvec(rotation_vector / 2)).as_matrix()
    gyro = rotation_vector * NANOSECONDS_PER_SECOND / interval_ns
    accel = ned_from_body.T @ SPECIFIC_FORCE_AT_REST_NED
    return ImuSample(first.stamp_ns + interval_ns // 2, gyro, accel, ned_from_body, PX4_FRAME_ID)

"""PX4's messages as an IMU."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from efvs_fusion.calibration.calibrator import Calibrator
from efvs_fusion.config import CalibrationConfig
from efvs_fusion.conversions.imu_reader import ImuReader

ROLL_RATE_RAD_S = 0.5


def make_attitude(time_s, reset_count=0):
    """Return the attitude of an aircraft that rolls to the right from level flight."""
    half_angle = ROLL_RATE_RAD_S * time_s / 2
    stamp_us = round(time_s * 1e6)
    return SimpleNamespace(
        timestamp=stamp_us + 900,
        timestamp_sample=stamp_us,
        q=[np.cos(half_angle), np.sin(half_angle), 0, 0],
        quat_reset_counter=reset_count,
    )


def make_sensor_combined(time_s):
    return SimpleNamespace(
        timestamp=round(time_s * 1e6), gyro_rad=[ROLL_RATE_RAD_S, 0, 0], accelerometer_m_s2=[0, 0, -9.8]
    )


def test_recent_attitude_gives_sensor_combined_its_orientation():
    reader = ImuReader()
    assert reader.read_sample(make_sensor_combined(1)).world_from_sensor is None
    reader.add_attitude(make_attitude(1))
    sample = reader.read_sample(make_sensor_combined(1.05))
    assert sample.stamp_ns == 1_050_000_000
    assert Rotation.from_matrix(sample.world_from_sensor).as_rotvec() == pytest.approx([0.525, 0, 0])
    assert reader.read_sample(make_sensor_combined(2)).world_from_sensor is None


def test_attitude_alone_gives_rates_and_gravity_except_across_a_reset():
    reader = ImuReader()
    assert reader.read_sample(make_attitude(0.99)) is None
    sample = reader.read_sample(make_attitude(1.01))
    assert sample.stamp_ns == 1_000_000_000
    assert sample.gyro == pytest.approx([ROLL_RATE_RAD_S, 0, 0])
    assert sample.accel == pytest.approx([0, -9.81 * np.sin(0.5), -9.81 * np.cos(0.5)], abs=0.01)
    assert reader.read_sample(make_attitude(1.03, reset_count=1)) is None


def test_default_extrinsics_face_forward_and_upright():
    sample = Calibrator(CalibrationConfig()).add_imu_sample(ImuReader().read_sample(make_sensor_combined(1)))
    assert sample.gyro == pytest.approx([0, 0, ROLL_RATE_RAD_S])
    assert sample.accel == pytest.approx([0, -9.8, 0])

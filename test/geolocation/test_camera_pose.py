import math

import numpy as np
import pytest
from support.geolocation import CAMERA, IMAGE, compute_offset, make_attitude, make_point

from efvs_fusion.calibration.calibrator import Calibrator
from efvs_fusion.calibration.rig import OPTICAL_FROM_BODY, Rig
from efvs_fusion.config import CalibrationConfig
from efvs_fusion.conversions.navigation_reader import read_gnss_fix, read_height
from efvs_fusion.conversions.readers import read_imu
from efvs_fusion.geolocation.camera_pose import NoPositionReason, find_camera_pose
from efvs_fusion.io.rosbag.writer import message_builder
from efvs_fusion.sensors.navigation import NavigationBuffer
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame, GnssFix, HeightSample, ImuSample

NOW_NS = 100 * NANOSECONDS_PER_SECOND
OLD_NS = 98 * NANOSECONDS_PER_SECOND
FIX = GnssFix(NOW_NS, make_point(0, 0), 530.0)
HEIGHT = HeightSample(NOW_NS, 40.0, 0.1)
ATTITUDE = make_attitude(0, 45)


def find_pose(samples=(FIX, HEIGHT), camera=CAMERA, attitude=ATTITUDE, ground_altitude_m=None):
    buffer = NavigationBuffer()
    for sample in samples:
        buffer.add_sample(sample, NOW_NS)
    navigation = buffer.predict_state(NOW_NS)
    return find_camera_pose(Frame(NOW_NS, IMAGE), camera, attitude, navigation, ground_altitude_m)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"samples": [HEIGHT]}, NoPositionReason.NO_GNSS),
        ({"samples": [HEIGHT, GnssFix(NOW_NS, None)]}, NoPositionReason.NO_GNSS),
        ({"samples": [HEIGHT, GnssFix(OLD_NS, FIX.point)]}, NoPositionReason.STALE_GNSS),
        ({"samples": [FIX]}, NoPositionReason.NO_HEIGHT),
        ({"samples": [FIX, HeightSample(NOW_NS, math.nan, 0)]}, NoPositionReason.NO_HEIGHT),
        ({"samples": [GnssFix(NOW_NS, FIX.point)], "ground_altitude_m": 0}, NoPositionReason.NO_HEIGHT),
        ({"samples": [FIX, HeightSample(OLD_NS, 40, 0)]}, NoPositionReason.STALE_HEIGHT),
        ({"samples": [FIX], "ground_altitude_m": 600}, NoPositionReason.TOO_LOW),
        ({"camera": None}, NoPositionReason.NO_INTRINSICS),
        ({"attitude": None}, NoPositionReason.NO_ATTITUDE),
        ({"attitude": make_attitude(0, 45, heading_std_rad=1)}, NoPositionReason.NO_HEADING),
    ],
)
def test_missing_or_stale_input_gives_its_reason(arguments, expected):
    assert find_pose(**arguments) is expected


def test_altimeter_takes_precedence_over_ground_altitude():
    assert find_pose(ground_altitude_m=500).height_m == 40
    assert find_pose([FIX], ground_altitude_m=500).height_m == 30
    assert find_pose([FIX], ground_altitude_m=0).height_m == 530


def test_slow_receiver_is_extrapolated_with_a_larger_uncertainty():
    fixes = [GnssFix(NOW_NS - round(age_s * 1e9), make_point(-20 * age_s, 0)) for age_s in (1.9, 0.9)]
    pose = find_pose([*fixes, HEIGHT])
    assert compute_offset(pose.point) == pytest.approx([0, 0], abs=0.01)
    assert pose.horizontal_std_m > 1.1 * fixes[0].horizontal_std_m


def test_imu_without_orientation_has_no_heading_after_the_attitude_topic():
    calibrator = Calibrator(CalibrationConfig(), Rig(version=1, rotation_camera_imu=OPTICAL_FROM_BODY))
    for index in range(1000):
        attitude = calibrator.add_imu_sample(ImuSample(index * 10**7, np.zeros(3), np.array([0.5, 0, 9.8])))
    assert find_pose(attitude=read_imu(message_builder.make_imu(attitude))) is NoPositionReason.NO_HEADING


@pytest.mark.parametrize(
    ("status", "latitude", "longitude"), [(-1, 45.0, 7.0), (-2, 45.0, 7.0), (0, 0.0, 0.0), (0, math.nan, 7.0)]
)
def test_message_without_a_fix_has_no_point(status, latitude, longitude):
    message = message_builder.make_navigation_message(FIX)
    assert read_gnss_fix(message) == FIX
    message.status.status, message.latitude, message.longitude = status, latitude, longitude
    assert read_gnss_fix(message).point is None


@pytest.mark.parametrize("range_m", [math.inf, -math.inf, math.nan, 0.0, 12.0])
def test_range_at_or_beyond_the_limits_is_no_height(range_m):
    message = message_builder.make_message("sensor_msgs/Range", min_range=0.1, max_range=12.0, range=range_m)
    assert math.isnan(read_height(message).height_m)

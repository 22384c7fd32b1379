"""Assigning a bag's topics to sensors."""

import re

import numpy as np
import pytest

from efvs_fusion.conversions.message_types import (
    CAMERA_INFO_TYPE,
    GNSS_FIX_TYPE,
    IMAGE_TYPE,
    IMU_TYPE,
    RANGE_TYPE,
)
from efvs_fusion.errors import InputError
from efvs_fusion.io.rosbag.topic_selection import select_sensor_topics

BGR8 = np.zeros((2, 2, 3), np.uint8)
MONO8 = np.zeros((2, 2), np.uint8)
MONO16 = np.zeros((2, 2), np.uint16)


def select_topics(topics, required_sensors=("visible", "thermal"), **overrides):
    """`topics` maps each name to a sample image, or to the type of a message that is not an image."""
    message_types = {name: value if isinstance(value, str) else IMAGE_TYPE for name, value in topics.items()}
    return select_sensor_topics(
        message_types, overrides, required_sensors, lambda names: {name: topics[name] for name in names}
    )


@pytest.mark.parametrize(
    "topics",
    [
        {"/cam/image": BGR8, "/flir_boson/image": BGR8, "/cam/image/compressed": BGR8},
        {"/a/image": MONO8, "/b/image": MONO16},
        {"/cam0": BGR8, "/cam1": MONO8},
        {"/d435/color/image": BGR8, "/ir/image": MONO8, "/d435/infra1/image": MONO8},
        {"/a/image": BGR8, "/b/image": MONO16, "/a/aligned_depth/image": MONO16, "/efvs/fused/image": BGR8},
    ],
)
def test_cameras_are_selected_by_name_or_encoding(topics):
    visible_topic, thermal_topic, *_ = topics
    imu_topics = {"/imu/data": IMU_TYPE, "/imu/data_raw": IMU_TYPE}
    expected = {"visible": visible_topic, "thermal": thermal_topic, "imu": "/imu/data"}
    assert select_topics(topics | imu_topics) == expected


@pytest.mark.parametrize(
    "topics",
    [
        {"/left/image": MONO8, "/right/image": MONO8},
        {"/left/image": MONO16, "/right/image": MONO16},
        {"/camera/image_color": BGR8, "/camera/image_mono": MONO8},
        {
            "/left/image": BGR8,
            "/right/image": BGR8,
            "/thermal/image": MONO16,
            "/a/imu": IMU_TYPE,
            "/b/imu": IMU_TYPE,
        },
        {"/cam/image": BGR8, "/thermal/raw": MONO16, "/thermal/agc": MONO8},
    ],
)
def test_every_suggestion_for_ambiguous_topics_is_accepted(topics):
    with pytest.raises(InputError, match="which topic") as error:
        select_topics(topics)
    suggestions = re.findall("`(--.*?)`", str(error.value))
    assert len(suggestions) > 1
    for suggestion in suggestions:
        overrides = dict(re.findall(r"--(\w+)-topic (\S+)", suggestion))
        selected_topics = select_topics(topics, **overrides)
        assert selected_topics.items() >= overrides.items()
        assert selected_topics["visible"] != selected_topics["thermal"]


def test_overrides_are_validated_and_stereo_camera_is_not_selected_as_thermal():
    topics = {"/l/image/compressed": MONO8, "/r/image": MONO8, "/l/camera_info": CAMERA_INFO_TYPE}
    expected = {"visible": "/l/image/compressed", "visible_info": "/l/camera_info"}
    assert select_topics(topics, ("visible",), visible="l/image") == expected
    with pytest.raises(InputError, match="--thermal-topic /r/image`"):
        select_topics(topics, visible="/l/image")
    with pytest.raises(InputError, match="cannot be both"):
        select_topics(topics, visible="/r/image", thermal="/r/image")
    with pytest.raises(InputError, match="topics of that type: /l/image/compressed, /r/image"):
        select_topics(topics, visible="/typo")


@pytest.mark.parametrize(
    "other_topics",
    [
        {"/camera/infra1/image_rect_raw": MONO8},
        {"/camera/ir/image_raw": MONO16, "/camera/depth/image_raw": MONO16},
        {"/oak/left/image_raw": MONO8},
    ],
)
def test_depth_cameras_imager_is_not_selected_as_thermal(other_topics):
    with pytest.raises(InputError, match=r"near-infrared.*--thermal-topic"):
        select_topics({"/camera/color/image_raw": BGR8} | other_topics)


def test_only_camera_is_selected_by_its_encoding():
    assert select_topics({"/image": MONO16}) == {"thermal": "/image"}
    assert (
        select_topics({"/image": MONO16}, ("visible",))
        == select_topics({"/image": MONO8})
        == {"visible": "/image"}
    )


def test_unsupported_topic_is_named_with_its_type():
    topics = {"/cam/image": BGR8, "/cam/image/theora": "theora_image_transport/msg/Packet"}
    assert select_topics(topics) == {"visible": "/cam/image"}
    with pytest.raises(InputError, match="/boson/raw has type foxglove_msgs/msg/RawImage"):
        select_topics(topics | {"/boson/raw": "foxglove_msgs/msg/RawImage"})
    with pytest.raises(InputError, match="/sbg/data has type sbg_driver/msg/SbgImuData"):
        select_topics(topics | {"/sbg/data": "sbg_driver/msg/SbgImuData"}, ("visible", "imu"))
    with pytest.raises(InputError, match="/odom has type nav_msgs/msg/Odometry"):
        select_topics(topics | {"/odom": "nav_msgs/msg/Odometry"}, imu="odom")


def test_px4_topics_are_selected_if_there_is_no_standard_imu():
    attitude = {"/fmu/out/vehicle_attitude_v1": "px4_msgs/msg/VehicleAttitude"}
    px4 = attitude | {"/fmu/out/sensor_combined": "px4_msgs/msg/SensorCombined"}
    assert select_topics(attitude) == {"imu": "/fmu/out/vehicle_attitude_v1"}
    assert list(select_topics(px4).values()) == ["/fmu/out/sensor_combined", "/fmu/out/vehicle_attitude_v1"]
    assert select_topics(px4 | {"/imu": IMU_TYPE}) == {"imu": "/imu"}


@pytest.mark.parametrize(
    ("gnss_topics", "range_topics", "expected"),
    [
        (["/fix"], ["/lidar_down/range", "/sonar_front"], {"gps": "/fix", "altitude": "/lidar_down/range"}),
        (
            ["/m/global_position/global", "/m/global_position/raw/fix"],
            [],
            {"gps": "/m/global_position/global"},
        ),
        (["/rtk/base/fix", "/rtk/rover/fix"], ["/sonar_front"], {"gps": "/rtk/rover/fix"}),
        (["/left/fix", "/right/fix"], [], {}),
    ],
)
def test_navigation_topics_are_selected_only_if_unambiguous(gnss_topics, range_topics, expected):
    topics = dict.fromkeys(gnss_topics, GNSS_FIX_TYPE) | dict.fromkeys(range_topics, RANGE_TYPE)
    assert select_topics(topics, ()) == expected

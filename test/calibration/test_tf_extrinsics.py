"""Extrinsics from /tf_static, and the transform that `publish_tf` adds to it."""

from dataclasses import replace

import numpy as np
import pytest
from rosbags import rosbag2
from scipy.spatial.transform import Rotation
from support.calibration import make_random_rig, render_plane_clip
from support.synthetic_bags import FIRST_STAMP_NS, IMAGE_TYPE, ROS2_TYPESTORE, serialize_image
from support.transforms import (
    BASE_FROM_MOUNT,
    BODY_FROM_OPTICAL,
    CAMERA_FROM_IMU,
    CAMERA_POSITION,
    ROBOT_TRANSFORMS,
    VISIBLE_FROM_THERMAL,
    make_transform,
)

from efvs_fusion.calibration.calibrator import Calibrator
from efvs_fusion.calibration.rig import Rig
from efvs_fusion.calibration.tf_output import make_camera_transform
from efvs_fusion.cli.main import main
from efvs_fusion.config import CalibrationConfig
from efvs_fusion.conversions.builder import MessageBuilder
from efvs_fusion.errors import InputError
from efvs_fusion.faults import FaultCode
from efvs_fusion.geometry.transform_tree import TransformTree
from efvs_fusion.io.factory import open_recording
from efvs_fusion.sensors.frontend import SensorFrontend
from efvs_fusion.sensors.types import Frame, ImuSample, Reading
from efvs_fusion.topics import TF_STATIC_SENSOR

IMU_READING = Reading(1, "imu", ImuSample(1, np.zeros(3), np.array([0, 0, 9.8]), frame_id="base_link"))


def run_calibrator(readings, **parameters):
    calibrator = Calibrator(CalibrationConfig(**parameters))
    frontend = SensorFrontend(calibrator)
    for reading in readings:
        frontend.add_reading(reading)
    return calibrator


def list_readings(transforms, visible_frame_id="visible"):
    """Return a reading for each transform, and one of each sensor."""
    return [
        *(Reading(1, TF_STATIC_SENSOR, [transform]) for transform in transforms),
        IMU_READING,
        Reading(1, "visible", Frame(1, np.zeros((32, 32, 3), np.uint8), visible_frame_id)),
        Reading(1, "thermal", Frame(1, np.zeros((32, 32), np.uint8), "/thermal")),
    ]


def assert_has_robot_extrinsics(rig):
    assert np.allclose(rig.rotation_camera_imu, CAMERA_FROM_IMU)
    assert np.allclose(rig.translation_camera_imu, -CAMERA_FROM_IMU @ CAMERA_POSITION)
    assert np.allclose(rig.rotation_visible_thermal, VISIBLE_FROM_THERMAL)


@pytest.mark.parametrize("order", [1, -1])
def test_extrinsics_come_from_a_chain_of_transforms_in_any_order(order):
    calibrator = run_calibrator(list_readings(ROBOT_TRANSFORMS)[::order])
    assert_has_robot_extrinsics(calibrator.rig)
    assert not calibrator.add_imu_sample(IMU_READING.value).axes_assumed


def test_rig_file_takes_precedence(tmp_path):
    Rig(version=1, rotation_camera_imu=np.eye(3).tolist()).save(tmp_path / "rig.yaml")
    rig = run_calibrator(list_readings(ROBOT_TRANSFORMS), rig=str(tmp_path / "rig.yaml")).rig
    assert np.array_equal(rig.rotation_camera_imu, np.eye(3))
    assert np.allclose(rig.rotation_visible_thermal, VISIBLE_FROM_THERMAL)


def test_body_frame_is_replaced_by_its_optical_child():
    transforms = [*ROBOT_TRANSFORMS, make_transform("mount", "mount_optical", BODY_FROM_OPTICAL)]
    assert_has_robot_extrinsics(run_calibrator(list_readings(transforms, "mount")).rig)


@pytest.mark.parametrize(
    ("transforms", "visible_frame_id"),
    [
        ([make_transform("base_link", "camera", BASE_FROM_MOUNT)], "camera"),
        ([make_transform("visible", "mount"), make_transform("mount", "visible")], "visible"),
        (ROBOT_TRANSFORMS, "base_link"),
        (ROBOT_TRANSFORMS, ""),
    ],
    ids=["body axes", "cycle", "the IMU's frame", "no frame"],
)
def test_unusable_tree_leaves_the_extrinsics_assumed(transforms, visible_frame_id):
    calibrator = run_calibrator(list_readings(transforms, visible_frame_id))
    assert calibrator.rig.dump_explicit_values() == {"version": 1}


@pytest.mark.parametrize(("error_deg", "expected_codes"), [(1, []), (10, [FaultCode.TF_MISMATCH])])
def test_motion_overrides_tf_and_a_mismatch_is_reported(error_deg, expected_codes, caplog):
    clip = render_plane_clip().map_values("imu", lambda sample: replace(sample, frame_id="base_link"))
    clip = clip.map_values("visible", lambda frame: replace(frame, frame_id="visible"))
    rotation = Rotation.from_euler("x", error_deg, degrees=True).as_matrix()
    tf_reading = Reading(0, TF_STATIC_SENSOR, [make_transform("base_link", "visible", rotation)])
    clip = replace(clip, readings=[tf_reading, *clip.readings])
    calibrator = run_calibrator(clip.readings)
    assert calibrator.list_faults() == []
    calibrator.solve_calibration()
    assert [fault.code for fault in calibrator.list_faults()] == expected_codes
    clip.assert_accurate(calibrator.rig.dump_explicit_values(), max_rotation_deg=0.6, max_offset_ms=1)
    if expected_codes:
        clip.calibrate_offline()
        assert "/tf_static disagrees with calibration from motion by 10 degrees" in caplog.text


def test_transforms_are_read_from_a_bag(tmp_path):
    builder = MessageBuilder(
        lambda name, **fields: ROS2_TYPESTORE.types[name.replace("/", "/msg/")](**fields)
    )
    tf_type = "tf2_msgs/msg/TFMessage"
    with rosbag2.Writer(tmp_path / "bag", version=8) as writer:
        connection = writer.add_connection("/tf_static", tf_type, typestore=ROS2_TYPESTORE)
        for transform in ROBOT_TRANSFORMS:
            message = builder.make_tf_message(0, [transform])
            writer.write(connection, 1, ROS2_TYPESTORE.serialize_cdr(message, tf_type))
        for name in ("thermal", "visible"):
            connection = writer.add_connection(f"/{name}/image_raw", IMAGE_TYPE, typestore=ROS2_TYPESTORE)
            writer.write(connection, FIRST_STAMP_NS, serialize_image(0, name))
    readings = open_recording(tmp_path / "bag", {}).read_readings()
    assert_has_robot_extrinsics(run_calibrator([*readings, IMU_READING]).rig)
    assert main(["info", str(tmp_path / "bag")]) == 0
    assert main(["run", str(tmp_path / "bag"), "-o", str(tmp_path / "output"), "--model", ""]) == 0


def test_published_transform_has_the_camera_as_its_child():
    rig = make_random_rig(0)
    transform = make_camera_transform(rig, TransformTree(), "base_link", "visible")
    assert (transform.parent_frame_id, transform.child_frame_id) == ("base_link", "visible")
    assert np.allclose(transform.parent_from_child[:3, :3].T, rig.rotation_camera_imu)
    assert np.allclose(transform.parent_from_child @ [*rig.translation_camera_imu, 1], [0, 0, 0, 1])


@pytest.mark.parametrize("transform", [ROBOT_TRANSFORMS[1], make_transform("visible", "base_link")])
def test_second_parent_or_cycle_is_not_published(transform):
    tree = TransformTree()
    tree.add_transforms([transform])
    with pytest.raises(InputError, match="already in the TF tree"):
        make_camera_transform(make_random_rig(0), tree, "base_link", "visible")


@pytest.mark.parametrize("as_camchain", [False, True])
def test_assumed_translation_is_not_published(tmp_path, as_camchain):
    rig = Rig(version=1, visible=make_random_rig(0).visible, rotation_camera_imu=CAMERA_FROM_IMU.tolist())
    rig.save(tmp_path / "rig.yaml", as_camchain)
    with pytest.raises(InputError, match="translation_camera_imu is unknown"):
        make_camera_transform(Rig.load(tmp_path / "rig.yaml"), TransformTree(), "base_link", "visible")

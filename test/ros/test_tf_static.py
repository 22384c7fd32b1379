"""/tf_static with a live calibration node, and with the player."""

import numpy as np
import pytest
from support.calibration import make_random_rig
from support.transforms import CAMERA_FROM_IMU, CAMERA_POSITION, ROBOT_TRANSFORMS

from efvs_fusion.conversions.readers import read_static_transforms
from efvs_fusion.io.recording import Recording
from efvs_fusion.sensors.types import ImuSample, Reading
from efvs_fusion.topics import TF_STATIC_SENSOR

TFMessage = pytest.importorskip("tf2_msgs.msg", reason="needs tf2_msgs, from a distribution").TFMessage


def publish_readings(graph):
    from efvs_fusion.ros.compat import message_builder

    sample = ImuSample(graph.publish_frames(), np.zeros(3), np.array([0, 0, 9.8]), frame_id="base_link")
    graph.publish_message("imu/data", message_builder.make_imu(sample))


def test_played_transforms_reach_a_node_that_starts_later(open_graph):
    from geometry_msgs.msg import TransformStamped

    from efvs_fusion.ros.player_node import Player

    readings = [Reading(0, TF_STATIC_SENSOR, [transform]) for transform in ROBOT_TRANSFORMS]
    with open_graph(start_nodes=False) as robot:
        Player(
            robot.node, Recording(lambda: iter(readings), frozenset([TF_STATIC_SENSOR]), 0)
        ).play_recording()
        with open_graph(composed=True, model="") as graph:
            messages = graph.record_topic(TransformStamped, "calibration/camera_imu", latched=True)
            graph.wait_until(
                lambda: messages and messages[-1].transform.translation.z, lambda: publish_readings(graph)
            )
            (camera_from_imu,) = read_static_transforms(TFMessage(transforms=messages[-1:]))
            expected = np.column_stack([CAMERA_FROM_IMU, -CAMERA_FROM_IMU @ CAMERA_POSITION])
            assert np.allclose(camera_from_imu.parent_from_child[:3], expected)
            publishers = graph.node.get_publishers_info_by_topic("/tf_static")
            assert f"/{graph.namespace}" not in [publisher.node_namespace for publisher in publishers]


def test_publish_tf_adds_the_camera_as_a_child(open_graph, tmp_path):
    rig = make_random_rig(0)
    rig.save(tmp_path / "rig.yaml")
    with open_graph(composed=True, model="", publish_tf=True, rig=str(tmp_path / "rig.yaml")) as graph:
        messages = graph.record_topic(TFMessage, "/tf_static", latched=True)
        graph.wait_until(lambda: messages, lambda: publish_readings(graph))
        (transform,) = read_static_transforms(messages[-1])
        assert (transform.parent_frame_id, transform.child_frame_id) == ("base_link", "visible")
        assert np.allclose(transform.parent_from_child[:3, :3].T, rig.rotation_camera_imu)
        for _ in range(30):  # The node receives its own transform, which is not a conflict.
            publish_readings(graph)
            graph.spin_for(0.04)
        assert not graph.diagnostics_contain("calibration", "publish_tf")

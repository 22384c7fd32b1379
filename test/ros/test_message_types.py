"""Video, rectified topics, PX4's IMU and temperatures, live. A test skips without its message package."""

from importlib import import_module
from itertools import cycle

import numpy as np
import pytest

pytest.importorskip("rclpy")

from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import CameraInfo, CompressedImage, Imu
from support.live_graph import LiveGraph, make_image_message
from support.video_packets import encode_packets

from efvs_fusion.conversions.message_types import COMPRESSED_VIDEO_TYPE, FFMPEG_PACKET_TYPE, PX4_IMU_TYPE
from efvs_fusion.conversions.readers import read_camera, read_diagnostic_values, read_imu
from efvs_fusion.fusion.status import StreamState
from efvs_fusion.ros.compat import find_message_type, message_builder
from efvs_fusion.ros.process_supervisor import launch_nodes

PARAMETERS = {"accelerate": False, "detection_hz": 2.0}
TOPICS = {"visible": "/eo/image_raw", "thermal": "/boson/image_rect", "imu": "/fmu/out/sensor_combined"}


@pytest.fixture(scope="module")
def shared_graph(open_graph):
    with (
        open_graph(start_nodes=False) as graph,
        launch_nodes(None, PARAMETERS, TOPICS, graph.namespace, composed=True),
    ):
        yield graph


@pytest.fixture
def graph(shared_graph: LiveGraph):
    graph = shared_graph
    while graph.publishers:
        graph.node.destroy_publisher(graph.publishers.popitem()[1])
    for node in ("calibration", "registration", "fusion"):
        graph.wait_for_diagnostic(node, "no publisher on /eo")
    graph.clear_received_messages()
    return graph


def make_compressed_image(header, data):
    return CompressedImage(header=header, format="h264", data=data)


def make_ffmpeg_packet(header, data):
    return find_message_type(FFMPEG_PACKET_TYPE)(header=header, encoding="libx264", data=data)


def make_compressed_video(header, data):
    return find_message_type(COMPRESSED_VIDEO_TYPE)(timestamp=header.stamp, format="h264", data=data)


def require_message_type(type_name):
    return pytest.mark.skipif(not find_message_type(type_name), reason=f"{type_name} is not installed")


@pytest.mark.parametrize(
    ("subtopic", "make_message"),
    [
        ("", make_compressed_image),
        pytest.param("/ffmpeg", make_ffmpeg_packet, marks=require_message_type(FFMPEG_PACKET_TYPE)),
        pytest.param("/foxglove", make_compressed_video, marks=require_message_type(COMPRESSED_VIDEO_TYPE)),
    ],
)
def test_h264_camera_is_fused(graph, sample, subtopic, make_message):
    packets = cycle(encode_packets([frame.image for frame in sample.visible[60:64]]))

    def publish_frames():
        index, data = next(packets)
        header = message_builder.make_header(graph.advance_stamp())
        graph.publish_message(TOPICS["visible"] + subtopic, make_message(header, data))
        graph.publish_message(
            TOPICS["thermal"], make_image_message(graph.stamp_ns, sample.thermal[60 + index].image)
        )

    def is_every_node_receiving():
        status = graph.get_status()
        has_timeout = any(graph.diagnostics_contain(node, "/eo/") for node in ("calibration", "registration"))
        return status and status.visible is status.thermal is StreamState.SHOWN and not has_timeout

    graph.wait_until(is_every_node_receiving, publish_frames)


def test_rectified_binned_and_cropped_camera_has_the_right_intrinsics(graph, sample):
    outputs = graph.record_topic(CameraInfo, "calibration/thermal_info", latched=True)
    info = CameraInfo(
        width=640, height=516, binning_x=2, binning_y=2, distortion_model="plumb_bob", d=[-0.3, 0.0, 0.0, 0.0]
    )
    info.k = [900.0, 0.0, 300.0, 0.0, 900.0, 250.0, 0.0, 0.0, 1.0]
    info.p = [800.0, 0.0, 320.5, 0.0, 0.0, 800.0, 260.5, 0.0, 0.0, 0.0, 1.0, 0.0]
    images = {
        "visible": sample.visible[60].image,
        "thermal": np.pad(sample.thermal[60].image, ((2, 0), (0, 0))),
    }

    def publish_frames():
        graph.publish_message("/boson/camera_info", info)
        for name, image in images.items():
            graph.publish_message(TOPICS[name], make_image_message(graph.advance_stamp(), image))

    graph.wait_until(lambda: outputs and outputs[-1].k[0] > 1, publish_frames)
    camera = read_camera(outputs[-1])
    assert (camera.size, camera.is_distorted) == ((320, 256), False)
    assert camera.matrix.tolist() == [[400, 0, 160], [0, 400, 128], [0, 0, 1]]


@require_message_type(PX4_IMU_TYPE)
def test_px4_messages_give_the_attitude(graph):
    px4 = import_module("px4_msgs.msg")
    attitudes = graph.record_topic(Imu, "calibration/attitude")
    rng = np.random.default_rng(0)

    def publish_samples():
        stamp_us = graph.advance_stamp() // 1000
        # An accelerometer at rest gives no heading, so this one can only come from VehicleAttitude.
        attitude = px4.VehicleAttitude(timestamp_sample=stamp_us, q=[0.8, 0.0, 0.0, 0.6])
        gyro = rng.normal(0, 1e-4, 3).tolist()
        sample = px4.SensorCombined(timestamp=stamp_us, gyro_rad=gyro, accelerometer_m_s2=[0.0, 0.0, -9.8])
        graph.publish_message("/fmu/out/vehicle_attitude", attitude, reliable=False)
        graph.publish_message(TOPICS["imu"], sample, reliable=False)

    def has_expected_heading():
        enu_from_camera = read_imu(attitudes[-1]).world_from_sensor if attitudes else None
        return enu_from_camera is not None and np.allclose(enu_from_camera[:, 2], [0.96, 0.28, 0], atol=1e-3)

    graph.wait_until(has_expected_heading, publish_samples)


def test_detections_and_the_hottest_point_get_temperatures_once_calibrated(graph, sample):
    temperatures = graph.record_topic(DiagnosticArray, "detections/temperatures")
    indices = cycle([89, 90])

    def publish_frames():
        index = next(indices)
        stamp_ns = graph.advance_stamp()
        for name in ("thermal", "visible"):
            graph.publish_message(
                TOPICS[name], make_image_message(stamp_ns, getattr(sample, name)[index].image)
            )

    graph.wait_until(
        lambda: graph.get_status() and graph.get_status().thermal is StreamState.SHOWN, publish_frames
    )
    assert graph.get_status().hottest_point is None

    assert graph.set_parameter("fusion", "temperature_scale", 0.004).successful
    graph.wait_until(lambda: temperatures and graph.get_status().hottest_point, publish_frames)
    median_c, max_c = 0.004 * np.percentile([frame.image for frame in sample.thermal[89:91]], [50, 100])
    values_c = [
        *map(float, read_diagnostic_values(temperatures[-1]).values()),
        graph.get_status().hottest_point[0],
    ]
    assert median_c < min(values_c) <= max(values_c) <= max_c + 0.01

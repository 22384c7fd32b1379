"""The encodings, rates and QoS of real drivers. Each test attaches new publishers to the same nodes."""

from itertools import count, cycle

import numpy as np
import pytest

pytest.importorskip("rclpy")

from rclpy.qos import ReliabilityPolicy
from support.live_graph import make_image_message

from efvs_fusion.conversions.readers import read_frame, read_fusion_status, read_stamp
from efvs_fusion.fusion.status import StreamState
from efvs_fusion.geometry.camera import Camera
from efvs_fusion.ros.adaptive_subscription import ImageSubscription
from efvs_fusion.ros.compat import message_builder
from efvs_fusion.ros.process_supervisor import launch_nodes
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND
from efvs_fusion.topics import CAMERA_NAMES, INPUT_TOPICS


@pytest.fixture(scope="module")
def shared_graph(open_graph):
    with open_graph(composed=True, model="") as graph:
        yield graph


@pytest.fixture
def graph(shared_graph):
    """The shared graph, with no camera publishers."""
    graph = shared_graph
    while graph.publishers:
        _, publisher = graph.publishers.popitem()
        graph.node.destroy_publisher(publisher)
    texts = [f"no publisher on /{graph.namespace}/{camera}" for camera in CAMERA_NAMES]
    graph.wait_until(lambda: all(graph.diagnostics_contain("fusion", text) for text in texts))
    graph.clear_received_messages()
    return graph


def are_both_cameras_shown(graph):
    status = graph.get_status()
    has_image = graph.received_messages["fused/image"]
    return has_image and status and status.visible is status.thermal is StreamState.SHOWN


def test_telemetry_rows_and_big_endian_data_do_not_change_the_output(graph, sample):
    outputs = graph.received_messages["fused/image"]

    def get_output_image(make_thermal_message):
        noise = cycle([0, 1])
        start_ns = graph.stamp_ns
        graph.stamp_ns += 10 * NANOSECONDS_PER_SECOND  # The gap resets the AGC.

        def publish_thermal():
            image = sample.thermal[60].image + np.uint16(next(noise))
            graph.publish_message(INPUT_TOPICS["thermal"], make_thermal_message(graph.advance_stamp(), image))

        graph.wait_until(
            lambda: sum(read_stamp(output) > start_ns for output in outputs) > 3, publish_thermal
        )
        return read_frame(outputs[-1], "visible").image.astype(int)

    def make_big_endian_message_with_telemetry(stamp_ns, image):
        message = make_image_message(stamp_ns, np.pad(image, ((0, 2), (0, 0))).byteswap())
        message.is_bigendian = 1
        return message

    expected = get_output_image(make_image_message)
    assert expected.std() > 20
    assert np.abs(get_output_image(make_big_endian_message_with_telemetry) - expected).max() <= 2


def test_compressed_only_cameras_are_fused(graph, sample):
    frame_indices = cycle([60, 61])

    def publish_compressed_frames():
        header = message_builder.make_header(graph.advance_stamp())
        index = next(frame_indices)
        for camera in CAMERA_NAMES:
            message = message_builder.make_compressed_image(header, getattr(sample, camera)[index].image)
            graph.publish_message(f"{INPUT_TOPICS[camera]}/compressed", message)

    graph.wait_until(lambda: are_both_cameras_shown(graph), publish_compressed_frames)


def test_slow_thermal_camera_does_not_limit_the_output_rate(graph, sample):
    frame_indices = count()
    visible_only_stamps_ns = set()

    def publish_thermal_every_third_frame():
        index = next(frame_indices)
        if index % 3:
            visible_only_stamps_ns.add(graph.publish_frames(thermal=False))
        else:
            graph.publish_frames(thermal=sample.thermal[index % 50].image)

    def count_frames_with_reused_thermal():
        statuses = [
            read_fusion_status(message)
            for message in graph.received_messages["fused/status"]
            if read_stamp(message) in visible_only_stamps_ns
        ]
        return sum(status.thermal is StreamState.SHOWN and status.thermal_age_s > 0.04 for status in statuses)

    graph.wait_until(lambda: count_frames_with_reused_thermal() >= 10, publish_thermal_every_third_frame)


def test_best_effort_cameras_with_zero_stamps_are_fused(graph, sample):
    frame_indices = cycle([60, 61])

    def publish_unstamped_frames():
        index = next(frame_indices)
        for camera in CAMERA_NAMES:
            message = make_image_message(0, getattr(sample, camera)[index].image)
            graph.publish_message(INPUT_TOPICS[camera], message, reliable=False)

    graph.wait_until(
        lambda: are_both_cameras_shown(graph) and graph.diagnostics_contain("fusion", "stamps are zero"),
        publish_unstamped_frames,
    )
    # With best effort, a stopped driver cannot be distinguished from transport loss.
    graph.wait_for_diagnostic("fusion", "lost in transport")


def test_zero_camera_info_is_reported_as_uncalibrated(graph):
    cameras = {
        "thermal": Camera.from_field_of_view((320, 256), 42),
        "visible": Camera((720, 576), np.zeros((3, 3))),
    }

    def publish_info_and_frames():
        header = message_builder.make_header(graph.stamp_ns)
        for name, camera in cameras.items():
            graph.publish_message(
                INPUT_TOPICS[f"{name}_info"], message_builder.make_camera_info(header, camera)
            )
        graph.publish_frames()

    def is_only_visible_reported():
        is_visible_reported = graph.diagnostics_contain("calibration", "visible camera is uncalibrated")
        return is_visible_reported and not graph.diagnostics_contain("calibration", "thermal")

    graph.wait_until(is_only_visible_reported, publish_info_and_frames)


def test_change_to_reliable_resubscribes_at_the_next_adapt_call(open_graph, sample):
    with open_graph(start_nodes=False) as graph:
        message = make_image_message(0, sample.thermal[0].image)
        received_images = []
        subscription = ImageSubscription(graph.node, "camera", received_images.append, depth=2)

        def adapt_and_list_reliabilities():
            subscription.adapt()
            readers = [
                reader for reader in graph.node.subscriptions if reader.topic_name == subscription.topic
            ]
            return [reader.qos_profile.reliability for reader in readers]

        graph.publish_message("camera", message, reliable=False)
        graph.wait_until(lambda: adapt_and_list_reliabilities() == [ReliabilityPolicy.BEST_EFFORT])
        graph.node.destroy_publisher(graph.publishers.pop("camera"))
        graph.publish_message("camera", message)
        graph.wait_until(lambda: adapt_and_list_reliabilities() == [])
        assert adapt_and_list_reliabilities() == [ReliabilityPolicy.RELIABLE]
        received_images.clear()
        graph.wait_until(lambda: received_images, lambda: graph.publish_message("camera", message))


def test_incompatible_qos_override_is_reported(open_graph, sample):
    with open_graph(start_nodes=False) as graph:
        override = f"qos_overrides./{graph.namespace}/thermal/image_raw.subscription.reliability"
        with launch_nodes(None, {override: "reliable", "model": ""}, {}, graph.namespace, composed=True):
            message = make_image_message(0, sample.thermal[0].image)
            graph.publish_message(INPUT_TOPICS["thermal"], message, reliable=False)
            graph.wait_for_diagnostic("fusion", "QoS mismatch on")

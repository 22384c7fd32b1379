"""Sensor, input and process faults. The tests share one graph, which must recover from each fault."""

import signal
import time
from itertools import cycle

import cv2
import numpy as np
import pytest

pytest.importorskip("rclpy")

from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import Imu
from std_srvs.srv import Trigger
from support.live_graph import FRAME_PERIOD_NS, list_fault_codes, make_image_message

from efvs_fusion.conversions.readers import read_diagnostic_values, read_frame, read_fusion_status, read_stamp
from efvs_fusion.faults import FaultCode
from efvs_fusion.fusion.status import StreamState
from efvs_fusion.geometry.alignment import AlignmentState
from efvs_fusion.ros.compat import message_builder
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, ImuFault, ImuSample
from efvs_fusion.topics import CAMERA_NAMES, INPUT_TOPICS, NODE_NAMES

FAULT_DEADLINE_NS = 0.2 * NANOSECONDS_PER_SECOND


@pytest.fixture(scope="module")
def shared_graph(open_graph):
    with open_graph(model="") as graph:
        yield graph


@pytest.fixture
def graph(shared_graph):
    shared_graph.wait_until_healthy()
    return shared_graph


def read_statuses(graph):
    return [read_fusion_status(message) for message in graph.received_messages["fused/status"]]


def test_input_timeouts_are_diagnosed_before_and_after_the_cameras_start(shared_graph):
    graph = shared_graph
    for node_name in ("calibration", "registration", "fusion"):
        graph.wait_for_diagnostic(node_name, f"no publisher on /{graph.namespace}/thermal/")
    graph.wait_until_healthy()
    graph.wait_for_diagnostic("fusion", "has a publisher but no messages")
    expected_keys = {"latency_ms", "dropped", "lost_in_transport", "visible/image_raw Hz"}
    assert expected_keys <= set(graph.diagnostics["fusion"])


@pytest.mark.parametrize("camera", CAMERA_NAMES)
@pytest.mark.parametrize("state", [StreamState.LOST, StreamState.FROZEN])
def test_camera_fault_falls_back_to_the_other_camera_within_200_ms(graph, sample, camera, state):
    faulty_image = getattr(sample, camera)[0].image if state is StreamState.FROZEN else False
    stamps_ns = []
    for _ in range(8):
        stamps_ns.append(graph.publish_frames(**{camera: faulty_image}))
        graph.spin_for(0.3)

    statuses = [
        read_fusion_status(message)
        for message in graph.received_messages["fused/status"]
        if read_stamp(message) >= stamps_ns[0] + FAULT_DEADLINE_NS
    ]
    assert statuses
    assert {getattr(status, camera) for status in statuses} == {state}
    output = read_frame(graph.received_messages["fused/image"][-1], "visible").image
    if camera == "thermal":
        assert any(np.array_equal(output, frame.image) for frame in sample.visible[60:62])
    else:
        assert output.shape == (576, 720, 3)
        assert not np.ptp(output, axis=2).any()


def test_both_cameras_frozen_publishes_no_image_and_reports_it(graph, sample):
    def publish_frozen_frames():
        return graph.publish_frames(sample.thermal[0].image, sample.visible[0].image)

    registration_statuses = graph.record_topic(DiagnosticArray, "registration/status", latched=True)
    stamps_ns = []
    for _ in range(12):
        stamps_ns.append(publish_frozen_frames())
        graph.spin_for(0.1)
    deadline_ns = stamps_ns[0] + FAULT_DEADLINE_NS
    assert all(read_stamp(image) < deadline_ns for image in graph.received_messages["fused/image"])

    graph.wait_for_diagnostic("fusion", "visible frozen; thermal frozen", publish_frozen_frames)
    graph.wait_until(
        lambda: list_fault_codes(graph.get_status()) == [FaultCode.VISIBLE_FROZEN, FaultCode.THERMAL_FROZEN],
        publish_frozen_frames,
    )
    graph.wait_for_diagnostic("registration", "no usable image pair", publish_frozen_frames)
    graph.wait_until(lambda: graph.diagnostics["registration"]["alignment"] == "held", publish_frozen_frames)
    graph.wait_until(
        lambda: (
            AlignmentState(read_diagnostic_values(registration_statuses[-1])["alignment"])
            is AlignmentState.HELD
        )
    )


def test_faults_of_the_last_frames_expire_when_both_cameras_stop(graph):
    graph.wait_for_diagnostic(
        "fusion",
        "37.0 s ahead of",
        lambda: graph.publish_frames(thermal_offset_ns=37 * NANOSECONDS_PER_SECOND),
    )
    graph.wait_for_diagnostic("fusion", FaultCode.NO_IMAGE.value)
    for text in (FaultCode.CLOCK_GAP.value, FaultCode.THERMAL_LOST.value):
        graph.wait_until(lambda text=text: not graph.diagnostics_contain("fusion", text))


@pytest.mark.parametrize("jump_s", [-500, 3600])
def test_fusion_and_registration_recover_from_a_time_jump(graph, jump_s):
    graph.stamp_ns += jump_s * NANOSECONDS_PER_SECOND
    graph.wait_until_healthy()
    stamp_ns = graph.publish_frames()
    graph.wait_until(lambda: graph.find_fused_image(stamp_ns))
    assert graph.get_status().alignment is AlignmentState.TRACKING


@pytest.mark.parametrize(("offset_s", "expected_text"), [(37, "37.0 s ahead of"), (-10, "10.0 s behind")])
def test_clock_gap_is_reported_with_its_size(graph, offset_s, expected_text):
    def is_gap_reported():
        status = graph.get_status()
        is_thermal_lost = status and status.thermal is StreamState.LOST
        return is_thermal_lost and graph.diagnostics_contain("fusion", expected_text)

    offset_ns = offset_s * NANOSECONDS_PER_SECOND
    graph.wait_until(is_gap_reported, lambda: graph.publish_frames(thermal_offset_ns=offset_ns))
    # The last thermal frame from before the gap may still be recent enough to show.
    shown = [status for status in read_statuses(graph) if status.thermal is StreamState.SHOWN]
    assert all(abs(status.thermal_age_s or 0) < 0.2 for status in shown)


@pytest.mark.parametrize(
    ("field", "value", "expected_text"), [("height", 5000, "do not form"), ("encoding", "x", "encoding 'x'")]
)
def test_corrupt_image_is_reported(graph, sample, field, value, expected_text):
    message = make_image_message(graph.stamp_ns, sample.visible[0].image)
    setattr(message, field, value)
    graph.wait_for_diagnostic(
        "fusion", expected_text, lambda: graph.publish_message(INPUT_TOPICS["visible"], message)
    )


def test_swapped_topics_are_reported(graph, sample):
    swapped_images = {"thermal": sample.visible[0].image, "visible": sample.thermal[0].image}
    graph.wait_for_diagnostic("fusion", "swapped", lambda: graph.publish_frames(**swapped_images))


def test_output_size_follows_the_visible_size(graph, sample):
    cropped_image = np.ascontiguousarray(sample.visible[60].image[:333, :501])
    outputs = graph.received_messages["fused/image"]
    graph.wait_until(
        lambda: any(output.width == 501 for output in outputs),
        lambda: graph.publish_frames(visible=cropped_image),
    )
    assert outputs[-1].height == 333


def test_nan_samples_from_a_best_effort_imu_are_discarded(graph):
    attitudes = graph.record_topic(Imu, "calibration/attitude")

    def publish_imu_samples():
        for angular_rate in (np.nan, 0.0):
            graph.stamp_ns += NANOSECONDS_PER_SECOND // 100
            sample = ImuSample(graph.stamp_ns, np.full(3, angular_rate), np.array([0, 0, 9.81]))
            graph.publish_message(INPUT_TOPICS["imu"], message_builder.make_imu(sample), reliable=False)

    graph.wait_until(lambda: len(attitudes) > 10, publish_imu_samples)
    assert np.isfinite(
        [(attitude.orientation.w, attitude.angular_velocity.x) for attitude in attitudes]
    ).all()
    graph.wait_for_diagnostic("calibration", "imu/data has a publisher but no messages")


def test_imu_stamps_ahead_are_reported_until_they_are_corrected(graph):
    rng = np.random.default_rng(0)

    def publish_frames_and_imu(offset_ns):
        stamp_ns = graph.publish_frames() + offset_ns
        sample = ImuSample(stamp_ns, rng.normal(0, 1e-3, 3), rng.normal([0, 0, 9.81], 1e-2))
        graph.publish_message(INPUT_TOPICS["imu"], message_builder.make_imu(sample), reliable=False)

    graph.wait_until(
        lambda: graph.get_status() and graph.get_status().imu_fault is ImuFault.CLOCK_GAP,
        lambda: publish_frames_and_imu(NANOSECONDS_PER_SECOND),
    )
    graph.wait_until(graph.is_status_healthy, lambda: publish_frames_and_imu(0))


def test_frames_that_arrive_after_their_stamps_are_late_until_the_delay_ends(graph):
    def publish_delayed_frames(delay_s):
        graph.stamp_ns = time.time_ns() - delay_s * NANOSECONDS_PER_SECOND - FRAME_PERIOD_NS
        graph.publish_frames()

    def list_recent_late_flags():
        return [status.late for status in read_statuses(graph)[-10:]]

    initial_stamp_ns = graph.stamp_ns
    graph.wait_until(lambda: list_recent_late_flags() == [True] * 10, lambda: publish_delayed_frames(3))
    graph.wait_until(lambda: list_recent_late_flags() == [False] * 10, lambda: publish_delayed_frames(0))
    graph.stamp_ns = initial_stamp_ns


def test_save_rig_fails_without_imu_extrinsics(graph, tmp_path):
    assert graph.set_parameter("calibration", "save_to", str(tmp_path / "rig.yaml")).successful
    response = graph.call_service(Trigger, "calibration/save_rig")
    assert not response.success
    assert "rotation_camera_imu is unknown" in response.message
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "value"), [("theta", 1.5), ("method", "best"), ("theta", "high"), ("device", "cpu")]
)
def test_invalid_parameter_change_is_rejected_and_keeps_the_value(graph, name, value):
    previous_value = graph.get_parameter("fusion", name)
    assert not graph.set_parameter("fusion", name, value).successful
    assert graph.get_parameter("fusion", name) == previous_value


def test_view_is_reconfigurable(graph):
    assert graph.set_parameter("fusion", "view", "thermal").successful
    graph.wait_until(
        lambda: graph.get_status() and graph.get_status().visible is StreamState.HIDDEN, graph.publish_frames
    )
    assert graph.set_parameter("fusion", "view", "fused").successful


def test_method_change_drops_no_frame(graph, sample):
    frame_indices = cycle([0, 1])
    for method in ("meeafusion", "lite"):
        assert graph.set_parameter("fusion", "method", method).successful
        while graph.diagnostics["fusion"]["method"] != method:
            index = next(frame_indices)
            thermal = cv2.resize(sample.thermal[index].image, (64, 48))
            visible = cv2.resize(sample.visible[index].image, (64, 48))
            stamp_ns = graph.publish_frames(thermal, visible)
            graph.wait_until(lambda stamp_ns=stamp_ns: graph.find_fused_image(stamp_ns))


def test_overload_is_reported_and_drops_frames_instead_of_queueing_them(graph):
    def get_dropped_count():
        return int(graph.diagnostics["fusion"]["dropped"])

    def publish_burst():
        for _ in range(30):
            graph.publish_frames()

    initial_count = get_dropped_count()
    graph.wait_until(lambda: get_dropped_count() > initial_count, publish_burst)
    graph.wait_for_diagnostic("fusion", "overloaded", publish_burst)
    graph.wait_until(lambda: not graph.diagnostics_contain("fusion", "overloaded"))
    graph.received_messages["fused/image"].clear()
    stamp_ns = graph.publish_frames()
    graph.wait_until(lambda: graph.find_fused_image(stamp_ns))
    assert len(graph.received_messages["fused/image"]) <= 3


@pytest.mark.parametrize("node_name", NODE_NAMES)
def test_killed_node_is_respawned(graph, node_name):
    processes = graph.supervisor.processes
    killed_process = processes[node_name]
    killed_process.kill()
    graph.wait_until(lambda: processes[node_name] is not killed_process, graph.publish_frames)
    graph.diagnostics.clear()
    graph.wait_until(lambda: node_name in graph.diagnostics, graph.publish_frames)
    graph.wait_until_healthy()
    graph.wait_until(lambda: graph.received_messages["fused/image"], graph.publish_frames)


def test_delayed_frame_is_flagged_as_late(graph):
    fusion_process = graph.supervisor.processes["fusion"]
    delays_s = cycle([0.002, 0.005, 0.01, 0.02, 0.04])

    def suspend_fusion():
        """Suspend the process for longer than MAX_LATENCY_S, when it is likely to be fusing a frame."""
        for _ in range(3):
            graph.publish_frames()
        graph.spin_for(next(delays_s))
        fusion_process.send_signal(signal.SIGSTOP)
        graph.spin_for(0.6)
        fusion_process.send_signal(signal.SIGCONT)

    graph.wait_until(
        lambda: any(FaultCode.IMAGE_LATE in list_fault_codes(status) for status in read_statuses(graph)),
        suspend_fusion,
    )

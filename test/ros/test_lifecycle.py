"""The nodes under a lifecycle manager, composed in one process, and on simulated time."""

import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

pytest.importorskip("rclpy")

from rosgraph_msgs.msg import Clock
from support.live_graph import list_fault_codes

from efvs_fusion.conversions.readers import read_fusion_status
from efvs_fusion.faults import FaultCode, Level, get_max_level
from efvs_fusion.ros.compat import message_builder
from efvs_fusion.topics import NODE_NAMES

GUID_PREFIX_LENGTH = 12  # The bytes of an endpoint's GID that identify its participant.


def test_nodes_follow_managed_transitions(open_graph):
    with open_graph(composed=True, autostart=False) as graph:
        assert all(graph.diagnostics_contain(node_name, "unconfigured") for node_name in NODE_NAMES)
        assert graph.set_parameter("fusion", "palette", "iron").successful
        for transition in ("configure", "activate"):
            assert all(graph.change_state(node_name, transition) for node_name in NODE_NAMES)
        graph.wait_until_healthy()

        assert graph.change_state("fusion", "deactivate")
        graph.wait_for_diagnostic("fusion", "inactive")
        stamp_ns = graph.publish_frames()
        graph.spin_for(1)
        assert graph.find_fused_image(stamp_ns) is None

        assert graph.change_state("fusion", "cleanup")
        graph.wait_until(lambda: graph.node.count_publishers("fused/image") == 0)
        assert all(graph.change_state("fusion", transition) for transition in ("configure", "activate"))
        graph.wait_until_healthy()
        assert graph.get_parameter("fusion", "palette") == "iron"


def test_cleanup_stops_the_workers(open_graph):
    with open_graph(composed=True, autostart=False, model="") as graph:
        process = psutil.Process(graph.supervisor.processes["pipeline"].pid)
        unconfigured_thread_count = process.num_threads()
        assert graph.change_state("calibration", "configure")
        assert process.num_threads() > unconfigured_thread_count
        assert graph.change_state("calibration", "cleanup")
        graph.wait_until(lambda: process.num_threads() <= unconfigured_thread_count)


def test_configure_failure_is_reported_and_keeps_the_node_alive(open_graph):
    with open_graph(composed=True, autostart=False, rig="/no/such/rig.yaml") as graph:
        assert not graph.change_state("calibration", "configure")
        graph.wait_for_diagnostic("calibration", "/no/such/rig.yaml")


def test_composed_nodes_subscribe_to_images_through_separate_participants(open_graph):
    """Fast DDS hangs if a participant's second reader is created while an image is in transit."""
    with open_graph(composed=True, model="") as graph:

        def list_readers():
            return graph.node.get_subscriptions_info_by_topic(f"/{graph.namespace}/visible/image_raw")

        graph.wait_until(lambda: len(list_readers()) == 3)
        assert len({tuple(reader.endpoint_gid[:GUID_PREFIX_LENGTH]) for reader in list_readers()}) == 3


def test_player_waits_for_every_node_that_subscribes_to_the_cameras(open_graph):
    with open_graph(composed=True, autostart=False, model="") as graph:
        assert all(graph.change_state(node_name, "configure") for node_name in ("registration", "fusion"))
        command = [sys.executable, "-m", "efvs_fusion", "play", "demo", "--namespace", graph.namespace]
        player = subprocess.run([*command, "--wait", "8", "--rate", "10"], capture_output=True, text=True)
        assert "is not matched with calibration" in player.stderr


def test_fusion_waits_one_second_for_the_prior_then_uses_the_default_alignment(open_graph):
    with open_graph(composed=True, autostart=False, model="") as graph:
        assert all(graph.change_state("fusion", transition) for transition in ("configure", "activate"))
        start_time_s = time.monotonic()
        statuses = graph.wait_until(lambda: graph.received_messages["fused/status"], graph.publish_frames)
        # A single camera needs no alignment, so its frames are not delayed.
        has_camera_fault = get_max_level(read_fusion_status(statuses[0]).list_faults()) is Level.ERROR
        assert time.monotonic() - start_time_s > 1 or has_camera_fault
        graph.wait_until(
            lambda: FaultCode.ALIGNMENT_UNCONFIRMED in list_fault_codes(graph.get_status()),
            graph.publish_frames,
        )


def test_sim_time_fuses_and_a_stalled_clock_does_not_stop_diagnostics(open_graph):
    with open_graph(composed=True, use_sim_time=True) as graph:

        def publish_clock_and_frames():
            graph.publish_message("/clock", Clock(clock=message_builder.make_header(graph.stamp_ns).stamp))
            graph.publish_frames()

        graph.wait_until(graph.is_status_healthy, publish_clock_and_frames)
        graph.wait_for_diagnostic("fusion", "no messages")


def test_clean_exit_removes_shared_memory(open_graph):
    with open_graph(composed=True) as graph:
        graph.wait_until_healthy()
        process = graph.supervisor.processes["pipeline"]
        open_paths = [file.path for file in psutil.Process(process.pid).open_files()]
        lock_paths = [path for path in open_paths if re.match("/dev/shm/.*_el$", path)]
        segments = [Path(path.removesuffix("_el")) for path in lock_paths]
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0
        assert segments
        assert not [segment for segment in segments if segment.exists() and "port" not in segment.name]

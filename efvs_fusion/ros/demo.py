"""Plays the sample bag through the live nodes, and records the pilot's display."""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.node import Node

from efvs_fusion.conversions.readers import read_diagnostic_values, read_frame, read_stamp
from efvs_fusion.errors import InputError
from efvs_fusion.io.recording import Recording
from efvs_fusion.io.video import VideoWriter
from efvs_fusion.ros.adaptive_subscription import AdaptiveSubscription, ImageMessage, ImageSubscription
from efvs_fusion.ros.context import RosContext
from efvs_fusion.ros.diagnostics import DIAGNOSTICS_PERIOD_S, DIAGNOSTICS_TOPIC, DetectorState
from efvs_fusion.ros.player_node import Player
from efvs_fusion.ros.process_supervisor import ProcessSupervisor
from efvs_fusion.topics import DISPLAY_TOPIC, NODE_NAMES
from efvs_fusion.utils.worker import Worker

log = logging.getLogger(__name__)

STARTUP_TIMEOUT_S = 600  # A detector may have to be downloaded.
DRAIN_TIME_S = 0.3  # For published frames to reach the display.
READINESS_POLL_PERIOD_S = 0.1
WARM_UP_FRAME_COUNT = 3
WARM_UP_REPORT_COUNT = 3  # After these, `compiling` reflects the warm-up frames.


def record_demo(
    ros_context: RosContext, supervisor: ProcessSupervisor, recording: Recording, video_path: Path, loop: bool
) -> int:
    """Write `detections/image` to `video_path`, and return the number of frames that reached it.

    With `loop`, playback then continues until Ctrl-C.
    """

    def spin_until(predicate: Callable[[], bool]) -> None:
        if not ros_context.spin_until(predicate, STARTUP_TIMEOUT_S, supervisor.restart_exited_nodes):
            names = ", ".join(monitor.reports)
            raise InputError(f"timed out after {STARTUP_TIMEOUT_S} s; nodes that have reported: {names}")

    node = ros_context.create_node("demo")
    with closing(VideoWriter(video_path)) as writer:
        monitor = _NodeMonitor(node)
        recorder = _DisplayRecorder(node, writer)
        player = Player(node, recording)
        spin_until(monitor.are_nodes_ready)
        log.info("the four nodes are ready; playing the simulated approach")

        playback_errors: list[Exception] = []
        worker = Worker("player", playback_errors.append, low_priority=False)
        worker.submit(_play_demo, player, monitor, recorder)
        try:
            spin_until(lambda: not worker.is_busy)
            if loop and not playback_errors:
                recorder.close()
                log.info("playing in a loop for the viewer; press Ctrl-C to stop and write the report")
                worker.submit(player.play_in_loop)
                with suppress(KeyboardInterrupt):
                    ros_context.spin_until(lambda: playback_errors, math.inf, supervisor.restart_exited_nodes)
        finally:
            player.stop()
            worker.stop()
        if playback_errors:
            raise playback_errors[0]
    return len(recorder.stamps_ns)


class _NodeMonitor:
    def __init__(self, node: Node) -> None:
        self.reports: dict[str, DiagnosticArray] = {}  # The latest, by node name.
        AdaptiveSubscription(node, DiagnosticArray, DIAGNOSTICS_TOPIC, self._on_diagnostics, depth=10)

    def are_nodes_ready(self) -> bool:
        """Return whether every node has reported, and none is loading or compiling a network."""
        node_values = [read_diagnostic_values(report) for report in self.reports.copy().values()]
        is_loading = any(values.get("detector") == DetectorState.LOADING for values in node_values)
        is_compiling = any(values.get("compiling") == "true" for values in node_values)
        node_names = {name.rpartition("/")[2] for name in self.reports.copy()}
        return node_names.issuperset(NODE_NAMES) and not is_loading and not is_compiling

    def log_faults(self) -> None:
        for name, report in self.reports.copy().items():
            if report.status[0].level != DiagnosticStatus.OK:
                log.warning("%s: %s", name, report.status[0].message)

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        self.reports[message.status[0].name] = message


class _DisplayRecorder:
    def __init__(self, node: Node, writer: VideoWriter) -> None:
        self.first_image_received = threading.Event()
        self.is_recording = False
        self.stamps_ns: set[int] = set()  # A set, as the blanked display repeats the last frame's stamp.
        self._writer = writer
        self._subscription = ImageSubscription(node, DISPLAY_TOPIC, self._on_detections_image, depth=100)

    def close(self) -> None:
        self._subscription.close()
        self._writer.close()

    def _on_detections_image(self, message: ImageMessage) -> None:
        if not read_stamp(message):  # The failure screen, before the first frame.
            return
        self.first_image_received.set()
        if self.is_recording:
            frame = read_frame(message, "visible")
            self._writer.write_frame(frame)
            self.stamps_ns.add(frame.stamp_ns)


def _play_demo(player: Player, monitor: _NodeMonitor, recorder: _DisplayRecorder) -> None:
    player.wait_for_subscribers(STARTUP_TIMEOUT_S)
    # The nodes compile for the size of their first frames, which would take most of this short recording.
    while not (player.is_stopped or recorder.first_image_received.wait(DRAIN_TIME_S)):
        # Repeated IMU stamps would look like two interleaved streams, and remove the horizon.
        player.play_recording(max_frame_count=WARM_UP_FRAME_COUNT, skip_imu=True)
    time.sleep(WARM_UP_REPORT_COUNT * DIAGNOSTICS_PERIOD_S)
    while not (player.is_stopped or monitor.are_nodes_ready()):
        time.sleep(READINESS_POLL_PERIOD_S)

    recorder.is_recording = True
    player.play_recording()
    if not player.is_stopped:
        monitor.log_faults()
        time.sleep(DRAIN_TIME_S)

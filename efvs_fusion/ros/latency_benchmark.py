"""End-to-end latency of the live nodes: from a frame's scheduled publication to its fused image's arrival."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np
import psutil
from rclpy.node import Node
from visualization_msgs.msg import ImageMarker

from efvs_fusion.benchmark.clip import CLIP_RATE_HZ, Clip
from efvs_fusion.conversions.readers import read_stamp
from efvs_fusion.errors import InputError
from efvs_fusion.io.recording import Recording
from efvs_fusion.ros.adaptive_subscription import AdaptiveSubscription, ImageMessage, ImageSubscription
from efvs_fusion.ros.context import RosContext
from efvs_fusion.ros.player_node import Player
from efvs_fusion.ros.process_supervisor import ProcessSupervisor
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND
from efvs_fusion.utils.worker import Worker

STARTUP_TIMEOUT_S = 600
WARM_UP_S = 25  # For the networks to compile and registration to initialize.
DRAIN_TIME_S = 1  # For the last measured frames to arrive.
QUEUE_DEPTH = 10
NANOSECONDS_PER_MILLISECOND = 1e6
BYTES_PER_MEGABYTE = 1e6


class _ResourceUsage(NamedTuple):
    time_ns: int
    cpu_time_s: float  # User and system time of all nodes.
    memory_bytes: int  # Their proportional set size, which counts shared pages once.


class _OutputRecorder:
    def __init__(self, node: Node) -> None:
        self.latencies_ns: dict[int, int] = {}  # By stamp.
        self.detection_stamps_ns: set[int] = set()  # A set, as clearing the markers repeats a stamp.
        ImageSubscription(node, "fused/image", self._on_fused_image, QUEUE_DEPTH)
        AdaptiveSubscription(node, ImageMarker, "detections/markers", self._on_markers, QUEUE_DEPTH)

    def _on_fused_image(self, message: ImageMessage) -> None:
        stamp_ns = read_stamp(message)
        self.latencies_ns[stamp_ns] = time.time_ns() - stamp_ns

    def _on_markers(self, message: ImageMarker) -> None:
        self.detection_stamps_ns.add(read_stamp(message))


def measure_live_latency(
    ros_context: RosContext, nodes: AbstractContextManager[ProcessSupervisor], clip: Clip, duration_s: float
) -> dict[str, float]:
    """Loop `clip`, enter `nodes` to launch them, and return metrics over `duration_s` after a warm-up."""

    def spin_for(timeout_s: float, until: Callable[[], object] = lambda: False) -> None:
        ros_context.spin_until(until, timeout_s, supervisor.restart_exited_nodes)

    node = ros_context.create_node("bench")
    outputs = _OutputRecorder(node)
    sensors = frozenset(reading.sensor for reading in clip.readings)
    player = Player(node, Recording(lambda: clip.loop_readings(time.time_ns()), sensors, frame_count=0))
    playback_errors: list[Exception] = []
    worker = Worker("player", playback_errors.append, low_priority=False)
    worker.submit(player.play_recording)

    launch_time_s = time.monotonic()
    try:
        with nodes as supervisor:
            spin_for(STARTUP_TIMEOUT_S, until=lambda: outputs.latencies_ns or playback_errors)
            startup_time_s = time.monotonic() - launch_time_s
            spin_for(WARM_UP_S)
            start = _measure_resource_usage(supervisor)
            spin_for(duration_s)
            end = _measure_resource_usage(supervisor)
            spin_for(DRAIN_TIME_S)
    finally:
        player.stop()
        worker.stop(timeout_s=None)
    if playback_errors:
        raise playback_errors[0]
    return {"first frame s": startup_time_s, **_compute_metrics(outputs, start, end)}


def _measure_resource_usage(supervisor: ProcessSupervisor) -> _ResourceUsage:
    time_ns = time.time_ns()
    processes = [psutil.Process(process.pid) for process in supervisor.processes.values()]
    cpu_times = [process.cpu_times() for process in processes]
    cpu_time_s = sum(times.user + times.system for times in cpu_times)
    return _ResourceUsage(time_ns, cpu_time_s, sum(process.memory_full_info().pss for process in processes))


def _compute_metrics(
    outputs: _OutputRecorder, start: _ResourceUsage, end: _ResourceUsage
) -> dict[str, float]:
    interval_ns = range(start.time_ns, end.time_ns)
    latencies_ms = [
        latency_ns / NANOSECONDS_PER_MILLISECOND
        for stamp_ns, latency_ns in outputs.latencies_ns.items()
        if stamp_ns in interval_ns
    ]
    if not latencies_ms:
        raise InputError("no frame was fused during the measurement; increase --seconds")
    elapsed_s = (end.time_ns - start.time_ns) / NANOSECONDS_PER_SECOND
    published_count = int(elapsed_s * CLIP_RATE_HZ)
    detection_count = sum(stamp_ns in interval_ns for stamp_ns in outputs.detection_stamps_ns)
    return {
        "fused %": min(100 * len(latencies_ms) / published_count, 100),
        "median ms": float(np.median(latencies_ms)),
        "99th percentile ms": float(np.percentile(latencies_ms, 99)),
        "detections Hz": detection_count / elapsed_s,
        "cores": (end.cpu_time_s - start.cpu_time_s) / elapsed_s,
        "MB at first": start.memory_bytes / BYTES_PER_MEGABYTE,
        "MB at last": end.memory_bytes / BYTES_PER_MEGABYTE,
    }

"""Publishes a recording on the pipeline's input topics, with its recorded timing."""

import logging
import math
import time
import traceback
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from rclpy.context import Context
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.publisher import Publisher
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image, Imu, NavSatFix, Range

from efvs_fusion.calibration.camera_selection import select_camera
from efvs_fusion.errors import InputError
from efvs_fusion.geometry.camera import Camera
from efvs_fusion.geometry.transform_tree import TransformTree
from efvs_fusion.io.factory import open_recording
from efvs_fusion.io.recording import Recording
from efvs_fusion.ros.compat import TFMessage, check_type_installed, message_builder
from efvs_fusion.ros.qos import IMU_QUEUE_DEPTH, make_qos_profile
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame, GnssFix, HeightSample, ImuSample, Reading
from efvs_fusion.topics import (
    DEFAULT_NAMESPACE,
    INPUT_TOPICS,
    SENSOR_NAMES,
    TF_STATIC_SENSOR,
    TF_STATIC_TOPIC,
)
from efvs_fusion.utils.worker import Worker

log = logging.getLogger(__name__)

MESSAGE_TYPES: dict[str, type] = {
    "visible": Image,
    "thermal": Image,
    "imu": Imu,
    "gps": NavSatFix,
    "altitude": Range,
    "visible_info": CameraInfo,
    "thermal_info": CameraInfo,
}
REQUIRED_SUBSCRIBERS = frozenset({"calibration", "registration", "fusion"})
CAMERA_QUEUE_DEPTH = 5
DISCOVERY_POLL_PERIOD_S = 0.05
MATCH_DELAY_S = 0.3  # A subscriber's side of a DDS match completes a little after the publisher's.
LOOP_PAUSE_S = 0.04  # Between two passes over the recording.
ACKNOWLEDGMENT_TIMEOUT_S = 0.2
LAUNCH_DISCOVERY_TIMEOUT_S = 60


class Player:
    """Its methods block, and need no executor."""

    def __init__(self, node: Node, recording: Recording, publish_clock: bool = False) -> None:
        self.is_stopped = False
        self._node = node
        self._recording = recording
        self._publishers: dict[str, Publisher] = {
            sensor: node.create_publisher(
                MESSAGE_TYPES[sensor],
                INPUT_TOPICS[sensor],
                make_qos_profile(IMU_QUEUE_DEPTH if sensor == "imu" else CAMERA_QUEUE_DEPTH),
            )
            for sensor in recording.sensors - {TF_STATIC_SENSOR}
        }
        self._transform_tree = TransformTree()
        if TF_STATIC_SENSOR in recording.sensors and check_type_installed(TFMessage, TF_STATIC_TOPIC):
            self._publishers[TF_STATIC_SENSOR] = node.create_publisher(
                TFMessage, TF_STATIC_TOPIC, make_qos_profile(1, latched=True)
            )
        self._clock_publisher = (
            node.create_publisher(Clock, "/clock", make_qos_profile(1)) if publish_clock else None
        )

    def wait_for_subscribers(self, timeout_s: float) -> None:
        """Wait until `REQUIRED_SUBSCRIBERS` have matched. On timeout, log a warning and return."""
        topic = self._publishers[self._recording.reference_camera].topic_name
        missing_nodes = REQUIRED_SUBSCRIBERS
        deadline_s = time.monotonic() + timeout_s
        while time.monotonic() < deadline_s:
            if self.is_stopped:
                return
            subscriptions = self._node.get_subscriptions_info_by_topic(topic)
            missing_nodes = REQUIRED_SUBSCRIBERS - {subscription.node_name for subscription in subscriptions}
            if not missing_nodes and self._are_subscribers_matched():
                time.sleep(MATCH_DELAY_S)
                return
            time.sleep(DISCOVERY_POLL_PERIOD_S)
        if timeout_s:
            names = ", ".join(sorted(missing_nodes)) or "some of its subscribers"
            log.warning("%s is not matched with %s after %g s; playing anyway", topic, names, timeout_s)

    def play_recording(
        self, rate: float = 1.0, max_frame_count: float = math.inf, skip_imu: bool = False
    ) -> int:
        """Play once at `rate` times real time, with the recorded stamps. Return the frame count."""
        frame_count = 0
        first_arrival_ns = None
        start_time_s = 0.0
        for arrival_ns, sensor, message in self._read_messages():
            if sensor == "imu" and skip_imu:
                continue
            if sensor == TF_STATIC_SENSOR:  # Not timed: a latched message may be much older than the others.
                self._publishers[sensor].publish(message)
                continue
            if first_arrival_ns is None:
                first_arrival_ns = arrival_ns
                start_time_s = time.monotonic()
            due_time_s = start_time_s + (arrival_ns - first_arrival_ns) / NANOSECONDS_PER_SECOND / rate
            time.sleep(max(due_time_s - time.monotonic(), 0))
            if self.is_stopped:
                break
            if self._clock_publisher:
                self._clock_publisher.publish(Clock(clock=message_builder.make_header(arrival_ns).stamp))
            self._publishers[sensor].publish(message)
            if sensor == self._recording.reference_camera:
                frame_count += 1
            if frame_count >= max_frame_count:
                break
        time.sleep(LOOP_PAUSE_S)
        return frame_count

    def play_in_loop(self) -> None:
        while self.play_recording():
            pass

    def wait_for_delivery(self) -> None:
        for publisher in self._publishers.values():
            publisher.wait_for_all_acked(Duration(seconds=ACKNOWLEDGMENT_TIMEOUT_S))

    def stop(self) -> None:
        """Make the current call, on another thread, and all later ones return early."""
        self.is_stopped = True

    def _are_subscribers_matched(self) -> bool:
        return all(
            publisher.get_subscription_count() >= self._node.count_subscribers(publisher.topic_name)
            for sensor, publisher in self._publishers.items()
            if sensor != TF_STATIC_SENSOR
        )

    def _read_messages(self) -> Iterator[Reading]:
        """Yield the readings with ROS messages as their values. An uncalibrated CameraInfo is skipped."""
        latest_frames: dict[str, Frame] = {}
        for arrival_ns, sensor, value in self._recording.read_readings():
            if isinstance(value, Frame):
                latest_frames[sensor] = value
                header = message_builder.make_header(value.stamp_ns, value.frame_id)
                yield Reading(arrival_ns, sensor, message_builder.make_image(header, value.image))
            elif isinstance(value, Camera):
                camera_name = sensor.removesuffix("_info")
                frame = latest_frames.get(camera_name)
                # The published images are already cropped.
                camera = frame and select_camera(camera_name, [value], frame.size, frame.crop)
                header = message_builder.make_header(arrival_ns, frame.frame_id if frame else "")
                yield Reading(arrival_ns, sensor, message_builder.make_camera_info(header, camera or value))
            elif isinstance(value, ImuSample):
                yield Reading(arrival_ns, sensor, message_builder.make_imu(value))
            elif isinstance(value, GnssFix | HeightSample):
                yield Reading(arrival_ns, sensor, message_builder.make_navigation_message(value))
            elif sensor == TF_STATIC_SENSOR and sensor in self._publishers:
                self._transform_tree.add_transforms(value)  # Only the last message is latched.
                transforms = self._transform_tree.list_transforms()
                yield Reading(arrival_ns, sensor, message_builder.make_tf_message(arrival_ns, transforms))


class PlayerNode(Node):
    """The player that the launch file's `bag` argument starts."""

    def __init__(self, context: Context | None = None) -> None:
        # rclpy destroys the node even if this constructor raises.
        self._cleanup_stack = ExitStack()
        super().__init__("player", context=context, namespace=DEFAULT_NAMESPACE)
        bag: str = self.declare_parameter("bag", "demo").value
        self._loop: bool = self.declare_parameter("loop", False).value
        topics: dict[str, str] = {
            sensor: self.declare_parameter(f"{sensor}_topic", "").value for sensor in SENSOR_NAMES
        }
        recording = open_recording(Path(bag).expanduser(), topics, allow_single_camera=True)
        self._player = Player(self, recording, publish_clock=self.get_parameter("use_sim_time").value)
        self._worker = Worker("player", self._log_exception, low_priority=False)
        self._cleanup_stack.callback(self._worker.stop)
        self._cleanup_stack.callback(self._player.stop)

    def start(self) -> None:
        self._worker.submit(self._play_recording)

    def destroy_node(self) -> None:
        self._cleanup_stack.close()
        super().destroy_node()

    def _play_recording(self) -> None:
        self._player.wait_for_subscribers(LAUNCH_DISCOVERY_TIMEOUT_S)
        if self._loop:
            self._player.play_in_loop()
        else:
            self._player.play_recording()
        if not self._player.is_stopped:
            log.info("the recording has ended")

    def _log_exception(self, error: Exception) -> None:
        if isinstance(error, InputError):
            log.error(error)
        elif self.context.ok():  # Otherwise shutdown has destroyed the publishers, and the error is expected.
            log.error("".join(traceback.format_exception(error)))

"""A test node that publishes camera frames to real node processes over DDS, and records their output."""

import time
from collections import defaultdict

from diagnostic_msgs.msg import DiagnosticArray
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.srv import GetParameters, SetParameters
from rclpy.parameter import Parameter, parameter_value_to_python
from sensor_msgs.msg import Image

from efvs_fusion.conversions.readers import read_diagnostic_values, read_fusion_status, read_stamp
from efvs_fusion.ros.compat import message_builder
from efvs_fusion.ros.qos import make_qos_profile
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND
from efvs_fusion.topics import INPUT_TOPICS

TIMEOUT_S = 120  # Only a failing test reaches it, so it can suit the slowest machine.
POLL_PERIOD_S = 0.04
FRAME_PERIOD_NS = NANOSECONDS_PER_SECOND // 24
SAMPLE_FRAME_INDEX = 60  # This frame and the next alternate, so that the cameras are not frozen.


def make_image_message(stamp_ns, image, frame_id=""):
    return message_builder.make_image(message_builder.make_header(stamp_ns, frame_id), image)


def list_fault_codes(status):
    return [fault.code for fault in status.list_faults()]


class LiveGraph:
    def __init__(self, ros_context, namespace, sample):
        self.namespace = namespace
        self.node = ros_context.create_node("tester", namespace)
        self.supervisor = None
        self.received_messages = defaultdict(list)  # By topic.
        self.diagnostics = {}  # By node: the latest report's values, and its "message".
        self.publishers = {}
        self.stamp_ns = 1000 * NANOSECONDS_PER_SECOND
        self._ros_context = ros_context
        self._sample = sample
        self._frame_count = 0
        self.node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 50)
        self.record_topic(DiagnosticArray, "fused/status")
        self.record_topic(Image, "fused/image")

    def record_topic(self, message_type, topic, latched=False):
        """Subscribe to the topic, and return the list that collects its messages."""
        messages = self.received_messages[topic]
        self.node.create_subscription(
            message_type, topic, messages.append, make_qos_profile(200, latched=latched)
        )
        return messages

    def clear_received_messages(self):
        for messages in self.received_messages.values():
            messages.clear()

    def publish_message(self, topic, message, reliable=True):
        if topic not in self.publishers:
            qos_profile = make_qos_profile(5, reliable=reliable)
            self.publishers[topic] = self.node.create_publisher(type(message), topic, qos_profile)
        self.publishers[topic].publish(message)

    def advance_stamp(self):
        self.stamp_ns += FRAME_PERIOD_NS
        self._frame_count += 1
        return self.stamp_ns

    def publish_frames(self, thermal=True, visible=True, thermal_offset_ns=0):
        """Publish both cameras' next frames, and return the visible stamp.

        Each camera's argument is True for its next sample image, False for no frame, or an image.
        """
        stamp_ns = self.advance_stamp()
        for camera, image, offset_ns in ("thermal", thermal, thermal_offset_ns), ("visible", visible, 0):
            if image is True:
                image = getattr(self._sample, camera)[SAMPLE_FRAME_INDEX + self._frame_count % 2].image
            if image is not False:
                self.publish_message(
                    INPUT_TOPICS[camera], make_image_message(stamp_ns + offset_ns, image, camera)
                )
        return stamp_ns

    def spin_for(self, duration_s):
        deadline_s = time.monotonic() + duration_s
        while (remaining_s := deadline_s - time.monotonic()) > 0:
            self._ros_context.spin_once(remaining_s)
        if self.supervisor:
            self.supervisor.restart_exited_nodes()

    def wait_until(self, predicate, on_iteration=lambda: None):
        """Return the first true value of `predicate()`, calling `on_iteration()` after each false one."""
        deadline_s = time.monotonic() + TIMEOUT_S
        while not (result := predicate()):
            assert time.monotonic() < deadline_s, f"timed out; the latest diagnostics are {self.diagnostics}"
            on_iteration()
            self.spin_for(POLL_PERIOD_S)
        return result

    def wait_for_diagnostic(self, node_name, text, on_iteration=lambda: None):
        self.wait_until(lambda: self.diagnostics_contain(node_name, text), on_iteration)

    def wait_until_healthy(self):
        """Publish frames until a new one is fused without faults, and then clear the received messages."""
        start_ns = self.stamp_ns

        def is_new_frame_healthy():
            images = self.received_messages["fused/image"]
            return images and start_ns < read_stamp(images[-1]) <= self.stamp_ns and self.is_status_healthy()

        self.wait_until(is_new_frame_healthy, self.publish_frames)
        self.spin_for(0.2)
        self.clear_received_messages()

    def diagnostics_contain(self, node_name, text):
        return text in self.diagnostics.get(node_name, {}).get("message", "")

    def get_status(self):
        """Return the status of the latest fused frame, or None if there is none."""
        messages = self.received_messages["fused/status"]
        return read_fusion_status(messages[-1]) if messages else None

    def is_status_healthy(self):
        status = self.get_status()
        return status is not None and not status.list_faults()

    def find_fused_image(self, stamp_ns):
        images = reversed(self.received_messages["fused/image"])
        return next((image for image in images if read_stamp(image) == stamp_ns), None)

    def call_service(self, service_type, name, **fields):
        client = self.node.create_client(service_type, name)
        self.wait_until(client.service_is_ready)
        self.spin_for(0.2)  # The server's side of the match completes later, and it would drop its response.
        future = client.call_async(service_type.Request(**fields))
        self.wait_until(future.done)
        self.node.destroy_client(client)
        return future.result()

    def change_state(self, node_name, transition_label):
        transition = Transition(label=transition_label)
        return self.call_service(ChangeState, f"{node_name}/change_state", transition=transition).success

    def set_parameter(self, node_name, name, value):
        parameters = [Parameter(name, value=value).to_parameter_msg()]
        return self.call_service(SetParameters, f"{node_name}/set_parameters", parameters=parameters).results[
            0
        ]

    def get_parameter(self, node_name, name):
        response = self.call_service(GetParameters, f"{node_name}/get_parameters", names=[name])
        return parameter_value_to_python(response.values[0])

    def _on_diagnostics(self, message):
        status = message.status[0]
        namespace, _, node_name = status.name.rpartition("/")
        if namespace == f"/{self.namespace}":
            self.diagnostics[node_name] = read_diagnostic_values(message) | {"message": status.message}

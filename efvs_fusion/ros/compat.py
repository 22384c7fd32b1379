"""The only module that knows which ROS packages may be missing, as they are from PyPI's builds of rclpy."""

import logging
from array import array
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np
from rclpy.subscription import Subscription
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from efvs_fusion.conversions.builder import MessageBuilder
from efvs_fusion.sensors.synchronizer import FrameSynchronizer, Synchronizer

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _MissingMessageType:
    package: str


try:
    from tf2_msgs.msg import TFMessage as TFMessage
except ImportError:
    TFMessage = _MissingMessageType("tf2_msgs")

try:
    from vision_msgs.msg import Detection2DArray as Detection2DArray
except ImportError:
    Detection2DArray = _MissingMessageType("vision_msgs")

try:
    from rclpy import event_handler as qos_events
except ImportError:
    if not TYPE_CHECKING:
        from rclpy import qos_event as qos_events  # Its name in Humble.

PublisherEventCallbacks = qos_events.PublisherEventCallbacks
SubscriptionEventCallbacks = qos_events.SubscriptionEventCallbacks
QoSMessageLostInfo = qos_events.QoSMessageLostInfo
# Humble passes no message info to a subscription's callback.
HAS_MESSAGE_INFO = hasattr(Subscription, "CallbackType")
HAS_TF_MESSAGES = not isinstance(TFMessage, _MissingMessageType)


def check_type_installed(message_type: object, topic: str) -> bool:
    """Return whether `message_type` can be published, and log that `topic` is omitted if it cannot."""
    if isinstance(message_type, _MissingMessageType):
        log.info("%s is not installed, so %s is not published", message_type.package, topic)
        return False
    return True


def create_pair_synchronizer(max_age_ns: int) -> Synchronizer:
    """Return message_filters' approximate time policy if it is installed, or else the core's synchronizer."""
    try:
        from efvs_fusion.ros.approximate_time import ApproximateTimeAdapter
    except ImportError:
        return FrameSynchronizer(max_age_ns)
    return ApproximateTimeAdapter(max_age_ns)


class _CvBridgeMessageBuilder(MessageBuilder):
    """Encodes the pipeline's own images only: cv_bridge misreads some camera input."""

    def __init__(self) -> None:
        # The compiled extension does not load under a NumPy other than the one that it was built for.
        import cv_bridge.boost.cv_bridge_boost

        super().__init__(_make_message)
        self._bridge = cv_bridge.CvBridge()

    def make_bgr_image(self, header: Header, image: np.ndarray) -> Image:
        return self._bridge.cv2_to_imgmsg(image, "bgr8", header)


@cache
def find_message_type(type_name: str) -> type | None:
    """Return the class of a name such as `px4_msgs/msg/SensorCombined`, or None if it is not installed."""
    try:
        return _import_message_type(type_name.replace("/msg/", "/"))
    except (ImportError, AttributeError):
        return None


@cache
def _import_message_type(type_name: str) -> type:
    package, class_name = type_name.split("/")
    return getattr(import_module(f"{package}.msg"), class_name)


def _make_message(type_name: str, /, **fields: Any) -> object:
    if "level" in fields:  # rclpy represents a `byte` field as bytes of length 1.
        fields["level"] = bytes([fields["level"]])
    return _import_message_type(type_name)(**{name: _convert_field(value) for name, value in fields.items()})


def _convert_field(value: object) -> object:
    if not isinstance(value, np.ndarray):
        return value
    if value.dtype != np.uint8:
        return value.astype(float).tolist()
    data = array("B")  # rclpy validates any other sequence type element by element.
    data.frombytes(value.data)
    return data


def _create_message_builder() -> MessageBuilder:
    try:
        return _CvBridgeMessageBuilder()
    except ImportError:
        return MessageBuilder(_make_message)


message_builder = _create_message_builder()

"""Subscriptions that match their publishers' type and QoS, and explain why no message arrives."""

import time
from collections.abc import Callable, Mapping
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSCompatibility, QoSProfile, ReliabilityPolicy, qos_check_compatible
from rclpy.subscription import Subscription
from sensor_msgs.msg import Image

from efvs_fusion.conversions.message_types import IMAGE_TYPES, IMU_TYPES, SUBTOPICS_BY_IMAGE_TYPE
from efvs_fusion.ros.compat import (
    HAS_MESSAGE_INFO,
    QoSMessageLostInfo,
    SubscriptionEventCallbacks,
    find_message_type,
)
from efvs_fusion.ros.qos import make_overriding_options, make_qos_profile

INPUT_TIMEOUT_S = 1.0
INITIAL_STALL_TIMEOUT_S = 4.0  # It doubles each time, because a topic may have nothing to publish.
VIDEO_QUEUE_DEPTH = 15  # A dropped packet costs every frame up to the next key frame.

MessageT = TypeVar("MessageT")
ImageMessage: TypeAlias = Any  # One of IMAGE_TYPES, whose packages may not be installed.
MessageInfo: TypeAlias = Mapping[str, Any]


class _Endpoint(NamedTuple):
    message_type: type
    topic: str
    reliable: bool
    latched: bool
    depth: int


class _NeverExecutedGroup(MutuallyExclusiveCallbackGroup):
    """Keeps its subscriptions out of the executor's wait set."""

    def can_execute(self, entity: object) -> bool:
        return False


class AdaptiveSubscription(Generic[MessageT]):
    """Subscribes reliably if every publisher offers that, because best effort loses large messages.

    Only `poll` reads a `polled` subscription: waking rclpy's executor for each small message costs far
    more than reading it.
    """

    def __init__(
        self,
        node: Node,
        message_type: type[MessageT],
        topic: str,
        callback: Callable[[MessageT], None],
        depth: int,
        *,
        latched: bool = False,
        polled: bool = False,
    ) -> None:
        self.topic = node.resolve_topic_name(topic)
        self.received_count = 0
        self.lost_count = 0
        self.overwritten_count = 0  # In the subscription's queue, before the executor took them.
        self._node = node
        self._type_name = _get_type_name(message_type)
        self._callback = callback
        self._depth = depth
        self._latched = latched
        self._callback_group = _NeverExecutedGroup() if polled else None
        self._last_message_time_s = time.monotonic()
        self._diagnosis = ""
        self._has_single_publisher = False
        self._previous_info: MessageInfo | None = None
        self._stall_timeout_s = INITIAL_STALL_TIMEOUT_S
        self._stall_start_s: float | None = None

        endpoint = _Endpoint(message_type, self.topic, reliable=True, latched=latched, depth=depth)
        self._endpoint: _Endpoint | None = endpoint
        self._subscription = self._create_subscription(endpoint)
        self.adapt()

    @property
    def is_active(self) -> bool:
        """Whether a message has arrived within `INPUT_TIMEOUT_S`."""
        return self.received_count > 0 and self.timeout_reason is None

    @property
    def timeout_reason(self) -> str | None:
        """Why no message has arrived within `INPUT_TIMEOUT_S`, or None if one has."""
        has_timed_out = time.monotonic() - self._last_message_time_s > INPUT_TIMEOUT_S
        return self._diagnosis if has_timed_out else None

    def adapt(self) -> None:
        """Inspect the publishers, and resubscribe if they need another type, topic or QoS."""
        published_types: set[str] = set()
        for type_name, topic in self._list_candidates():
            publishers = self._node.get_publishers_info_by_topic(topic)
            offers = [publisher.qos_profile for publisher in publishers if publisher.topic_type == type_name]
            self._has_single_publisher = len(offers) == 1
            if offers:
                message_type = find_message_type(type_name)
                if message_type is None:
                    self._diagnosis = f"{topic} has type {type_name}: install {type_name.split('/')[0]}"
                    return
                reliable = all(offer.reliability != ReliabilityPolicy.BEST_EFFORT for offer in offers)
                durable = all(offer.durability != DurabilityPolicy.VOLATILE for offer in offers)
                self._resubscribe(
                    _Endpoint(message_type, topic, reliable, self._latched and durable, self._depth)
                )
                self._diagnosis = self._diagnose_offer(topic, offers[0])
                return
            published_types |= {publisher.topic_type for publisher in publishers}

        if published_types:
            actual = ", ".join(sorted(published_types))
            expected = " or ".join(dict.fromkeys(type_name for type_name, _ in self._list_candidates()))
            self._diagnosis = f"{self.topic} has type {actual}, expected {expected}"
        else:
            self._diagnosis = f"no publisher on {self.topic}"

    def close_if_stalled(self, are_other_topics_active: bool) -> None:
        """Discard a reader that has had no message from its publisher. The next `adapt()` replaces it.

        A reliable reader that joins a running publisher can miss the message that gives its first sequence
        number, and then waits for ever: https://github.com/eProsima/Fast-DDS/pull/6456.
        """
        now_s = time.monotonic()
        if self.received_count or not are_other_topics_active or not self._node.count_publishers(self.topic):
            self._stall_start_s = None
        elif self._stall_start_s is None:
            self._stall_start_s = now_s
        elif now_s - self._stall_start_s > self._stall_timeout_s:
            self._stall_timeout_s *= 2
            self._stall_start_s = None
            self.close()

    def poll(self) -> None:
        """Pass every queued message to the callback."""
        if self._endpoint is None:
            return
        handle = self._subscription.handle
        with handle:
            while message_and_info := handle.take_message(self._subscription.msg_type, False):
                self._on_message(message_and_info[0])

    def close(self) -> None:
        self._node.destroy_subscription(self._subscription)
        self._endpoint = None

    def _list_candidates(self) -> list[tuple[str, str]]:
        """Return each acceptable type name and topic, in order of preference."""
        return [(self._type_name, self.topic)]

    def _diagnose_offer(self, topic: str, offer: QoSProfile) -> str:
        compatibility, reason = qos_check_compatible(offer, self._subscription.qos_profile)
        if compatibility == QoSCompatibility.ERROR:
            first_reason = reason.removeprefix("ERROR: ").split(";")[0]
            return f"QoS mismatch on {topic}: {first_reason}"
        return self._describe_timeout(topic, offer)

    def _describe_timeout(self, topic: str, offer: QoSProfile) -> str:
        return f"{topic} has a publisher but no messages"

    def _resubscribe(self, endpoint: _Endpoint) -> None:
        if endpoint != self._endpoint:
            self.close()
            self._endpoint = endpoint
            self._subscription = self._create_subscription(endpoint)

    def _create_subscription(self, endpoint: _Endpoint) -> "Subscription[MessageT]":
        event_callbacks = SubscriptionEventCallbacks(
            message_lost=self._on_message_lost, use_default_callbacks=False
        )
        return self._node.create_subscription(
            endpoint.message_type,
            endpoint.topic,
            self._on_message_with_info if HAS_MESSAGE_INFO else self._on_message,
            make_qos_profile(endpoint.depth, latched=endpoint.latched, reliable=endpoint.reliable),
            callback_group=self._callback_group,
            event_callbacks=event_callbacks,
            qos_overriding_options=make_overriding_options(self._node, endpoint.topic),
        )

    def _on_message_lost(self, event: QoSMessageLostInfo) -> None:
        self.lost_count += event.total_count_change

    def _on_message_with_info(self, message: MessageT, info: MessageInfo) -> None:
        if self._previous_info:
            self.overwritten_count += count_overwritten_messages(self._previous_info, info, time.time_ns())
        self._previous_info = info if self._has_single_publisher else None  # Each has its own sequence.
        self._on_message(message)

    def _on_message(self, message: MessageT) -> None:
        self.received_count += 1
        self._last_message_time_s = time.monotonic()
        self._callback(message)


class ImuSubscription(AdaptiveSubscription[Any]):
    """Takes PX4's messages if no Imu is published."""

    def _list_candidates(self) -> list[tuple[str, str]]:
        return [(type_name, self.topic) for type_name in IMU_TYPES]


class ImageSubscription(AdaptiveSubscription[ImageMessage]):
    """Takes compressed images or video, on the topic or on its subtopic, if no Image is published."""

    def __init__(self, node: Node, topic: str, callback: Callable[[ImageMessage], None], depth: int) -> None:
        self._image_depth = depth
        super().__init__(node, Image, topic, callback, depth)

    def select_queue_depth(self, is_video: bool) -> None:
        """Set the depth that the next `adapt()` call subscribes with."""
        self._depth = VIDEO_QUEUE_DEPTH if is_video else self._image_depth

    def _list_candidates(self) -> list[tuple[str, str]]:
        subtopics = [
            (name, self.topic + suffix) for name, suffix in SUBTOPICS_BY_IMAGE_TYPE.items() if suffix
        ]
        return [(type_name, self.topic) for type_name in IMAGE_TYPES] + subtopics

    def _describe_timeout(self, topic: str, offer: QoSProfile) -> str:
        if offer.reliability != ReliabilityPolicy.BEST_EFFORT:
            return super()._describe_timeout(topic, offer)
        suggested_fix = "start its driver with config/fastdds.xml, or publish with RELIABLE QoS"
        return f"{topic} has no messages, or they are lost in transport: {suggested_fix}"

    def _resubscribe(self, endpoint: _Endpoint) -> None:
        # Fast DDS hangs if a new reliable reader receives the remaining fragments of an image sent to the
        # previous reader. Resubscribe at the next `adapt()` call.
        current = self._endpoint
        is_same_stream = current and (current.message_type, current.topic) == (
            endpoint.message_type,
            endpoint.topic,
        )
        if endpoint.reliable and is_same_stream and current != endpoint:
            self.close()
        else:
            super()._resubscribe(endpoint)


def count_overwritten_messages(previous: MessageInfo, current: MessageInfo, now_ns: int) -> int:
    """Return the number of messages between two that were taken, if a full queue explains their absence.

    DDS does not report these as lost. If `current` did not wait in the queue, the transport lost them.
    """
    first_number = previous.get("publication_sequence_number")
    last_number = current.get("publication_sequence_number")
    if first_number is None or last_number is None or last_number <= first_number:
        return 0
    period_ns = (current["source_timestamp"] - previous["source_timestamp"]) / (last_number - first_number)
    has_waited = now_ns - current["received_timestamp"] > period_ns / 2
    return last_number - first_number - 1 if has_waited else 0


def _get_type_name(message_type: type) -> str:
    package = message_type.__module__.split(".")[0]
    return f"{package}/msg/{message_type.__name__}"

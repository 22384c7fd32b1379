"""A stage node's input topics."""

from collections.abc import Callable

from rclpy.node import Node

from efvs_fusion.conversions.camera_reader import CameraReader, read_header
from efvs_fusion.faults import Fault, FaultCode, Level
from efvs_fusion.ros.adaptive_subscription import (
    AdaptiveSubscription,
    ImageMessage,
    ImageSubscription,
    MessageT,
)
from efvs_fusion.ros.exception_guard import ExceptionGuard
from efvs_fusion.sensors.types import Frame
from efvs_fusion.topics import INPUT_TOPICS

DEFAULT_QUEUE_DEPTH = 2


class SubscriptionSet:
    """Runs each callback under the exception guard, and only while `is_active()`.

    Image topics are required, so their timeouts are errors. Auxiliary topics are optional.
    """

    def __init__(self, node: Node, guard: ExceptionGuard, is_active: Callable[[], bool]) -> None:
        self._node = node
        self._guard = guard
        self._is_active = is_active
        self._by_topic: dict[str, AdaptiveSubscription] = {}
        self._image_subscriptions: list[ImageSubscription] = []
        self._auxiliary_subscriptions: list[AdaptiveSubscription] = []

    @property
    def received_counts(self) -> dict[str, int]:
        """The number of messages so far, by topic name before remapping."""
        return {topic: subscription.received_count for topic, subscription in self._by_topic.items()}

    @property
    def lost_count(self) -> int:
        return sum(subscription.lost_count for subscription in self._by_topic.values())

    @property
    def received_image_count(self) -> int:
        return sum(subscription.received_count for subscription in self._image_subscriptions)

    @property
    def dropped_image_count(self) -> int:
        """The number of images that arrived, but that the executor was too busy to take."""
        return sum(subscription.overwritten_count for subscription in self._image_subscriptions)

    def subscribe(
        self,
        message_type: type[MessageT],
        topic: str,
        callback: Callable[[MessageT], None],
        depth: int = DEFAULT_QUEUE_DEPTH,
        *,
        latched: bool = False,
        polled: bool = False,
        subscription_class: type[AdaptiveSubscription] = AdaptiveSubscription,
    ) -> AdaptiveSubscription[MessageT]:
        """Subscribe to an auxiliary topic. A `polled` one is read only just before each image."""

        def on_message(message: MessageT) -> None:
            if latched or self._is_active():  # A latched message is not sent again on activation.
                self._guard.run_callback(topic, callback, message)

        subscription = subscription_class(
            self._node, message_type, topic, on_message, depth, latched=latched, polled=polled
        )
        self._by_topic[topic] = subscription
        self._auxiliary_subscriptions.append(subscription)
        return subscription

    def subscribe_frames(
        self,
        camera_name: str,
        callback: Callable[[Frame], None],
        is_needed: Callable[[int], bool] = lambda _: True,
    ) -> ImageSubscription:
        """Subscribe to a camera's input topic, and decode the messages for whose stamps `is_needed`."""

        def on_message(message: ImageMessage) -> None:
            if not (reader.decoder.is_video or is_needed(read_header(message)[0])):
                return
            frames = reader.read_frames(message)
            subscription.select_queue_depth(reader.decoder.is_video)
            for frame in frames:
                callback(frame)

        subscription = self.subscribe_images(INPUT_TOPICS[camera_name], on_message)
        reader = CameraReader(camera_name, subscription.topic)
        return subscription

    def subscribe_images(self, topic: str, callback: Callable[[ImageMessage], None]) -> ImageSubscription:
        def process_image(message: ImageMessage) -> None:
            # Drain the other topics first, so that a busy node's IMU samples never lag its images.
            for auxiliary_subscription in self._auxiliary_subscriptions:
                auxiliary_subscription.poll()
            callback(message)

        def on_message(message: ImageMessage) -> None:
            if self._is_active():
                self._guard.run_callback(topic, process_image, message)

        subscription = ImageSubscription(self._node, topic, on_message, DEFAULT_QUEUE_DEPTH)
        self._by_topic[topic] = subscription
        self._image_subscriptions.append(subscription)
        return subscription

    def adapt_to_publishers(self) -> None:
        for subscription in self._auxiliary_subscriptions:
            subscription.poll()  # Without images, nothing else would read a polled one.
        is_any_active = any(subscription.is_active for subscription in self._by_topic.values())
        for subscription in self._by_topic.values():
            subscription.adapt()
            subscription.close_if_stalled(is_any_active)

    def list_faults(self) -> list[Fault]:
        reasons = (subscription.timeout_reason for subscription in self._image_subscriptions)
        return [Fault(Level.ERROR, FaultCode.INPUT_TIMEOUT, reason) for reason in reasons if reason]

    def close(self) -> None:
        for subscription in self._by_topic.values():
            subscription.close()
        self._by_topic.clear()
        self._image_subscriptions.clear()
        self._auxiliary_subscriptions.clear()

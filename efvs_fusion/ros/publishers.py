"""A stage node's output topics."""

from collections.abc import Callable

from rclpy.node import Node
from rclpy.publisher import Publisher

from efvs_fusion.conversions.stage_outputs import OutputMessages
from efvs_fusion.ros.compat import PublisherEventCallbacks, check_type_installed
from efvs_fusion.ros.qos import make_overriding_options, make_qos_profile

DEFAULT_QUEUE_DEPTH = 5


class PublisherSet:
    """Publishers by topic. A message is built only if it will be sent."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._by_topic: dict[str, Publisher] = {}
        self._lazy_topics: set[str] = set()
        self._omitted_topics: set[str] = set()

    def advertise(
        self, message_type: type, topic: str, depth: int = DEFAULT_QUEUE_DEPTH, *, lazy: bool = False
    ) -> None:
        """Create a volatile publisher. A `lazy` one publishes only while it has subscribers."""
        self._create_publisher(message_type, topic, depth, latched=False)
        if lazy:
            self._lazy_topics.add(topic)

    def advertise_latched(self, message_type: type, topic: str) -> None:
        self._create_publisher(message_type, topic, depth=1, latched=True)

    def has_subscribers(self, topic: str) -> bool:
        return self._by_topic[topic].get_subscription_count() > 0

    def publish_message(self, topic: str, make_message: Callable[[], object]) -> None:
        if topic in self._omitted_topics:
            return
        if topic not in self._lazy_topics or self.has_subscribers(topic):
            self._by_topic[topic].publish(make_message())

    def publish_messages(self, messages: OutputMessages) -> None:
        for topic, make_message in messages.items():
            self.publish_message(topic, make_message)

    def close(self) -> None:
        for publisher in self._by_topic.values():
            self._node.destroy_publisher(publisher)
        self._by_topic.clear()

    def _create_publisher(self, message_type: type, topic: str, depth: int, latched: bool) -> None:
        if not check_type_installed(message_type, topic):
            self._omitted_topics.add(topic)
            return
        self._by_topic[topic] = self._node.create_publisher(
            message_type,
            topic,
            make_qos_profile(depth, latched=latched),
            event_callbacks=PublisherEventCallbacks(use_default_callbacks=False),
            qos_overriding_options=make_overriding_options(self._node, self._node.resolve_topic_name(topic)),
        )

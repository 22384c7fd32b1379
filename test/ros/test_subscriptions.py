"""The replacement of a reader that receives nothing from its publisher."""

import pytest

pytest.importorskip("rclpy")

from std_msgs.msg import String

from efvs_fusion.ros import adaptive_subscription
from efvs_fusion.ros.exception_guard import ExceptionGuard
from efvs_fusion.ros.subscriptions import SubscriptionSet


def test_stalled_reader_is_replaced_only_while_another_topic_is_active(open_graph, monkeypatch):
    monkeypatch.setattr(adaptive_subscription, "INITIAL_STALL_TIMEOUT_S", 0.1)
    with open_graph(start_nodes=False) as graph:
        inputs = SubscriptionSet(graph.node, ExceptionGuard(lambda: False), lambda: True)
        messages = []
        inputs.subscribe(String, "active", lambda _: None)
        inputs.subscribe(String, "stalled", messages.append)
        # The race in DDS cannot be provoked, so the first reader discards its messages instead.
        (reader,) = (reader for reader in graph.node.subscriptions if reader.topic_name.endswith("stalled"))
        reader.callback = lambda *_: None

        def publish_and_adapt(*topics):
            for topic in topics:
                graph.publish_message(topic, String(data=topic))
            inputs.adapt_to_publishers()

        for _ in range(10):
            publish_and_adapt("stalled")
            graph.spin_for(0.03)
        assert reader in graph.node.subscriptions

        graph.wait_until(lambda: messages, lambda: publish_and_adapt("active", "stalled"))
        assert messages[0].data == "stalled"

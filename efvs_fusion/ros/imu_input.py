"""The IMU's samples, from sensor_msgs/Imu or from PX4's topics."""

from collections.abc import Callable
from typing import Any

from sensor_msgs.msg import Imu

from efvs_fusion.conversions.imu_reader import ImuReader
from efvs_fusion.conversions.message_types import PX4_ATTITUDE_TYPE
from efvs_fusion.ros.adaptive_subscription import AdaptiveSubscription, ImuSubscription
from efvs_fusion.ros.compat import find_message_type
from efvs_fusion.ros.qos import IMU_QUEUE_DEPTH
from efvs_fusion.ros.subscriptions import SubscriptionSet
from efvs_fusion.sensors.types import ImuSample
from efvs_fusion.topics import INPUT_TOPICS, get_attitude_topic


def subscribe_imu(inputs: SubscriptionSet, callback: Callable[[ImuSample], None]) -> AdaptiveSubscription:
    """Subscribe to the IMU's input topic and, if px4_msgs is installed, to the attitude beside it."""
    reader = ImuReader()

    def on_message(message: Any) -> None:
        if sample := reader.read_sample(message):
            callback(sample)

    subscription = inputs.subscribe(
        Imu, INPUT_TOPICS["imu"], on_message, IMU_QUEUE_DEPTH, subscription_class=ImuSubscription
    )
    attitude_type = find_message_type(PX4_ATTITUDE_TYPE)
    if attitude_type and "sensor_combined" in subscription.topic:
        inputs.subscribe(attitude_type, get_attitude_topic(subscription.topic), reader.add_attitude)
    return subscription

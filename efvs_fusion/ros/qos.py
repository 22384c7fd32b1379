"""QoS profiles, and the user's overrides of them."""

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSPolicyKind, QoSProfile, ReliabilityPolicy
from rclpy.qos_overriding_options import QoSOverridingOptions

IMU_QUEUE_DEPTH = 200


def make_qos_profile(depth: int, *, latched: bool = False, reliable: bool = True) -> QoSProfile:
    return QoSProfile(
        depth=depth,
        reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
        durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
    )


def make_overriding_options(node: Node, resolved_topic: str) -> QoSOverridingOptions | None:
    """Return options for only the policies that the user's `qos_overrides` parameters set.

    rclpy declares a parameter for each overridable policy, which would pin that policy to its first value.
    """
    parameter_names = node.get_parameters_by_prefix(f"qos_overrides.{resolved_topic}")
    policy_names = {name.split(".")[-1].upper() for name in parameter_names}
    if not policy_names:
        return None
    return QoSOverridingOptions([policy for policy in QoSPolicyKind if policy.name in policy_names])

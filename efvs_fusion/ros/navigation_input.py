"""The aircraft's GNSS position and its height above ground."""

from sensor_msgs.msg import NavSatFix, Range

from efvs_fusion.conversions.navigation_reader import read_gnss_fix, read_height
from efvs_fusion.ros.base_node import StageNode
from efvs_fusion.sensors.navigation import NavigationBuffer
from efvs_fusion.topics import INPUT_TOPICS

QUEUE_DEPTH = 50


def subscribe_navigation(node: StageNode) -> NavigationBuffer:
    """Return a buffer that is brought up to date before each of the node's images."""
    buffer = NavigationBuffer()

    def on_gps_fix(message: NavSatFix) -> None:
        buffer.add_sample(read_gnss_fix(message), node.get_time_ns())

    def on_altitude(message: Range) -> None:
        buffer.add_sample(read_height(message), node.get_time_ns())

    node.inputs.subscribe(NavSatFix, INPUT_TOPICS["gps"], on_gps_fix, QUEUE_DEPTH, polled=True)
    node.inputs.subscribe(Range, INPUT_TOPICS["altitude"], on_altitude, QUEUE_DEPTH, polled=True)
    return buffer

"""The detection node's outputs before, during and after a stream, and with a detector that cannot run."""

import numpy as np
import pytest

pytest.importorskip("rclpy")

from sensor_msgs.msg import Image
from visualization_msgs.msg import ImageMarker

from efvs_fusion.conversions.readers import read_frame, read_stamp
from efvs_fusion.visualization.drawing import RED


def is_failure_screen(message):
    image = read_frame(message, "visible").image
    return tuple(image[message.height // 4 * 3, message.width // 4]) == RED


def test_display_and_markers_follow_the_stream_and_a_corrected_classes_parameter(open_graph):
    with open_graph(composed=True, classes="persn", min_score=0.05) as graph:
        displays = graph.record_topic(Image, "detections/image")
        markers = graph.record_topic(ImageMarker, "detections/markers")

        graph.wait_until(lambda: len(displays) >= 2)
        assert all(map(is_failure_screen, displays))
        assert not np.array_equal(displays[0].data, displays[1].data)  # The clock has advanced.

        graph.wait_for_diagnostic("detection", "unknown class 'persn'")
        graph.wait_until(lambda: not is_failure_screen(displays[-1]), graph.publish_frames)
        assert not markers

        assert graph.set_parameter("detection", "classes", "person").successful
        graph.wait_until(lambda: markers and markers[-1].points, graph.publish_frames)

        graph.wait_until(lambda: is_failure_screen(displays[-1]) and not markers[-1].points)
        assert read_stamp(markers[-1]) == read_stamp(markers[-2])

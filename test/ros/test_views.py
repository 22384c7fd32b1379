"""The detector sees the same image whatever the operator's view is."""

import pytest

pytest.importorskip("rclpy")

from visualization_msgs.msg import ImageMarker

from efvs_fusion.conversions.readers import read_stamp


def test_people_whom_only_thermal_sees_are_detected_in_every_view(open_graph):
    with open_graph(composed=True, classes="person", view="visible") as graph:
        markers = graph.record_topic(ImageMarker, "detections/markers")

        def has_new_person():
            return markers and read_stamp(markers[-1]) > start_ns and markers[-1].points

        for view in ("visible", "detail", "fused"):
            assert graph.set_parameter("fusion", "view", view).successful
            start_ns = graph.stamp_ns
            graph.wait_until(has_new_person, graph.publish_frames)
            assert graph.get_status().rendered == (view != "fused")

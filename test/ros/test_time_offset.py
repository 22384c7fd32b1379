"""A mirrored thermal camera that lags, with no IMU, through the live nodes."""

import pytest

pytest.importorskip("rclpy")

from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import Image
from support.live_graph import FRAME_PERIOD_NS
from support.registration import render_moving_view

from efvs_fusion.conversions.readers import read_diagnostic_values, read_displacement
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND

LAG_S = 0.7


def test_lag_and_mirror_are_measured_and_fusion_waits_for_the_thermal_frame(open_graph):
    with open_graph(composed=True, model="") as graph:
        statuses = graph.record_topic(DiagnosticArray, "registration/status", latched=True)
        fields = graph.record_topic(Image, "registration/displacement", latched=True)

        def publish_frames():
            time_s = (graph.stamp_ns + FRAME_PERIOD_NS) / NANOSECONDS_PER_SECOND
            graph.publish_frames(
                render_moving_view("thermal", time_s - LAG_S)[:, ::-1], render_moving_view("visible", time_s)
            )

        def is_synchronized():
            values = read_diagnostic_values(statuses[-1]) if statuses else {}
            status = graph.get_status()
            return (
                abs(float(values.get("thermal_time_offset_s", 0)) - LAG_S) < 0.015
                and values["thermal_orientation"] == "mirror"
                and values["alignment"] == status.alignment.value == "tracking"
                and read_displacement(fields[-1]).shape == (48, 64, 2)
                and abs(status.thermal_age_s) < 0.05
                and status.late  # The visible frames wait for longer than half a second.
                and status
            )

        assert graph.wait_until(is_synchronized, publish_frames).alignment_error_px < 4

"""Matching each fused frame with its aligned thermal image. This test needs no rclpy."""

import numpy as np

from efvs_fusion.ros.thermal_synchronizer import ThermalSynchronizer
from efvs_fusion.sensors.types import Frame


def list_matches(events, period_ns):
    """An event is `f` for a fused frame or `t` for a thermal image, and its index."""
    matches = []

    def record_match(frame, thermal):
        matches.append((frame.stamp_ns // period_ns, None if thermal is None else thermal.item()))

    synchronizer = ThermalSynchronizer(record_match)
    for event in events.split():
        index = int(event[1])
        add_image = synchronizer.add_frame if event[0] == "f" else synchronizer.add_thermal
        add_image(Frame(index * period_ns, np.full((1, 1), index)))
    return matches


def test_frames_wait_for_thermal_only_while_it_arrives():
    # Thermal image 1 is early, 2 is late, 3 is lost, and the stream stops after 4.
    matches = list_matches("f0 t0 t1 f1 f2 f3 t2 t4 f4 f5 f8 f9", period_ns=100_000_000)
    assert matches == [(0, 0), (1, 1), (2, 2), (4, 4), (8, None), (9, None)]


def test_frames_at_one_hertz_get_their_thermal_images():
    matches = list_matches("f0 t0 f1 t1 f2 f3 f4 f5", period_ns=1_000_000_000)
    assert matches == [(0, 0), (1, 1), (4, None), (5, None)]

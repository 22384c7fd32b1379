"""Matching each fused frame with the status of the same stamp. This test needs no rclpy."""

from dataclasses import replace

import numpy as np

from efvs_fusion.fusion.status import FusionStatus, StreamState
from efvs_fusion.geometry.alignment import AlignmentState
from efvs_fusion.ros.status_synchronizer import StatusSynchronizer
from efvs_fusion.sensors.types import Frame

HEALTHY = FusionStatus(StreamState.SHOWN, StreamState.SHOWN, AlignmentState.TRACKING)
THERMAL_LOST = replace(HEALTHY, thermal=StreamState.LOST)


def test_frames_match_early_missing_and_late_statuses_by_stamp():
    synchronizer = StatusSynchronizer()
    frames = [Frame(stamp_ns, np.zeros((576, 720, 3), np.uint8)) for stamp_ns in range(4)]

    matches = synchronizer.add_status(0, THERMAL_LOST) + synchronizer.add_status(1, HEALTHY)
    for frame in frames:
        matches += synchronizer.add_frame(frame)
    matches += synchronizer.add_status(3, THERMAL_LOST)

    expected = [(0, THERMAL_LOST), (1, HEALTHY), (2, None), (3, THERMAL_LOST)]
    assert [(frame.stamp_ns, status) for frame, status in matches] == expected

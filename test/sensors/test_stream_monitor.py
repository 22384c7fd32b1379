"""Stamp repair and the detection of repeated images."""

import numpy as np
import pytest

from efvs_fusion.faults import FaultCode
from efvs_fusion.sensors.stream_monitor import ClockGapMonitor, StreamMonitor
from efvs_fusion.sensors.types import Frame


@pytest.mark.parametrize(("stamp_ns", "expected"), [(0, [500, 533, 566]), (7, [7, 40, 73])])
def test_constant_stamps_advance_with_the_arrival_time(stamp_ns, expected):
    monitor = StreamMonitor("thermal")
    frame = Frame(stamp_ns, np.zeros((2, 2), np.uint8))
    assert [monitor.add_frame(frame, arrival_ns).stamp_ns for arrival_ns in (500, 533, 566)] == expected
    assert (FaultCode.ZERO_STAMPS in [fault.code for fault in monitor.list_faults()]) == (stamp_ns == 0)


def test_varying_delay_is_not_a_clock_gap():
    monitor = ClockGapMonitor("IMU", "time_offset_s")
    for delay_ns in np.random.default_rng(0).integers(0, 2_000_000_000, 50).tolist():
        monitor.add_offset(-delay_ns, 250_000_000)
        assert monitor.gap_s is None


def test_only_a_repeated_image_keeps_its_exposure_stamp():
    monitor = StreamMonitor("thermal")
    scene = np.full((64, 64), np.nan, np.float32)
    noisy_scene = scene.copy()
    noisy_scene[3, 5] = 1
    images = enumerate([scene, scene, noisy_scene, noisy_scene], 1)
    frames = [monitor.add_frame(Frame(stamp_ns, image), stamp_ns) for stamp_ns, image in images]
    assert [frame.exposure_stamp_ns for frame in frames] == [1, 1, 3, 3]

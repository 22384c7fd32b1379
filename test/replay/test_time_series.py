"""Series and interval lists of bounded length."""

import numpy as np
import pytest

from efvs_fusion.replay.time_series import MAX_LENGTH, IntervalList, TimeSeries


def test_series_is_bounded_and_keeps_a_spike():
    series = TimeSeries()
    for time_s in range(50_000):
        series.add_sample(time_s, 900 if time_s == 31_234 else 1)
    points = np.array(series.list_points())
    assert MAX_LENGTH / 2 <= len(points) <= MAX_LENGTH
    spike_time_s, _, spike_value = points[points[:, 2].argmax()]
    assert [spike_time_s, spike_value] == pytest.approx([31_234, 900], abs=128)
    assert series.mean == pytest.approx(1 + 899 / 50_000)


def test_interval_list_is_bounded_and_keeps_an_isolated_interval():
    interval_list = IntervalList()
    for start_s in [*range(1, 20_000, 2), 45_000]:
        interval_list.add_interval(start_s, start_s + 0.5)
    assert len(interval_list.intervals) <= MAX_LENGTH
    assert interval_list.intervals[-1] == [45_000, 45_000.5]
    assert interval_list.total_duration_s == 5000.5

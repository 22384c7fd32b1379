"""Values and intervals over time, in constant memory for a run of any duration."""

import math
from typing import NamedTuple

MAX_LENGTH = 400  # Of a series or an interval list: about the horizontal resolution of a plot.
INITIAL_MERGE_GAP_S = 1e-3


class _Bin(NamedTuple):
    sample_count: int
    time_sum_s: float
    value_sum: float
    max_value: float


def _merge_bins(bins: list[_Bin]) -> _Bin:
    sample_counts, time_sums_s, value_sums, max_values = zip(*bins, strict=True)
    return _Bin(sum(sample_counts), sum(time_sums_s), sum(value_sums), max(max_values))


class TimeSeries:
    """Merges adjacent samples as they accumulate. Each bin keeps its maximum, so spikes stay visible."""

    def __init__(self) -> None:
        self._bins: list[_Bin] = []
        self._samples_per_bin = 1

    @property
    def mean(self) -> float:
        total = _merge_bins(self._bins)
        return total.value_sum / total.sample_count

    def add_sample(self, time_s: float, value: float) -> None:
        """Append a sample, unless its value is not finite."""
        if not math.isfinite(value):
            return
        bins = self._bins
        bins.append(_Bin(1, time_s, value, value))
        if len(bins) > 1 and bins[-2].sample_count < self._samples_per_bin:
            bins[-2:] = [_merge_bins(bins[-2:])]
        if len(bins) > MAX_LENGTH:
            self._bins = [_merge_bins(bins[index : index + 2]) for index in range(0, len(bins), 2)]
            self._samples_per_bin *= 2

    def list_points(self) -> list[list[float]]:
        """Return the mean time, the mean value and the maximum value of each bin."""
        return [
            [round(time_sum_s / sample_count, 3), round(value_sum / sample_count, 3), round(max_value, 3)]
            for sample_count, time_sum_s, value_sum, max_value in self._bins
        ]


class IntervalList:
    """The intervals in which a condition held. Beyond MAX_LENGTH, close ones are merged; none is dropped."""

    def __init__(self) -> None:
        self.intervals: list[list[float]] = []  # [start_s, end_s]
        self.total_duration_s = 0.0  # Excludes the gaps that merging fills.
        self._merge_gap_s = INITIAL_MERGE_GAP_S

    def add_interval(self, start_s: float, end_s: float) -> None:
        """Append an interval that starts no earlier than the previous one ends."""
        self.total_duration_s += end_s - start_s
        self._append_or_merge(start_s, end_s)
        while len(self.intervals) > MAX_LENGTH:
            self._merge_gap_s *= 2
            previous_intervals = self.intervals
            self.intervals = []
            for interval in previous_intervals:
                self._append_or_merge(*interval)

    def _append_or_merge(self, start_s: float, end_s: float) -> None:
        if self.intervals and start_s - self.intervals[-1][1] <= self._merge_gap_s:
            self.intervals[-1][1] = end_s
        else:
            self.intervals.append([start_s, end_s])

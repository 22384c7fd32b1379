"""The time axis of a run, and the intervals in which each fault was displayed."""

from collections import defaultdict
from collections.abc import Sequence

from efvs_fusion.faults import Fault, FaultCode, Level
from efvs_fusion.replay.time_series import IntervalList
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND
from efvs_fusion.visualization.hud import IMAGE_TIMEOUT_S

DEFAULT_FRAME_PERIOD_S = 1 / 30
DROPOUT_FRAME_PERIODS = 3  # A dropout is a gap longer than this, and than IMAGE_TIMEOUT_S.
MAX_GAP_S = 60  # A longer gap is a clock jump, which the video omits too.


class FaultTimeline:
    """Times are in seconds from the first fused frame, as in the video."""

    def __init__(self) -> None:
        self.time_s = 0.0
        self.active_faults: Sequence[Fault] = ()  # Those of the frame at `time_s`.
        self.intervals_by_fault: defaultdict[tuple[Level, FaultCode], IntervalList] = defaultdict(
            IntervalList
        )
        self._stamp_ns: int | None = None
        self._frame_period_s = 0.0  # Zero until it is measured.

    def advance_time(self, stamp_ns: int) -> float | None:
        """Advance to `stamp_ns`, and attribute the elapsed time to the active faults.

        If the gap is a dropout, return the seconds from the previous frame to its start, or else None.
        """
        gap_s = 0.0 if self._stamp_ns is None else (stamp_ns - self._stamp_ns) / NANOSECONDS_PER_SECOND
        expected_gap_s = self._frame_period_s or DEFAULT_FRAME_PERIOD_S
        timeout_s = max(IMAGE_TIMEOUT_S, DROPOUT_FRAME_PERIODS * self._frame_period_s)
        is_dropout = self._frame_period_s > 0 and gap_s > timeout_s
        elapsed_s = gap_s if 0 <= gap_s < MAX_GAP_S else expected_gap_s
        frame_duration_s = min(expected_gap_s, elapsed_s / 2) if is_dropout else elapsed_s

        frame_end_s = self.time_s + frame_duration_s
        next_time_s = self.time_s + elapsed_s
        for fault in self.active_faults:
            self.intervals_by_fault[fault.level, fault.code].add_interval(self.time_s, frame_end_s)
        if is_dropout:
            self.intervals_by_fault[Level.ERROR, FaultCode.NO_IMAGE].add_interval(frame_end_s, next_time_s)
        elif gap_s > 0:
            self._frame_period_s = elapsed_s
        self.time_s = next_time_s
        self._stamp_ns = stamp_ns
        return frame_duration_s if is_dropout else None

"""Exact-time synchronization of `fused/image` with `fused/status`."""

from efvs_fusion.fusion.status import FusionStatus
from efvs_fusion.sensors.types import Frame

MAX_STATUS_COUNT = 64

FramesWithStatus = list[tuple[Frame, FusionStatus | None]]


class StatusSynchronizer:
    """Emits each frame once and in order, with the status of the same stamp.

    A frame that precedes its status waits for it. If the next frame arrives first, its status is None.
    """

    def __init__(self) -> None:
        self._statuses_by_stamp: dict[int, FusionStatus] = {}
        self._pending_frame: Frame | None = None

    def add_status(self, stamp_ns: int, status: FusionStatus) -> FramesWithStatus:
        self._statuses_by_stamp[stamp_ns] = status
        if len(self._statuses_by_stamp) > MAX_STATUS_COUNT:
            oldest_stamp_ns = next(iter(self._statuses_by_stamp))
            del self._statuses_by_stamp[oldest_stamp_ns]
        return self._pop_matched_frame()

    def add_frame(self, frame: Frame) -> FramesWithStatus:
        unmatched: FramesWithStatus = [(self._pending_frame, None)] if self._pending_frame else []
        self._pending_frame = frame
        return unmatched + self._pop_matched_frame()

    def discard_pending_frame(self) -> None:
        """Drop the frame that waits for its status, once it is too old to display."""
        self._pending_frame = None

    def _pop_matched_frame(self) -> FramesWithStatus:
        frame = self._pending_frame
        if frame is None or frame.stamp_ns not in self._statuses_by_stamp:
            return []
        self._pending_frame = None
        return [(frame, self._statuses_by_stamp.pop(frame.stamp_ns))]

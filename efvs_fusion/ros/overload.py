"""Detects that a node drops more of its frames or jobs than its outputs tolerate."""

from collections import deque
from typing import NamedTuple

from efvs_fusion.faults import Fault, FaultCode, Level

WINDOW_LENGTH = 6  # In reports: 3 s, so that one pause of half a second is not an overload.
MIN_DROPPED_COUNT = 4

MAX_FRAME_DROP_FRACTION = 0.25  # For an output that the pilot sees at the camera's rate.
# For work that runs at low priority on a sample of the frames. Its configured rate is only an upper limit.
MAX_BACKGROUND_DROP_FRACTION = 2 / 3


class DropLimit(NamedTuple):
    max_fraction: float
    description: str  # The effect of exceeding it, and the remedy.


_INPUT_DESCRIPTION = "images arrive faster than the node takes them; reduce their size or rate"
DISPLAY_INPUT_LIMIT = DropLimit(MAX_FRAME_DROP_FRACTION, _INPUT_DESCRIPTION)
BACKGROUND_INPUT_LIMIT = DropLimit(MAX_BACKGROUND_DROP_FRACTION, _INPUT_DESCRIPTION)


class DropMonitor:
    """Measures the fraction dropped over the last `WINDOW_LENGTH` reports. With no limit, it has no fault."""

    def __init__(self, limit: DropLimit | None) -> None:
        self.dropped_fraction = 0.0
        self._limit = limit
        self._totals = deque([(0, 0)], maxlen=WINDOW_LENGTH + 1)

    def add_totals(self, processed_count: int, dropped_count: int) -> None:
        """Record the cumulative counts, once for each report."""
        self._totals.append((processed_count, dropped_count))
        initial_processed_count, initial_dropped_count = self._totals[0]
        processed_count -= initial_processed_count
        dropped_count -= initial_dropped_count
        is_significant = dropped_count >= MIN_DROPPED_COUNT
        self.dropped_fraction = dropped_count / (processed_count + dropped_count) if is_significant else 0.0

    def list_faults(self) -> list[Fault]:
        if self._limit is None or self.dropped_fraction <= self._limit.max_fraction:
            return []
        return [Fault(Level.WARN, FaultCode.OVERLOADED, f"overloaded: {self._limit.description}")]

"""When to search for a lost alignment."""

from efvs_fusion.sensors.synchronizer import FramePair
from efvs_fusion.sensors.thumbnail import Thumbnail
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND

MIN_INTERVAL_NS = NANOSECONDS_PER_SECOND // 2
MAX_INTERVAL_NS = 6 * NANOSECONDS_PER_SECOND
INTERVAL_GROWTH = 3
INTERVAL_DECAY = 0.85
MIN_TEXTURED_FRACTION = 0.1


class SearchSchedule:
    """A global search is expensive, so the interval grows after each one."""

    def __init__(self) -> None:
        self._interval_ns = 0
        self._last_search_ns = 0

    @property
    def is_backed_off(self) -> bool:
        return self._interval_ns == MAX_INTERVAL_NS

    def shorten_interval(self) -> None:
        """Count an update that needed no search. Drifting smoke gives a few, between many that do."""
        self._interval_ns = round(INTERVAL_DECAY * self._interval_ns)

    def has_detail(self, pair: FramePair) -> bool:
        """Return whether both images have texture to match. No search is needed without it."""
        frames = pair.thermal, pair.visible
        if all(frame and Thumbnail(frame).textured_fraction >= MIN_TEXTURED_FRACTION for frame in frames):
            return True
        self.shorten_interval()
        return False

    def try_schedule_search(self, stamp_ns: int) -> bool:
        if 0 <= stamp_ns - self._last_search_ns < self._interval_ns:
            return False
        self._last_search_ns = stamp_ns
        self._interval_ns = min(max(INTERVAL_GROWTH * self._interval_ns, MIN_INTERVAL_NS), MAX_INTERVAL_NS)
        return True

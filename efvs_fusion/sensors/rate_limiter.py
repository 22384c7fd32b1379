"""Rate limiting on sensor time, so that a replay processes the same frames every time."""

from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND

MAX_DECIMATED_RATE_HZ = 26  # Every second frame at 30 Hz, and all of them at 25 Hz.
PERIOD_TOLERANCE = 0.99  # Rounding in the stamps must not delay an acquisition by a whole frame.


class RateLimiter:
    def __init__(self, max_rate_hz: float) -> None:
        self._min_interval_ns = PERIOD_TOLERANCE * NANOSECONDS_PER_SECOND / max_rate_hz
        self._last_stamp_ns: int | None = None

    def try_acquire(self, stamp_ns: int) -> bool:
        """Return True if a period has passed since the last success, or if time has jumped backward."""
        if self._last_stamp_ns is not None and 0 <= stamp_ns - self._last_stamp_ns < self._min_interval_ns:
            return False
        self._last_stamp_ns = stamp_ns
        return True


class FrameDecimator:
    """Selects the frames of a node that does not need all of them, by their raw stamps."""

    def __init__(self) -> None:
        self._limiter = RateLimiter(MAX_DECIMATED_RATE_HZ)
        self._previous_stamp_ns: int | None = None

    def select_frame(self, stamp_ns: int) -> bool:
        is_stamp_stuck = stamp_ns == self._previous_stamp_ns  # Then it says nothing about the rate.
        self._previous_stamp_ns = stamp_ns
        return self._limiter.try_acquire(stamp_ns) or is_stamp_stuck

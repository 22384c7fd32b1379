"""Delaying the camera whose frames arrive first, so that simultaneous exposures reach pairing together."""

from collections import deque
from statistics import median_low

from efvs_fusion.sensors.synchronizer import estimate_period_ns
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Reading
from efvs_fusion.topics import CAMERA_NAMES

MIN_DELAY_NS = NANOSECONDS_PER_SECOND // 20  # Motion compensation covers less, with no added latency.
MAX_DELAY_NS = 22 * NANOSECONDS_PER_SECOND // 10
SILENCE_TIMEOUT_NS = NANOSECONDS_PER_SECOND  # Nothing waits for a camera that has stopped.
TIMING_WINDOW_LENGTH = 7


class DelayLine:
    """Holds frames only if a known time offset explains why the other camera's arrive later."""

    def __init__(self) -> None:
        self.visible_delay_ns = 0  # Negative while the thermal frames are the delayed ones.
        self._held_readings: list[Reading] = []
        # The (arrival, latency) of each camera's latest frames.
        self._timings_ns: dict[str, deque[tuple[int, int]]] = {
            camera: deque(maxlen=TIMING_WINDOW_LENGTH) for camera in CAMERA_NAMES
        }

    def add_reading(self, reading: Reading, time_offset_ns: int) -> list[Reading]:
        """Return the readings that are now due. Frames are stamped on the visible camera's clock."""
        now_ns, camera, frame = reading
        self._timings_ns[camera].append((now_ns, now_ns - frame.stamp_ns))
        self.visible_delay_ns = self._compute_visible_delay_ns(now_ns, time_offset_ns)
        delays_ns = {"visible": self.visible_delay_ns, "thermal": -self.visible_delay_ns}
        # A visible frame pairs with a thermal one up to half a period away.
        tolerance_ns = self._thermal_period_ns // 2

        readings = [*self._held_readings, reading]
        self._held_readings = []
        due_readings: list[Reading] = []
        for held in readings:
            is_waiting = 0 <= now_ns - held.arrival_ns < delays_ns[held.sensor] - tolerance_ns
            (self._held_readings if is_waiting else due_readings).append(held)
        return self._sort_readings(due_readings)

    def flush(self) -> list[Reading]:
        """Return all readings that are still held."""
        readings = self._sort_readings(self._held_readings)
        self._held_readings = []
        return readings

    @property
    def _thermal_period_ns(self) -> int:
        return max(estimate_period_ns(arrival_ns for arrival_ns, _ in self._timings_ns["thermal"]), 0)

    def _compute_visible_delay_ns(self, now_ns: int, time_offset_ns: int) -> int:
        latencies_ns = {}
        for camera, timings_ns in self._timings_ns.items():
            if not timings_ns or abs(now_ns - timings_ns[-1][0]) > SILENCE_TIMEOUT_NS:
                return 0
            latencies_ns[camera] = median_low(latency_ns for _, latency_ns in timings_ns)
        lag_ns = latencies_ns["thermal"] - latencies_ns["visible"]
        delay_ns = median_low([0, lag_ns, time_offset_ns])  # The part of the lag that the offset explains.
        return delay_ns if MIN_DELAY_NS <= abs(delay_ns) <= MAX_DELAY_NS else 0

    def _sort_readings(self, readings: list[Reading]) -> list[Reading]:
        """Order by stamp, with each thermal frame ahead of the visible ones that it is nearest to."""
        advances_ns = {"visible": 0, "thermal": self._thermal_period_ns // 2}
        return sorted(readings, key=lambda reading: reading.value.stamp_ns - advances_ns[reading.sensor])

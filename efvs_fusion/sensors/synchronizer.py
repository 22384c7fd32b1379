"""Approximate-time synchronization of the two cameras, at the visible camera's rate."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median_low
from typing import Protocol

from efvs_fusion.faults import Fault
from efvs_fusion.geometry.exposure_motion import ExposureMotion
from efvs_fusion.sensors.navigation import NavigationState
from efvs_fusion.sensors.stream_monitor import ClockGapMonitor
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame, ImuFault, ImuSample, StreamState

MAX_WAIT_NS = NANOSECONDS_PER_SECOND // 100  # A visible frame waits for a thermal frame due this soon.
MAX_WAIT_FRACTION = 0.1  # Of the thermal period, if that is longer.
MAX_TIMEOUT_NS = NANOSECONDS_PER_SECOND
PERIOD_JITTER_FACTOR = 1.3
MAX_WAIT_PERIOD_COUNT = 2.5  # Slow cameras stay paired across one dropped thermal frame.
THERMAL_QUEUE_SIZE = 32
VISIBLE_HISTORY_LENGTH = 8


@dataclass(frozen=True)
class FramePair:
    """Synchronized frames. Either is None if its camera has no frame within the maximum age."""

    visible: Frame | None
    thermal: Frame | None
    thermal_age_ns: int | None = None  # The visible stamp minus the nearest thermal one, even if too old.
    clock_gap_s: float | None = None  # Set if the thermal stamps are on another clock.
    motion: ExposureMotion = field(default_factory=ExposureMotion)
    attitude: ImuSample | None = None  # The camera's, at the exposure whose stamp the fused frame gets.
    imu_fault: ImuFault | None = None  # If set, the gyro is not used and the attitude is None.
    navigation: NavigationState = field(default_factory=NavigationState)  # At the same stamp as `attitude`.

    @property
    def time_offset_ns(self) -> int:
        """The thermal clock minus the visible clock, as assumed for this pair."""
        return -self.thermal.clock_shift_ns if self.thermal else 0

    @property
    def has_new_images(self) -> bool:
        """Whether neither image is missing, repeated or frozen, as registration requires."""
        return all(
            frame and not frame.repeat_duration_ns and frame.state is not StreamState.FROZEN
            for frame in (self.visible, self.thermal)
        )


class Synchronizer(Protocol):
    """A pairing policy. Each method returns the pairs that it completes."""

    def add_visible_frame(self, frame: Frame) -> list[FramePair]: ...

    def add_thermal_frame(self, frame: Frame) -> list[FramePair]: ...

    def flush(self) -> list[FramePair]: ...

    def list_faults(self) -> list[Fault]: ...


class ThermalOnlySynchronizer:
    """For a recording without a visible camera, whose first frames need not wait for one."""

    def add_visible_frame(self, frame: Frame) -> list[FramePair]:
        return [FramePair(frame, None)]

    def add_thermal_frame(self, frame: Frame) -> list[FramePair]:
        return [FramePair(None, frame)]

    def flush(self) -> list[FramePair]:
        return []

    def list_faults(self) -> list[Fault]:
        return []


class ExplicitSynchronizer:
    """For a caller that forms the pairs itself: each `flush` emits the frames added since the last."""

    def __init__(self) -> None:
        self._visible: Frame | None = None
        self._thermal: Frame | None = None

    def add_visible_frame(self, frame: Frame) -> list[FramePair]:
        self._visible = frame
        return []

    def add_thermal_frame(self, frame: Frame) -> list[FramePair]:
        self._thermal = frame
        return []

    def flush(self) -> list[FramePair]:
        visible, thermal = self._visible, self._thermal
        self._visible = self._thermal = None
        age_ns = visible.stamp_ns - thermal.stamp_ns if visible and thermal else None
        return [FramePair(visible, thermal, age_ns)]

    def list_faults(self) -> list[Fault]:
        return []


class FrameSynchronizer:
    """Emits each visible frame once and in order, with the thermal frame nearest in time.

    Unlike message_filters, it is not limited to the slower camera's rate and continues if a camera stops.
    """

    def __init__(self, max_age_ns: int) -> None:
        self._max_age_ns = max_age_ns
        self._thermal_queue: deque[Frame] = deque(maxlen=THERMAL_QUEUE_SIZE)
        self._pending_visible: Frame | None = None
        self._visible_stamps_ns: deque[int] = deque(maxlen=VISIBLE_HISTORY_LENGTH)
        # When the last visible frame arrived, on the thermal clock; None until a thermal frame follows it.
        self._visible_seen_ns: int | None = None
        self._thermal_seen_ns = 0  # When the last thermal frame arrived, on the visible clock.
        self._clock_gap = ClockGapMonitor("thermal", "thermal_time_offset_s")

    def add_visible_frame(self, frame: Frame) -> list[FramePair]:
        pairs = self.flush()
        if self._visible_stamps_ns and frame.stamp_ns < self._visible_stamps_ns[-1] - self._max_age_ns:
            self._discard_thermal_after(frame.stamp_ns + self._max_age_ns)
        if self._visible_seen_ns is not None:
            offset_ns = self._thermal_queue[-1].stamp_ns - frame.stamp_ns
            shorter_period_ns = min(self._thermal_period_ns, self._visible_period_ns)
            self._clock_gap.add_offset(offset_ns, self._max_age_ns + shorter_period_ns)
            self._thermal_seen_ns = frame.stamp_ns
        elif abs(frame.stamp_ns - self._thermal_seen_ns) > self._max_timeout_ns:
            self._clock_gap.reset()
        self._pending_visible = frame
        self._visible_seen_ns = None
        self._visible_stamps_ns.append(frame.stamp_ns)
        return pairs if self._is_thermal_frame_due(frame) else pairs + self.flush()

    def add_thermal_frame(self, frame: Frame) -> list[FramePair]:
        pairs = []
        if self._thermal_queue and frame.stamp_ns < self._thermal_queue[-1].stamp_ns:
            pairs = self.flush()
            self._discard_thermal_after(frame.stamp_ns)
        self._thermal_queue.append(frame)
        if self._visible_seen_ns is None:
            self._visible_seen_ns = frame.stamp_ns - min(self._thermal_period_ns, self._max_age_ns)
        if self._pending_visible and not self._is_thermal_frame_due(self._pending_visible):
            return pairs + self.flush()
        if frame.stamp_ns - self._visible_seen_ns > self._visible_timeout_ns:
            return [*pairs, *self.flush(), FramePair(None, frame)]
        return pairs

    def flush(self) -> list[FramePair]:
        """Emit the pending visible frame without waiting for a nearer thermal frame."""
        visible = self._pending_visible
        self._pending_visible = None
        if visible is None:
            return []
        if not self._thermal_queue:
            return [FramePair(visible, None)]
        nearest = min(reversed(self._thermal_queue), key=lambda frame: abs(frame.stamp_ns - visible.stamp_ns))
        age_ns = visible.stamp_ns - nearest.stamp_ns
        thermal = nearest if abs(age_ns) <= self._max_age_ns else None
        return [FramePair(visible, thermal, age_ns, self._clock_gap.gap_s)]

    def list_faults(self) -> list[Fault]:
        return self._clock_gap.list_faults()

    @property
    def _thermal_period_ns(self) -> int:
        return estimate_period_ns(frame.stamp_ns for frame in self._thermal_queue)

    @property
    def _visible_period_ns(self) -> int:
        return estimate_period_ns(self._visible_stamps_ns)

    @property
    def _visible_timeout_ns(self) -> float:
        """Longer than the maximum age for a slow visible camera, which is not a lost one."""
        expected_interval_ns = PERIOD_JITTER_FACTOR * self._visible_period_ns + self._thermal_period_ns
        return max(self._max_age_ns, min(expected_interval_ns, self._max_timeout_ns))

    @property
    def _max_timeout_ns(self) -> float:
        """Longer than MAX_TIMEOUT_NS only if the thermal period is."""
        return max(MAX_TIMEOUT_NS, PERIOD_JITTER_FACTOR * self._thermal_period_ns + self._max_age_ns)

    def _is_thermal_frame_due(self, visible: Frame) -> bool:
        if not self._thermal_queue:
            return True
        age_ns = visible.stamp_ns - self._thermal_queue[-1].stamp_ns
        if age_ns > self._max_age_ns:  # With slow cameras, the previous frame is always this old.
            return age_ns <= MAX_WAIT_PERIOD_COUNT * self._visible_period_ns
        period_ns = self._thermal_period_ns
        max_wait_ns = max(MAX_WAIT_NS, MAX_WAIT_FRACTION * period_ns)
        return age_ns > max(MAX_WAIT_NS, period_ns - max_wait_ns)

    def _discard_thermal_after(self, stamp_ns: int) -> None:
        """Handle a backward jump in time, as when a bag loops."""
        self._visible_seen_ns = None
        while self._thermal_queue and self._thermal_queue[-1].stamp_ns > stamp_ns:
            self._thermal_queue.pop()


def estimate_period_ns(stamps_ns: Iterable[int]) -> int:
    return median_low([later - earlier for earlier, later in pairwise(stamps_ns)] or [0])

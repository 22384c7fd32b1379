"""Checks on a sensor stream: invalid stamps, frozen, blank or late frames, and offsets between clocks."""

from collections import deque
from dataclasses import replace
from statistics import median_low

import numpy as np

from efvs_fusion.faults import Fault, FaultCode, Level
from efvs_fusion.sensors.freeze_detector import FreezeDetector, MotionQuery
from efvs_fusion.sensors.rate_limiter import RateLimiter
from efvs_fusion.sensors.thumbnail import Thumbnail
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame, StreamState

OFFSET_WINDOW_LENGTH = 7  # The median of these rejects a looping bag and a transient transport delay.
GAP_HYSTERESIS_S = 0.15  # Keeps the reported gap, and so the log, from changing with jitter.
ANALYSIS_RATE_HZ = 11  # Every third frame at 30 Hz, despite jitter.
MAX_DELAY_NS = NANOSECONDS_PER_SECOND // 2  # From a frame's stamp to its arrival.
# No transport buffers this long. An old bag, stamps since boot and UTC against TAI (37 s) all exceed it.
MAX_PLAUSIBLE_DELAY_NS = 30 * NANOSECONDS_PER_SECOND


class ClockGapMonitor:
    """Measures how far a sensor's stamps are ahead of the visible frames that arrive at the same time."""

    def __init__(self, sensor: str, rig_key: str) -> None:
        self._sensor = sensor
        self._rig_key = rig_key
        self._offsets_ns: deque[int] = deque(maxlen=OFFSET_WINDOW_LENGTH)
        self.gap_s: float | None = None  # None while the clocks agree.

    def reset(self) -> None:
        """Discard the measurement, which says nothing about a sensor that has stopped."""
        self._offsets_ns.clear()
        self.gap_s = None

    def add_offset(self, offset_ns: int, tolerance_ns: int) -> None:
        self._offsets_ns.append(offset_ns)
        median_ns = median_low(self._offsets_ns)
        median_s = median_ns / NANOSECONDS_PER_SECOND
        if len(self._offsets_ns) < OFFSET_WINDOW_LENGTH or abs(median_ns) <= tolerance_ns:
            self.gap_s = None
        elif np.ptp(self._offsets_ns) > abs(median_ns) / 2:
            return  # A clock offset is steady, and the delay in an overloaded node is not.
        elif self.gap_s is None or abs(median_s - self.gap_s) > GAP_HYSTERESIS_S:
            self.gap_s = round(median_s, 1)

    def list_faults(self) -> list[Fault]:
        if self.gap_s is None:
            return []
        direction = "ahead of" if self.gap_s > 0 else "behind"
        message = (
            f"clock gap: {self._sensor} stamps are {abs(self.gap_s)} s {direction} the visible camera's; "
            f"synchronize the clocks, or set {self._rig_key} in the rig file"
        )
        return [Fault(Level.WARN, FaultCode.CLOCK_GAP, message)]


class StampRepairer:
    """Advances a zero or constant stamp with the arrival time, or a stale image would never age."""

    def __init__(self, camera: str) -> None:
        self._camera = camera
        self._raw_stamp_ns: int | None = None
        self._raw_stamp_arrival_ns = 0

    def repair_stamp(self, frame: Frame, arrival_ns: int) -> Frame:
        if frame.stamp_ns != self._raw_stamp_ns:
            self._raw_stamp_ns = frame.stamp_ns
            self._raw_stamp_arrival_ns = arrival_ns if frame.stamp_ns else 0
        return frame.shift_stamp(arrival_ns - self._raw_stamp_arrival_ns)

    def list_faults(self) -> list[Fault]:
        if self._raw_stamp_ns != 0:
            return []
        message = f"{self._camera} stamps are zero: using the time of arrival"
        return [Fault(Level.WARN, FaultCode.ZERO_STAMPS, message)]


class StreamMonitor:
    """Repairs one camera's stamps, and marks its repeated, frozen, blank and late frames."""

    def __init__(self, camera: str, has_rig_moved: MotionQuery = lambda *stamps_ns: False) -> None:
        self.freeze_detector = FreezeDetector()
        self._has_rig_moved = has_rig_moved
        self._stamp_repairer = StampRepairer(camera)
        self._last_new_frame: Frame | None = None
        self._analysis_limiter = RateLimiter(ANALYSIS_RATE_HZ)
        self._state = StreamState.SHOWN
        self._late_delay_ns: int | None = None  # Of the previous frame, if it was late.

    def add_frame(self, frame: Frame, arrival_ns: int, clock_offset_ns: int = 0) -> Frame:
        """Return the frame with a stamp that advances, and `repeat_duration_ns`, `state` and `is_late` set.

        `clock_offset_ns` is this camera's clock minus the visible camera's. The stamp stays on the former.
        """
        frame = self._stamp_repairer.repair_stamp(frame, arrival_ns)
        # Sensor noise changes some pixel in every frame of a live camera, even in a static scene.
        last_new = self._last_new_frame
        if (
            last_new is None
            or frame.stamp_ns < last_new.stamp_ns
            or not _are_equal(last_new.image, frame.image)
        ):
            last_new = self._last_new_frame = frame
        if self._analysis_limiter.try_acquire(frame.stamp_ns):
            self._state = self._classify_image(Thumbnail(frame.shift_stamp(-clock_offset_ns)))
        # Either camera's clock may be the host's, so the smaller delay counts.
        is_late = self._update_late(arrival_ns - frame.stamp_ns + min(clock_offset_ns, 0))
        return replace(
            frame, repeat_duration_ns=frame.stamp_ns - last_new.stamp_ns, state=self._state, is_late=is_late
        )

    def list_faults(self) -> list[Fault]:
        return self._stamp_repairer.list_faults()

    def _classify_image(self, thumbnail: Thumbnail) -> StreamState:
        is_frozen = self.freeze_detector.update_frozen(thumbnail, self._has_rig_moved)
        state = thumbnail.classify_contrast()
        # Clipping or compression removes the noise from a live camera's blank image.
        is_noise_expected = state is StreamState.SHOWN or thumbnail.noise > 0
        return StreamState.FROZEN if is_frozen and is_noise_expected else state

    def _update_late(self, delay_ns: int) -> bool:
        """A delay above MAX_PLAUSIBLE_DELAY_NS is another clock, unless it grew from a smaller one."""
        is_plausible = delay_ns - (self._late_delay_ns or 0) <= MAX_PLAUSIBLE_DELAY_NS
        is_late = delay_ns > MAX_DELAY_NS and is_plausible
        self._late_delay_ns = delay_ns if is_late else None
        return is_late


def _are_equal(first: np.ndarray, second: np.ndarray) -> bool:
    # The middle row nearly always differs, which saves comparing the rest. As bytes, NaN equals NaN.
    is_middle_row_equal = first[len(first) // 2].tobytes() == second[len(second) // 2].tobytes()
    return is_middle_row_equal and first.tobytes() == second.tobytes()

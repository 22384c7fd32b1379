"""Checks on the IMU: a repeated sample, and stamps that are out of order or on another clock."""

from collections import deque
from collections.abc import Callable

import numpy as np

from efvs_fusion.faults import Fault, FaultCode, Level
from efvs_fusion.sensors.freeze_detector import MAX_WITNESS_GAP_NS
from efvs_fusion.sensors.stream_monitor import ClockGapMonitor
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, ImuFault, ImuSample

MAX_REPEAT_NS = 15 * NANOSECONDS_PER_SECOND // 100  # A driver may publish faster than its IMU measures.
MIN_REPEAT_COUNT = 3
MAX_ZERO_RATE_RAD_S = 1e-6  # Below any real gyro's noise.
CLOCK_TOLERANCE_NS = NANOSECONDS_PER_SECOND // 4
TIMEOUT_NS = NANOSECONDS_PER_SECOND  # The faults of an IMU that has stopped expire.
HISTORY_LENGTH = 1024
MAX_GYRO_BIAS_RAD_S = 0.1  # Uncalibrated MEMS gyros come close to this.
MIN_ROTATION_RAD = np.radians(0.5)
ORDER_WINDOW_LENGTH = 400  # Samples.
MIN_REVERSAL_COUNT = 5  # In that window. A looping bag or a clock step causes one.
MIN_REVERSAL_NS = NANOSECONDS_PER_SECOND // 1000  # A smaller step back is jitter in the driver's clock sync.
OUT_OF_ORDER_MESSAGE = (
    "the IMU's stamps run backwards, as when two streams are interleaved; use one IMU's samples"
)


class StampOrderMonitor:
    """Detects two interleaved streams."""

    def __init__(self) -> None:
        self._previous_stamp_ns = 0
        self._sample_count = 0
        self._reversal_indices: deque[int] = deque(maxlen=MIN_REVERSAL_COUNT)

    @property
    def is_out_of_order(self) -> bool:
        indices = self._reversal_indices
        return len(indices) == MIN_REVERSAL_COUNT and self._sample_count - indices[0] <= ORDER_WINDOW_LENGTH

    def add_stamp(self, stamp_ns: int) -> None:
        self._sample_count += 1
        if self._previous_stamp_ns - stamp_ns >= MIN_REVERSAL_NS:
            self._reversal_indices.append(self._sample_count)
        self._previous_stamp_ns = stamp_ns

    def list_faults(self) -> list[Fault]:
        return (
            [Fault(Level.WARN, FaultCode.IMU_OUT_OF_ORDER, OUT_OF_ORDER_MESSAGE)]
            if self.is_out_of_order
            else []
        )


class ImuMonitor:
    def __init__(self) -> None:
        self._is_frozen = False
        self._last_new_sample: ImuSample | None = None
        self._last_new_arrival_ns = 0
        self._has_changed = False
        self._repeat_count = 0
        self._arrival_ns = 0
        self._clock_gap = ClockGapMonitor("IMU", "time_offset_s")
        self._attitudes: deque[ImuSample] = deque(maxlen=HISTORY_LENGTH)
        self._has_new_attitude = False

    @property
    def fault(self) -> ImuFault | None:
        if self._is_frozen:
            return ImuFault.FROZEN
        return None if self._clock_gap.gap_s is None else ImuFault.CLOCK_GAP

    def list_faults(self) -> list[Fault]:
        if self._is_frozen:
            return [Fault(Level.WARN, FaultCode.IMU_FROZEN, "IMU frozen: it repeats one sample")]
        return self._clock_gap.list_faults()

    def update_frozen(self, sample: ImuSample, arrival_ns: int, is_rig_still: Callable[[], bool]) -> bool:
        """Add the next sample, as the IMU sent it, and return whether the IMU is frozen."""
        self._arrival_ns = arrival_ns
        first = self._last_new_sample
        if first is None or not _have_equal_values(first, sample):
            self._has_changed = first is not None
            self._last_new_sample = sample
            self._last_new_arrival_ns = arrival_ns
            self._repeat_count = 0
            self._is_frozen = sample.is_frozen
            return self._is_frozen

        self._repeat_count += 1
        has_same_stamp = sample.stamp_ns == first.stamp_ns
        elapsed_ns = (
            arrival_ns - self._last_new_arrival_ns if has_same_stamp else sample.stamp_ns - first.stamp_ns
        )
        is_repeating = self._repeat_count >= MIN_REPEAT_COUNT and elapsed_ns > MAX_REPEAT_NS
        self._is_frozen = sample.is_frozen or (
            is_repeating and (has_same_stamp or not self._is_noise_free(sample, is_rig_still))
        )
        return self._is_frozen

    def add_attitude(self, attitude: ImuSample) -> None:
        """Add a sample that is on the visible camera's clock."""
        if self._attitudes and attitude.stamp_ns < self._attitudes[-1].stamp_ns:
            self._attitudes.clear()
        self._attitudes.append(attitude)
        self._has_new_attitude = True

    def compare_clocks(self, visible_stamp_ns: int, arrival_ns: int) -> None:
        """Compare the latest sample's stamp with that of the visible frame that has just arrived."""
        if self._has_new_attitude:
            self._has_new_attitude = False
            stamp_ns = self._attitudes[-1].stamp_ns
            offset_ns = stamp_ns - visible_stamp_ns
            # If the IMU agrees with the host's clock, older frames are delayed and not on another clock.
            is_frame_delayed = offset_ns > 0 and abs(self._arrival_ns - stamp_ns) <= CLOCK_TOLERANCE_NS
            self._clock_gap.add_offset(0 if is_frame_delayed else offset_ns, CLOCK_TOLERANCE_NS)
        elif abs(arrival_ns - self._arrival_ns) > TIMEOUT_NS:
            self._clock_gap.reset()
            self._is_frozen = False

    def has_moved(self, start_ns: int, end_ns: int, now_ns: int) -> bool:
        """Return whether the gyro shows a rotation that no bias explains. It is a `MotionQuery`."""
        if self.fault or not self._attitudes:
            return False
        if abs(self._attitudes[-1].stamp_ns - now_ns) > MAX_WITNESS_GAP_NS:
            return False
        samples = [sample for sample in self._attitudes if start_ns <= sample.stamp_ns <= end_ns]
        if len(samples) < 2:
            return False
        intervals_s = np.diff([sample.stamp_ns for sample in samples]) / NANOSECONDS_PER_SECOND
        rates = np.array([sample.gyro for sample in samples[1:]])
        mean_rate = rates.mean(axis=0)
        bias = mean_rate * MAX_GYRO_BIAS_RAD_S / max(np.linalg.norm(mean_rate), MAX_GYRO_BIAS_RAD_S)
        angles = np.cumsum((rates - bias) * intervals_s[:, None], axis=0)
        return bool(np.linalg.norm(np.ptp(angles, axis=0)) > MIN_ROTATION_RAD)

    def _is_noise_free(self, sample: ImuSample, is_rig_still: Callable[[], bool]) -> bool:
        """Return whether a simulator's IMU would repeat this sample: at rest, or in a steady turn."""
        if not sample.accel.any():
            return False
        rotating_axis_count = np.count_nonzero(np.abs(sample.gyro) > MAX_ZERO_RATE_RAD_S)
        if rotating_axis_count <= (1 if sample.world_from_sensor is None else 0):
            return True
        return not self._has_changed and is_rig_still()  # At rest, with a constant bias.


def _have_equal_values(first: ImuSample, second: ImuSample) -> bool:
    fields = "gyro", "accel", "world_from_sensor"
    return all(np.array_equal(getattr(first, field), getattr(second, field)) for field in fields)

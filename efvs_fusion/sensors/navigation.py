"""The aircraft's GNSS position and its height above ground, at the stamp of an exposure."""

import math
from collections import deque
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, GnssFix, HeightSample

BUFFER_SIZE = 256
MAX_FIX_AGE_S = 1.5  # Many receivers run at 1 Hz.
MAX_HEIGHT_AGE_S = 1.0
MIN_VELOCITY_BASELINE_S = 0.5  # Over a shorter time, the receiver's noise dominates the velocity.
MAX_VELOCITY_BASELINE_S = 3.0

# These set the growth of the uncertainty with a sample's age.
STAMP_STD_S = 0.03
UNKNOWN_SPEED_STD_MPS = 10.0
ACCELERATION_STD_MPS2 = 1.5
CLIMB_RATE_STD_MPS = 1.5

SampleT = TypeVar("SampleT", GnssFix, HeightSample)


@dataclass(frozen=True)
class NavigationState:
    """A sample is None if it is stale, or if its sensor has sent none."""

    fix: GnssFix | None = None
    height: HeightSample | None = None
    has_received_fix: bool = False
    has_received_height: bool = False

    def describe_sensors(self) -> dict[str, str]:
        """Return the state of `gps` and of `altitude`, as /diagnostics reports it."""
        gps = "stale" if self.has_received_fix else "no messages"
        if self.fix:
            gps = "ok" if self.fix.point else "no fix"
        altitude = "stale" if self.has_received_height else "no messages"
        if self.height:
            altitude = "ok" if math.isfinite(self.height.height_m) else "out of range"
        return {"gps": gps, "altitude": altitude}


class NavigationBuffer:
    """Holds recent samples, whose stamps are assumed to be on the visible camera's clock."""

    def __init__(self) -> None:
        self._fixes: deque[GnssFix] = deque(maxlen=BUFFER_SIZE)
        self._heights: deque[HeightSample] = deque(maxlen=BUFFER_SIZE)

    def add_sample(self, sample: GnssFix | HeightSample, arrival_ns: int) -> None:
        sample = replace(sample, stamp_ns=sample.stamp_ns or arrival_ns)
        if isinstance(sample, GnssFix):
            _append_in_order(self._fixes, sample)
        else:
            _append_in_order(self._heights, sample)

    def predict_state(self, stamp_ns: int) -> NavigationState:
        return NavigationState(
            self._predict_fix(stamp_ns),
            self._predict_height(stamp_ns),
            bool(self._fixes),
            bool(self._heights),
        )

    def _predict_fix(self, stamp_ns: int) -> GnssFix | None:
        fix = _find_nearest(self._fixes, stamp_ns, MAX_FIX_AGE_S)
        if fix is None or fix.point is None:
            return fix
        age_s = _compute_age_s(fix, stamp_ns)
        offset_m = np.zeros(2)
        prediction_std_m = UNKNOWN_SPEED_STD_MPS * (abs(age_s) + STAMP_STD_S)
        for earlier in reversed(self._fixes):
            baseline_s = _compute_age_s(earlier, fix.stamp_ns)
            if earlier.point and MIN_VELOCITY_BASELINE_S <= baseline_s <= MAX_VELOCITY_BASELINE_S:
                velocity_mps = -fix.point.compute_offset(earlier.point) / baseline_s
                offset_m = velocity_mps * age_s
                prediction_std_m = math.hypot(
                    ACCELERATION_STD_MPS2 * abs(age_s) * (abs(age_s) + baseline_s) / 2,
                    STAMP_STD_S * math.hypot(*velocity_mps),
                )
                break
        return GnssFix(
            stamp_ns,
            fix.point.add_offset(offset_m),
            fix.altitude_m,
            math.hypot(fix.horizontal_std_m, prediction_std_m),
            math.hypot(fix.vertical_std_m, CLIMB_RATE_STD_MPS * age_s),
        )

    def _predict_height(self, stamp_ns: int) -> HeightSample | None:
        sample = _find_nearest(self._heights, stamp_ns, MAX_HEIGHT_AGE_S)
        if sample is None:
            return None
        std_m = math.hypot(sample.std_m, CLIMB_RATE_STD_MPS * _compute_age_s(sample, stamp_ns))
        return HeightSample(stamp_ns, sample.height_m, std_m)


def _append_in_order(samples: deque[SampleT], sample: SampleT) -> None:
    if samples and sample.stamp_ns < samples[-1].stamp_ns:  # Time has jumped backward, as when a bag loops.
        samples.clear()
    samples.append(sample)


def _find_nearest(samples: deque[SampleT], stamp_ns: int, max_age_s: float) -> SampleT | None:
    nearest = min(samples, key=lambda sample: abs(sample.stamp_ns - stamp_ns), default=None)
    return nearest if nearest and abs(_compute_age_s(nearest, stamp_ns)) <= max_age_s else None


def _compute_age_s(sample: GnssFix | HeightSample, stamp_ns: int) -> float:
    return (stamp_ns - sample.stamp_ns) / NANOSECONDS_PER_SECOND

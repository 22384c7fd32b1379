"""Recent IMU samples, for the camera's attitude and its rotation between two exposures."""

from collections import deque
from dataclasses import replace
from itertools import takewhile

import cv2
import numpy as np

from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, ImuSample

BUFFER_SIZE = 2048
MAX_EXTRAPOLATION_NS = NANOSECONDS_PER_SECOND // 10  # A sample is valid this long before and after its stamp.
INTEGRATION_STEP_COUNT = 8


class ImuBuffer:
    """Holds samples that are in the visible camera's axes and on its clock."""

    def __init__(self) -> None:
        self._samples: deque[ImuSample] = deque(maxlen=BUFFER_SIZE)

    def add_sample(self, sample: ImuSample) -> None:
        if sample.is_frozen or (self._samples and sample.stamp_ns < self._samples[-1].stamp_ns):
            self._samples.clear()
        # Compensating about the wrong axis is worse than not compensating.
        if not (sample.axes_assumed or sample.is_frozen):
            self._samples.append(sample)

    def predict_attitude(self, stamp_ns: int) -> ImuSample | None:
        """Return the last sample up to `stamp_ns`, extrapolated to it; None if that has no orientation."""
        sample = next((sample for sample in reversed(self._samples) if sample.stamp_ns <= stamp_ns), None)
        if sample is None or sample.world_from_sensor is None:
            return None
        elapsed_ns = stamp_ns - sample.stamp_ns
        if elapsed_ns > MAX_EXTRAPOLATION_NS:
            return None
        rotation = cv2.Rodrigues(sample.gyro * elapsed_ns / NANOSECONDS_PER_SECOND)[0]
        return replace(sample, stamp_ns=stamp_ns, world_from_sensor=sample.world_from_sensor @ rotation)

    def integrate_rotation(self, start_ns: int, end_ns: int) -> np.ndarray | None:
        """Return the (3, 3) rotation from the camera's axes at `start_ns` to its axes at `end_ns`."""
        earliest_ns = min(start_ns, end_ns) - MAX_EXTRAPOLATION_NS
        newest_first = takewhile(lambda sample: sample.stamp_ns >= earliest_ns, reversed(self._samples))
        samples = list(newest_first)[::-1]
        if not samples:
            return None

        duration_ns = end_ns - start_ns
        sample_times_ns = np.array([sample.stamp_ns - start_ns for sample in samples])
        midpoints_ns = (np.arange(INTEGRATION_STEP_COUNT) + 0.5) / INTEGRATION_STEP_COUNT * duration_ns
        distances_to_sample_ns = np.abs(midpoints_ns[:, None] - sample_times_ns).min(axis=1)
        if distances_to_sample_ns.max() > MAX_EXTRAPOLATION_NS:
            return None
        rates_by_axis = np.transpose([sample.gyro for sample in samples])
        mean_rate = np.array(
            [np.interp(midpoints_ns, sample_times_ns, rates).mean() for rates in rates_by_axis]
        )
        return cv2.Rodrigues(-mean_rate * duration_ns / NANOSECONDS_PER_SECOND)[0]

"""Which pairs to register."""

import numpy as np

from efvs_fusion.geometry.alignment import Alignment
from efvs_fusion.geometry.exposure_motion import ExposureMotion
from efvs_fusion.geometry.homography import get_quartile_points, transform_points
from efvs_fusion.sensors.rate_limiter import RateLimiter
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND

STEADY_INTERVAL_NS = 39 * NANOSECONDS_PER_SECOND // 100  # A lost alignment still recovers within a second.
STEADY_ERROR_FRACTION = 0.12  # Of the largest error that counts as aligned.


class UpdateSchedule:
    """Allows `max_rate_hz`, or less while updates change nothing and the motion is predictable."""

    def __init__(self, max_rate_hz: float) -> None:
        self._limiter = RateLimiter(max_rate_hz)
        self._steady_alignment: Alignment | None = None

    def try_schedule_update(self, stamp_ns: int, motion: ExposureMotion) -> bool:
        alignment = self._steady_alignment
        if alignment and 0 <= stamp_ns - alignment.stamp_ns < STEADY_INTERVAL_NS:
            points = get_quartile_points(alignment.sizes[1])
            errors = transform_points(np.eye(3) + motion.velocity * motion.timing_std_s, points) - points
            if _is_negligible(errors, alignment):
                return False
        return self._limiter.try_acquire(stamp_ns)

    def add_update(self, previous: Alignment, current: Alignment) -> None:
        points = get_quartile_points(current.sizes[0])
        changes = current.transform_points(points) - previous.transform_points(points)
        errors = np.vstack([changes, [current.motion_error_px, 0]])
        is_steady = previous.trusted and current.trusted and _is_negligible(errors, current)
        self._steady_alignment = current if is_steady else None


def _is_negligible(errors: np.ndarray, alignment: Alignment) -> bool:
    return bool(np.linalg.norm(errors, axis=1).max() < STEADY_ERROR_FRACTION * alignment.max_error_px)

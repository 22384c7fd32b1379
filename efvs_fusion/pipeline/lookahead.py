"""Measuring the cameras' time offset ahead of a replay, so that its first frames have it too."""

from collections.abc import Iterable

from efvs_fusion.calibration.calibrator import Calibrator
from efvs_fusion.registration.estimator import AlignmentEstimator
from efvs_fusion.sensors.frontend import SensorFrontend
from efvs_fusion.sensors.rate_limiter import RateLimiter
from efvs_fusion.sensors.synchronizer import FrameSynchronizer
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame, Reading

DURATION_NS = 4 * NANOSECONDS_PER_SECOND  # Twice the largest time offset.
REGISTRATION_RATE_HZ = 1


def estimate_initial_time_offset(
    readings: Iterable[Reading], calibrator: Calibrator, estimator: AlignmentEstimator, max_age_ns: int
) -> None:
    """Run `estimator` on the first readings, and leave it with their time offset and homography."""
    frontend = SensorFrontend(calibrator, FrameSynchronizer(max_age_ns), track_thermal_motion=True)
    limiter = RateLimiter(min(REGISTRATION_RATE_HZ, estimator.config.registration_hz))
    prior = None
    end_ns = None
    for reading in readings:
        end_ns = end_ns or reading.arrival_ns + DURATION_NS
        if reading.arrival_ns > end_ns or (isinstance(reading.value, Frame) and reading.value.is_photo):
            break
        for pair in frontend.add_reading(reading):
            if not (pair.thermal and pair.visible and pair.has_new_images):
                continue
            if limiter.try_acquire(pair.visible.stamp_ns):
                prior = calibrator.compute_prior_alignment(pair.thermal.size, pair.visible.size)
                estimator.update_alignment(pair, prior)
    if prior:
        estimator.update_time_offset(frontend.get_rig_motion(), prior)
        estimator.restart_sequence()

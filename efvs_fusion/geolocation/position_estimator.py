"""The refinement of one object's ground position over its track."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from efvs_fusion.geolocation.projection import GroundObservation
from efvs_fusion.geometry.geodesy import GeoPoint
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND

MAX_OBSERVATION_COUNT = 64
MOTION_WINDOW_S = 2.0
MIN_MOTION_OBSERVATION_COUNT = 4
MIN_SPEED_MPS = 0.5  # Attitude and height errors make a stationary object appear to drift more slowly.
MIN_SPEED_STDS = 3.0
RADIUS_95_STDS = math.sqrt(-2 * math.log(0.05))  # For a circular normal distribution.


class GroundPosition(NamedTuple):
    point: GeoPoint
    uncertainty_m: float  # The radius of a circle that contains the object with at least 95 % probability.
    stamp_ns: int  # Of the latest observation.


class PositionEstimator:
    """Averages the observations of a stationary object, and fits a constant velocity to a moving one.

    GNSS and attitude errors persist for longer than a track, so averaging does not reduce their covariance.
    The estimate improves because observations from a short range and a steep angle have more weight.
    """

    def __init__(self, origin: GeoPoint) -> None:
        self._origin = origin
        self._observations: deque[tuple[int, np.ndarray, np.ndarray]] = deque(maxlen=MAX_OBSERVATION_COUNT)

    def update_position(self, observation: GroundObservation) -> GroundPosition:
        stamp_ns = observation.stamp_ns
        offset_m = self._origin.compute_offset(observation.point)
        self._observations.append((stamp_ns, offset_m, observation.covariance))
        stamps_ns, offsets_m, covariances = map(np.array, zip(*self._observations, strict=True))
        times_s = (stamps_ns - stamp_ns) / NANOSECONDS_PER_SECOND

        is_recent = abs(times_s) <= MOTION_WINDOW_S
        if (velocity_mps := _fit_velocity(times_s[is_recent], offsets_m[is_recent])) is not None:
            offsets_m = (offsets_m - np.outer(times_s, velocity_mps))[is_recent]
            covariances = covariances[is_recent]
            while len(self._observations) > len(offsets_m):  # If the object stops, it is no longer there.
                self._observations.popleft()

        weights = 1 / np.trace(covariances, axis1=1, axis2=2)
        mean_m = np.average(offsets_m, axis=0, weights=weights)
        scatter = np.cov(offsets_m.T, aweights=weights, bias=True)
        covariance = np.average(covariances, axis=0, weights=weights) + scatter
        uncertainty_m = RADIUS_95_STDS * math.sqrt(np.linalg.eigvalsh(covariance)[-1])
        return GroundPosition(self._origin.add_offset(mean_m), uncertainty_m, stamp_ns)


def _fit_velocity(times_s: np.ndarray, offsets_m: np.ndarray) -> np.ndarray | None:
    """Return the velocity of (N, 2) positions, or None unless it is significant."""
    if len(np.unique(times_s)) < MIN_MOTION_OBSERVATION_COUNT:
        return None
    (velocity_mps, _), covariance = np.polyfit(times_s, offsets_m, 1, cov=True)
    speed_std_mps = math.sqrt(covariance[0, 0].max())
    is_moving = math.hypot(*velocity_mps) > max(MIN_SPEED_MPS, MIN_SPEED_STDS * speed_std_mps)
    return velocity_mps if is_moving else None

"""Detecting an IMU whose yaw is not relative to east, such as one without a magnetometer."""

import cmath
import math
from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from statistics import median

from efvs_fusion.geolocation.camera_pose import CameraPose
from efvs_fusion.geolocation.projection import GroundObservation
from efvs_fusion.geometry.geodesy import GeoPoint

MIN_BASELINE_M = 4.0
MIN_BASELINE_STDS = 3.0  # Of the GNSS position.
MAX_LENGTH_RATIO = 1.25  # An object whose apparent motion differs more from the baseline is itself moving.
MAX_HEADING_ERROR_RAD = math.radians(20)  # A walking person seen from a slow UAV accounts for less.
MIN_SAMPLE_COUNT = 3
MAX_SAMPLE_COUNT = 15


class HeadingMonitor:
    """With the right heading, a stationary object appears to move opposite to the GNSS track."""

    def __init__(self) -> None:
        self._errors_rad: deque[float] = deque(maxlen=MAX_SAMPLE_COUNT)
        self._references: dict[str, tuple[GeoPoint, complex]] = {}  # The camera's point and the offset.

    @property
    def is_consistent(self) -> bool | None:
        """None until enough motion has been observed."""
        if len(self._errors_rad) < MIN_SAMPLE_COUNT:
            return None
        return median(map(abs, self._errors_rad)) <= MAX_HEADING_ERROR_RAD

    def widen_uncertainty(self, pose: CameraPose) -> CameraPose:
        """Return the pose with a heading uncertainty that covers a smaller error, such as the declination."""
        if not self.is_consistent:
            return pose
        return replace(pose, heading_std_rad=max(pose.heading_std_rad, abs(median(self._errors_rad)) / 2))

    def add_observations(self, pose: CameraPose, observations: Mapping[str, GroundObservation]) -> None:
        """Add one frame's observations, by track ID."""
        references = {}
        for track_id, observation in observations.items():
            current = pose.point, complex(*observation.offset_m)
            reference = references[track_id] = self._references.get(track_id, current)
            baseline_m = complex(*reference[0].compute_offset(pose.point))
            if abs(baseline_m) >= max(MIN_BASELINE_M, MIN_BASELINE_STDS * pose.horizontal_std_m):
                length_ratio, angle_rad = cmath.polar((reference[1] - current[1]) / baseline_m)
                if 1 / MAX_LENGTH_RATIO < length_ratio < MAX_LENGTH_RATIO:
                    self._errors_rad.append(angle_rad)
                references[track_id] = current
        self._references = references

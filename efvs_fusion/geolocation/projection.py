"""The intersection of a box's line of sight with flat ground."""

import math
from typing import NamedTuple

import numpy as np

from efvs_fusion.geolocation.camera_pose import CameraPose
from efvs_fusion.geometry.geodesy import GeoPoint

MIN_DEPRESSION_RAD = math.radians(10)  # There, a tilt error of 1 degree moves a point by 10 % of its range.
# The height of a box's center above the ground: 0.9 m for a standing person or a car, 0.2 m for one lying.
CENTER_HEIGHT_M = 0.7
CENTER_HEIGHT_STD_M = 0.3
CENTER_STD_FRACTION = 0.1  # Of the box's diagonal.


class GroundObservation(NamedTuple):
    stamp_ns: int
    point: GeoPoint
    covariance: np.ndarray  # (2, 2), east and north, in m².
    offset_m: np.ndarray  # East and north, from the camera.


class RelativePosition(NamedTuple):
    """An object's center in the camera's optical frame."""

    position_m: np.ndarray
    covariance: np.ndarray  # (3, 3), in m².


def project_box(
    box: tuple[float, ...], pose: CameraPose, stamp_ns: int
) -> tuple[GroundObservation, RelativePosition] | None:
    """Return the position of the box's center, or None if its ray is too near the horizon."""
    x0, y0, x1, y1 = box
    (bearing,) = pose.camera.compute_bearings(np.array([[x0 + x1, y0 + y1]]) / 2)
    ray = pose.world_from_camera @ bearing
    if not -ray[2] >= math.sin(MIN_DEPRESSION_RAD):
        return None
    range_m = (pose.height_m - CENTER_HEIGHT_M) / -ray[2]
    offset_m = range_m * ray

    # A rotation error displaces the point, which then slides along the ray back to the ground.
    center_std_rad = CENTER_STD_FRACTION * math.hypot(x1 - x0, y1 - y0) / pose.camera.matrix[0, 0]
    rotation_stds_rad = np.hypot([pose.tilt_std_rad, pose.tilt_std_rad, pose.heading_std_rad], center_std_rad)
    displacements_m = np.cross(np.diag(rotation_stds_rad), offset_m)
    errors_m = np.vstack(
        [
            displacements_m - np.outer(displacements_m[:, 2], ray / ray[2]),
            math.hypot(pose.height_std_m, CENTER_HEIGHT_STD_M) * ray / ray[2],
        ]
    )
    covariance = errors_m.T @ errors_m
    ground_covariance = covariance[:2, :2] + pose.horizontal_std_m**2 * np.eye(2)
    return (
        GroundObservation(stamp_ns, pose.point.add_offset(offset_m[:2]), ground_covariance, offset_m[:2]),
        RelativePosition(range_m * bearing, pose.world_from_camera.T @ covariance @ pose.world_from_camera),
    )

"""Projection of the horizon and the pitch ladder into an image."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from efvs_fusion.geometry.camera import Camera
from efvs_fusion.geometry.homography import get_image_corners, transform_points

# Angular offsets of the points of a half line from the heading, as fractions of the view radius.
HORIZON_OFFSETS = np.linspace(0.05, 1.0, 24)  # The center stays clear, because the runway is there.
RUNG_OFFSETS = np.linspace(0.1, 0.26, 6)
MAX_ELEVATION_DEG = 80
VIEW_RADIUS_MARGIN = 1.06
MAX_VIEW_RADIUS_RAD = np.radians(85)


class LadderLine(NamedTuple):
    """The left or the right half of a line of constant elevation."""

    elevation_deg: int  # 0 for the horizon.
    points: np.ndarray  # (N, 2) pixels, from the center outward.


def project_pitch_ladder(camera: Camera, world_from_camera: np.ndarray) -> list[LadderLine]:
    """Return the lines in view, in distorted pixels.

    `world_from_camera` is the (3, 3) rotation from the optical frame to a world frame whose z axis is up.
    """
    view_radius_rad = _compute_view_radius(camera)
    optical_axis = world_from_camera[:, 2]
    pitch_rad = np.arcsin(optical_axis[2].clip(-1, 1))
    heading_rad = np.arctan2(optical_axis[1], optical_axis[0])
    half_lines = [
        (elevation_deg, side * (RUNG_OFFSETS if elevation_deg else HORIZON_OFFSETS))
        for elevation_deg in _list_elevations(pitch_rad, view_radius_rad)
        for side in (1, -1)
    ]
    if not half_lines:
        return []

    # For speed, the points of all lines are projected in one batch.
    elevations_deg, offsets = zip(*half_lines, strict=True)
    point_counts = [len(line_offsets) for line_offsets in offsets]
    elevations_rad = np.radians(np.repeat(elevations_deg, point_counts))
    azimuths_rad = heading_rad + np.concatenate(offsets) * view_radius_rad / np.cos(elevations_rad)
    directions = np.column_stack([np.cos(azimuths_rad), np.sin(azimuths_rad), np.tan(elevations_rad)])
    bearings = (directions * np.cos(elevations_rad)[:, None]) @ world_from_camera
    pixels, is_in_view = _project_bearings(camera, bearings, view_radius_rad)

    lines = []
    for elevation_deg, count, end in zip(elevations_deg, point_counts, np.cumsum(point_counts), strict=True):
        points = pixels[end - count : end][is_in_view[end - count : end]]
        if len(points) > 1:
            lines.append(LadderLine(elevation_deg, points))
    return lines


def _list_elevations(pitch_rad: float, view_radius_rad: float) -> list[int]:
    """Return the elevations in degrees of the lines within the view radius. A narrow view has finer steps."""
    if view_radius_rad < np.radians(12):
        step_deg = 2
    elif view_radius_rad < np.radians(40):
        step_deg = 5
    else:
        step_deg = 10
    elevations_deg = np.arange(-MAX_ELEVATION_DEG, MAX_ELEVATION_DEG + 1, step_deg)
    return elevations_deg[abs(np.radians(elevations_deg) - pitch_rad) < view_radius_rad].tolist()


def _project_bearings(
    camera: Camera, bearings: np.ndarray, view_radius_rad: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (N, 2) pixels of (N, 3) unit vectors in the optical frame, and an (N,) validity mask."""
    # Beyond the corners the distortion polynomial is invalid, and may map a point back into the image.
    is_in_view = bearings[:, 2] >= np.cos(view_radius_rad) - 1e-9
    normalized_points = bearings[is_in_view, :2] / bearings[is_in_view, 2:]
    pixels = np.zeros((len(bearings), 2))
    pixels[is_in_view] = camera.distort_points(transform_points(camera.matrix, normalized_points))
    return pixels, is_in_view


@lru_cache(maxsize=4)
def _compute_view_radius(camera: Camera) -> float:
    """Return the angle in radians from the optical axis to slightly beyond the farthest image corner."""
    corner_bearings = camera.compute_bearings(get_image_corners(camera.size))
    return min(VIEW_RADIUS_MARGIN * np.arccos(corner_bearings[:, 2].min()), MAX_VIEW_RADIUS_RAD)

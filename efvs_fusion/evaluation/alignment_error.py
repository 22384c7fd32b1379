"""The transfer error between two thermal-to-visible homographies, in visible pixels."""

import numpy as np

from efvs_fusion.geometry.alignment import Alignment
from efvs_fusion.geometry.homography import Size, transform_points

GRID_SIZE = (12, 9)  # Sample points along x and y.
# (108, 2) points that span the unit square, borders included.
UNIT_GRID = np.stack(np.meshgrid(*(np.linspace(0, 1, count) for count in GRID_SIZE)), axis=-1).reshape(-1, 2)
MAX_ERROR_PX = 9999.0  # Also replaces the NaN or infinity that a degenerate homography gives.


def compute_alignment_error(alignment: Alignment, reference_visible_from_thermal: np.ndarray) -> float:
    """Return the mean distance between the alignment's and a (3, 3) reference's images of a thermal grid.

    Only the points that the reference maps inside the visible image count, or all of them if none does. This
    suits a rig whose fields of view overlap in part.
    """
    thermal_size, visible_size = alignment.sizes
    thermal_points = UNIT_GRID * thermal_size
    estimated_points = transform_points(alignment.visible_from_thermal, thermal_points)
    reference_points = transform_points(reference_visible_from_thermal, thermal_points)
    errors_px = np.hypot(*(estimated_points - reference_points).T)
    is_in_view = ((reference_points >= 0) & (reference_points <= visible_size)).all(axis=1)
    if is_in_view.any():
        errors_px = errors_px[is_in_view]
    return float(np.fmin(errors_px.mean(), MAX_ERROR_PX))


def compute_transfer_residuals(
    estimated: np.ndarray, reference: np.ndarray, visible_points: np.ndarray
) -> np.ndarray:
    """Return the (N, 2) displacement of visible points when `estimated` replaces `reference`.

    Both are (3, 3) visible-from-thermal homographies.
    """
    return transform_points(estimated @ np.linalg.inv(reference), visible_points) - visible_points


def compute_grid_error(estimated: np.ndarray, reference: np.ndarray, visible_size: Size) -> float:
    """Return the mean norm of the transfer residuals at the cell centers of a grid over the visible image."""
    cell_indices = np.indices(GRID_SIZE).reshape(2, -1).T
    cell_centers = (cell_indices + 0.5) / GRID_SIZE * visible_size - 0.5
    residuals_px = compute_transfer_residuals(estimated, reference, cell_centers)
    return float(np.linalg.norm(residuals_px, axis=1).mean())

"""Resampling a raw pair into two images of the same view, as training needs them."""

import cv2
import numpy as np

from efvs_fusion.fusion.warping import compute_sampling_grid
from efvs_fusion.geometry.alignment import Alignment
from efvs_fusion.geometry.homography import (
    compute_antialias_size,
    get_image_corners,
    make_resize_homography,
    transform_points,
)
from efvs_fusion.geometry.remap import remap_image


def crop_aligned_pair(
    thermal: np.ndarray, visible: np.ndarray, alignment: Alignment
) -> tuple[np.ndarray, np.ndarray]:
    """Return the thermal image in the visible geometry, and the visible one, both cropped to their overlap.

    The thermal values keep their scale. Their dtype must be one that OpenCV interpolates.
    """
    thermal_size, visible_size = alignment.sizes
    grid, _ = compute_sampling_grid(alignment)
    filtered_size = compute_antialias_size(thermal_size, alignment.visible_from_thermal)
    filtered = cv2.resize(thermal, filtered_size, interpolation=cv2.INTER_AREA)
    filtered_points = transform_points(
        make_resize_homography(thermal_size, filtered_size), grid.reshape(-1, 2)
    )
    warped = remap_image(filtered, filtered_points.reshape(grid.shape), visible_size)
    (left, top), (right, bottom) = find_overlap_box(alignment)
    return warped[top:bottom, left:right], visible[top:bottom, left:right]


def find_overlap_box(alignment: Alignment) -> np.ndarray:
    """Return the (2, 2) top left and bottom right corners of a box of visible pixels that thermal covers."""
    thermal_camera, visible_camera = alignment.cameras
    corners = get_image_corners(alignment.sizes[0])
    corners = alignment.transform_points(
        thermal_camera.undistort_points(corners) if thermal_camera else corners
    )
    corners = visible_camera.distort_points(corners) if visible_camera else corners
    # The box between a quadrilateral's two middle x and two middle y coordinates lies inside it.
    inner_min, inner_max = np.sort(corners, axis=0)[1:3]
    return np.array([np.ceil(inner_min), np.floor(inner_max + 0.5)]).clip(0, alignment.sizes[1]).astype(int)

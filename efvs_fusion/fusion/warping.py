"""Warping thermal images into the visible camera's geometry."""

import cv2
import numpy as np

from efvs_fusion.geometry.alignment import Alignment
from efvs_fusion.geometry.homography import compute_antialias_size, get_image_size, transform_points
from efvs_fusion.geometry.remap import (
    GRID_STRIDE,
    make_coarse_grid,
    upsample_grid,
)
from efvs_fusion.sensors.agc import subsample_image

FEATHER_SIGMA_FRACTION = 0.09  # Of the side of the thermal field of view.


class ThermalWarp:
    """Resamples images from the thermal geometry into the visible one, through one sampling grid."""

    def __init__(self, alignment: Alignment) -> None:
        thermal_size, self._size = alignment.sizes
        grid, self._weights = compute_sampling_grid(alignment)
        self._normalized_grid = (grid + 0.5) / thermal_size
        self._antialias_size = compute_antialias_size(thermal_size, alignment.visible_from_thermal)
        source_grid = self._normalized_grid * self._antialias_size - 0.5
        self._source_points = upsample_grid(source_grid.astype(np.float32), self._size)

    def warp_image(self, thermal: np.ndarray, feather: bool = False) -> np.ndarray:
        """Return a uint8 thermal image in the visible geometry.

        Outside the thermal field of view it fades to its mean, which adds no contrast to the fused image.
        `compute_border_fill` describes `feather`.
        """
        warped = self._remap(thermal, cv2.BORDER_REPLICATE)
        if self._weights.min() == 255:
            return warped
        fill = compute_border_fill(subsample_image(thermal), self._normalized_grid, self._weights, feather)
        weighted = cv2.multiply(warped, upsample_grid(self._weights, self._size), scale=1 / 255)
        return cv2.add(weighted, upsample_grid(fill, self._size), dtype=cv2.CV_8U)

    def warp_mask(self, mask: np.ndarray) -> np.ndarray:
        """Return a uint8 mask in the visible geometry, with zeros outside the thermal field of view."""
        return self._remap(mask, cv2.BORDER_CONSTANT)

    def _remap(self, image: np.ndarray, border_mode: int) -> np.ndarray:
        if get_image_size(image) != self._antialias_size:
            image = cv2.resize(image, self._antialias_size, interpolation=cv2.INTER_AREA)
        return cv2.remap(image, self._source_points, None, cv2.INTER_LINEAR, borderMode=border_mode)


def warp_thermal(thermal: np.ndarray, alignment: Alignment) -> np.ndarray:
    """Return one uint8 thermal image in the visible geometry."""
    return ThermalWarp(alignment).warp_image(thermal)


def compute_sampling_grid(alignment: Alignment) -> tuple[np.ndarray, np.ndarray]:
    """Return the thermal pixel coordinates and their weights, on the visible image's coarse grid.

    The coordinates are (rows, columns, 2). The (rows, columns) uint8 weights are 255 inside the thermal
    field of view, and fall to 0 at its edge.
    """
    thermal_size, visible_size = alignment.sizes
    thermal_camera, visible_camera = alignment.distorted_cameras
    grid = make_coarse_grid(visible_size, visible_camera)
    thermal_from_visible = np.linalg.inv(alignment.visible_from_thermal)
    if alignment.displacement:
        grid = grid - alignment.displacement.sample_points(grid)
    thermal_points = transform_points(thermal_from_visible, grid.reshape(-1, 2))
    if thermal_camera:
        thermal_points = thermal_camera.distort_points(thermal_points)
    thermal_points = thermal_points.reshape(grid.shape)

    # Only grid points inside the visible image are tested, so that its own border causes no fade.
    column_count, row_count = (max(side // GRID_STRIDE, 1) for side in visible_size)
    interior_points = thermal_points[1 : 1 + row_count, 1 : 1 + column_count]
    coverage = cv2.inRange(interior_points, np.full(2, -1.0), np.array(thermal_size, float))
    eroded = cv2.erode(np.pad(coverage, (1, 2), "edge"), np.ones((3, 3)))
    weights = cv2.blur(eroded, (3, 3), borderType=cv2.BORDER_REPLICATE)
    return thermal_points, weights[: grid.shape[0], : grid.shape[1]]


def compute_border_fill(
    thermal_sample: np.ndarray, normalized_points: np.ndarray, weights: np.ndarray, feather: bool
) -> np.ndarray:
    """Return the (rows, columns) gray levels to add to the weighted thermal image, on the coarse grid.

    `thermal_sample` is a subsampled uint8 thermal image, and `normalized_points` is the sampling grid with
    that image spanning [0, 1]. `feather` fades out the low frequencies well inside the edge of the thermal
    field of view, where they would form a seam. Small objects stay visible up to the edge.
    """
    alpha: np.ndarray = weights / np.float32(255)
    covered_area = alpha.sum()
    if not 0 < covered_area < alpha.size:
        return np.zeros_like(alpha)

    sigma = FEATHER_SIGMA_FRACTION * min(thermal_sample.shape)
    blurred = cv2.GaussianBlur(
        thermal_sample.astype(np.float32), (0, 0), sigma, borderType=cv2.BORDER_REPLICATE
    )
    points = (normalized_points * get_image_size(thermal_sample) - 0.5).astype(np.float32)
    low_pass = cv2.remap(blurred, points, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    mean = (low_pass * alpha).sum() / covered_area
    fill = (1 - alpha) * mean
    if not feather:
        return fill
    edge_proximity = 2 * cv2.GaussianBlur(1 - alpha, (0, 0), FEATHER_SIGMA_FRACTION * covered_area**0.5)
    return fill - alpha * edge_proximity.clip(max=1) * (low_pass - mean)

"""Resampling through lens distortion, which no homography can express."""

from functools import lru_cache

import cv2
import numpy as np

from efvs_fusion.geometry.camera import Camera
from efvs_fusion.geometry.homography import Size

GRID_STRIDE = 8  # Distortion is smooth, so it is evaluated at this interval in pixels and interpolated.


@lru_cache(maxsize=8)
def make_coarse_grid(size: Size, camera: Camera | None = None) -> np.ndarray:
    """Return (rows, columns, 2) cell centers over an image and one cell beyond, undistorted by `camera`."""
    x, y = (np.arange(-GRID_STRIDE, side + GRID_STRIDE, GRID_STRIDE) + (GRID_STRIDE - 1) / 2 for side in size)
    grid = np.dstack(np.meshgrid(x, y))
    return grid if camera is None else camera.undistort_points(grid.reshape(-1, 2)).reshape(grid.shape)


def upsample_grid(values: np.ndarray, size: Size) -> np.ndarray:
    """Interpolate values on the coarse grid to every pixel of an image of this size."""
    upsampled = cv2.resize(values, None, fx=GRID_STRIDE, fy=GRID_STRIDE)
    return upsampled[GRID_STRIDE : GRID_STRIDE + size[1], GRID_STRIDE : GRID_STRIDE + size[0]]


def remap_image(image: np.ndarray, source_grid: np.ndarray, size: Size) -> np.ndarray:
    """Return an image of this size whose coarse grid samples `image` at the points of `source_grid`."""
    source_points = upsample_grid(source_grid.astype(np.float32), size)
    return cv2.remap(image, source_points, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def undistort_image(image: np.ndarray, camera: Camera | None) -> np.ndarray:
    """Return the image of a pinhole camera with the same intrinsic matrix."""
    if camera is None:
        return image
    grid = make_coarse_grid(camera.size)
    return remap_image(image, camera.distort_points(grid.reshape(-1, 2)).reshape(grid.shape), camera.size)

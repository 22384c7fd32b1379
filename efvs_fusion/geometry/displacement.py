"""A smooth field of displacements over an image."""

from dataclasses import dataclass

import cv2
import numpy as np

from efvs_fusion.geometry.homography import Size, get_image_size

INVERSION_ITERATION_COUNT = 4
ROW_LENGTH = 256


@dataclass(frozen=True, eq=False)
class DisplacementField:
    """The visible pixel `p` shows what the homography maps to `p - displacement(p)`."""

    values: np.ndarray  # (rows, columns, 2) float32 x and y, in pixels, at the cell centers of a coarse grid.
    size: Size  # Of the undistorted visible image that the grid spans.

    def sample_points(self, points: np.ndarray) -> np.ndarray:
        """Return the displacements at (rows, columns, 2) or (N, 2) pixels."""
        cells_per_pixel = np.divide(get_image_size(self.values), self.size)
        cells = ((points + 0.5) * cells_per_pixel - 0.5).astype(np.float32)
        if points.ndim == 2:  # cv2.remap takes an image, with sides below 32767.
            cells = np.resize(cells, (len(points) // ROW_LENGTH + 1, ROW_LENGTH, 2))
        displacements = cv2.remap(self.values, cells, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return displacements.ravel()[: points.size].reshape(points.shape)

    def displace_points(self, points: np.ndarray) -> np.ndarray:
        """Return the visible pixels that show these (N, 2) results of the homography."""
        displaced = points
        for _ in range(INVERSION_ITERATION_COUNT):
            displaced = points + self.sample_points(displaced)
        return displaced

    def resize(self, size: Size) -> "DisplacementField":
        """Return the field for the visible image resized to `size`."""
        return DisplacementField(self.values * np.divide(size, self.size, dtype=np.float32), size)

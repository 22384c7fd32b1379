"""A rectangular region of an image."""

import math
from dataclasses import dataclass

import numpy as np

from efvs_fusion.geometry.homography import (
    Size,
    get_image_size,
    make_resize_homography,
    make_translation_homography,
)

ASPECT_RATIO_TOLERANCE = 0.001


@dataclass(frozen=True)
class Crop:
    source_size: Size
    size: Size
    x: int = 0  # Of the top left corner, in the source's pixels.
    y: int = 0

    @classmethod
    def from_whole_image(cls, image: np.ndarray) -> "Crop":
        size = get_image_size(image)
        return cls(size, size)

    @property
    def cropped_from_source(self) -> np.ndarray:
        return make_translation_homography(-self.x, -self.y)

    def make_aligned_homography(self, target_size: Size) -> np.ndarray:
        """Map the cropped pixels to an aligned image. One with the source's shape is aligned with that."""
        (source_width, source_height), (width, height) = self.source_size, target_size
        if not math.isclose(source_width * height, source_height * width, rel_tol=ASPECT_RATIO_TOLERANCE):
            return make_resize_homography(self.size, target_size)
        return make_resize_homography(self.source_size, target_size) @ make_translation_homography(
            self.x, self.y
        )

    def crop_image(self, image: np.ndarray) -> np.ndarray:
        width, height = self.size
        return np.ascontiguousarray(image[self.y : self.y + height, self.x : self.x + width])

    def compose_with(self, inner: "Crop") -> "Crop":
        """Return the crop that equals this one followed by `inner`."""
        return Crop(self.source_size, inner.size, self.x + inner.x, self.y + inner.y)

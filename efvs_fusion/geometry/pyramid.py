"""An image that is warped many times, at unknown scales."""

import math

import cv2
import numpy as np

from efvs_fusion.geometry.homography import (
    Size,
    compute_scale,
    get_image_size,
    make_resize_homography,
    warp_image,
)

MIN_LEVEL_SIDE_PX = 8


class ImagePyramid:
    """Each level has half the resolution of the previous one, and is computed on first use."""

    def __init__(self, image: np.ndarray) -> None:
        self.size = get_image_size(image)
        self._levels = [image]

    def warp_image(self, target_from_image: np.ndarray, target_size: Size) -> np.ndarray:
        """Like `homography.warp_image`, but from the smallest level that has the target's resolution."""
        scale = max(compute_scale(self.size, target_from_image), MIN_LEVEL_SIDE_PX / min(self.size))
        level_index = max(math.floor(-math.log2(scale)), 0)
        while len(self._levels) <= level_index:
            width, height = get_image_size(self._levels[-1])
            half_size = width // 2, height // 2
            self._levels.append(cv2.resize(self._levels[-1], half_size, interpolation=cv2.INTER_AREA))
        level = self._levels[level_index]
        image_from_level = make_resize_homography(get_image_size(level), self.size)
        return warp_image(level, target_from_image @ image_from_level, target_size)

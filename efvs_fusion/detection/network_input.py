"""The built-in detector's two input images, at the resolution at which it runs."""

import math

import cv2
import numpy as np

from efvs_fusion.geometry.homography import Size, get_image_size
from efvs_fusion.models.detector_spec import BACKBONE_STRIDES
from efvs_fusion.sensors.encodings import compute_luminance

MIN_LONG_SIDE_PX = 640
MAX_LONG_SIDE_PX = 1280  # Without a thermal image. With one, its resolution decides.
ROUNDING_TOLERANCE = 1e-6  # Keeps an exact multiple of the stride from being rounded up.


def select_input_size(image: np.ndarray, aligned_thermal: np.ndarray | None = None) -> Size:
    """Return the network's input size: the thermal resolution if there is one, in multiples of 32."""
    size = get_image_size(image)
    long_side = min(max(size), MAX_LONG_SIDE_PX) if aligned_thermal is None else max(aligned_thermal.shape)
    scale = max(long_side, MIN_LONG_SIDE_PX) / max(size)
    stride = BACKBONE_STRIDES[-1]
    width, height = (stride * math.ceil(side * scale / stride - ROUNDING_TOLERANCE) for side in size)
    return width, height


def make_network_inputs(
    image: np.ndarray, aligned_thermal: np.ndarray | None, size: Size
) -> tuple[np.ndarray, np.ndarray]:
    """Return the image's luminance and the thermal image, both as uint8 of this (width, height).

    `aligned_thermal` covers the same view as `image`, and is 0 where it has no data. There, and everywhere
    if it is None, the luminance takes its place.
    """
    luminance = resize_image(compute_luminance(image), size)
    if aligned_thermal is None:
        return luminance, luminance
    thermal = resize_image(aligned_thermal, size)
    # Interpolation has darkened the pixels beside the edge of the thermal field of view.
    is_missing = cv2.dilate(
        cv2.compare(thermal, np.zeros_like(thermal), cv2.CMP_EQ), np.ones((7, 7), np.uint8)
    )
    return luminance, cv2.copyTo(luminance, is_missing, thermal)


def resize_image(image: np.ndarray, size: Size) -> np.ndarray:
    """Return a resized copy of an image, without aliasing."""
    # INTER_AREA is slow at fractional scales, and bilinear interpolation aliases only below half scale.
    while image.shape[1] > 2 * size[0] and image.shape[0] > 2 * size[1]:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2))
    return cv2.resize(image, size)

"""Extraction of the single-channel image from a thermal camera's output."""

import cv2
import numpy as np

from efvs_fusion.errors import InputError
from efvs_fusion.geometry.crop import Crop
from efvs_fusion.sensors.thermal_layout import find_sensor_crop

MAX_GRAY_CHROMA = 5  # The range of a pixel's channels, in 8-bit levels. Lossy compression adds some.
CHROMA_STRIDE_PX = 16
MAX_COUNTS_HIGH_BYTE = 124  # Gray has a chroma of 128.
MIN_COUNTS_FRACTION = 0.4  # Of the pixels. A preview may fill half of the frame.


def extract_thermal_image(image: np.ndarray, crop: Crop | None = None) -> np.ndarray:
    """Return `crop` of a gray or BGR image as (H, W) in the same dtype. It defaults to the sensor's."""
    image = (crop or find_sensor_crop(image)).crop_image(image)
    if image.ndim == 2:
        return image
    if _is_color(image):
        raise InputError(
            "the thermal image is in color: either the thermal and visible inputs are swapped, "
            "or the camera sends false color and should be set to white-hot or raw"
        )
    return cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)


def unpack_yuyv_counts(image: np.ndarray) -> np.ndarray | None:
    """Return an (H, W, 2) uint8 image as uint16 if it is counts that a webcam driver has labeled as YUYV.

    The high byte of the counts is then where U and V alternate, and is the same for both.
    """
    high_bytes = image[::CHROMA_STRIDE_PX, :, 1].astype(int)
    u, v = high_bytes[:, :-1:2], high_bytes[:, 1::2]
    is_count = (np.abs(u - v) <= 1) & (u <= MAX_COUNTS_HIGH_BYTE)
    if is_count.sum() <= MIN_COUNTS_FRACTION * is_count.size:
        return None
    return np.ascontiguousarray(image).view("<u2")[..., 0]


def _is_color(image: np.ndarray) -> bool:
    chroma = np.ptp(image[::CHROMA_STRIDE_PX, ::CHROMA_STRIDE_PX], axis=2)
    depth_scale = 1 if image.itemsize == 1 else 256
    return bool(np.median(chroma) > MAX_GRAY_CHROMA * depth_scale)

"""The image sizes and dtypes that the stages accept."""

import numpy as np

from efvs_fusion.errors import InputError

MAX_PIXEL_COUNT = 64_000_000
MAX_SIDE_PX = 16_384
MIN_FRAME_SIDE_PX = 16  # The smallest thermal array in common use, the MLX90640, is 32x24.
MAX_ASPECT_RATIO = 8


def validate_image_size(width: int, height: int) -> None:
    """Raise InputError if the image is empty or too large. Call this before allocating its pixels."""
    if not 0 < width * height <= MAX_PIXEL_COUNT or max(width, height) > MAX_SIDE_PX:
        raise InputError(
            f"the image is {width}x{height}; it must have 1 to {MAX_PIXEL_COUNT:,} pixels, "
            f"and at most {MAX_SIDE_PX:,} on each side"
        )


def validate_frame_size(width: int, height: int) -> None:
    """Raise InputError if a camera's image is too small or too narrow for the stages."""
    short_side_px, long_side_px = sorted((width, height))
    if short_side_px < MIN_FRAME_SIDE_PX or long_side_px > MAX_ASPECT_RATIO * short_side_px:
        raise InputError(
            f"the image is {width}x{height}; it must have at least {MIN_FRAME_SIDE_PX} pixels on each side, "
            f"and an aspect ratio of at most {MAX_ASPECT_RATIO}:1"
        )


def normalize_dtype(image: np.ndarray) -> np.ndarray:
    """Return the image in native byte order, and as float32 if its elements have 32 bits or more.

    OpenCV cannot resample the wide integer types.
    """
    dtype = np.float32 if image.itemsize >= 4 else image.dtype.newbyteorder("=")
    with np.errstate(all="ignore"):
        return image.astype(dtype, copy=False)

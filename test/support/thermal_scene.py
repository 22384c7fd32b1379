"""A smooth synthetic thermal scene of 640x512 pixels."""

import cv2
import numpy as np

_NOISE = cv2.resize(np.random.default_rng(0).random((8, 10)), (640, 512))
SCENE = (_NOISE - _NOISE.min()) / np.ptp(_NOISE)  # From 0 to 1.


def make_raw_image(min_value=7000):
    """Return the scene as uint16 sensor counts that span 1000."""
    return (min_value + 1000 * SCENE).astype(np.uint16)

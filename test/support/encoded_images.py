"""Small reference images, and encoders for them."""

import struct
import zlib

import cv2
import numpy as np

MONO8 = np.random.default_rng(0).integers(1, 256, (16, 17), np.uint8)
MONO16 = MONO8.astype(np.uint16) * 3 + 7000
# Orange, green, blue and gray, as bars of 16x16 pixels.
BAR_COLORS_RGB = np.array([(220, 120, 30), (40, 180, 60), (30, 60, 200), (128, 128, 128)], np.uint8)
BARS_RGB = BAR_COLORS_RGB[np.newaxis].repeat(16, axis=0).repeat(16, axis=1)
BARS_BGR = BARS_RGB[..., ::-1]


def encode_image(image, suffix):
    _, data = cv2.imencode(suffix, image)
    return data.tobytes()


def make_png_header(width, height):
    """Return the start of a PNG file that declares this size and has no pixel data."""
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n\0\0\0\r" + header + struct.pack(">I", zlib.crc32(header)) + b"\0\0\0\0IDAT"

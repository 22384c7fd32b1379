"""Conversion between the pixel encodings of sensor_msgs and the arrays that the stages take."""

import base64
import re
import struct
from typing import Any, NamedTuple

import cv2
import numpy as np

from efvs_fusion.errors import InputError
from efvs_fusion.geometry.homography import get_image_size
from efvs_fusion.sensors.image_file import decode_image_file
from efvs_fusion.sensors.image_limits import normalize_dtype, validate_frame_size, validate_image_size
from efvs_fusion.sensors.thermal import extract_thermal_image, unpack_yuyv_counts

# Precedes the PNG of a compressedDepth message. A float value is scale / (stored integer - offset).
COMPRESSED_DEPTH_HEADER = struct.Struct("<4xff")
PNG_MAGIC = b"\x89PNG"
DATA_URL_JPEG_QUALITY = 80
PNG_COMPRESSION_LEVEL = 6
UNSUPPORTED_CODECS = {"rvl", "theora", "zstd", "av1", "vp8", "vp9"}
SENSOR_BIT_DEPTHS = (8, 10, 12, 14, 16)
# BT.601 with limited range, as OpenCV converts the subsampled formats. The last column is the offset.
BGR_FROM_YUV = np.array(
    [[1.164, 2.018, 0, -276.9], [1.164, -0.391, -0.813, 135.5], [1.164, 0, 1.596, -222.9]]
)


class PixelFormat(NamedTuple):
    dtype: str  # A NumPy type code, without byte order.
    channel_count: int
    conversion_code: int | None = None  # For cv2.cvtColor, to BGR.
    row_factor: float = 1  # The rows of `step` bytes for each row of pixels, with a chroma plane below them.


OPENCV_BAYER_NAMES = {"rggb": "BG", "bggr": "RG", "gbrg": "GR", "grbg": "GB"}  # Named by the second row.
BAYER_ENCODINGS = {
    f"bayer_{pattern}{8 * itemsize}": PixelFormat(f"u{itemsize}", 1, getattr(cv2, f"COLOR_Bayer{name}2BGR"))
    for pattern, name in OPENCV_BAYER_NAMES.items()
    for itemsize in (1, 2)
}
ENCODINGS = {
    "mono8": PixelFormat("u1", 1),
    "8uc1": PixelFormat("u1", 1),
    "mono16": PixelFormat("u2", 1),
    "16uc1": PixelFormat("u2", 1),
    "16sc1": PixelFormat("i2", 1),
    "32sc1": PixelFormat("i4", 1),
    "32fc1": PixelFormat("f4", 1),
    "64fc1": PixelFormat("f8", 1),
    "bgr8": PixelFormat("u1", 3),
    "8uc3": PixelFormat("u1", 3),
    "rgb8": PixelFormat("u1", 3, cv2.COLOR_RGB2BGR),
    "bgra8": PixelFormat("u1", 4, cv2.COLOR_BGRA2BGR),
    "8uc4": PixelFormat("u1", 4, cv2.COLOR_BGRA2BGR),
    "rgba8": PixelFormat("u1", 4, cv2.COLOR_RGBA2BGR),
    "bgr16": PixelFormat("u2", 3),
    "rgb16": PixelFormat("u2", 3, cv2.COLOR_RGB2BGR),
    "16uc3": PixelFormat("u2", 3),
    "bgra16": PixelFormat("u2", 4, cv2.COLOR_BGRA2BGR),
    "rgba16": PixelFormat("u2", 4, cv2.COLOR_RGBA2BGR),
    "yuv422": PixelFormat("u1", 2, cv2.COLOR_YUV2BGR_UYVY),
    "uyvy": PixelFormat("u1", 2, cv2.COLOR_YUV2BGR_UYVY),
    "yuv422_yuy2": PixelFormat("u1", 2, cv2.COLOR_YUV2BGR_YUY2),
    "yuyv": PixelFormat("u1", 2, cv2.COLOR_YUV2BGR_YUY2),
    "nv12": PixelFormat("u1", 1, cv2.COLOR_YUV2BGR_NV12, row_factor=1.5),
    "nv21": PixelFormat("u1", 1, cv2.COLOR_YUV2BGR_NV21, row_factor=1.5),
    "nv24": PixelFormat("u1", 1, row_factor=3),
    **BAYER_ENCODINGS,
}


def decode_image_message(message: Any, camera_name: str = "") -> np.ndarray:
    """Return an Image's or a CompressedImage's pixels at their own bit depth: (H, W) or (H, W, 3) BGR."""
    if hasattr(message, "encoding"):
        return _decode_raw_image(message, camera_name)
    return _decode_compressed_image(message.format.lower(), bytes(message.data))


def compress_image(image: np.ndarray, quality: int = 90) -> tuple[str, np.ndarray]:
    """Return a CompressedImage's `format` and `data`: lossless PNG for uint16, and otherwise JPEG."""
    if image.dtype == np.uint16:
        _, png = cv2.imencode(".png", image, [cv2.IMWRITE_PNG_COMPRESSION, PNG_COMPRESSION_LEVEL])
        return "mono16; png compressed", png
    encoding = "bgr8" if image.ndim == 3 else "mono8"
    _, jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return f"{encoding}; jpeg compressed {encoding}", jpeg


def encode_data_url(image: np.ndarray) -> str:
    """Return a uint8 image as a JPEG that a web page can embed."""
    _, jpeg = compress_image(image, DATA_URL_JPEG_QUALITY)
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.data).decode()}"


def convert_for_camera(camera_name: str, image: np.ndarray) -> np.ndarray:
    """Return a decoded image as (H, W) of any dtype for `thermal`, or (H, W, 3) uint8 BGR for `visible`."""
    validate_frame_size(*get_image_size(image))
    return extract_thermal_image(image) if camera_name == "thermal" else convert_to_bgr8(image)


def convert_array(camera_name: str, image: Any) -> np.ndarray:
    """Validate a caller's array, and convert it as `convert_for_camera` does."""
    return convert_for_camera(camera_name, normalize_array(camera_name, image))


def normalize_array(camera_name: str, image: Any) -> np.ndarray:
    """Validate a caller's gray, BGR or BGRA array, and return it as a decoder would: gray or BGR."""
    if not isinstance(image, np.ndarray) or image.dtype.kind not in "uif":
        raise InputError(f"{camera_name}: expected a NumPy array of numbers, not {type(image).__name__}")
    if image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,), (4,)):
        raise InputError(f"{camera_name}: expected the shape (H, W) or (H, W, 1, 3 or 4), not {image.shape}")
    height, width, channel_count = np.atleast_3d(image).shape
    validate_image_size(width, height)
    gray_or_bgr = image[..., :3] if channel_count > 1 else image.reshape(height, width)
    return normalize_dtype(np.ascontiguousarray(gray_or_bgr))


def measure_bit_depth(image: np.ndarray) -> int:
    """Return the smallest sensor bit depth that holds the values of a uint16 image, or else 8."""
    max_value = int(image.max()) if image.dtype == np.uint16 else 0
    return next(bit_depth for bit_depth in SENSOR_BIT_DEPTHS if max_value < 2**bit_depth)


def convert_to_bgr8(image: np.ndarray, bit_depth: int | None = None) -> np.ndarray:
    """Return a uint8 or uint16 image as (H, W, 3) uint8 BGR. `bit_depth` is that of its values by default."""
    if image.dtype == np.uint16:
        image = (image >> ((bit_depth or measure_bit_depth(image)) - 8)).astype(np.uint8)
    if image.dtype != np.uint8:
        raise InputError(
            f"the visible image has dtype {image.dtype}, not uint8 or uint16; are the two cameras swapped?"
        )
    return image if image.ndim == 3 else cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)


def compute_luminance(image: np.ndarray) -> np.ndarray:
    """Return the (H, W) luminance of a gray or BGR image, in the same dtype."""
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)


def _decode_raw_image(message: Any, camera_name: str) -> np.ndarray:
    encoding = message.encoding.lower()
    if encoding not in ENCODINGS:
        raise InputError(f"unknown image encoding '{message.encoding}'")
    width, height = message.width, message.height
    validate_image_size(width, height)

    native_dtype, channel_count, _, row_factor = ENCODINGS[encoding]
    stored_dtype = np.dtype((">" if message.is_bigendian else "<") + native_dtype)
    row_count = int(height * row_factor)
    row_bytes = width * channel_count * stored_dtype.itemsize
    data = np.frombuffer(message.data, np.uint8)
    step = message.step
    if len(data) == row_count * row_bytes:  # Some drivers set `step` to 0, the width, or the size per row.
        step = row_bytes
    if step < row_bytes or len(data) < row_count * step:
        raise InputError(
            f"{len(data)} bytes with step {step} do not form a {width}x{height} {encoding} image"
        )

    padded_rows = data[: row_count * step].reshape(row_count, step)
    if encoding == "nv24":
        return _convert_nv24(padded_rows, width, height)
    rows = np.ascontiguousarray(padded_rows[:, :row_bytes])
    values = rows.view(stored_dtype).astype(native_dtype, copy=False)
    image = values.reshape(row_count, width, channel_count)
    if camera_name == "thermal" and channel_count == 2 and (counts := unpack_yuyv_counts(image)) is not None:
        return counts
    return _convert_encoding(image[..., 0] if channel_count == 1 else image, encoding)


def _convert_nv24(rows: np.ndarray, width: int, height: int) -> np.ndarray:
    """OpenCV has no code for NV24, in which each row of interleaved U and V is two steps long."""
    chroma = rows[height:].reshape(height, -1, 2)[:, :width]
    return cv2.transform(np.dstack([rows[:height, :width], chroma]), BGR_FROM_YUV)


def _decode_compressed_image(message_format: str, data: bytes) -> np.ndarray:
    """image_transport's format is `ORIGINAL; CODEC compressed STORED`. Other tools write only `CODEC`."""
    tokens = re.findall(r"\w+", message_format) or [""]
    original_encoding = tokens[0]
    if codecs := UNSUPPORTED_CODECS.intersection(tokens):
        raise InputError(f"images compressed as {min(codecs)} are not supported; use raw, PNG or JPEG")
    if "compresseddepth" in tokens and not data.startswith(PNG_MAGIC):
        return _decode_compressed_depth(data, original_encoding)

    image = decode_image_file(data)
    if image.ndim == 2:
        # The publisher has already demosaiced an image that it stores as mono.
        is_mosaic = original_encoding in BAYER_ENCODINGS and not tokens[-1].startswith("mono")
        return _convert_encoding(image, original_encoding) if is_mosaic else image
    # OpenCV's encoder assumes BGR, so an image stored as RGB has red and blue swapped in the file.
    is_stored_as_rgb = tokens[-2:-1] == ["compressed"] and tokens[-1].startswith("rgb")
    return _convert_encoding(image, "rgb8") if is_stored_as_rgb else image


def _decode_compressed_depth(data: bytes, original_encoding: str) -> np.ndarray:
    image = decode_image_file(data[COMPRESSED_DEPTH_HEADER.size :])
    if original_encoding != "32fc1":
        return image
    scale, offset = COMPRESSED_DEPTH_HEADER.unpack_from(data)
    with np.errstate(all="ignore"):
        return np.where(image > 0, scale / (image.astype(np.float32) - offset), np.float32("nan"))


def _convert_encoding(image: np.ndarray, encoding: str) -> np.ndarray:
    conversion_code = ENCODINGS[encoding].conversion_code
    if conversion_code is None:
        return normalize_dtype(image)
    try:
        return cv2.cvtColor(image, conversion_code)
    except cv2.error:
        row_count, width = image.shape[:2]
        raise InputError(f"a {encoding} image cannot have width {width} and {row_count} rows") from None

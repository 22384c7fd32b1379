"""Decoding Image and CompressedImage messages."""

import struct
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from support.encoded_images import (
    BAR_COLORS_RGB,
    BARS_BGR,
    BARS_RGB,
    MONO8,
    MONO16,
    encode_image,
    make_png_header,
)

from efvs_fusion.errors import InputError
from efvs_fusion.sensors.encodings import ENCODINGS, compress_image, convert_for_camera, decode_image_message

BT601_YUV_FROM_RGB = np.array([[65.481, 128.553, 24.966], [-37.797, -74.203, 112], [112, -93.786, -18.214]])
BT601_YUV_OFFSET = [16, 128, 128]


def make_raw_message(image, encoding, is_bigendian=False, padding_bytes=0, **field_overrides):
    rows = image.astype(image.dtype.newbyteorder(">" if is_bigendian else "<"))
    data = b"".join(row.tobytes() + b"\xee" * padding_bytes for row in rows)
    layout = {"height": len(rows), "width": rows.shape[1], "step": len(data) // len(rows)}
    return SimpleNamespace(
        encoding=encoding, is_bigendian=is_bigendian, data=data, **layout | field_overrides
    )


def make_compressed_message(image, message_format, suffix=".png", header=b""):
    return SimpleNamespace(format=message_format, data=header + encode_image(image, suffix))


def make_yuv_bars(layout):
    yuv = (BARS_RGB / 255 @ BT601_YUV_FROM_RGB.T + BT601_YUV_OFFSET).round().astype(np.uint8)
    y, u, v = np.moveaxis(yuv, 2, 0)
    if layout == "nv24":
        return np.vstack([y, np.dstack([u, v]).reshape(-1, y.shape[1])])
    chroma_planes = (v, u) if layout == "nv21" else (u, v)
    chroma = np.dstack([plane[:, ::2] for plane in chroma_planes]).reshape(y.shape)
    if layout.startswith("nv"):
        return np.vstack([y, chroma[::2]])
    return np.dstack([chroma, y] if layout == "uyvy" else [y, chroma])


def make_bayer_bars(pattern):
    mosaic = np.zeros(BARS_RGB.shape[:2], np.uint8)
    for index, channel_name in enumerate(pattern):
        row, column = divmod(index, 2)
        mosaic[row::2, column::2] = BARS_RGB[row::2, column::2, "rgb".index(channel_name)]
    return mosaic


def add_alpha_channel(image):
    return np.dstack([image, np.full(image.shape[:2], 255, np.uint8)])


def get_test_id(parameter):
    return getattr(parameter, "encoding", getattr(parameter, "format", ""))


THERMAL_CASES = [
    (make_raw_message(MONO8, "mono8"), MONO8),
    (make_raw_message(MONO8, "8UC1", padding_bytes=1), MONO8),
    (make_raw_message(np.dstack([MONO8] * 3), "8UC3"), MONO8),
    (make_raw_message(np.dstack([MONO8] * 3), "rgb8", padding_bytes=3), MONO8),
    (make_raw_message(MONO16, "mono16"), MONO16),
    (make_raw_message(MONO16, "16UC1", is_bigendian=True, padding_bytes=3), MONO16),
    (make_raw_message(MONO16.astype(np.int32), "32SC1"), MONO16),
    (make_raw_message(MONO16.astype(np.float32), "32FC1", is_bigendian=True), MONO16),
    (make_raw_message(MONO16.astype(float), "64FC1"), MONO16),
    (make_compressed_message(MONO8, "png"), MONO8),
    (make_compressed_message(MONO16, "mono16; png compressed "), MONO16),
    (make_compressed_message(MONO16, "16UC1; tiff compressed", ".tiff"), MONO16),
    (make_compressed_message(np.dstack([MONO16] * 3), "bgr16; png compressed bgr16"), MONO16),
    (make_compressed_message(MONO16, "16UC1; compressedDepth png", header=bytes(12)), MONO16),
    (make_compressed_message(MONO16, "16UC1; compressedDepth"), MONO16),
]
VISIBLE_MESSAGES = [
    make_raw_message(BARS_RGB, "rgb8"),
    make_raw_message(BARS_BGR, "bgr8", padding_bytes=1),
    make_raw_message(add_alpha_channel(BARS_BGR), "bgra8"),
    make_raw_message(add_alpha_channel(BARS_RGB), "rgba8"),
    make_raw_message(BARS_RGB.astype(np.uint16) * 257, "rgb16", is_bigendian=True),
    make_raw_message(make_yuv_bars("uyvy"), "yuv422", padding_bytes=4),
    make_raw_message(make_yuv_bars("yuyv"), "yuv422_yuy2"),
    make_raw_message(make_yuv_bars("nv12"), "nv12", padding_bytes=8, height=16),
    make_raw_message(make_yuv_bars("nv21"), "nv21", height=16),
    make_raw_message(make_yuv_bars("nv24"), "nv24", height=16),
    *(
        make_raw_message(make_bayer_bars(pattern), f"bayer_{pattern}8")
        for pattern in ("rggb", "bggr", "gbrg", "grbg")
    ),
    make_raw_message(make_bayer_bars("grbg").astype(np.uint16) * 257, "bayer_grbg16"),
    make_compressed_message(BARS_BGR, "jpeg", ".jpg"),
    make_compressed_message(BARS_BGR, "rgb8; jpeg compressed bgr8", ".jpg"),
    make_compressed_message(BARS_RGB, "rgb8; png compressed rgb8"),
    make_compressed_message(BARS_BGR, "bayer_rggb8; png compressed bgr8"),
    make_compressed_message(make_bayer_bars("rggb"), "bayer_rggb8; png compressed "),
]


@pytest.mark.parametrize(("message", "expected"), THERMAL_CASES, ids=get_test_id)
def test_every_thermal_encoding_gives_same_image(message, expected):
    assert np.array_equal(convert_for_camera("thermal", decode_image_message(message)), expected)


@pytest.mark.parametrize("message", VISIBLE_MESSAGES, ids=get_test_id)
def test_every_visible_encoding_gives_same_colors(message):
    image = convert_for_camera("visible", decode_image_message(message))
    assert (image.shape, image.dtype) == (BARS_RGB.shape, np.uint8)
    bar_centers_rgb = image[8, 8::16, ::-1]
    assert bar_centers_rgb.astype(int) == pytest.approx(BAR_COLORS_RGB.astype(int), abs=3)


def test_monochrome_visible_image_is_expanded_to_three_channels():
    image = convert_for_camera("visible", decode_image_message(make_raw_message(MONO8, "mono8")))
    assert np.array_equal(image, np.dstack([MONO8] * 3))


def test_bayer_image_that_was_compressed_as_gray_is_not_demosaiced():
    message = make_compressed_message(MONO8, "bayer_rggb8; png compressed mono8")
    assert np.array_equal(decode_image_message(message), MONO8)


def test_compressed_depth_is_dequantized():
    expected = np.array([[2.0, 5.0, np.nan]])
    scale = 10100.0
    offset = -1009.0
    quantized = np.nan_to_num(scale / expected + offset).astype(np.uint16)
    header = struct.pack("<iff", 0, scale, offset)
    message = make_compressed_message(quantized, "32FC1; compressedDepth png", header=header)
    assert decode_image_message(message) == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("step", [0, 64])
def test_step_shorter_than_row_is_ignored(step):
    assert np.array_equal(decode_image_message(make_raw_message(BARS_RGB, "bgr8", step=step)), BARS_RGB)


@given(st.data(), st.booleans(), st.integers(0, 7))
def test_byte_order_and_padding_do_not_change_pixels(data, is_bigendian, padding_bytes):
    pixel_formats = [("mono8", "u1", ()), ("16UC1", "u2", ()), ("32FC1", "f4", ()), ("bgr8", "u1", (3,))]
    encoding, dtype, channel_shape = data.draw(st.sampled_from(pixel_formats))
    height, width = data.draw(st.tuples(st.integers(1, 9), st.integers(1, 9)))
    image = data.draw(arrays(dtype, (height, width, *channel_shape)))
    decoded = decode_image_message(make_raw_message(image, encoding, is_bigendian, padding_bytes))
    assert decoded.dtype == image.dtype
    assert np.array_equal(decoded, image, equal_nan=True)


@pytest.mark.parametrize("encoding", sorted(ENCODINGS)[::2])
@given(st.integers(0, 5), st.integers(0, 5), st.integers(0, 40), st.integers(0, 400))
def test_any_layout_gives_declared_size_or_input_error(encoding, width, height, step, byte_count):
    message = SimpleNamespace(
        encoding=encoding, data=bytes(byte_count), width=width, height=height, step=step, is_bigendian=0
    )
    try:
        image = decode_image_message(message)
    except InputError:
        return
    assert image.shape[:2] == (height, width)


@given(arrays(np.uint16, st.tuples(st.integers(1, 9), st.integers(1, 9))))
def test_uint16_compression_is_lossless(image):
    message_format, data = compress_image(image)
    assert np.array_equal(decode_image_message(SimpleNamespace(format=message_format, data=data)), image)


@pytest.mark.parametrize(("width", "height"), [(8001, 8000), (10_000, 10_000), (60_000, 60_000), (20_000, 1)])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_oversized_image_is_rejected_before_allocation(width, height):
    raw_message = make_raw_message(MONO8, "mono8", width=width, height=height)
    compressed_message = SimpleNamespace(format="png", data=make_png_header(width, height))
    Image.init()  # Keeps the import of Pillow's plugins out of the measurement.
    tracemalloc.start()
    for message in (raw_message, compressed_message):
        with pytest.raises(InputError, match="64,000,000 pixels"):
            decode_image_message(message)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 2**20


def test_error_names_unsupported_encoding_or_codec():
    with pytest.raises(InputError, match="'yuv444'"):
        decode_image_message(make_raw_message(MONO8, "yuv444"))
    with pytest.raises(InputError, match="as rvl"):
        decode_image_message(SimpleNamespace(format="16UC1; compressedDepth rvl", data=b""))

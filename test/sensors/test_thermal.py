"""Pixels that are not scene, and false color, in a thermal camera's output."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.thermal_scene import SCENE

from efvs_fusion.errors import InputError
from efvs_fusion.sensors.encodings import convert_for_camera, decode_image_message
from efvs_fusion.sensors.frame_converter import FrameConverter


def make_counts(size=(256, 192), min_value=18500):
    noise = np.random.default_rng(0).integers(8, size=size[::-1])
    return (min_value + 1000 * cv2.resize(SCENE, size) + noise).astype(np.uint16)


def make_gray(size=(256, 192)):
    return (make_counts(size, min_value=100) // 5).astype(np.uint8)


def make_telemetry(row_count, width=256):
    telemetry = np.zeros((row_count, width), np.uint16)
    telemetry[:, :40] = np.random.default_rng(0).integers(65536, size=(row_count, 40))
    return telemetry


def convert_stream(*images):
    converter = FrameConverter("thermal")
    return [converter.make_frame(0, image, "") for image in images]


@given(
    st.sampled_from([(160, 120), (256, 192), (384, 288), (640, 512)]), st.integers(0, 8), st.integers(0, 8)
)
def test_telemetry_rows_are_removed(size, header_count, footer_count):
    counts = make_counts(size)
    image = np.vstack([make_telemetry(header_count, size[0]), counts, make_telemetry(footer_count, size[0])])
    (frame,) = convert_stream(image)
    assert np.array_equal(frame.image, counts)
    assert frame.crop.y == header_count


@pytest.mark.parametrize("parts", ["PC", "CP", "PTCT", "PTC", "PCT"])
def test_counts_are_taken_from_a_stacked_frame(parts):
    images = {"P": make_gray() + np.uint16(0x8000), "C": make_counts(), "T": make_telemetry(4)}
    image = np.vstack([images[part] for part in parts])
    assert np.array_equal(convert_for_camera("thermal", image), images["C"])

    yuyv = SimpleNamespace(
        encoding="yuv422_yuy2", width=256, height=len(image), step=512, is_bigendian=0, data=image.tobytes()
    )
    assert np.array_equal(convert_for_camera("thermal", decode_image_message(yuyv, "thermal")), images["C"])


def test_preview_is_taken_from_a_stacked_frame_that_the_driver_converted_to_color():
    preview = make_gray()
    yuyv = np.vstack([preview + np.uint16(0x8000), make_counts()])[..., None].view(np.uint8)
    image = convert_for_camera("thermal", cv2.cvtColor(yuyv, cv2.COLOR_YUV2BGR_YUY2))
    assert np.abs(image - (1.164 * (preview - 16.0)).clip(0, 255)).max() < 2


@pytest.mark.parametrize(
    ("scene", "padding"),
    [
        (make_counts((336, 256)), ((0, 0), (0, 48))),
        (make_counts((640, 480)), ((0, 32), (0, 0))),
        (make_counts((200, 150)), ((7, 11), (30, 2))),
        (make_gray((640, 512)), ((104, 104), (320, 320))),
        (make_gray((900, 720)), ((0, 0), (190, 190))),
    ],
)
def test_padding_is_removed(scene, padding):
    (frame,) = convert_stream(np.pad(scene, padding))
    assert np.array_equal(frame.image, scene)
    assert (frame.crop.y, frame.crop.x) == (padding[0][0], padding[1][0])


def test_padding_is_removed_after_lossy_compression_and_as_nan():
    _, jpeg = cv2.imencode(".jpg", np.pad(make_gray((900, 720)), ((0, 0), (190, 190))))
    floats = np.pad(make_counts().astype(np.float32), ((0, 0), (0, 40)), constant_values=np.nan)
    frames = convert_stream(cv2.imdecode(jpeg, cv2.IMREAD_COLOR), floats)
    assert [frame.size for frame in frames] == [(900, 720), (256, 192)]


@pytest.mark.parametrize("size", [(256, 384), (640, 520), (648, 512), (640, 512), (500, 329)])
def test_scene_is_never_cropped(size):
    with_black_sky = make_gray(size)
    with_black_sky[:32] = 0
    assert [frame.size for frame in convert_stream(make_counts(size), with_black_sky)] == [size, size]


def test_crop_is_decided_by_the_first_frame_that_shows_a_scene():
    counts = make_counts()
    with_header = np.vstack([make_telemetry(2), counts])
    with_hot_footer = np.vstack([counts[:2], counts])
    with_hot_footer[-2:] = 65535
    _, *frames = convert_stream(np.zeros_like(with_header), with_header, with_hot_footer)
    assert [frame.crop.y for frame in frames] == [2, 2]


@pytest.mark.parametrize("colormap", [cv2.COLORMAP_INFERNO, cv2.COLORMAP_JET])
def test_false_color_is_rejected(colormap):
    image = cv2.applyColorMap((255 * SCENE).astype(np.uint8), colormap)
    yuv = cv2.cvtColor(image, cv2.COLOR_BGR2YUV)
    yuyv = np.dstack([yuv[..., 0], yuv[:, ::2, 1:].reshape(512, 640)])
    message = SimpleNamespace(
        encoding="yuyv", width=640, height=512, step=1280, is_bigendian=0, data=yuyv.tobytes()
    )
    for decoded in (image, decode_image_message(message, "thermal")):
        with pytest.raises(InputError, match="false color"):
            convert_for_camera("thermal", decoded)

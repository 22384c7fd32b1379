"""Decoding image files."""

import io
import struct
import subprocess
import sys

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps
from support.encoded_images import BARS_BGR, BARS_RGB, MONO8, MONO16, encode_image, make_png_header

from efvs_fusion.errors import InputError
from efvs_fusion.io.images import read_image
from efvs_fusion.sensors.image_file import decode_image_file

WARNING_FILTER_SCRIPT = """
import sys, warnings
import cv2, numpy, PIL.Image, scipy.spatial.transform
from efvs_fusion.errors import InputError

filters = list(warnings.filters)
from efvs_fusion.sensors.encodings import decode_image_file
from efvs_fusion.utils.process import ignore_pillow_size_warning
assert warnings.filters == filters
ignore_pillow_size_warning()
try:
    decode_image_file(sys.stdin.buffer.read())
except InputError as error:
    print(error)
"""


@given(st.sampled_from([".png", ".jpg", ".bmp", ".ppm"]), st.floats(0, 0.9))
def test_truncated_file_is_rejected(suffix, kept_fraction):
    content = encode_image(np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8), suffix)
    with pytest.raises(InputError, match="corrupt"):
        decode_image_file(content[: int(kept_fraction * len(content))])


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.sampled_from([".png", ".jpg", ".tiff", ".bmp"]), st.integers(0, 10**6))
def test_corrupt_file_gives_image_or_input_error(suffix, seed):
    rng = np.random.default_rng(seed)
    content = np.frombuffer(encode_image(BARS_RGB, suffix), np.uint8).copy()
    content[rng.integers(min(len(content), 300), size=3)] = rng.integers(256, size=3)
    try:
        image = decode_image_file(content.tobytes())
    except InputError:
        return
    assert image.ndim in (2, 3)


def test_import_keeps_warning_filters_and_oversized_image_prints_no_warning():
    command = [sys.executable, "-c", WARNING_FILTER_SCRIPT]
    process = subprocess.run(command, input=make_png_header(10_000, 10_000), capture_output=True, timeout=120)
    assert process.stderr == b""
    assert b"the image is 10000x10000" in process.stdout


@pytest.mark.parametrize("suffix", [".png", ".tiff", ".pgm"])
def test_16_bit_depth_is_preserved(suffix):
    image = decode_image_file(encode_image(MONO16, suffix))
    assert image.dtype == np.uint16
    assert np.array_equal(image, MONO16)


def test_indexed_color_is_converted_to_bgr():
    file = io.BytesIO()
    Image.fromarray(BARS_RGB).quantize(4).save(file, "png")
    assert np.array_equal(decode_image_file(file.getvalue()), BARS_BGR)


def test_real_16_bit_files_are_decoded_exactly(data):
    for path in (data / "thermal16/drive").iterdir():
        assert np.array_equal(read_image(path, "thermal"), cv2.imread(str(path), cv2.IMREAD_UNCHANGED))
    path = data / "thermal16/camera_written.tiff"
    image = read_image(path, "thermal")
    assert (image.shape, image.dtype) == ((512, 640), np.uint16)
    assert image[0].astype("<u2").tobytes() in path.read_bytes()


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tiff"])
def test_orientation_tag_is_applied_once(tmp_path, suffix, orientation):
    path = tmp_path / f"image{suffix}"
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    image = Image.fromarray(MONO8)
    image.save(path, exif=exif, **({"quality": 100} if suffix == ".jpg" else {}))
    image.info["exif"] = exif.tobytes()
    assert np.abs(read_image(path) - np.array(ImageOps.exif_transpose(image), int)).max() <= 2


def test_dji_counts_replace_the_palette_image_for_thermal_only(tmp_path):
    counts = np.random.default_rng(0).integers(7000, 8000, (120, 160), np.uint16)
    segments = b"".join(
        b"\xff\xe3" + struct.pack(">H", part.nbytes + 2) + part.tobytes() for part in np.split(counts, 2)
    )
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = "DJI"
    Image.new("RGB", (320, 240), "orange").save(tmp_path / "T.jpg", exif=exif, extra=segments)
    assert np.array_equal(read_image(tmp_path / "T.jpg", "thermal"), counts)
    assert read_image(tmp_path / "T.jpg", "visible").shape == (240, 320, 3)

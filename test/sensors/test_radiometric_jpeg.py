"""Radiometric JPEGs, assembled from their formats' descriptions. Real files are in test_real_cases.py."""

import io
import struct

import numpy as np
import pytest
from PIL import ExifTags, Image

from efvs_fusion.errors import InputError
from efvs_fusion.io.images import read_image
from efvs_fusion.sensors.flir_jpeg import read_flir_temperatures

TEMPERATURES_C = np.linspace(-10, 80, 120 * 160).reshape(120, 160)
PLANCK_R1, PLANCK_B, PLANCK_O, PLANCK_R2 = 17000.0, 1430.0, -7000, 0.0125
COUNTS = np.rint(PLANCK_R1 / PLANCK_R2 / np.expm1(PLANCK_B / (TEMPERATURES_C + 273.15)) - PLANCK_O).astype(
    "<u2"
)


def make_jpeg(make, marker, payload, make_header=lambda index: b""):
    """Return a false-color JPEG with `payload` split over application segments."""
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = make
    file = io.BytesIO()
    Image.new("RGB", (320, 240), "purple").save(file, "JPEG", exif=exif)
    chunks = [
        make_header(index) + payload[start : start + 30000]
        for index, start in enumerate(range(0, len(payload), 30000))
    ]
    segments = b"".join(struct.pack(">BBH", 0xFF, marker, len(chunk) + 2) + chunk for chunk in chunks)
    return file.getvalue()[:2] + segments + file.getvalue()[2:]


def make_flir_jpeg(counts_data):
    camera_info = bytearray(0x310)
    struct.pack_into(
        "<H30x6f4xf", camera_info, 0, 2, 1, 0, 293, 293, 293, 1, 0.5
    )  # A black body, at no distance.
    struct.pack_into(
        "<3f12x5f", camera_info, 0x58, PLANCK_R1, PLANCK_B, 1, 0.0066, 0.0126, -0.0023, -0.0067, 1.9
    )
    struct.pack_into("<if", camera_info, 0x308, PLANCK_O, PLANCK_R2)
    raw_data = struct.pack("<3H26x", 2, 160, 120) + counts_data
    container = struct.pack(">4s16x3I", b"FFF", 100, 32, 2)
    container += struct.pack(">H10xII12x", 32, 96, len(camera_info))
    container += struct.pack(">H10xII12x", 1, 96 + len(camera_info), len(raw_data))
    return make_jpeg("FLIR", 0xE1, container + camera_info + raw_data, lambda index: b"FLIR\0\1%c\1" % index)


@pytest.mark.parametrize(
    "data", [make_jpeg("DJI", 0xE3, COUNTS.tobytes()), make_flir_jpeg(COUNTS.tobytes())], ids=["DJI", "FLIR"]
)
def test_counts_are_read_instead_of_the_palette_image(data, tmp_path):
    (tmp_path / "thermal.jpg").write_bytes(data)
    assert np.array_equal(read_image(tmp_path / "thermal.jpg", "thermal"), COUNTS)


def test_flir_temperatures_invert_the_planck_curve():
    temperatures_c = read_flir_temperatures(Image.open(io.BytesIO(make_flir_jpeg(COUNTS.tobytes()))))
    assert np.abs(temperatures_c - TEMPERATURES_C).max() < 0.01


def test_truncated_counts_are_an_error(tmp_path):
    (tmp_path / "thermal.jpg").write_bytes(make_flir_jpeg(COUNTS.tobytes()[:-1000]))
    with pytest.raises(InputError, match=r"thermal\.jpg"):
        read_image(tmp_path / "thermal.jpg", "thermal")

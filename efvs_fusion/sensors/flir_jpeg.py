"""The counts and the calibration in a FLIR radiometric JPEG, as ExifTool's FLIR tag table describes them."""

import io
import struct

import numpy as np
from numpy.polynomial.polynomial import polyval
from PIL import Image
from scipy.constants import zero_Celsius

from efvs_fusion.sensors.image_limits import validate_image_size

SEGMENT_MAGIC = b"FLIR\0"
SEGMENT_HEADER_BYTES = 8
FORMAT_VERSIONS = range(100, 200)
DIRECTORY_ENTRY_BYTES = 32
RAW_DATA_RECORD = 1
CAMERA_INFO_RECORD = 32
RAW_DATA_OFFSET = 32
PNG_MAGIC = b"\x89PNG"
LOG_WATER_CONTENT_POLYNOMIAL = (1.5587, 6.939e-2, -2.7816e-4, 6.8455e-7)  # Of saturated air, in Celsius.


def read_flir_counts(jpeg: Image.Image) -> np.ndarray | None:
    """Return the (H, W) uint16 counts, or None if the file has none."""
    record = _read_records(jpeg).get(RAW_DATA_RECORD)
    return _parse_counts(record) if record else None


def read_flir_temperatures(jpeg: Image.Image) -> np.ndarray | None:
    """Return the (H, W) float32 degrees Celsius, or None if the file lacks counts or their calibration."""
    records = _read_records(jpeg)
    if not (records.get(RAW_DATA_RECORD) and records.get(CAMERA_INFO_RECORD)):
        return None
    with np.errstate(all="ignore"):
        kelvin = _convert_to_kelvin(_parse_counts(records[RAW_DATA_RECORD]), records[CAMERA_INFO_RECORD])
    is_valid = np.isfinite(kelvin) & (kelvin > 0)
    return np.where(is_valid, kelvin - zero_Celsius, np.nan).astype(np.float32) if is_valid.any() else None


def _read_records(jpeg: Image.Image) -> dict[int, bytes]:
    """Return records of the FFF container, which is split over APP1 segments, by type."""
    segments = (data for _, data in getattr(jpeg, "applist", []) if data.startswith(SEGMENT_MAGIC))
    container = b"".join(segment[SEGMENT_HEADER_BYTES:] for segment in segments)
    if not container:
        return {}
    (version,) = struct.unpack_from(">20xI", container)
    byte_order = ">" if version in FORMAT_VERSIONS else "<"  # Tau cores, as on drones, use the latter.
    directory_offset, entry_count = struct.unpack_from(f"{byte_order}24xII", container)
    directory = container[directory_offset:][: entry_count * DIRECTORY_ENTRY_BYTES]
    extents = {
        record_type: slice(offset, offset + length)
        for record_type, offset, length in struct.iter_unpack(f"{byte_order}H10xII12x", directory)
    }
    return {key: container[extents[key]] for key in (RAW_DATA_RECORD, CAMERA_INFO_RECORD) if key in extents}


def _parse_counts(record: bytes) -> np.ndarray:
    byte_order = _get_byte_order(record)
    width, height = struct.unpack_from(f"{byte_order}2xHH", record)
    validate_image_size(width, height)
    data = record[RAW_DATA_OFFSET:]
    if not data.startswith(PNG_MAGIC):
        return np.frombuffer(data, f"{byte_order}u2", width * height).reshape(height, width).astype(np.uint16)
    png = Image.open(io.BytesIO(data), formats=["PNG"])
    if png.size != (width, height):
        raise ValueError("the embedded PNG has the wrong size")
    # Most cameras write the PNG's samples little-endian, against its standard. The right order is smoother.
    counts = np.array(png, np.uint16)
    return min(counts, counts.byteswap(), key=lambda image: np.abs(np.diff(image.astype(int))).mean())


def _convert_to_kelvin(counts: np.ndarray, camera_info: bytes) -> np.ndarray:
    """Invert the Planck curve, with the emissivity, the distance and the window set on the camera."""

    def read_fields(offset: int, field_format: str) -> np.ndarray:
        return np.array(struct.unpack_from(_get_byte_order(camera_info) + field_format, camera_info, offset))

    emissivity, distance_m, reflected_k, air_k, window_k, window_transmission, humidity = read_fields(
        0x20, "6f4xf"
    )
    planck_r1, planck_b, planck_f, alpha1, alpha2, beta1, beta2, weight = read_fields(0x58, "3f12x5f")
    planck_o, planck_r2 = read_fields(0x308, "if")

    humidity = humidity / 100 if humidity > 2 else humidity  # Some cameras store a percentage.
    water_content = humidity * np.exp(polyval(air_k - zero_Celsius, LOG_WATER_CONTENT_POLYNOMIAL))
    attenuations = np.array([alpha1, alpha2]) + np.array([beta1, beta2]) * np.sqrt(water_content)
    air = np.exp(-np.sqrt(distance_m / 2) * attenuations) @ [weight, 1 - weight], air_k

    # From the camera to the object, with the window midway. Each layer adds what it does not transmit.
    radiance = counts + planck_o
    for transmission, temperature_k in air, (window_transmission, window_k), air, (emissivity, reflected_k):
        layer_radiance = planck_r1 / (planck_r2 * (np.exp(planck_b / temperature_k) - planck_f))
        radiance = (radiance - (1 - transmission) * layer_radiance) / transmission
    return planck_b / np.log(planck_r1 / (planck_r2 * radiance) + planck_f)


def _get_byte_order(record: bytes) -> str:
    """A record begins with the 16-bit value 2."""
    return "<" if record.startswith(b"\2") else ">"

"""The counts in a DJI radiometric JPEG and, with the `dji` extra, their temperatures."""

import logging
from functools import cache
from typing import Any, BinaryIO

import numpy as np
from PIL import ExifTags, Image

from efvs_fusion.sensors.thermal_layout import SENSOR_SIZES

log = logging.getLogger(__name__)

COUNTS_SEGMENTS = ("APP3", "APP4")  # The XT S uses the second.
MIN_VALID_TEMPERATURE_C = -273  # DJI marks a pixel that has no temperature with absolute zero.


def read_dji_counts(jpeg: Image.Image) -> np.ndarray | None:
    """Return the (H, W) uint16 counts, or None if the file has none."""
    if jpeg.format not in ("JPEG", "MPO") or not str(jpeg.getexif().get(ExifTags.Base.Make)).startswith(
        "DJI"
    ):
        return None
    for segment_name in COUNTS_SEGMENTS:
        data = b"".join(segment for name, segment in getattr(jpeg, "applist", []) if name == segment_name)
        for width, height in SENSOR_SIZES:  # The palette image may be upscaled.
            if len(data) == 2 * width * height and width * jpeg.height == height * jpeg.width:
                return np.frombuffer(data, "<u2").reshape(height, width).astype(np.uint16)
    return None


def read_dji_temperatures(file: BinaryIO) -> np.ndarray | None:
    """Return the (H, W) float32 degrees Celsius of a file with counts, or None if they cannot be decoded."""
    sdk = _import_thermal_sdk()
    if sdk is None:
        return None
    file.seek(0)
    try:
        temperatures_c = sdk.open(file.read()).measure_temperature_c()
    except sdk.TsdkError as error:
        log.warning("no temperatures, because the DJI calibration cannot be decoded: %s", error)
        return None
    return np.where(temperatures_c > MIN_VALID_TEMPERATURE_C, temperatures_c, np.float32("nan"))


@cache
def _import_thermal_sdk() -> Any:
    """DJI's calibration is undocumented. The one library that decodes it has the AGPL, so it is optional."""
    try:
        from dji_thermal_cli import tsdk
    except ImportError:
        log.info("DJI's photos give temperatures only if the `dji` extra is installed")
        return None
    return tsdk

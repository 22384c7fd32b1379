"""Decoding of image files (PNG, JPEG, TIFF and others) at their full bit depth."""

import io
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageSequence

from efvs_fusion.errors import InputError
from efvs_fusion.geometry.homography import Size
from efvs_fusion.sensors.dji_jpeg import read_dji_counts, read_dji_temperatures
from efvs_fusion.sensors.dji_pose import read_dji_pose
from efvs_fusion.sensors.flir_jpeg import read_flir_counts, read_flir_temperatures
from efvs_fusion.sensors.image_limits import MAX_PIXEL_COUNT, normalize_dtype, validate_image_size
from efvs_fusion.sensors.orientation_tags import EXIF_DISPLAY_MATRICES, apply_display_matrix
from efvs_fusion.sensors.types import PhotoPose

FILE_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "PPM", "WEBP")
DECODE_ERRORS = (OSError, SyntaxError, ValueError, TypeError, EOFError, struct.error, cv2.error)
RAW_MODE_16_BIT = re.compile(";16[BLN]")


class ImageFile:
    """An open file. Pixels are (H, W) gray or (H, W, 3) BGR. Each method may raise InputError."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        with _convert_errors():
            self._image = Image.open(file, formats=FILE_FORMATS)  # Reads only the header.

    def find_pages(self) -> Iterator[int]:
        """Yield the indices of a TIFF's pages that are like its first, which excludes thumbnails."""
        yield 0
        if self._image.format != "TIFF":
            return
        with _convert_errors():
            formats = ((page.size, page.mode) for page in ImageSequence.Iterator(self._image))
            first_format = next(formats)
            yield from (index for index, page_format in enumerate(formats, 1) if page_format == first_format)

    def validate_single_page(self) -> None:
        page_count = sum(1 for _ in self.find_pages())
        if page_count > 1:
            raise InputError(
                f"a TIFF of {page_count} pages is a sequence; name it `thermal` or `visible`, "
                "and pass `efvs run` its directory"
            )

    def read_stored_pixels(self, page_index: int = 0) -> np.ndarray:
        """Return a page in the sensor's orientation, except that Pillow applies a TIFF's own tag."""
        image = self._image
        with _convert_errors():
            image.seek(page_index)
            validate_image_size(*image.size)
            if image.mode == "I" and image.format != "TIFF":  # Pillow widens 16-bit PGM to int32.
                return np.array(image, np.uint16)
            if image.mode in ("L", "I", "F") or image.mode.startswith("I;"):
                return normalize_dtype(np.array(image))
            # Pillow would drop the low byte of 16-bit color.
            if RAW_MODE_16_BIT.search(str(image.tile)):
                return self._read_color_with_opencv(page_index)
            rgb = image if image.mode == "RGB" else image.convert("RGB")
            return cv2.cvtColor(np.asarray(rgb), cv2.COLOR_RGB2BGR)

    def read_upright_pixels(self, page_index: int = 0, prefer_counts: bool = False) -> np.ndarray:
        """Return a page as its orientation tag displays it, or the counts of a radiometric JPEG."""
        with _convert_errors():
            counts = self._read_embedded_counts() if prefer_counts else None
            return self._apply_orientation(self.read_stored_pixels(page_index) if counts is None else counts)

    def read_temperatures(self) -> np.ndarray | None:
        """Return the upright (H, W) degrees Celsius of a radiometric JPEG, or None for any other file."""
        with _convert_errors():
            if read_dji_counts(self._image) is None:
                temperatures_c = read_flir_temperatures(self._image)
            else:
                temperatures_c = read_dji_temperatures(self._file)
            return None if temperatures_c is None else self._apply_orientation(temperatures_c)

    def read_pose(self, size: Size, name: str) -> PhotoPose | None:
        """Return the pose of a DJI photo whose pixels were read at `size`, or None for any other file."""
        with _convert_errors():
            return read_dji_pose(self._image, size, name)

    def _apply_orientation(self, pixels: np.ndarray) -> np.ndarray:
        if self._image.format == "TIFF":
            return pixels
        orientation = self._image.getexif().get(ExifTags.Base.Orientation, 1)
        return apply_display_matrix(pixels, EXIF_DISPLAY_MATRICES.get(orientation))

    def _read_embedded_counts(self) -> np.ndarray | None:
        counts = read_dji_counts(self._image)
        return read_flir_counts(self._image) if counts is None else counts

    def _read_color_with_opencv(self, page_index: int) -> np.ndarray:
        flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
        if page_index:
            _, pages = cv2.imreadmulti(self._file.name, page_index, 1, flags=flags)
            image = pages[0] if pages else None
        else:
            self._file.seek(0)
            image = cv2.imdecode(np.frombuffer(self._file.read(), np.uint8), flags)
        if image is None:
            raise ValueError("OpenCV cannot decode it")
        return image


@contextmanager
def open_image_file(path: Path) -> Iterator[ImageFile]:
    with _convert_errors():
        file = path.open("rb")
    with file:
        yield ImageFile(file)


def decode_image_file(data: bytes) -> np.ndarray:
    """Return the pixels of a message's image, in the sensor's orientation, which CameraInfo describes."""
    return ImageFile(io.BytesIO(data)).read_stored_pixels()


@contextmanager
def _convert_errors() -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError:
        raise InputError(f"the image is over the limit of {MAX_PIXEL_COUNT:,} pixels") from None
    except DECODE_ERRORS as error:
        raise InputError(getattr(error, "strerror", None) or "not an image, or a corrupt one") from None

"""Recognizing and ordering image and video files."""

import re
from decimal import Decimal
from pathlib import Path

TIFF_SUFFIXES = {".tif", ".tiff"}
IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".pgm", ".ppm", ".webp", *TIFF_SUFFIXES}
VIDEO_SUFFIXES = {
    ".mp4",
    ".mkv",
    ".mov",
    ".avi",
    ".webm",
    ".m4v",
    ".ts",
    ".mts",
    ".mpg",
    ".wmv",
    ".h264",
    ".h265",
}


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.is_dir()


def is_tiff(path: Path) -> bool:
    return path.suffix.lower() in TIFF_SUFFIXES and not path.is_dir()


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES and not path.is_dir()


def list_entries(directory: Path) -> list[Path]:
    """Return a directory's files and subdirectories in natural order, without the hidden ones."""
    paths = (path for path in directory.iterdir() if not path.name.startswith("."))
    return sorted(paths, key=lambda path: (make_natural_sort_key(path), path.name))


def make_natural_sort_key(path: Path) -> list[str | Decimal]:
    """Return a key that orders stems by their numbers' values: `f2` before `f10`, and `0.15` before `0.2`."""
    parts = re.split(r"(\d+(?:\.\d+)?)", path.stem)
    return [Decimal(part) if part[:1].isdecimal() else part.lower() for part in parts]

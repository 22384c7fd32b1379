"""Reading, writing and listing image files."""

import logging
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np

from efvs_fusion.errors import InputError
from efvs_fusion.io.file_names import group_captures, parse_tagged_name
from efvs_fusion.io.layout import OTHER_CAMERA, find_camera_files, list_media_files
from efvs_fusion.io.media_files import is_image, is_video
from efvs_fusion.sensors.encodings import convert_for_camera
from efvs_fusion.sensors.image_file import open_image_file
from efvs_fusion.utils.files import prefix_errors, write_atomically

log = logging.getLogger(__name__)

MAX_LOGGED_PATHS = 50


def read_image(path: Path, camera_name: str = "") -> np.ndarray:
    """Return the upright image, converted for the `thermal` or `visible` camera if one is named."""
    with prefix_errors(path), open_image_file(path) as file:
        file.validate_single_page()
        image = file.read_upright_pixels(prefer_counts=camera_name == "thermal")
        return convert_for_camera(camera_name, image) if camera_name else image


def write_png(path: Path, image: np.ndarray) -> None:
    """Write a gray or BGR image atomically."""
    _, png = cv2.imencode(".png", image)
    write_atomically(path, png.tobytes())


def list_images(path: Path) -> dict[str, Path]:
    """Return {stem: path} for one image, or in natural order for a directory's or its only subdirectory's."""
    if not path.exists():
        raise InputError(f"{path}: no such file or directory")
    paths = list_media_files(path) if path.is_dir() else [path]
    if is_video(paths[0]):
        raise InputError(f"{paths[0]}: a video; pass `efvs run` a directory with both cameras' videos")
    return index_by_stem(paths)


def index_by_stem(paths: Iterable[Path]) -> dict[str, Path]:
    """Return {stem: path}, or raise InputError if two are equal."""
    paths_by_stem: dict[str, Path] = {}
    for path in paths:
        if path.stem in paths_by_stem:
            raise InputError(f"{paths_by_stem[path.stem]} and {path} have the same stem; keep one")
        paths_by_stem[path.stem] = path
    return paths_by_stem


def list_camera_images(thermal_path: Path, visible_path: Path) -> tuple[dict[str, Path], dict[str, Path]]:
    """Return {stem: path} for each camera. The same directory twice is searched for both cameras."""
    if not (thermal_path.is_dir() and visible_path.is_dir() and thermal_path.samefile(visible_path)):
        return _list_own_images(thermal_path, "thermal"), _list_own_images(visible_path, "visible")
    camera_files = find_camera_files(thermal_path)
    thermal_files, visible_files = (
        index_by_stem(filter(is_image, camera_files.get(name, []))) for name in ("thermal", "visible")
    )
    if not (thermal_files and visible_files):
        raise InputError(
            f"{thermal_path}: found no images of both cameras; pass THERMAL and VISIBLE as two different "
            "directories, or use `efvs run` for videos"
        )
    return thermal_files, visible_files


def list_image_pairs(
    thermal_path: Path, visible_path: Path, allow_identical: bool = False
) -> dict[str, tuple[Path, Path]]:
    """Return {visible stem: (thermal, visible)} for two images, or for the matching images of directories.

    Images match by stem, or else by the camera tags in their names. Only with `allow_identical` may a file
    be its own pair, as for testing a metric.
    """
    if allow_identical and thermal_path == visible_path:
        return {stem: (file, file) for stem, file in list_images(thermal_path).items()}
    thermal_files, visible_files = list_camera_images(thermal_path, visible_path)
    all_files = [*thermal_files.values(), *visible_files.values()]
    if not thermal_path.is_dir() and not visible_path.is_dir():
        pairs = [(thermal_path, visible_path)]
    else:
        pairs = [(thermal_files[stem], file) for stem, file in visible_files.items() if stem in thermal_files]
        pairs = pairs or _pair_by_tags(all_files)
    if not pairs:
        raise InputError(f"no image in {thermal_path} has the same stem as one in {visible_path}")
    for thermal_file, visible_file in pairs:
        if not allow_identical and thermal_file.resolve() == visible_file.resolve():
            raise InputError(f"{thermal_file} is both the thermal and the visible image")

    paired_files = {file for pair in pairs for file in pair}
    if unpaired := [str(file) for file in all_files if file not in paired_files]:
        omitted_count = len(unpaired) - MAX_LOGGED_PATHS
        suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
        log.warning("skipped unpaired images: %s%s", ", ".join(unpaired[:MAX_LOGGED_PATHS]), suffix)
    return {visible_file.stem: (thermal_file, visible_file) for thermal_file, visible_file in pairs}


def _list_own_images(path: Path, camera_name: str) -> dict[str, Path]:
    """List the images. If they are tagged with both cameras, omit those of the other one."""
    images = list_images(path)
    cameras = {stem: name.camera_name for stem, file in images.items() if (name := parse_tagged_name(file))}
    if camera_name not in cameras.values():
        return images
    return {stem: file for stem, file in images.items() if cameras.get(stem) != OTHER_CAMERA[camera_name]}


def _pair_by_tags(paths: list[Path]) -> list[tuple[Path, Path]]:
    captures = group_captures(paths)
    return [(capture["thermal"], capture["visible"]) for capture in captures if len(capture) > 1]

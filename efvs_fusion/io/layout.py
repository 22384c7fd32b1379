"""Finding each camera's files in a directory tree: a recording, a data set or a drone's memory card."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path

from efvs_fusion.errors import InputError
from efvs_fusion.io.file_names import group_captures, is_dji_file, parse_tagged_name
from efvs_fusion.io.media_files import is_image, is_tiff, is_video, list_entries
from efvs_fusion.topics import CAMERA_NAMES, THERMAL_NAME_PATTERN, VISIBLE_NAME_PATTERN

MAX_SEARCH_DEPTH = 3
MAX_SEARCHED_DIRECTORY_COUNT = 2000
MAX_LISTED_DIRECTORY_COUNT = 6
LABEL_NAME_PATTERN = re.compile(r"label|annotation|mask", re.IGNORECASE)
OTHER_CAMERA = {"thermal": "visible", "visible": "thermal"}

CameraFiles = dict[str, list[Path]]  # By camera name: images, videos or a multi-page TIFF, in natural order.


def find_camera_files(path: Path) -> CameraFiles:
    """Return the files of each camera that `path` has, which may be none. Raise InputError if ambiguous."""
    if not path.is_dir():
        return _find_capture_files(path) if is_dji_file(path) else _find_part_files(path)
    if camera_files := _find_own_files(path):
        return camera_files
    card_paths = (file for directory in _walk_directories(path) for file in list_entries(directory))
    if camera_files := _group_by_camera(filter(is_dji_file, card_paths)):
        return camera_files
    subdirectory = _find_only_directory(path, _find_own_files)
    return _find_own_files(subdirectory) if subdirectory else _find_part_files(path)


def list_media_files(directory: Path) -> list[Path]:
    """Return the images or else the videos of a directory, or of its only subdirectory that has any."""
    subdirectory = _find_only_directory(directory, _has_media_files)
    if subdirectory is None:
        raise InputError(f"{directory}: no images in this directory")
    paths = list_entries(subdirectory)
    return list(filter(is_image, paths)) or list(filter(is_video, paths))


def _find_own_files(directory: Path) -> CameraFiles:
    """Find DJI's files, or entries that are named after their camera, or images such as `0001_ir.png`."""
    paths = list_entries(directory)
    if camera_files := _group_by_camera(filter(is_dji_file, paths)):
        return camera_files
    camera_paths = {name: path for name in CAMERA_NAMES if (path := _select_camera_path(paths, name))}
    if len(camera_paths) < len(CAMERA_NAMES):
        camera_files = _group_by_camera(filter(is_image, paths))
        if len(camera_files) == len(CAMERA_NAMES):
            return camera_files
        for camera_name, camera_path in camera_paths.items():
            _validate_single_camera(camera_name, camera_path, paths)
    return _list_camera_files(camera_paths)


def _select_camera_path(paths: list[Path], camera_name: str) -> Path | None:
    """Return the camera's directory, video or TIFF stack. An exact name has priority over `ir` or `rgb`."""
    matches = [path for path in paths if _get_camera_name(path) == camera_name]
    stacks = list(filter(is_tiff, matches))
    matches = [path for path in matches if path.is_dir() or is_video(path)]
    if not matches and len(stacks) == 1:  # Several are a sequence of single images.
        return stacks[0]
    candidates = [path for path in matches if path.stem.lower() == camera_name] or matches
    if len(candidates) > 1:
        raise InputError(
            f"{candidates[0].parent}: both {candidates[0].name} and {candidates[1].name} match the "
            f"{camera_name} camera; name exactly one of them `{camera_name}`"
        )
    return candidates[0] if candidates else None


def _validate_single_camera(camera_name: str, camera_path: Path, siblings: list[Path]) -> None:
    """Raise InputError if a sibling may be the other camera, under a name that does not say so."""
    for path in siblings:
        has_frames = is_video(path) or (_is_searchable(path) and any(map(is_image, path.iterdir())))
        if has_frames and path != camera_path:
            other_name = OTHER_CAMERA[camera_name]
            raise InputError(
                f"found no `{other_name}` video or image directory beside {camera_path}; "
                f"name {path.name} `{other_name}`, or pass {camera_path} to use that camera alone"
            )


def _find_capture_files(path: Path) -> CameraFiles:
    """Return one of DJI's files, and the other camera's file of the same capture."""
    names = {
        sibling: parse_tagged_name(sibling) for sibling in filter(is_dji_file, list_entries(path.parent))
    }
    cameras = {sibling: name.camera_name for sibling, name in names.items() if name}
    others = [file for file in cameras if cameras[file] != cameras[path] and is_video(file) == is_video(path)]
    captures = (capture for capture in group_captures([path, *others]) if path in capture.values())
    return _group_by_camera(next(captures).values())


def _find_part_files(path: Path) -> CameraFiles:
    """Return one camera for a path such as `thermal.mp4`, and both for one such as `visible/test`."""
    if not (path.is_dir() or is_video(path) or is_tiff(path)):
        return {}
    directory = path.absolute().parent
    if camera_name := _get_camera_name(directory):
        other_name = OTHER_CAMERA[camera_name]
        siblings = (sibling for sibling in list_entries(directory.parent) if (sibling / path.name).exists())
        if other_directory := _select_camera_path(list(siblings), other_name):
            return _list_camera_files({camera_name: path, other_name: other_directory / path.name})
    camera_name = _get_camera_name(path.absolute())
    return _list_camera_files({camera_name: path}) if camera_name else {}


def _get_camera_name(path: Path) -> str | None:
    if LABEL_NAME_PATTERN.search(path.stem):
        return None
    if THERMAL_NAME_PATTERN.search(path.stem):
        return "thermal"
    return "visible" if VISIBLE_NAME_PATTERN.search(path.stem) else None


def _list_camera_files(camera_paths: dict[str, Path]) -> CameraFiles:
    return {name: list_media_files(path) if path.is_dir() else [path] for name, path in camera_paths.items()}


def _has_media_files(directory: Path) -> bool:
    paths = (path for path in directory.iterdir() if not path.name.startswith("."))
    return any(is_image(path) or is_video(path) for path in paths)


def _group_by_camera(paths: Iterable[Path]) -> CameraFiles:
    camera_files: CameraFiles = {}
    for capture in group_captures(path for path in paths if is_image(path) or is_video(path)):
        for camera_name, path in capture.items():
            camera_files.setdefault(camera_name, []).append(path)
    return camera_files


def _find_only_directory(root: Path, is_match: Callable[[Path], object]) -> Path | None:
    """Return the one outermost matching directory at or below `root`. Raise InputError for several."""
    matches: list[Path] = []
    for directory in _walk_directories(root, is_leaf=matches.__contains__):
        if is_match(directory):
            matches.append(directory)
    if len(matches) > 1:
        names = ", ".join(map(str, matches[:MAX_LISTED_DIRECTORY_COUNT]))
        raise InputError(f"{root} has {len(matches)} subdirectories with frames; pass one, such as {names}")
    return matches[0] if matches else None


def _walk_directories(root: Path, is_leaf: Callable[[Path], bool] = lambda _: False) -> Iterator[Path]:
    def walk_tree(directory: Path, depth: int) -> Iterator[Path]:
        yield directory
        if depth < MAX_SEARCH_DEPTH and not is_leaf(directory):
            for path in filter(_is_searchable, list_entries(directory)):
                yield from walk_tree(path, depth + 1)

    return islice(walk_tree(root, 0), MAX_SEARCHED_DIRECTORY_COUNT)


def _is_searchable(path: Path) -> bool:
    return path.is_dir() and os.access(path, os.R_OK | os.X_OK) and not LABEL_NAME_PATTERN.search(path.name)

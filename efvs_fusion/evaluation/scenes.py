"""Reading source images together with each method's fused image, from files, directories or videos."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path

import numpy as np

from efvs_fusion.errors import InputError
from efvs_fusion.geometry.homography import get_image_size
from efvs_fusion.io.images import list_image_pairs, list_images, read_image
from efvs_fusion.io.media_files import is_video
from efvs_fusion.io.video import probe_video, read_video
from efvs_fusion.sensors.agc import ThermalAgc
from efvs_fusion.sensors.encodings import compute_luminance, convert_to_bgr8
from efvs_fusion.sensors.types import Frame

Scene = tuple[str, list[np.ndarray]]  # A name, and the thermal, the visible and each fused image.


def read_scenes(thermal_path: Path, visible_path: Path, fused_paths: Sequence[Path] = ()) -> Iterator[Scene]:
    """Yield scenes of uint8 gray or BGR images of equal size.

    The paths are image files, directories whose files are paired by stem, or videos that are paired by frame
    index. A scene's name is that stem or index.
    """
    paths = [thermal_path, visible_path, *fused_paths]
    if any(is_video(path) for path in paths):
        yield from _read_video_scenes(paths)
    else:
        for name, files in _list_scene_files(thermal_path, visible_path, fused_paths).items():
            yield name, _prepare_images(files, [read_image(file) for file in files])


def _read_video_scenes(paths: Sequence[Path]) -> Iterator[Scene]:
    for path in paths:
        _validate_video(path)
    for frame_index, frames in enumerate(zip_longest(*(read_video(path) for path in paths))):
        for path, frame in zip(paths, frames, strict=True):
            if frame is None:
                raise InputError(f"{path}: ends after {frame_index} frames, before the other videos")
        yield str(frame_index), _prepare_images(paths, [image for _, image in frames])


def _validate_video(path: Path) -> None:
    if not is_video(path) or not path.exists():
        raise InputError(f"{path}: no such video; the inputs must be all videos or all images")
    probe_video(path)  # Raises InputError if the file has no video stream.
    if next(read_video(path), None) is None:
        raise InputError(f"{path}: no frames in this video")


def _list_scene_files(
    thermal_path: Path, visible_path: Path, fused_paths: Sequence[Path]
) -> dict[str, list[Path]]:
    pairs = list_image_pairs(thermal_path, visible_path, allow_identical=True)
    scene_files = {name: list(pair) for name, pair in pairs.items()}
    for fused_path in fused_paths:
        fused_files = list_images(fused_path)
        for name, files in scene_files.items():
            if len(scene_files) == 1 and not fused_path.is_dir():
                files.append(fused_path)  # A single file matches a single pair, whatever its stem.
            elif name in fused_files:
                files.append(fused_files[name])
            else:
                visible_file = files[1]
                raise InputError(f"{fused_path}: no fused image for {visible_file}")
    return scene_files


def _prepare_images(paths: Sequence[Path], images: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Validate one scene's images and convert them to uint8. Raw thermal goes through a new AGC."""
    _validate_images(paths, images)
    thermal, *other_images = images
    if thermal.dtype != np.uint8:
        thermal = ThermalAgc().process_frame(Frame(0, compute_luminance(thermal)))
    return [
        thermal,
        *(image if image.dtype == np.uint8 else convert_to_bgr8(image) for image in other_images),
    ]


def _validate_images(paths: Sequence[Path], images: Sequence[np.ndarray]) -> None:
    visible_path = paths[1]
    visible_width, visible_height = get_image_size(images[1])
    for index, (path, image) in enumerate(zip(paths, images, strict=True)):
        width, height = get_image_size(image)
        if (width, height) != (visible_width, visible_height):
            raise InputError(
                f"{path} is {width}x{height} but {visible_path} is {visible_width}x{visible_height}; "
                "metrics require aligned images of equal size"
            )
        is_thermal = index == 0
        if not is_thermal and image.dtype not in (np.uint8, np.uint16):
            raise InputError(
                f"{path}: has dtype {image.dtype}; visible and fused images must be uint8 or uint16"
            )

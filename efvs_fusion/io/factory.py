"""Detecting a recording's format and opening it."""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path

from efvs_fusion.errors import InputError
from efvs_fusion.io.directory import open_directory, warn_of_unused_frame_rates
from efvs_fusion.io.euroc import find_euroc_root, open_euroc
from efvs_fusion.io.layout import find_camera_files
from efvs_fusion.io.media_files import is_video
from efvs_fusion.io.recording import Recording
from efvs_fusion.io.rosbag.reader import BagReader, is_bag, list_bag_files
from efvs_fusion.topics import CAMERA_NAMES
from efvs_fusion.utils.files import find_sample_bag

log = logging.getLogger(__name__)


def resolve_recording_path(path: Path) -> Path:
    """Return `path` if it exists, or the sample bag if it is `demo`."""
    if path.exists():
        return path
    if str(path) == "demo":
        return find_sample_bag()
    raise InputError(f"{path}: no such file or directory")


def list_recording_paths(path: Path) -> Iterator[Path]:
    """Yield the files of a recording, without the unrelated files that are beside them."""
    path = resolve_recording_path(path)
    if is_bag(path):
        yield from list_bag_files(path)
    elif root := find_euroc_root(path):
        for pattern in ("cam0/*", "cam0/data/*", "imu0/*"):
            yield from root.glob(pattern)
    else:
        for paths in find_camera_files(path).values():
            yield from paths


def open_recording(
    path: Path,
    topic_overrides: dict[str, str],
    required_sensors: tuple[str, ...] = ("visible", "thermal"),
    frame_rates_hz: Mapping[str, float] | None = None,
    allow_single_camera: bool = False,
) -> Recording:
    """Open a bag, a EuRoC directory, or the cameras' image or video files.

    `topic_overrides` maps sensor names to a bag's topics. Other sensors' topics are selected automatically.
    `frame_rates_hz` maps camera names to the rates of images whose file names are not stamps.
    With `allow_single_camera`, one of the required cameras may be missing, which is logged.
    """
    frame_rates_hz = frame_rates_hz or {}
    path = resolve_recording_path(path)
    if is_bag(path):
        warn_of_unused_frame_rates(frame_rates_hz)
        recording = BagReader(path).open_recording(topic_overrides, required_sensors)
    elif root := find_euroc_root(path):
        recording = open_euroc(root)
    elif camera_files := find_camera_files(path):
        recording = open_directory(camera_files, frame_rates_hz)
    elif is_video(path):
        raise InputError(f"{path}: to identify the camera of a video, name it `thermal` or `visible`")
    else:
        raise InputError(
            f"{path}: not a bag, a EuRoC directory, DJI's files, or a directory with `thermal` and `visible`"
        )
    validate_sensors(path, recording, required_sensors, allow_single_camera)
    return recording


def validate_sensors(
    path: Path, recording: Recording, required_sensors: tuple[str, ...], allow_single_camera: bool
) -> None:
    """Raise InputError if a required sensor is missing, or log a warning for a camera that may be."""
    has_camera = not recording.sensors.isdisjoint(CAMERA_NAMES)
    for sensor in required_sensors:
        if sensor not in recording.sensors:
            hint = f"; name its topic with --{sensor}-topic (`efvs info` lists them)" if is_bag(path) else ""
            message = f"{path}: found no {sensor} stream{hint}"
            if not (allow_single_camera and has_camera and sensor in CAMERA_NAMES):
                raise InputError(message)
            log.warning("%s. Showing the %s camera alone", message, recording.reference_camera)

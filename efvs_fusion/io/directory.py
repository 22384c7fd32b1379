"""Recordings stored as each camera's files: images, a multi-page TIFF, a video, or DJI's captures."""

import heapq
import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from efvs_fusion.errors import InputError
from efvs_fusion.io.file_names import group_captures, is_dji_file
from efvs_fusion.io.frame_files import FrameFileReader, list_tiff_pages
from efvs_fusion.io.image_stamps import (
    DEFAULT_FRAME_RATE_HZ,
    are_counts_similar,
    compute_stamps,
    parse_stamps,
    select_sequence_images,
)
from efvs_fusion.io.layout import OTHER_CAMERA, CameraFiles
from efvs_fusion.io.media_files import is_tiff, is_video
from efvs_fusion.io.recording import DataLossLog, Recording
from efvs_fusion.io.video import probe_video
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame, Reading

log = logging.getLogger(__name__)

FIRST_STAMP_NS = NANOSECONDS_PER_SECOND  # For files that count from 0, which ROS treats as unset.
PHOTO_RATE_HZ = 0.5  # Photos may be minutes apart. They are shown as slides.
VIDEO_GAP_S = 0.25  # Between two videos: above the default `max_age_s`, and below the display's timeout.
FRAME_RATE_FLAGS = {"visible": "--frame-rate", "thermal": "--thermal-frame-rate"}


class Stream(NamedTuple):
    frame_count: int
    read_frames: Callable[[FrameFileReader], Iterator[Frame]]


def warn_of_unused_frame_rates(frame_rates_hz: Mapping[str, float]) -> None:
    if frame_rates_hz:
        log.warning("ignoring the frame rate, because the recording has its own stamps")


def open_directory(camera_files: CameraFiles, frame_rates_hz: Mapping[str, float]) -> Recording:
    """Return the recording of one or both cameras' files."""
    all_paths = [path for paths in camera_files.values() for path in paths]
    if _are_dji_captures(camera_files):
        streams = _make_capture_streams(all_paths, frame_rates_hz.get("visible", PHOTO_RATE_HZ))
    elif any(is_video(paths[0]) or _is_stack(paths) for paths in camera_files.values()):
        streams = _make_container_streams(camera_files, frame_rates_hz)
    else:
        streams = _make_image_streams(camera_files, frame_rates_hz)
    data_loss = DataLossLog()

    def read_camera(camera_name: str) -> Iterator[Reading]:
        for frame in streams[camera_name].read_frames(FrameFileReader(camera_name, data_loss)):
            yield Reading(frame.stamp_ns, camera_name, frame)

    def read_readings() -> Iterator[Reading]:
        thermal_first = map(read_camera, sorted(streams))
        return iter(heapq.merge(*thermal_first, key=lambda reading: reading.arrival_ns))

    frame_count = (streams.get("visible") or streams["thermal"]).frame_count
    return Recording(read_readings, frozenset(streams), frame_count, data_loss=data_loss)


def _are_dji_captures(camera_files: CameraFiles) -> bool:
    """False if one camera's files have been renamed after the other's."""
    paths = [path for paths in camera_files.values() for path in paths]
    cameras = {camera_name for capture in group_captures(paths[:1] + paths[-1:]) for camera_name in capture}
    return all(map(is_dji_file, paths)) and cameras == camera_files.keys()


def _is_stack(paths: list[Path]) -> bool:
    return len(paths) == 1 and is_tiff(paths[0]) and len(list_tiff_pages(paths[0], max_count=2)) > 1


def _make_image_streams(camera_files: CameraFiles, frame_rates_hz: Mapping[str, float]) -> dict[str, Stream]:
    """Time each camera on its own, so that a frame which one camera lacks does not hide the other's."""
    image_paths = {camera_name: select_sequence_images(paths) for camera_name, paths in camera_files.items()}
    stamps_ns = parse_stamps(image_paths)
    if stamps_ns:
        warn_of_unused_frame_rates(frame_rates_hz)
    else:
        stamps_ns = compute_stamps(image_paths, frame_rates_hz)
    starts_at_zero = any(0 in camera_stamps_ns.values() for camera_stamps_ns in stamps_ns.values())
    offset_ns = FIRST_STAMP_NS if starts_at_zero else 0
    return {name: _make_image_stream(stamps_ns[name], offset_ns) for name in stamps_ns}


def _make_image_stream(stamps_ns: Mapping[Path, int], offset_ns: int) -> Stream:
    stamped_paths = sorted((offset_ns + stamp_ns, path) for path, stamp_ns in stamps_ns.items())
    return Stream(len(stamped_paths), lambda reader: reader.read_images(stamped_paths))


def _make_container_streams(
    camera_files: CameraFiles, frame_rates_hz: Mapping[str, float]
) -> dict[str, Stream]:
    """Start both cameras together, if one or both is a video or a TIFF stack."""
    streams = {}
    video_rates_hz = {}
    for name, (path, *other_paths) in camera_files.items():
        if is_video(path):
            if other_paths:
                raise InputError(f"{path.parent} has {len(other_paths) + 1} videos; pass one, such as {path}")
            frame_count, video_rates_hz[name] = probe_video(path)
            streams[name] = Stream(
                frame_count, partial(FrameFileReader.read_video, path=path, first_stamp_ns=FIRST_STAMP_NS)
            )
    if streams.keys() == camera_files.keys():
        warn_of_unused_frame_rates(frame_rates_hz)

    rates_hz = {**frame_rates_hz, **video_rates_hz}
    untimed_names = camera_files.keys() - streams.keys()
    for name in untimed_names:
        rate_hz = rates_hz.get(name) or rates_hz.get(OTHER_CAMERA[name], DEFAULT_FRAME_RATE_HZ)
        streams[name] = _make_constant_rate_stream(camera_files[name], rate_hz)
    # With two untimed cameras, the visible one sets the rate.
    for name in sorted(untimed_names)[:1]:
        if name not in rates_hz and len(streams) > 1:
            _validate_frame_counts(streams, FRAME_RATE_FLAGS[name])
    return streams


def _make_constant_rate_stream(paths: list[Path], rate_hz: float) -> Stream:
    if not _is_stack(paths):
        (stamps_ns,) = compute_stamps(
            {"visible": select_sequence_images(paths)}, {"visible": rate_hz}
        ).values()
        return _make_image_stream(stamps_ns, FIRST_STAMP_NS)
    stamped_pages = [
        (FIRST_STAMP_NS + round(index * NANOSECONDS_PER_SECOND / rate_hz), page_index)
        for index, page_index in enumerate(list_tiff_pages(paths[0]))
    ]
    return Stream(len(stamped_pages), lambda reader: reader.read_pages(paths[0], stamped_pages))


def _validate_frame_counts(streams: Mapping[str, Stream], flag: str) -> None:
    thermal_count = streams["thermal"].frame_count
    visible_count = streams["visible"].frame_count
    if not are_counts_similar(thermal_count, visible_count):
        raise InputError(
            f"there are {thermal_count} thermal and {visible_count} visible frames, so the frame rates "
            f"may differ; pass `efvs run` {flag}"
        )


def _make_capture_streams(paths: list[Path], photo_rate_hz: float) -> dict[str, Stream]:
    """Play the photos and then the videos. The files of one capture start together."""
    stamps_ns: dict[str, dict[Path, int]] = {}
    frame_counts: dict[Path, int] = {}
    stamp_ns = FIRST_STAMP_NS
    captures = group_captures(sorted(paths, key=lambda path: (path.parent, path.name)))
    for capture in sorted(captures, key=lambda capture: any(map(is_video, capture.values()))):
        durations_s = []
        for camera_name, path in capture.items():
            stamps_ns.setdefault(camera_name, {})[path] = stamp_ns
            frame_counts[path], duration_s = _measure_capture_file(path, photo_rate_hz)
            durations_s.append(duration_s)
        stamp_ns += round(max(durations_s) * NANOSECONDS_PER_SECOND)
    return {
        name: Stream(sum(map(frame_counts.__getitem__, files)), partial(_read_captures, stamps_ns=files))
        for name, files in stamps_ns.items()
    }


def _measure_capture_file(path: Path, photo_rate_hz: float) -> tuple[int, float]:
    """Return the frame count, and the seconds from the first frame to the next capture's."""
    if not is_video(path):
        return 1, 1 / photo_rate_hz
    frame_count, rate_hz = probe_video(path)
    return frame_count, (frame_count - 1) / rate_hz + VIDEO_GAP_S


def _read_captures(reader: FrameFileReader, stamps_ns: Mapping[Path, int]) -> Iterator[Frame]:
    for are_videos, paths in groupby(stamps_ns, is_video):
        if are_videos:
            for path in paths:
                yield from reader.read_video(path, stamps_ns[path])
        else:
            frames = reader.read_images((stamps_ns[path], path) for path in paths)
            yield from (replace(frame, is_photo=True) for frame in frames)

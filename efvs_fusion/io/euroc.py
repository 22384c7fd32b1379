"""Recordings in the EuRoC MAV layout: `cam0` is the visible camera and `imu0` is the IMU."""

import heapq
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import numpy as np

from efvs_fusion.calibration.intrinsics import CameraIntrinsics
from efvs_fusion.errors import InputError
from efvs_fusion.io.frame_files import FrameFileReader
from efvs_fusion.io.recording import DataLossLog, Recording
from efvs_fusion.sensors.imu_monitor import OUT_OF_ORDER_MESSAGE
from efvs_fusion.sensors.types import ImuSample, Reading

RowT = TypeVar("RowT")

MAX_OUT_OF_ORDER_FRACTION = 0.02  # Of the IMU's samples. A logger may swap a few.


def find_euroc_root(directory: Path) -> Path | None:
    """Return the directory that contains `cam0`. In the dataset's archives, that is `mav0`."""
    for root in (directory, directory / "mav0"):
        if (root / "cam0/data.csv").is_file():
            return root
    return None


def open_euroc(root: Path) -> Recording:
    """Return the recording under `root`. Its IMU log and its camera's intrinsics are optional."""
    intrinsics_path = root / "cam0/sensor.yaml"
    data_loss = DataLossLog()
    camera_info = []
    if intrinsics_path.exists():
        camera_info.append(Reading(0, "visible_info", CameraIntrinsics.load(intrinsics_path).to_camera()))

    def read_readings() -> Iterator[Reading]:
        images = FrameFileReader("visible", data_loss, "cam0").read_images(_read_image_paths(root))
        frames = (Reading(frame.stamp_ns, "visible", frame) for frame in images)
        imu_samples = (Reading(sample.stamp_ns, "imu", sample) for sample in _read_imu_samples(root))
        yield from camera_info
        yield from heapq.merge(imu_samples, frames, key=lambda reading: reading.arrival_ns)

    imu_stamps_ns = np.array([sample.stamp_ns for sample in _read_imu_samples(root)])
    is_out_of_order = imu_stamps_ns < np.maximum.accumulate(imu_stamps_ns)
    if is_out_of_order.sum() > MAX_OUT_OF_ORDER_FRACTION * len(imu_stamps_ns):
        raise InputError(f"{root / 'imu0/data.csv'}: {OUT_OF_ORDER_MESSAGE}")
    reading_counts = {
        "visible": sum(1 for _ in _read_image_paths(root)),
        "imu": len(imu_stamps_ns),
        "visible_info": len(camera_info),
    }
    sensors = frozenset(sensor for sensor, reading_count in reading_counts.items() if reading_count)
    return Recording(read_readings, sensors, reading_counts["visible"], data_loss=data_loss)


def _read_image_paths(root: Path) -> Iterator[tuple[int, Path]]:
    def parse_row(fields: list[str]) -> tuple[int, Path]:
        return int(fields[0]), root / "cam0/data" / fields[1].strip()

    return _read_csv(root / "cam0/data.csv", "stamp in ns, file name", parse_row)


def _read_imu_samples(root: Path) -> Iterator[ImuSample]:
    def parse_row(fields: list[str]) -> ImuSample:
        gyro, accel = np.array(fields[1:7], float).reshape(2, 3)
        return ImuSample(int(fields[0]), gyro, accel, frame_id="imu0")

    path = root / "imu0/data.csv"
    if path.exists():
        yield from _read_csv(path, "stamp in ns, 3 angular velocities, 3 accelerations", parse_row)


def _read_csv(path: Path, expected_columns: str, parse_row: Callable[[list[str]], RowT]) -> Iterator[RowT]:
    with path.open(encoding="utf-8-sig", errors="replace") as lines:
        for line_number, line in enumerate(lines, 1):
            is_blank = not line.strip(", \n")
            is_header = line.startswith(("#", "time"))
            if is_blank or is_header:
                continue
            try:
                yield parse_row(line.split(","))
            except (ValueError, IndexError):
                raise InputError(f"{path}, line {line_number}: expected {expected_columns}") from None

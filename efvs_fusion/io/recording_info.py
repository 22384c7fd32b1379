"""The summary of a recording that `efvs info` prints. Every key here is part of its JSON output."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from efvs_fusion.conversions.message_types import CAMERA_INFO_TYPE, IMAGE_TYPE, IMAGE_TYPES, IMU_TYPE
from efvs_fusion.errors import InputError
from efvs_fusion.geometry.homography import get_image_size
from efvs_fusion.io.factory import open_recording, resolve_recording_path
from efvs_fusion.io.rosbag.reader import BagReader, is_bag
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame


class _ArrivalStatistics:
    def __init__(self) -> None:
        self.message_count = 0
        self._first_ns = 0
        self._last_ns = 0

    @property
    def duration_s(self) -> float:
        return (self._last_ns - self._first_ns) / NANOSECONDS_PER_SECOND

    def add_arrival(self, arrival_ns: int) -> None:
        self._first_ns = min(self._first_ns, arrival_ns) if self.message_count else arrival_ns
        self._last_ns = max(self._last_ns, arrival_ns)
        self.message_count += 1


def describe_recording(path: Path) -> dict[str, Any]:
    """Return each topic's type, count, rate and image format, and the topics that `efvs run` would select."""
    path = resolve_recording_path(path)
    return _describe_bag(BagReader(path)) if is_bag(path) else _describe_directory(path)


def _describe_bag(bag: BagReader) -> dict[str, Any]:
    statistics = {name: _ArrivalStatistics() for name in bag.topics}
    for record in bag.read_records(bag.topics):
        statistics[record.channel.topic].add_arrival(record.arrival_ns)
    topics = {
        name: _describe_topic(name, topic.message_type, statistics[name])
        for name, topic in bag.topics.items()
    }

    image_topics = [name for name, topic in bag.topics.items() if topic.message_type in IMAGE_TYPES]
    for name, probe in bag.probe_image_topics(image_topics).items():
        image_or_error = probe.image_or_error
        topics[name]["encoding"] = probe.encoding
        if isinstance(image_or_error, InputError):
            topics[name]["problem"] = str(image_or_error)
        else:
            topics[name]["size"] = _format_image_size(image_or_error)

    description = {"topics": list(topics.values()), "picked": {}, "warnings": bag.warnings}
    try:
        selected_topics = bag.select_topics({})
    except InputError as error:
        return description | {"problem": str(error)}
    for sensor, name in selected_topics.items():
        topics[name]["used_as"] = sensor
    return description | {"picked": selected_topics}


def _describe_directory(path: Path) -> dict[str, Any]:
    """Describe each sensor as a topic of the same name."""
    statistics: dict[str, _ArrivalStatistics] = defaultdict(_ArrivalStatistics)
    latest_values = {}
    recording = open_recording(path, {}, required_sensors=())
    for arrival_ns, sensor, value in recording.read_readings():
        statistics[sensor].add_arrival(arrival_ns)
        latest_values[sensor] = value

    topics = []
    for sensor, value in latest_values.items():
        if isinstance(value, Frame):
            topic = _describe_topic(sensor, IMAGE_TYPE, statistics[sensor])
            topic["size"] = _format_image_size(value.image)
        else:
            message_type = IMU_TYPE if sensor == "imu" else CAMERA_INFO_TYPE
            topic = _describe_topic(sensor, message_type, statistics[sensor])
        topics.append(topic)
    return {
        "topics": topics,
        "picked": {sensor: sensor for sensor in statistics},
        "warnings": recording.data_loss.list_messages(),
    }


def _describe_topic(name: str, message_type: str, statistics: _ArrivalStatistics) -> dict[str, Any]:
    description: dict[str, Any] = {"name": name, "type": message_type, "count": statistics.message_count}
    if statistics.duration_s:
        description["rate_hz"] = round((statistics.message_count - 1) / statistics.duration_s, 2)
    return description


def _format_image_size(image: np.ndarray) -> str:
    width, height = get_image_size(image)
    return f"{width}x{height}"

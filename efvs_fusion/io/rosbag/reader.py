"""Reading ROS 2 and ROS 1 bags without a ROS installation."""

import heapq
import logging
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from efvs_fusion.errors import InputError
from efvs_fusion.io.media_files import make_natural_sort_key
from efvs_fusion.io.recording import DataLossLog, ReadErrorLog, Recording
from efvs_fusion.io.rosbag.deserialization import deserialize_record
from efvs_fusion.io.rosbag.image_probe import ImageProbe
from efvs_fusion.io.rosbag.recovery import Record
from efvs_fusion.io.rosbag.sensor_reader import SensorReader
from efvs_fusion.io.rosbag.storage import METADATA_FILE_NAME, DataFile
from efvs_fusion.io.rosbag.topic_selection import select_sensor_topics
from efvs_fusion.sensors.types import Reading
from efvs_fusion.topics import ATTITUDE_SENSOR, CAMERA_NAMES, TF_STATIC_SENSOR, TF_STATIC_TOPIC
from efvs_fusion.utils.files import prefix_errors

log = logging.getLogger(__name__)

DATA_FILE_PATTERN = re.compile(r"[^.].*\.((mcap|db3)(\.zstd)?|bag(\.active)?)", re.IGNORECASE)
# An interrupted compression leaves `x.mcap.zstd` beside `x.mcap`. ROS 1's reindexing leaves `x.orig.bag`.
DUPLICATE_MARKER_PATTERN = re.compile(r"\.zstd$|\.orig(?=\.bag)")
# The number or date that a recorder appends to each part of a split bag, and the extension.
SPLIT_SUFFIX_PATTERN = re.compile(r"(^|[-_])[-_\d]*\..*")
# From Lyrical on, the number comes first, as in 0_flight_2026_05_23-10_15_00.mcap.
SPLIT_PREFIX_PATTERN = re.compile(r"^\d+_(?=.*\d{4}_\d\d_\d\d-\d\d_\d\d_\d\d\.)")
DECLARED_COUNT_PATTERN = re.compile(rb"^  message_count: (\d+)", re.MULTILINE)


@dataclass
class Topic:
    name: str
    message_type: str
    message_count: int = 0


def is_bag(path: Path) -> bool:
    """Return whether `path` is, or is a directory that contains, a bag's data file or metadata.yaml."""
    files = list(path.iterdir()) if path.is_dir() else [path]
    return any(map(_is_bag_file, files))


def list_bag_files(path: Path) -> list[Path]:
    """Return the data files and metadata.yaml of the bag that `path` is, or is a file of."""
    directory = path if path.is_dir() else path.parent
    return [file for file in directory.iterdir() if _is_bag_file(file)]


def _is_bag_file(path: Path) -> bool:
    name = path.name.removesuffix("-wal")  # SQLite's write-ahead log.
    return name == METADATA_FILE_NAME or bool(DATA_FILE_PATTERN.fullmatch(name))


class BagReader:
    """Reads a bag's data files directly, because metadata.yaml may be missing or disagree with them."""

    def __init__(self, path: Path) -> None:
        self.path = path.parent if path.name == METADATA_FILE_NAME else path
        data_paths = _list_data_paths(self.path) if self.path.is_dir() else [self.path]
        self.data_loss = DataLossLog()
        self._files = [DataFile(data_path, self.data_loss) for data_path in data_paths]
        if all(file.is_corrupt and not file.message_counts for file in self._files):
            raise InputError(f"{self.path}: not a bag, or one that ends before its first message")

        self.topics: dict[str, Topic] = {}
        for file in self._files:
            for channel, message_count in file.message_counts.items():
                topic = self.topics.setdefault(channel.topic, Topic(channel.topic, channel.message_type))
                topic.message_count += message_count
        self._image_probes: dict[str, ImageProbe] = {}
        self._metadata_warnings: list[str] = []
        self._check_completeness()

    @property
    def warnings(self) -> list[str]:
        return self._metadata_warnings + self.data_loss.list_messages()

    def read_records(self, topics: Collection[str]) -> Iterator[Record]:
        """Yield serialized messages. A split bag's parts are concatenated; other files are merged by time."""
        streams_by_name: defaultdict[str, list[Iterator[Record]]] = defaultdict(list)
        for file in self._files:
            bag_name = SPLIT_SUFFIX_PATTERN.sub("", SPLIT_PREFIX_PATTERN.sub("", file.path.name))
            streams_by_name[bag_name].append(file.read_records(topics))
        streams = map(chain.from_iterable, streams_by_name.values())
        return iter(heapq.merge(*streams, key=lambda record: record.arrival_ns))

    def read_messages(self, topics: Collection[str]) -> Iterator[tuple[str, int, Any]]:
        """Yield (topic, arrival_ns, message) for topics of supported types, skipping corrupt messages."""
        with ReadErrorLog(self.data_loss) as error_log:
            for record in self.read_records(topics):
                with error_log.suppress_errors(record.channel.topic):
                    yield record.channel.topic, record.arrival_ns, deserialize_record(record)

    def probe_image_topics(self, topics: Collection[str]) -> dict[str, ImageProbe]:
        """Return a probe for each of the image topics that has messages. Probes are cached."""
        new_probes = {
            topic: ImageProbe(self.topics[topic].message_count)
            for topic in topics
            if topic not in self._image_probes
        }
        self._image_probes |= new_probes
        for record in self.read_records(new_probes):
            probe = new_probes[record.channel.topic]
            if not probe.is_done:
                probe.add_record(record)
            if all(probe.is_done for probe in new_probes.values()):
                break
        return {
            topic: probe
            for topic, probe in self._image_probes.items()
            if topic in topics and probe.has_records
        }

    def select_topics(
        self, topic_overrides: dict[str, str], required_sensors: Collection[str] = CAMERA_NAMES
    ) -> dict[str, str]:
        """Return {sensor: topic}, as `select_sensor_topics` does."""
        message_types = {
            topic.name: topic.message_type for topic in self.topics.values() if topic.message_count
        }
        with prefix_errors(self.path):
            return select_sensor_topics(message_types, topic_overrides, required_sensors, self._sample_images)

    def open_recording(
        self, topic_overrides: dict[str, str], required_sensors: Collection[str] = CAMERA_NAMES
    ) -> Recording:
        """Return the selected topics as a recording. Raise InputError if a required camera never decodes."""
        selected_topics = self.select_topics(topic_overrides, required_sensors)
        if TF_STATIC_TOPIC in self.topics and self.topics[TF_STATIC_TOPIC].message_type.endswith(
            "/TFMessage"
        ):
            selected_topics[TF_STATIC_SENSOR] = TF_STATIC_TOPIC
        required_camera_topics = [
            selected_topics[name]
            for name in CAMERA_NAMES
            if name in selected_topics and name in required_sensors
        ]
        for topic, probe in self.probe_image_topics(required_camera_topics).items():
            if isinstance(probe.image_or_error, InputError):
                raise InputError(f"{self.path}: {topic}: {probe.image_or_error}")

        def read_readings() -> Iterator[Reading]:
            with ReadErrorLog(self.data_loss) as error_log:
                messages = self.read_messages(selected_topics.values())
                yield from SensorReader(selected_topics).convert_messages(messages, error_log)

        reference_topic = selected_topics.get("visible") or selected_topics.get("thermal")
        return Recording(
            read_readings,
            frozenset(selected_topics) - {ATTITUDE_SENSOR},
            self.topics[reference_topic].message_count if reference_topic else 0,
            tuple(self._metadata_warnings),
            self.data_loss,
        )

    def _sample_images(self, topics: Collection[str]) -> dict[str, np.ndarray]:
        return {
            topic: probe.image_or_error
            for topic, probe in self.probe_image_topics(topics).items()
            if isinstance(probe.image_or_error, np.ndarray)
        }

    def _check_completeness(self) -> None:
        """Report the data loss that is evident without reading the messages."""
        corrupt_files = [file for file in self._files if file.is_corrupt]
        for file in corrupt_files:
            self.data_loss.add_loss(
                file.path,
                f"{file.path} is truncated or corrupt; reading the {file.message_counts.total()} messages "
                "that can be recovered",
            )
        if corrupt_files:
            return
        message_count = sum(topic.message_count for topic in self.topics.values())
        metadata_path = self.path / METADATA_FILE_NAME
        if metadata_path.is_file():
            match = DECLARED_COUNT_PATTERN.search(metadata_path.read_bytes())
            declared_count = int(match[1]) if match else 0
            if declared_count > message_count:
                self.data_loss.add_loss(
                    metadata_path,
                    f"{metadata_path} declares {declared_count} messages, "
                    f"but the data files contain {message_count}",
                )
        elif self.path.is_dir() and any(".db3" in file.path.suffixes for file in self._files):
            warning = (
                f"{self.path} has no {METADATA_FILE_NAME}, so it may be truncated; "
                f"reading its {message_count} messages"
            )
            log.warning("%s", warning)
            self._metadata_warnings.append(warning)


def _list_data_paths(directory: Path) -> list[Path]:
    """Return the data files in natural order, without the duplicates of files that are also present."""
    names = {
        file.name for file in directory.iterdir() if DATA_FILE_PATTERN.fullmatch(file.name) and file.is_file()
    }
    paths = []
    for name in names:
        original_name = DUPLICATE_MARKER_PATTERN.sub("", name)
        if original_name == name or original_name not in names:
            paths.append(directory / name)
    if not paths:
        raise InputError(f"{directory}: found no .mcap, .db3 or .bag file beside {METADATA_FILE_NAME}")
    return sorted(paths, key=make_natural_sort_key)

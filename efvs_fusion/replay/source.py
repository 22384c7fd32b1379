"""A recording, with the metadata that the report and the expectations need."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from efvs_fusion.io.directory import warn_of_unused_frame_rates
from efvs_fusion.io.factory import open_recording, resolve_recording_path, validate_sensors
from efvs_fusion.io.recording import Recording
from efvs_fusion.io.rosbag.reader import BagReader, is_bag
from efvs_fusion.replay.reference import StampedHomographies, read_ground_truth
from efvs_fusion.topics import CAMERA_NAMES


@dataclass(frozen=True)
class ReplaySource:
    name: str
    recording: Recording
    topics: dict[str, str] = field(default_factory=dict)  # By sensor. Empty unless the recording is a bag.
    ground_truth: StampedHomographies | None = None

    @classmethod
    def open(
        cls, path: Path, requested_topics: dict[str, str], frame_rates_hz: Mapping[str, float] | None = None
    ) -> "ReplaySource":
        """Open a recording of any format. A sensor without a requested topic gets one automatically."""
        resolved_path = resolve_recording_path(path)
        if is_bag(resolved_path):
            bag = BagReader(resolved_path)
            topics = bag.select_topics(requested_topics)
            warn_of_unused_frame_rates(frame_rates_hz or {})
            recording = bag.open_recording(requested_topics)
            validate_sensors(resolved_path, recording, CAMERA_NAMES, allow_single_camera=True)
            return cls(str(path), recording, topics, read_ground_truth(bag))
        recording = open_recording(
            path, requested_topics, CAMERA_NAMES, frame_rates_hz, allow_single_camera=True
        )
        return cls(str(path), recording)

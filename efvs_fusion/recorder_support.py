"""The `ros2 bag record` command of the launch file's `record` argument."""

import posixpath
import time
from collections.abc import Mapping
from pathlib import Path

from efvs_fusion.topics import (
    CAMERA_NAMES,
    INPUT_TOPICS,
    TF_STATIC_TOPIC,
    get_attitude_topic,
    list_remappings,
)

# Regular expressions. The uncompressed output images are omitted, because the inputs reproduce them.
OUTPUT_TOPIC_PATTERNS = (
    "calibration/.*",
    "registration/(status|thermal_info|displacement)",
    "fused/(status|camera_info|image/compressed)",
    "detections(/(geojson|markers|temperatures|image/compressed))?",
    "/diagnostics",
)


def make_recorder_command(
    directory: Path, namespace: str, topics_by_sensor: Mapping[str, str], use_sim_time: bool
) -> list[str]:
    """If `directory` exists, the bag is a new directory in it, because rosbag2 would refuse to start."""
    if directory.exists():
        directory /= time.strftime("efvs_%Y%m%d_%H%M%S")
    command = ["ros2", "bag", "record", "--output", str(directory.absolute())]
    command += ["--regex", _make_topic_pattern(namespace, topics_by_sensor)]
    return [*command, "--use-sim-time"] if use_sim_time else command


def _make_topic_pattern(namespace: str, topics_by_sensor: Mapping[str, str]) -> str:
    remappings = dict(list_remappings(topics_by_sensor))
    inputs = {sensor: remappings.get(topic, topic) for sensor, topic in INPUT_TOPICS.items()}
    patterns = [
        *inputs.values(),
        *(f"{inputs[camera]}/(compressed|ffmpeg|foxglove)" for camera in CAMERA_NAMES),
        f"{get_attitude_topic(inputs['imu'])}(_v[0-9]+)?",
        TF_STATIC_TOPIC,
        *OUTPUT_TOPIC_PATTERNS,
    ]
    return f"^({'|'.join(posixpath.join('/', namespace, pattern) for pattern in patterns)})$"

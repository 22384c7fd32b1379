"""The names of the nodes, the sensors and the shared topics, relative to the pipeline's namespace."""

import posixpath
import re
from collections.abc import Mapping

DEFAULT_NAMESPACE = "efvs"
NODE_NAMES = ("calibration", "registration", "fusion", "detection")
OPTIONAL_NODE_NAMES = ("viewer", "streamer")
CAMERA_NAMES = ("visible", "thermal")
NAVIGATION_SENSOR_NAMES = ("gps", "altitude")
SENSOR_NAMES = (*CAMERA_NAMES, "imu", *NAVIGATION_SENSOR_NAMES)
THERMAL_NAME_PATTERN = re.compile(r"therm|infrared|lwir|boson|lepton|(\b|_)ir(\b|_)", re.IGNORECASE)
VISIBLE_NAME_PATTERN = re.compile(r"visible|visual|colou?r|rgb|(\b|_)(vis?|eo)(\b|_)", re.IGNORECASE)
RECTIFIED_NAME_PATTERN = re.compile(r"(\b|_)(rect|rectified|undistorted)(\b|_)")
TRANSPORT_SUFFIX_PATTERN = re.compile(r"/(compressed|compressedDepth|ffmpeg|foxglove)$")
INPUT_TOPICS = {
    "visible": "visible/image_raw",
    "thermal": "thermal/image_raw",
    "imu": "imu/data",
    "gps": "gps/fix",
    "altitude": "altitude",
    "visible_info": "visible/camera_info",
    "thermal_info": "thermal/camera_info",
}
DISPLAY_TOPIC = "detections/image"
COMPRESSED_DISPLAY_TOPIC = f"{DISPLAY_TOPIC}/compressed"
ATTITUDE_SENSOR = "imu_attitude"  # PX4 publishes the orientation on a topic of its own.
TF_STATIC_SENSOR = "tf_static"  # The key of a reading whose value is a list of StaticTransform.
TF_STATIC_TOPIC = "/tf_static"


def get_base_topic(image_topic: str) -> str:
    """Return the topic without its image_transport suffix."""
    return TRANSPORT_SUFFIX_PATTERN.sub("", image_topic)


def is_rectified_topic(image_topic: str) -> bool:
    return bool(RECTIFIED_NAME_PATTERN.search(image_topic))


def get_camera_info_topic(image_topic: str) -> str:
    """Return the sibling `camera_info` topic, as image_transport does."""
    return posixpath.join(posixpath.dirname(get_base_topic(image_topic)), "camera_info")


def get_attitude_topic(imu_topic: str) -> str:
    """Return PX4's `vehicle_attitude` topic beside its `sensor_combined`."""
    return posixpath.join(posixpath.dirname(imu_topic), "vehicle_attitude")


def list_remappings(topics_by_sensor: Mapping[str, str]) -> list[tuple[str, str]]:
    """Return (default topic, user's topic) for each sensor whose topic is not empty, and its CameraInfo."""
    topics = {sensor: topic for sensor, topic in topics_by_sensor.items() if topic}
    topics |= {f"{name}_info": get_camera_info_topic(topics[name]) for name in CAMERA_NAMES if name in topics}
    return [(INPUT_TOPICS[sensor], topic) for sensor, topic in topics.items()]

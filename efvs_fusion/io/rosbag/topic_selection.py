"""Assigning a bag's topics to sensors, by the user's overrides and the topics' types and names."""

import logging
import posixpath
import re
from collections.abc import Collection, Mapping

from efvs_fusion.conversions.message_types import (
    GNSS_FIX_TYPE,
    IMAGE_TYPES,
    IMU_TYPES,
    PX4_ATTITUDE_TYPE,
    PX4_IMU_TYPE,
    RANGE_TYPE,
)
from efvs_fusion.errors import InputError
from efvs_fusion.io.rosbag.camera_classification import (
    ImageSampler,
    classify_image_topics,
    get_grandparent,
    make_ambiguous_topic_error,
)
from efvs_fusion.topics import (
    ATTITUDE_SENSOR,
    CAMERA_NAMES,
    get_attitude_topic,
    get_base_topic,
    get_camera_info_topic,
)

log = logging.getLogger(__name__)

MESSAGE_TYPES_BY_SENSOR = {
    "visible": IMAGE_TYPES,
    "thermal": IMAGE_TYPES,
    "imu": IMU_TYPES,
    "gps": (GNSS_FIX_TYPE,),
    "altitude": (RANGE_TYPE,),
}

# This package's own outputs, and depth images.
EXCLUDED_TOPIC_PATTERN = re.compile(
    r"/(fused|registration|detections|calibration|truth)/|(\b|_)(depth|disparity)"
)
# Types that may carry each sensor's data. One that is not supported is named if the sensor is missing.
CAMERA_TYPE_PATTERN = re.compile(r"image|video|thermal|h26[45]", re.IGNORECASE)
SENSOR_TYPE_PATTERNS = {
    "visible": CAMERA_TYPE_PATTERN,
    "thermal": CAMERA_TYPE_PATTERN,
    "imu": re.compile(r"Imu|IMU|Gyro|AngularVelocity"),
}
# For each navigation sensor, the names that identify its topic, best first. A Range may point anywhere.
NAVIGATION_NAME_PATTERNS = {
    "gps": [r"/gps/fix$", r"/global_position/global$", r"(?i)^(?!.*(base|home|origin|goal|target))"],
    "altitude": [r"/altitude$", r"(?i)altitude|altimeter|height|down|(\b|_)agl(\b|_)|/mavros/rangefinder/"],
}


def select_sensor_topics(
    message_types: Mapping[str, str],
    topic_overrides: Mapping[str, str],
    required_sensors: Collection[str],
    sample_images: ImageSampler,
) -> dict[str, str]:
    """Return {sensor: topic}: the sensor's override, or its only candidate. Raise InputError if ambiguous.

    `message_types` maps each topic that has messages to its type. An empty override is ignored.
    """
    overrides = {
        sensor: _resolve_override(message_types, sensor, name)
        for sensor, name in topic_overrides.items()
        if name
    }
    if len(set(overrides.values())) < len(overrides):
        raise InputError(f"{overrides['visible']} cannot be both the visible and the thermal topic")

    image_topics = _list_candidates(message_types, IMAGE_TYPES, overrides.values())
    candidates = classify_image_topics(
        image_topics, message_types, overrides, required_sensors, sample_images
    )
    imu_candidates = (
        _list_candidates(message_types, [imu_type], overrides.values()) for imu_type in IMU_TYPES
    )
    candidates["imu"] = next(filter(None, imu_candidates), [])
    candidates |= {sensor: [topic] for sensor, topic in overrides.items()}
    if ambiguous := {sensor: topics for sensor, topics in candidates.items() if len(topics) > 1}:
        raise make_ambiguous_topic_error(ambiguous)

    selected_topics = {sensor: topics[0] for sensor, topics in candidates.items() if topics}
    for sensor in required_sensors:
        if sensor not in selected_topics and not (sensor in CAMERA_NAMES and overrides.keys() & CAMERA_NAMES):
            _reject_unsupported_topics(message_types, sensor, selected_topics.values())
    for sensor in sorted(NAVIGATION_NAME_PATTERNS.keys() - overrides.keys()):
        selected_topics |= _find_navigation_topic(message_types, sensor)
    selected_topics |= _find_camera_info_topics(message_types, selected_topics)
    return selected_topics | _find_attitude_topic(message_types, selected_topics.get("imu", ""))


def _resolve_override(message_types: Mapping[str, str], sensor: str, name: str) -> str:
    """Return the topic that `name` means. As for a live topic, it may omit the leading slash or transport."""
    sensor_types = MESSAGE_TYPES_BY_SENSOR[sensor]
    topics = [topic for topic, message_type in message_types.items() if message_type in sensor_types]
    for topic in [*sorted(topics, key=len), *message_types]:
        if name.strip("/") in (topic.strip("/"), get_base_topic(topic).strip("/")):
            if topic not in topics:
                raise _make_unsupported_type_error(topic, message_types[topic], sensor)
            return topic
    raise InputError(f"no {sensor} messages on {name}; topics of that type: {', '.join(topics) or 'none'}")


def _reject_unsupported_topics(
    message_types: Mapping[str, str], sensor: str, selected_topics: Collection[str]
) -> None:
    """Raise InputError if the missing sensor may be on a topic of an unsupported type."""
    selected_namespaces = {posixpath.dirname(get_base_topic(topic)) for topic in selected_topics}
    for topic, message_type in message_types.items():
        is_supported = message_type in MESSAGE_TYPES_BY_SENSOR[sensor]
        is_other_transport = sensor in CAMERA_NAMES and get_grandparent(topic) in selected_namespaces
        is_ignored = is_supported or is_other_transport or EXCLUDED_TOPIC_PATTERN.search(topic)
        if not is_ignored and SENSOR_TYPE_PATTERNS[sensor].search(message_type):
            raise _make_unsupported_type_error(topic, message_type, sensor)


def _make_unsupported_type_error(topic: str, message_type: str, sensor: str) -> InputError:
    supported_types = ", ".join(MESSAGE_TYPES_BY_SENSOR[sensor])
    return InputError(
        f"{topic} has type {message_type}, and the {sensor} topic must be one of {supported_types}"
    )


def _list_candidates(
    message_types: Mapping[str, str], accepted_types: Collection[str], assigned_topics: Collection[str]
) -> list[str]:
    """Return the unassigned topics of `accepted_types`, without those that duplicate another's data."""
    topics = sorted(
        topic
        for topic, message_type in message_types.items()
        if message_type in accepted_types and not EXCLUDED_TOPIC_PATTERN.search(topic)
    )
    assigned_base_topics = {get_base_topic(topic) for topic in assigned_topics}
    candidates = []
    for topic in topics:
        base_topic = get_base_topic(topic)
        transports = [other for other in topics if get_base_topic(other) == base_topic]
        is_compressed_copy = topic != transports[0]  # Alphabetical order is also the order of preference.
        is_unfiltered_imu = topic.endswith("/data_raw") and topic.removesuffix("_raw") in topics
        if not (base_topic in assigned_base_topics or is_compressed_copy or is_unfiltered_imu):
            candidates.append(topic)
    return candidates


def _find_navigation_topic(message_types: Mapping[str, str], sensor: str) -> dict[str, str]:
    """The sensor is optional, so an ambiguous choice is only logged."""
    topics = _list_candidates(message_types, MESSAGE_TYPES_BY_SENSOR[sensor], [])
    for pattern in NAVIGATION_NAME_PATTERNS[sensor]:
        matches = [topic for topic in topics if re.search(pattern, topic)]
        if len(matches) == 1:
            return {sensor: matches[0]}
    if topics:
        log.info("selected no %s topic; pass --%s-topic with one of %s", sensor, sensor, ", ".join(topics))
    return {}


def _find_camera_info_topics(
    message_types: Mapping[str, str], selected_topics: Mapping[str, str]
) -> dict[str, str]:
    info_topics = {
        f"{camera_name}_info": get_camera_info_topic(get_base_topic(selected_topics[camera_name]))
        for camera_name in CAMERA_NAMES
        if camera_name in selected_topics
    }
    if len(set(info_topics.values())) < len(info_topics):  # One topic cannot describe both cameras.
        return {}
    return {
        sensor: topic
        for sensor, topic in info_topics.items()
        if message_types.get(topic, "").endswith("/CameraInfo")
    }


def _find_attitude_topic(message_types: Mapping[str, str], imu_topic: str) -> dict[str, str]:
    """PX4 appends a version to the names of some topics."""
    if message_types.get(imu_topic) == PX4_IMU_TYPE:
        for topic, message_type in message_types.items():
            unversioned_topic = re.sub(r"_v\d+$", "", topic)
            if message_type == PX4_ATTITUDE_TYPE and unversioned_topic == get_attitude_topic(imu_topic):
                return {ATTITUDE_SENSOR: topic}
    return {}

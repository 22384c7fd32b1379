"""Telling a bag's thermal topic from its visible one, by their names and their images' formats."""

import logging
import posixpath
import re
from collections.abc import Callable, Collection, Mapping
from itertools import islice, product

import numpy as np

from efvs_fusion.errors import InputError
from efvs_fusion.topics import (
    THERMAL_NAME_PATTERN,
    VISIBLE_NAME_PATTERN,
    get_base_topic,
)

log = logging.getLogger(__name__)

# A depth camera's imagers are gray, and some are called `ir`, but they are not thermal.
NEAR_INFRARED_NAME_PATTERN = re.compile(
    r"(\b|_)(infra\d?|nir|near_?infrared|(left|right)_ir)(\b|_)", re.IGNORECASE
)
STEREO_NAME_PATTERN = re.compile(r"/(left|right)/")
LONG_WAVE_NAME_PATTERN = re.compile(r"therm|lwir|boson|lepton|flir", re.IGNORECASE)
MAX_SUGGESTIONS = 6

# Takes topics, and returns a decoded image for each one that has any.
ImageSampler = Callable[[Collection[str]], Mapping[str, np.ndarray]]


def classify_image_topics(
    topics: list[str],
    all_topics: Collection[str],
    overrides: Mapping[str, str],
    required_sensors: Collection[str],
    sample_images: ImageSampler,
) -> dict[str, list[str]]:
    """Return each camera's candidates, by topic name or else by image format."""
    eligible_topics = [
        topic for topic in topics if not _is_depth_camera_imager(topic, all_topics)
    ]  # For thermal.
    thermal_topics = [topic for topic in eligible_topics if THERMAL_NAME_PATTERN.search(topic)]
    if not thermal_topics and "thermal" not in overrides:
        thermal_topics = _find_thermal_by_format(
            topics, eligible_topics, overrides.get("visible"), sample_images
        )
    other_topics = [topic for topic in topics if topic not in thermal_topics]
    if thermal_topics or "thermal" in overrides:
        visible_topics = [topic for topic in other_topics if VISIBLE_NAME_PATTERN.search(topic)]
        return {"visible": visible_topics or other_topics, "thermal": thermal_topics}

    # Nothing identifies a thermal camera, so none is assumed: a second camera may be half of a stereo pair.
    if "thermal" in required_sensors:
        if topics and "visible" in overrides:
            raise make_ambiguous_topic_error({"visible": [overrides["visible"]], "thermal": topics})
        if len(topics) == 1 and _has_raw_counts(eligible_topics, sample_images):
            return {"thermal": topics}
        if len(topics) > 1:
            visible_first = sorted(topics, key=lambda topic: not VISIBLE_NAME_PATTERN.search(topic))
            error = make_ambiguous_topic_error({"visible": visible_first, "thermal": visible_first[::-1]})
            if other_imagers := [topic for topic in topics if topic not in eligible_topics]:
                names = ", ".join(other_imagers)
                raise InputError(
                    f"found no thermal topic ({names}: named as near-infrared or stereo); {error}"
                )
            raise error
    return {"visible": other_topics}


def make_ambiguous_topic_error(candidates: Mapping[str, list[str]]) -> InputError:
    """Return an error that lists the possible assignments as command-line flags, ready to paste."""
    assignments = (topics for topics in product(*candidates.values()) if len(set(topics)) == len(topics))
    suggestions = []
    for topics in islice(assignments, MAX_SUGGESTIONS + 1):
        flags = [f"--{sensor}-topic {topic}" for sensor, topic in zip(candidates, topics, strict=True)]
        suggestions.append(f"`{' '.join(flags)}`")
    message = (
        f"which topic is {' and which '.join(candidates)}? Pass {' or '.join(suggestions[:MAX_SUGGESTIONS])}"
    )
    if len(suggestions) > MAX_SUGGESTIONS:
        message += ", or another combination (`efvs info` lists the topics)"
    return InputError(message)


def get_grandparent(topic: str) -> str:
    """Return the namespace two levels up, which is empty for the root."""
    return posixpath.dirname(posixpath.dirname(topic)).rstrip("/")


def _is_depth_camera_imager(topic: str, all_topics: Collection[str]) -> bool:
    """Return True for `/camera/infra1/image`, and `/camera/ir/image` beside `/camera/depth`."""
    if LONG_WAVE_NAME_PATTERN.search(topic):
        return False
    if NEAR_INFRARED_NAME_PATTERN.search(topic):
        return True
    if not THERMAL_NAME_PATTERN.search(topic):
        return bool(STEREO_NAME_PATTERN.search(topic))
    namespace = get_grandparent(get_base_topic(topic))
    return bool(namespace) and any(
        other.startswith(f"{namespace}/") and "depth" in other for other in all_topics
    )


def _find_thermal_by_format(
    topics: list[str], eligible_topics: list[str], visible_override: str | None, sample_images: ImageSampler
) -> list[str]:
    """Return the gray topics of over 8 bits or, with just two cameras, the gray one if the other is color."""
    camera_topics = [*topics, visible_override] if visible_override else topics
    if len(camera_topics) < 2:
        return []
    images = sample_images(camera_topics)
    has_visible_format = any(image.ndim == 3 or image.itemsize == 1 for image in images.values())
    if not has_visible_format:
        return []

    gray_topics = [topic for topic, image in images.items() if image.ndim == 2]
    eligible_topics = [
        topic for topic in eligible_topics if topic in gray_topics and not VISIBLE_NAME_PATTERN.search(topic)
    ]
    thermal_topics = [topic for topic in eligible_topics if images[topic].itemsize > 1]
    is_gray_and_color_pair = len(camera_topics) == len(images) == 2 and len(gray_topics) == 1
    if not thermal_topics and is_gray_and_color_pair and not _is_same_camera(*camera_topics):
        thermal_topics = eligible_topics
    if len(thermal_topics) == 1:
        log.info(
            "selected %s as the thermal topic, by its encoding; --thermal-topic overrides", *thermal_topics
        )
    return thermal_topics


def _has_raw_counts(topics: list[str], sample_images: ImageSampler) -> bool:
    images = sample_images([topic for topic in topics if not VISIBLE_NAME_PATTERN.search(topic)])
    return any(image.ndim == 2 and image.itemsize > 1 for image in images.values())


def _is_same_camera(first_topic: str, second_topic: str) -> bool:
    """Return True for image_proc's outputs, such as `/camera/image_mono` and `/camera/image_color`."""
    first_namespace, first_name = posixpath.split(get_base_topic(first_topic))
    second_namespace, second_name = posixpath.split(get_base_topic(second_topic))
    return (
        first_namespace == second_namespace
        and first_name.startswith("image_")
        and second_name.startswith("image_")
    )

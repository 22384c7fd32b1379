"""Deserializing the messages of a bag."""

from functools import cache
from typing import Any

from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from efvs_fusion.conversions.message_types import ROS1_DEFINITIONS, ROS2_DEFINITIONS
from efvs_fusion.errors import InputError, get_first_line
from efvs_fusion.io.rosbag.binary import CORRUPTION_ERRORS, MAX_RECORD_BYTES, ZSTD_MAGIC, zstd
from efvs_fusion.io.rosbag.recovery import Record

STORES_BY_FORMAT = {
    "cdr": (Stores.ROS2_JAZZY, ROS2_DEFINITIONS),
    "ros1": (Stores.ROS1_NOETIC, ROS1_DEFINITIONS),
}


def deserialize_record(record: Record) -> Any:
    _, message_type, serialization_format = record.channel
    if serialization_format not in STORES_BY_FORMAT:
        raise InputError(f"the serialization format '{serialization_format}' is not supported")
    typestore = _load_typestore(serialization_format)
    if message_type not in typestore.types:
        raise InputError(
            f"{message_type} is not supported in the serialization format '{serialization_format}'"
        )
    data = record.data
    try:
        if serialization_format == "ros1":
            return typestore.deserialize_ros1(data, message_type)
        if data[: len(ZSTD_MAGIC)] == ZSTD_MAGIC:  # rosbag2's per-message compression.
            data = zstd.ZstdDecompressor().decompress(data, MAX_RECORD_BYTES)
        return typestore.deserialize_cdr(data, message_type)
    except (*CORRUPTION_ERRORS, SerdeError, AssertionError) as error:
        raise InputError(f"cannot deserialize {message_type}: {get_first_line(error)}") from None


@cache
def _load_typestore(serialization_format: str) -> Any:
    store, definitions = STORES_BY_FORMAT[serialization_format]
    typestore = get_typestore(store)
    for message_type, fields in definitions.items():
        typestore.register(get_types_from_msg(fields.replace(", ", "\n"), message_type))
    return typestore

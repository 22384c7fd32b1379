"""Writing ROS 2 bags without a ROS installation."""

import shutil
from functools import cache
from pathlib import Path
from typing import Any, Final

import numpy as np
from rosbags.interfaces import Connection, Nodetype
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from efvs_fusion.conversions.builder import MessageBuilder
from efvs_fusion.errors import InputError
from efvs_fusion.topics import DEFAULT_NAMESPACE
from efvs_fusion.utils.files import defer_signals

BAG_FORMAT_VERSION: Final = 8
# Disk space kept free for closing the bag: the open chunk, the message definitions and metadata.yaml.
RESERVED_DISK_BYTES = 3 * 2**19
DATA_BYTES_PER_INDEX_BYTE = 2000

# A bag embeds the definitions of its message types, and `rosbags` does not include vision_msgs.
VISION_MSGS_DEFINITIONS = {
    "Point2D": "float64 x\nfloat64 y",
    "Pose2D": "Point2D position\nfloat64 theta",
    "BoundingBox2D": "Pose2D center\nfloat64 size_x\nfloat64 size_y",
    "ObjectHypothesis": "string class_id\nfloat64 score",
    "ObjectHypothesisWithPose": "ObjectHypothesis hypothesis\ngeometry_msgs/PoseWithCovariance pose",
    "Detection2D": "std_msgs/Header header\nObjectHypothesisWithPose[] results\n"
    "BoundingBox2D bbox\nstring id",
    "Detection2DArray": "std_msgs/Header header\nDetection2D[] detections",
}


@cache
def get_output_typestore() -> Any:
    """Return Jazzy's message types, extended with vision_msgs."""
    typestore = get_typestore(Stores.ROS2_JAZZY)
    for name, definition in VISION_MSGS_DEFINITIONS.items():
        typestore.register(get_types_from_msg(definition, f"vision_msgs/msg/{name}"))
    return typestore


def _make_message(message_type: str, /, **fields: Any) -> Any:
    """Give omitted fields their ROS defaults, which the message classes of `rosbags` do not have."""
    if "/msg/" not in message_type:
        message_type = message_type.replace("/", "/msg/")
    typestore = get_output_typestore()
    _, field_types = typestore.fielddefs[message_type]
    defaults = {name: _make_default(*field_type) for name, field_type in field_types if name not in fields}
    if message_type.endswith("/Quaternion") and not fields:
        defaults["w"] = 1.0
    return typestore.types[message_type](**defaults, **fields)


def _make_default(node_type: Nodetype, type_arguments: Any) -> Any:
    if node_type == Nodetype.NAME:
        return _make_message(type_arguments)
    if node_type == Nodetype.BASE:
        return "" if type_arguments[0] == "string" else 0
    (element_node_type, element_arguments), length = type_arguments  # An array or a sequence.
    return np.zeros(length, element_arguments[0]) if element_node_type == Nodetype.BASE else []


message_builder = MessageBuilder(_make_message)


class BagWriter:
    """Writes an MCAP bag of messages from `message_builder`.

    Other tools need the index that `close` writes, so `write_message` raises InputError while the disk still
    has space for that index.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._data_bytes = 0
        self._typestore = get_output_typestore()
        self._connections: dict[str, Connection] = {}
        self._writer = Writer(path, version=BAG_FORMAT_VERSION, storage_plugin=StoragePlugin.MCAP)
        self._writer.open()

    def write_message(self, topic: str, arrival_ns: int, message: Any) -> None:
        """Append a message. `topic` is relative to the default namespace."""
        message_type = message.__msgtype__
        data = self._typestore.serialize_cdr(message, message_type)
        self._data_bytes += len(data)
        self._validate_free_space(len(data))
        with defer_signals(self._path, self._writer.abort):
            if topic not in self._connections:
                self._connections[topic] = self._writer.add_connection(
                    f"/{DEFAULT_NAMESPACE}/{topic}", message_type, typestore=self._typestore
                )
            self._writer.write(self._connections[topic], arrival_ns, data)

    def close(self) -> None:
        """Write the index and metadata.yaml, unless the bag is already closed or aborted."""
        if self._writer.storage:
            with defer_signals(self._path, self._writer.abort):
                self._writer.close()

    def _validate_free_space(self, message_bytes: int) -> None:
        index_bytes = self._data_bytes // DATA_BYTES_PER_INDEX_BYTE
        usage = shutil.disk_usage(self._path)
        is_capacity_known = usage.total > 0
        if is_capacity_known and usage.free < message_bytes + RESERVED_DISK_BYTES + index_bytes:
            raise InputError(f"{self._path}: No space left on device")

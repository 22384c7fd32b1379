"""Synthetic camera frames, and bags of them in every storage format."""

import json

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin
from rosbags.typesys import Stores, get_typestore

from efvs_fusion.cli.main import main
from efvs_fusion.io.factory import open_recording
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND

IMAGE_TYPE = "sensor_msgs/msg/Image"
FRAME_COUNT = 40
FIRST_STAMP_NS = NANOSECONDS_PER_SECOND
FRAME_INTERVAL_NS = NANOSECONDS_PER_SECOND // 30
ROS1_TYPESTORE = get_typestore(Stores.ROS1_NOETIC)
ROS2_TYPESTORE = get_typestore(Stores.ROS2_JAZZY)


def compute_stamp_ns(index):
    return FIRST_STAMP_NS + index * FRAME_INTERVAL_NS


def make_image(index, camera_name, side_px=64):
    """Return noise that is slightly compressible, and different for each index."""
    rng = np.random.default_rng(index)
    if camera_name == "thermal":
        return rng.integers(0, 64, (side_px, side_px), np.uint16)
    return rng.integers(0, 64, (side_px, side_px, 3), np.uint8)


def serialize_image(index, camera_name, is_ros1=False, side_px=64, **field_overrides):
    typestore = ROS1_TYPESTORE if is_ros1 else ROS2_TYPESTORE
    image = make_image(index, camera_name, side_px)
    seconds, nanoseconds = divmod(compute_stamp_ns(index), NANOSECONDS_PER_SECOND)
    stamp = typestore.types["builtin_interfaces/msg/Time"](seconds, nanoseconds)
    header_fields = (index, stamp, camera_name) if is_ros1 else (stamp, camera_name)
    fields = {
        "header": typestore.types["std_msgs/msg/Header"](*header_fields),
        "height": side_px,
        "width": side_px,
        "encoding": "mono16" if camera_name == "thermal" else "bgr8",
        "is_bigendian": 0,
        "step": image[0].nbytes,
        "data": image.ravel().view(np.uint8),
    }
    message = typestore.types[IMAGE_TYPE](**fields | field_overrides)
    serialize = typestore.serialize_ros1 if is_ros1 else typestore.serialize_cdr
    return serialize(message, IMAGE_TYPE)


def write_bag(
    directory,
    bag_format,
    indices=range(FRAME_COUNT),
    camera_names=("thermal", "visible"),
    serialize=serialize_image,
):
    """Write a bag with `rosbags`, and return its data file. `bag_format` is `STORAGE [COMPRESSION]`."""
    storage, _, compression = bag_format.partition(" ")
    is_ros1 = storage == "ros1"
    if is_ros1:
        directory.mkdir()
        writer = rosbag1.Writer(directory / "flight.bag")
        writer.chunk_threshold = 2**16 if compression == "bz2" else 2**18
        if compression:
            writer.set_compression(writer.CompressionFormat[compression.upper()])
    else:
        plugin = StoragePlugin.MCAP if storage == "mcap" else StoragePlugin.SQLITE3
        writer = rosbag2.Writer(directory, version=8, storage_plugin=plugin)
        writer.set_compression(CompressionMode[compression.upper() or "NONE"], CompressionFormat.ZSTD)

    typestore = ROS1_TYPESTORE if is_ros1 else ROS2_TYPESTORE
    with writer:
        connections = {
            name: writer.add_connection(f"/{name}/image_raw", IMAGE_TYPE, typestore=typestore)
            for name in camera_names
        }
        for index in indices:
            for name, connection in connections.items():
                writer.write(connection, compute_stamp_ns(index), serialize(index, name, is_ros1))
    return find_data_file(directory)


def find_data_file(directory):
    (data_file,) = (file for file in directory.iterdir() if file.name != "metadata.yaml")
    return data_file


def read_verified_indices(path):
    """Assert that every frame of both cameras is exact, and return the visible frames' indices."""
    indices = []
    for arrival_ns, camera_name, frame in open_recording(path, {}).read_readings():
        index = (arrival_ns - FIRST_STAMP_NS) // FRAME_INTERVAL_NS
        assert frame.stamp_ns == arrival_ns
        assert np.array_equal(frame.image, make_image(index, camera_name))
        if camera_name == "visible":
            indices.append(index)
    return indices


def run_info_command(path, capsys):
    assert main(["info", str(path), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def overwrite_middle_bytes(path, byte_count=40_000, fill_byte=b"\0"):
    content = bytearray(path.read_bytes())
    start = len(content) * 2 // 3
    content[start : start + byte_count] = fill_byte * byte_count
    path.write_bytes(content)

"""Writing bags that other tools can read."""

import shutil
import signal
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
from rosbags.highlevel import AnyReader
from rosbags.rosbag2 import storage_mcap
from rosbags.typesys import get_types_from_msg
from support.synthetic_bags import make_image

from efvs_fusion.errors import InputError
from efvs_fusion.io.rosbag.recovery import MCAP_CHUNK
from efvs_fusion.io.rosbag.writer import (
    VISION_MSGS_DEFINITIONS,
    BagWriter,
    get_output_typestore,
    message_builder,
)

IMAGE = make_image(0, "visible", side_px=128)
CHUNK_BYTES = 2**20


def write_images(path):
    with closing(BagWriter(path)) as bag:
        for stamp_ns in range(200):
            message = message_builder.make_image(message_builder.make_header(stamp_ns), IMAGE)
            bag.write_message("image", stamp_ns, message)


def count_messages_with_rosbags(path):
    with AnyReader([path]) as reader:
        return sum(1 for _ in reader.messages())


def test_full_disk_leaves_space_to_close_bag(tmp_path, monkeypatch):
    capacity_bytes = 4_000_000

    def count_used_bytes():
        return sum(file.stat().st_size for file in tmp_path.rglob("*.*"))

    def get_disk_usage(_):
        return SimpleNamespace(total=capacity_bytes, free=capacity_bytes - count_used_bytes())

    monkeypatch.setattr(shutil, "disk_usage", get_disk_usage)
    with pytest.raises(InputError, match="No space left"):
        write_images(tmp_path / "bag")
    assert 2_500_000 < count_used_bytes() < capacity_bytes
    assert count_messages_with_rosbags(tmp_path / "bag") == count_used_bytes() // IMAGE.nbytes


def test_sigint_during_write_leaves_valid_bag(tmp_path, monkeypatch):
    write_record = storage_mcap.write_record

    def write_and_interrupt(file, opcode, record):
        write_record(file, opcode, record)
        if opcode == MCAP_CHUNK:  # The chunk's index is not written yet.
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(storage_mcap, "write_record", write_and_interrupt)
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        write_images(tmp_path / "bag")
    assert signal.signal(signal.SIGINT, previous_handler) is signal.default_int_handler
    assert count_messages_with_rosbags(tmp_path / "bag") == CHUNK_BYTES // IMAGE.nbytes + 1


def test_vision_msgs_definitions_match_installed_package():
    pytest.importorskip("vision_msgs", reason="vision_msgs comes only with a ROS distribution")
    from ament_index_python import get_package_share_directory

    definition_directory = Path(get_package_share_directory("vision_msgs"), "msg")
    for name in VISION_MSGS_DEFINITIONS:
        message_type = f"vision_msgs/msg/{name}"
        installed_types = get_types_from_msg((definition_directory / f"{name}.msg").read_text(), message_type)
        assert installed_types[message_type] == get_output_typestore().fielddefs[message_type]

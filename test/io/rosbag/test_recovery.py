"""Recovering the messages of bags that a crash or a power failure truncated."""

import re
import shutil
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.synthetic_bags import (
    FRAME_COUNT,
    compute_stamp_ns,
    find_data_file,
    overwrite_middle_bytes,
    read_verified_indices,
    run_info_command,
    serialize_image,
    write_bag,
)

from efvs_fusion.errors import InputError
from efvs_fusion.io.factory import open_recording
from efvs_fusion.io.rosbag.reader import BagReader

BAG_FORMATS = [
    "mcap",
    "mcap storage",
    "mcap file",
    "db3",
    "db3 message",
    "db3 file",
    "ros1",
    "ros1 bz2",
    "ros1 lz4",
]
FORMATS_WITHOUT_BLOCK_COMPRESSION = ("mcap", "db3", "db3 message", "ros1")
DISK_BLOCK_BYTES = 4096


@pytest.fixture(scope="module")
def small_data_files(tmp_path_factory):
    """A data file of 8 messages in each format."""
    return {
        bag_format: write_bag(tmp_path_factory.mktemp("bags") / "bag", bag_format, range(4))
        for bag_format in BAG_FORMATS
    }


def read_record_set(bag):
    return {
        (channel.topic, arrival_ns, bytes(data)) for channel, arrival_ns, data in bag.read_records(bag.topics)
    }


def list_arrivals(bag, topics):
    return [(record.channel, record.arrival_ns) for record in bag.read_records(topics)]


@pytest.mark.parametrize("name", ["db3_imu_plotjuggler", "mcap_ros1_encoded", "ros1_svo_cam_imu"])
def test_third_party_bag_is_read_up_to_truncation(data, tmp_path, name):
    complete_bag = BagReader(data / "bags" / name)
    data_file = find_data_file(complete_bag.path)
    (tmp_path / data_file.name).write_bytes(data_file.read_bytes()[: data_file.stat().st_size // 2])
    all_records = read_record_set(complete_bag)
    recovered_records = read_record_set(BagReader(tmp_path))
    assert recovered_records < all_records
    assert len(recovered_records) > len(all_records) / 4


@pytest.mark.parametrize("bag_format", BAG_FORMATS)
def test_bag_is_read_completely_and_then_up_to_truncation(tmp_path, bag_format, capsys, caplog):
    directory = tmp_path / "bag"
    data_file = write_bag(directory, bag_format)
    assert read_verified_indices(directory) == read_verified_indices(data_file) == list(range(FRAME_COUNT))
    assert not caplog.text

    (directory / "metadata.yaml").unlink(missing_ok=True)
    data_file.write_bytes(data_file.read_bytes()[: data_file.stat().st_size * 3 // 4])
    indices = read_verified_indices(directory)
    assert indices == list(range(len(indices)))
    frames_lost_in_last_block = 0 if bag_format in FORMATS_WITHOUT_BLOCK_COMPRESSION else 8
    assert 29 - frames_lost_in_last_block <= len(indices) <= 31
    assert "truncated" in caplog.text
    assert "truncated" in run_info_command(directory, capsys)["warnings"][0]


@settings(max_examples=2000)
@given(st.sampled_from(BAG_FORMATS), st.integers(0, 1000), st.booleans())
def test_any_truncation_gives_first_messages_or_input_error(
    small_data_files, bag_format, kept_permille, is_zero_filled
):
    complete_file = small_data_files[bag_format]
    truncated_file = complete_file.parents[1] / complete_file.name
    content = complete_file.read_bytes()
    end = len(content) * kept_permille // 1000
    if is_zero_filled:  # After a power failure, a file may have its full length but zeros in its last blocks.
        truncated_file.write_bytes(content[: end - end % DISK_BLOCK_BYTES].ljust(len(content), b"\0"))
    else:
        truncated_file.write_bytes(content[:end])

    try:
        bag = BagReader(truncated_file)
    except InputError:
        assert kept_permille < 1000 or is_zero_filled
        return
    recovered = list_arrivals(bag, bag.topics)
    expected = list_arrivals(BagReader(complete_file), bag.topics)
    assert recovered == expected[: len(recovered)]
    assert bag.warnings or len(recovered) == 8


def test_unclosed_ros1_chunk_with_zero_length_is_read(tmp_path):
    data_file = write_bag(tmp_path / "bag", "ros1", range(5))
    content = bytearray(data_file.read_bytes())

    def find_field_end(length_offset):
        return length_offset + 4 + int.from_bytes(content[length_offset : length_offset + 4], "little")

    chunk_offset = content.index(b"op=\x05") - 8
    data_length_offset = find_field_end(chunk_offset)
    chunk_end = find_field_end(data_length_offset)
    content[data_length_offset : data_length_offset + 4] = bytes(4)
    unindexed_content = re.sub(b"(?s)index_pos=.{8}", b"index_pos=" + bytes(8), content[:chunk_end])
    data_file.with_suffix(".bag.active").write_bytes(unindexed_content)
    data_file.unlink()
    assert read_verified_indices(data_file.parent) == list(range(5))


def test_messages_in_write_ahead_log_are_read(tmp_path):
    data_file = write_bag(tmp_path / "bag", "db3", range(2))
    visible_topic_id = 2
    with closing(sqlite3.connect(data_file)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        row = (visible_topic_id, compute_stamp_ns(2), serialize_image(2, "visible"))
        database.execute("INSERT INTO messages (topic_id, timestamp, data) VALUES (?, ?, ?)", row)
        database.commit()
        shutil.copytree(
            data_file.parent, tmp_path / "snapshot", ignore=shutil.ignore_patterns("*.yaml", "*-shm")
        )
    assert read_verified_indices(tmp_path / "snapshot") == [0, 1, 2]


@pytest.mark.parametrize("bag_format", BAG_FORMATS)
@pytest.mark.parametrize("fill_byte", [None, b"\0", b"\xff"])
def test_corruption_in_the_middle_is_reported_as_data_loss(tmp_path, bag_format, fill_byte):
    data_file = write_bag(tmp_path / "bag", bag_format)
    if fill_byte:
        overwrite_middle_bytes(data_file, fill_byte=fill_byte)
    recording = open_recording(data_file.parent, {})
    reading_count = sum(1 for _ in recording.read_readings())
    assert (reading_count < 2 * FRAME_COUNT) == bool(recording.data_loss.list_messages()) == bool(fill_byte)

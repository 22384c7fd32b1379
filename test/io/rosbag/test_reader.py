"""Reading bags: split files, invalid messages and memory use."""

import shutil
import struct
import tracemalloc

import psutil
import pytest
from rosbags import rosbag2
from support.synthetic_bags import read_verified_indices, serialize_image, write_bag

from efvs_fusion.errors import InputError
from efvs_fusion.io.factory import open_recording
from efvs_fusion.io.rosbag.reader import BagReader


def test_real_compressed_images_match_raw_images(data):
    raw_bag = BagReader(data / "bags/ros1_raw_images")
    compressed_bag = BagReader(data / "bags/ros1_compressed_images")
    topics = [topic for topic in raw_bag.topics if "/camera/" in topic]
    assert len(topics) == 3
    for topic, raw in raw_bag.probe_image_topics(topics).items():
        (compressed,) = compressed_bag.probe_image_topics([f"{topic}/compressed"]).values()
        expected_means = raw.image_or_error.mean(axis=(0, 1))
        assert compressed.image_or_error.mean(axis=(0, 1)) == pytest.approx(expected_means, abs=2)


def test_mcap_with_ros1_serialization_is_read(data):
    recording = open_recording(data / "bags/mcap_ros1_encoded", {"visible": "dvs/image_raw"}, ("visible",))
    assert (
        sum(reading.sensor == "visible" for reading in recording.read_readings()) == recording.frame_count > 0
    )


def test_split_parts_are_concatenated_in_natural_order_and_separate_files_are_merged(tmp_path):
    for camera_name in ("thermal", "visible"):
        for part in (9, 10):
            data_file = write_bag(
                tmp_path / f"{camera_name}{part}", "mcap", [2 * part, 2 * part + 1], [camera_name]
            )
            data_file.rename(tmp_path / f"{camera_name}_{part}.mcap")
    (tmp_path / "._visible_9.mcap").write_text("macOS resource fork")
    assert read_verified_indices(tmp_path) == [18, 19, 20, 21]
    sensors = [reading.sensor for reading in open_recording(tmp_path, {}).read_readings()]
    assert sensors == ["thermal", "visible"] * 4


def test_missing_part_is_reported(data, tmp_path):
    shutil.copytree(data / "bags/mcap_split", tmp_path / "bag", ignore=shutil.ignore_patterns("*_2.mcap"))
    assert "declares 6074 messages" in BagReader(tmp_path / "bag/metadata.yaml").warnings[0]


def test_corrupt_messages_are_skipped_and_counted(tmp_path, caplog):
    def serialize_with_errors(index, camera_name, _):
        if index in (0, 3):
            return serialize_image(index, camera_name, height=99)
        message_data = serialize_image(index, camera_name)
        return message_data[:30] if index == 1 else message_data

    data_file = write_bag(tmp_path / "bag", "mcap", range(5), serialize=serialize_with_errors)
    assert read_verified_indices(data_file) == [2, 4]
    assert "cannot deserialize" in caplog.text
    assert "skipped 2 readings" in caplog.text


@pytest.mark.parametrize(
    ("field_overrides", "expected_message"),
    [({"encoding": "yuv444"}, "yuv444"), ({"width": 10**7}, "pixels"), ({"width": 3}, "at least 16 pixels")],
)
def test_camera_that_never_decodes_is_rejected_on_opening(tmp_path, field_overrides, expected_message):
    def serialize_invalid_image(index, camera_name, _):
        return serialize_image(index, camera_name, **field_overrides)

    data_file = write_bag(tmp_path / "bag", "mcap", range(2), serialize=serialize_invalid_image)
    with pytest.raises(InputError, match=expected_message):
        open_recording(data_file, {})


@pytest.mark.parametrize("bag_format", ["mcap", "db3", "ros1"])
@pytest.mark.parametrize("is_truncated", [False, True])
def test_memory_use_is_independent_of_bag_length(tmp_path, bag_format, is_truncated):
    def measure_peak_bytes(frame_count):
        message_data = serialize_image(0, "visible", is_ros1=bag_format == "ros1", side_px=256)
        directory = tmp_path / str(frame_count)
        data_file = write_bag(directory, bag_format, range(frame_count), ["visible"], lambda *_: message_data)
        if is_truncated:
            data_file.write_bytes(data_file.read_bytes()[:-5000])
        tracemalloc.start()
        assert sum(1 for _ in open_recording(data_file, {}, ("visible",)).read_readings()) >= frame_count - 1
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak_bytes

    assert measure_peak_bytes(100) < measure_peak_bytes(20) + 2**20  # The longer bag is 15 MB larger.


@pytest.mark.parametrize("name_format", ["flight_{0}.mcap", "{0}_flight_2026_05_23-10_15_{0:02}.mcap"])
def test_split_bag_is_read_in_order_one_part_at_a_time(tmp_path, name_format):
    directory = tmp_path / "flight"
    directory.mkdir()
    for index in range(12):
        write_bag(tmp_path / str(index), "mcap", [index]).rename(directory / name_format.format(index))
    assert read_verified_indices(directory) == list(range(12))
    for _ in open_recording(directory, {}).read_readings():
        assert sum(file.path.startswith(str(directory)) for file in psutil.Process().open_files()) == 1


def test_px4_attitude_is_joined_to_sensor_combined(tmp_path):
    # PX4 1.16's layouts: SensorCombined ends with four bytes, and VehicleAttitude with one.
    messages = {
        "vehicle_attitude_v1": (
            "VehicleAttitude",
            struct.pack("<2Q8fB", 1001, 1000, 0, 0, 0, 1, 1, 0, 0, 0, 7),
        ),
        "sensor_combined": (
            "SensorCombined",
            struct.pack("<Q3fIi3fI4B", 1000, 1, 2, 3, 5, 0, 0, 0, -9.5, 5, 0, 0, 1, 1),
        ),
    }
    with rosbag2.Writer(tmp_path / "bag", version=8) as writer:
        for arrival_ns, (name, (type_name, data)) in enumerate(messages.items()):
            connection = writer.add_connection(
                f"/fmu/out/{name}", f"px4_msgs/msg/{type_name}", msgdef="uint8 unused", rihs01="RIHS01_0"
            )
            writer.write(connection, arrival_ns, b"\0\1\0\0" + data)
    ((_, _, sample),) = open_recording(tmp_path / "bag", {}, ("imu",)).read_readings()
    assert (sample.stamp_ns, *sample.gyro, *sample.accel) == (10**6, 1, 2, 3, 0, 0, -9.5)
    assert sample.world_from_sensor.diagonal() == pytest.approx([-1, -1, 1])

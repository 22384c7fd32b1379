"""Inputs that match public bug reports, built from real recordings."""

import json

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from efvs_fusion.cli.main import main
from efvs_fusion.errors import InputError
from efvs_fusion.io.factory import open_recording
from efvs_fusion.io.frame_files import FrameFileReader
from efvs_fusion.io.images import list_image_pairs, read_image
from efvs_fusion.io.recording import DataLossLog
from efvs_fusion.utils.files import read_yaml


def read_values(path, sensor):
    return [value for _, name, value in open_recording(path, {}, ()).read_readings() if name == sensor]


@pytest.mark.parametrize("case", ["stacked_frame", "four_metadata_rows"])
def test_person_is_visible_despite_pixels_that_are_not_scene(data, tmp_path, case):
    paths = [str(data / "cases" / case / name) for name in ("thermal.png", "visible.jpg")]
    assert main(["fuse", *paths, "-o", str(tmp_path)]) == 0
    fused = cv2.imread(str(tmp_path / "visible.png"), cv2.IMREAD_GRAYSCALE)
    assert np.percentile(fused[202:347, 508:561], 90) >= 180


def test_12_bit_visible_frames_use_the_full_range(data):
    assert {frame.image.max() for frame in read_values(data / "cases/visible_12_bit/bag", "visible")} == {
        254,
        255,
    }


def test_rectified_topic_has_the_intrinsics_of_the_control(data):
    cameras, expected = (
        read_values(data / "cases/rectified_topic" / name, "thermal_info") for name in ("bag", "control_bag")
    )
    assert cameras == expected
    assert not cameras[0].is_distorted


def test_binned_camera_is_calibrated_to_the_published_extrinsics(data, capsys):
    assert main(["calibrate", str(data / "cases/camera_info_binning/bag"), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    imu_from_camera = np.reshape(read_yaml(data / "imu/euroc_mh01/cam0/sensor.yaml")["T_BS"]["data"], (4, 4))
    error = Rotation.from_matrix(result["rotation_camera_imu"] @ imu_from_camera[:3, :3])
    assert result["trusted"]
    assert np.degrees(error.magnitude()) < 1


@pytest.mark.parametrize("camera_name", ["visible", "thermal"])
def test_videos_are_upright(data, camera_name):
    first, second = (
        read_values(data / "cases/rotation_flag" / name, camera_name)[0]
        for name in ("both_90", "visible_180")
    )
    assert first.size == second.size == (640, 480)
    assert cv2.absdiff(first.image, second.image).mean() < 4


@pytest.mark.parametrize(
    ("case", "frame_count"),
    [
        ("tiff_stack/input", 6),
        ("dji_names/card", 2),
        ("dji_names/sorted", 2),
        ("dji_names/videos", 15),
        ("nested_layouts/llvip", 2),
        ("nested_layouts/metu", 2),
        ("nested_layouts/fliralign", 2),
        ("h264_transports/ffmpeg", 12),
        ("h264_transports/foxglove", 12),
    ],
)
def test_every_frame_has_its_pair(data, case, frame_count):
    thermal_stamps_ns, visible_stamps_ns = (
        [frame.stamp_ns for frame in read_values(data / "cases" / case, name)]
        for name in ("thermal", "visible")
    )
    assert len(visible_stamps_ns) == frame_count
    assert thermal_stamps_ns == visible_stamps_ns


def test_sorted_dji_photos_are_paired_by_number(data):
    directory = data / "cases/dji_names/sorted"
    pairs = list_image_pairs(directory / "thermal", directory / "visible").values()
    assert [[path.stem[-6:] for path in pair] for pair in pairs] == [
        ["0001_T", "0001_V"],
        ["0002_T", "0002_V"],
    ]


def test_sensor_combined_gives_the_samples_that_it_was_made_from(data):
    samples = read_values(data / "cases/px4_sensor_combined/bag", "imu")
    expected = next(
        reading.value
        for reading in open_recording(data / "imu/euroc_mh01", {}, ()).read_readings()
        if reading.sensor == "imu" and reading.arrival_ns > samples[0].stamp_ns - 10**6
    )
    assert len(samples) == 200
    assert [*samples[0].gyro, *samples[0].accel] == pytest.approx([*expected.gyro, *expected.accel], abs=1e-5)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("near_infrared_as_thermal/bag", "near-infrared.*--thermal-topic"),
        ("frames_at_two_rates/frames", "30 thermal and 10 visible"),
    ],
)
def test_ambiguous_recording_is_rejected(data, case, message):
    with pytest.raises(InputError, match=message):
        open_recording(data / "cases" / case, {}, allow_single_camera=True)


@pytest.fixture
def radiometric_directory(data):
    """The `images` directory of github.com/SanNianYiSi/thermal_parser."""
    if not (data / "radiometric").is_dir():
        pytest.skip(f"no radiometric JPEGs in {data / 'radiometric'}")
    return data / "radiometric"


# The FLIR ranges are flyr's, which cannot read the XT2, and the DJI ranges are dji-thermal-cli's.
@pytest.mark.parametrize(
    ("name", "shape", "count_range"),
    [
        ("FLIR.jpg", (320, 240), (12501, 20042)),
        ("FLIR_AX8.jpg", (60, 80), (16711, 16876)),
        ("FLIR_E40.jpg", (120, 160), (17059, 18266)),
        ("DJI_XTS.jpg", (512, 640), (5217, 5518)),
    ],
)
def test_radiometric_jpeg_gives_its_counts(radiometric_directory, name, shape, count_range):
    counts = read_image(radiometric_directory / name, "thermal")
    assert (counts.shape, (counts.min(), counts.max())) == (shape, count_range)


# The references are flyr's conversion for FLIR's format, and dji-thermal-cli's for DJI's.
@pytest.mark.parametrize(
    ("name", "expected_range_c"),
    [
        ("FLIR.jpg", (25.948, 62.320)),
        ("FLIR_E40.jpg", (17.876, 24.700)),
        ("DJI_XT2.jpg", (21.457, 82.924)),
        ("M30T/DJI_0001_R.JPG", (11.898, 23.077)),
    ],
)
def test_radiometric_jpeg_gives_its_temperatures(radiometric_directory, name, expected_range_c):
    if name == "M30T/DJI_0001_R.JPG":
        pytest.importorskip("dji_thermal_cli")
    (frame,) = FrameFileReader("thermal", DataLossLog()).read_images([(1, radiometric_directory / name)])
    assert (frame.temperatures_c.min(), frame.temperatures_c.max()) == pytest.approx(
        expected_range_c, abs=0.01
    )


@pytest.mark.parametrize("name", ["DJI_XT2.jpg", "M30T/DJI_0001_R.JPG"])
def test_counts_match_the_white_hot_image(radiometric_directory, name):
    counts = read_image(radiometric_directory / name, "thermal")
    white_hot = cv2.resize(read_image(radiometric_directory / name), (640, 512))[..., 0]
    assert counts.dtype == np.uint16
    assert np.corrcoef(counts.ravel(), white_hot.ravel())[0, 1] > 0.8

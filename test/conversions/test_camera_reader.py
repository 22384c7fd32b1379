"""Reading a camera's stream of messages, and its CameraInfo."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from support.thermal_scene import SCENE, make_raw_image
from support.video_packets import LOW_LATENCY, encode_packets

from efvs_fusion.calibration.calibrator import Calibrator
from efvs_fusion.config import CalibrationConfig
from efvs_fusion.conversions.camera_reader import CameraReader
from efvs_fusion.conversions.readers import read_camera
from efvs_fusion.errors import InputError
from efvs_fusion.io.rosbag.writer import message_builder
from efvs_fusion.sensors.types import Frame

GRAY = (255 * cv2.resize(SCENE, (128, 64))).astype(np.uint8)
IMAGES = [cv2.cvtColor(GRAY[:, 4 * index :][:, :64], cv2.COLOR_GRAY2BGR) for index in range(12)]
K = [500.0, 0, 320, 0, 510, 250, 0, 0, 1]
P = [400.0, 0, 310, 0, 0, 410, 240, 0, 0, 0, 1, 0]


def make_video_message(index, data, message_format):
    return SimpleNamespace(
        header=message_builder.make_header(index, "camera"), format=message_format, data=data
    )


def make_info(size=(640, 512), binning=0, roi=(0, 0, 0, 0)):
    return SimpleNamespace(
        width=size[0], height=size[1], k=K, p=P, d=[-0.3, 0.1, 0, 0, 0], distortion_model="plumb_bob",
        binning_x=binning, binning_y=binning,
        roi=SimpleNamespace(**dict(zip(("x_offset", "y_offset", "width", "height"), roi, strict=True))),
    )  # fmt: skip


def get_pinhole_parameters(camera):
    return camera.matrix[[0, 1, 0, 1], [0, 1, 2, 2]].tolist()


def select_camera(frame, reported_camera, rig=""):
    calibrator = Calibrator(CalibrationConfig(rig=rig))
    calibrator.set_camera("thermal", reported_camera)
    calibrator.add_frame("thermal", frame)
    return calibrator.get_camera("thermal", frame.size)


def read_image(image, camera_name="thermal", topic="/image_raw", reader=None):
    message = message_builder.make_image(message_builder.make_header(1), image)
    (frame,) = (reader or CameraReader(camera_name, topic)).read_frames(message)
    return frame


@pytest.mark.parametrize("options", [LOW_LATENCY, {"bf": "2"}], ids=["in order", "reordered"])
@pytest.mark.parametrize(
    ("encoder", "message_format"), [("libx264", "h264_nvenc"), ("libx265", "hevc;nv12;bgr8")]
)
def test_video_frames_keep_their_own_stamps(encoder, message_format, options):
    reader = CameraReader("visible", "/image_raw")
    messages = [
        make_video_message(*packet, message_format) for packet in encode_packets(IMAGES, encoder, 6, options)
    ]
    frames = [frame for message in messages for frame in reader.read_frames(message)] + reader.flush()
    assert [frame.stamp_ns for frame in frames] == list(range(12))
    assert (
        np.abs(np.subtract([frame.image for frame in frames], IMAGES, dtype=int)).mean(axis=(1, 2, 3)).max()
        < 3
    )


@pytest.mark.parametrize("lost_index", [5, 6, 4])
@pytest.mark.parametrize("encoder", ["libx264", "libx265"])
def test_no_frame_is_decoded_from_a_missing_reference(encoder, lost_index):
    reader = CameraReader("visible", "/image_raw")
    packets = encode_packets(IMAGES, encoder)
    stamps_ns = []
    errors = []
    for index, data in packets[:lost_index] + packets[lost_index + 1 :]:
        try:
            stamps_ns += [
                frame.stamp_ns for frame in reader.read_frames(make_video_message(index, data, encoder))
            ]
        except InputError as error:
            errors.append(str(error))
    assert stamps_ns == [*range(lost_index), 8, 9, 10, 11]
    assert len(errors) == 1
    assert "lost or corrupt" in errors[0]


def test_parameter_sets_may_be_messages_of_their_own():
    reader = CameraReader("visible", "/image_raw")
    stamps_ns = []
    for index, data in encode_packets(IMAGES):
        slice_offset = max(data.find(b"\0\0\1\x65"), 0)
        for part in (data[:slice_offset], data[slice_offset:]):
            stamps_ns += [
                frame.stamp_ns for frame in reader.read_frames(make_video_message(index, part, "h264"))
            ]
    assert stamps_ns == list(range(12))


@pytest.mark.parametrize("bit_depth", [8, 10, 12, 14, 16])
def test_visible_bit_depth_gives_the_full_range_and_holds_in_dark_frames(bit_depth):
    reader = CameraReader("visible", "/image_raw")
    for expected in (GRAY, GRAY // 20, GRAY):
        frame = read_image(expected.astype(np.uint16) << (bit_depth - 8), reader=reader)
        assert np.array_equal(frame.image[..., 0], expected)


def test_binning_and_region_of_interest_apply_to_the_intrinsics():
    camera = read_camera(make_info(binning=2, roi=(100, 50, 400, 300)))
    assert camera.size == (200, 150)
    # A binned pixel's center is midway between those of the two that it combines.
    assert get_pinhole_parameters(camera) == [250, 255, (220 - 0.5) / 2, (200 - 0.5) / 2]
    assert camera.is_distorted


def test_intrinsics_that_are_already_binned_are_used_as_they_are():
    camera = select_camera(Frame(0, make_raw_image()), read_camera(make_info(binning=2)))
    assert get_pinhole_parameters(camera) == [500, 510, 320, 250]


def test_rectified_topic_follows_the_projection_matrix_even_with_a_rig_file(tmp_path):
    rig = tmp_path / "rig.yaml"
    rig.write_text(
        "version: 1\nthermal: {size: [640, 512], focal_length: [500, 510], principal_point: [320, 250], "
        "distortion: [-0.3, 0, 0, 0]}"
    )
    frame = read_image(make_raw_image(), topic="/boson/image_rect/compressed")
    camera = select_camera(frame, read_camera(make_info(), rectified=True), str(rig))
    assert get_pinhole_parameters(camera) == [400, 410, 310, 240]
    assert not camera.is_distorted
    assert not select_camera(frame, None, str(rig)).is_distorted
    assert select_camera(read_image(make_raw_image()), None, str(rig)).is_distorted


@pytest.mark.parametrize(("row_counts", "expected_y"), [((2, 0), 248), ((0, 2), 250)])
def test_cropping_shifts_the_principal_point(row_counts, expected_y):
    frame = read_image(np.pad(make_raw_image(), (row_counts, (0, 0))))
    camera = select_camera(frame, read_camera(make_info((640, 514))))
    assert (camera.size, get_pinhole_parameters(camera)) == ((640, 512), [500, 510, 320, expected_y])

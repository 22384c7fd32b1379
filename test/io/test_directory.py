"""Recordings stored as two image directories or two videos."""

import av
import cv2
import numpy as np
import pytest
from support.synthetic_bags import make_image, overwrite_middle_bytes
from support.thermal_scene import SCENE, make_raw_image

from efvs_fusion.io.factory import open_recording
from efvs_fusion.io.images import list_image_pairs, write_png
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND

VIDEO_RATE_HZ = 25


def read_frames(recording, camera_name):
    return [reading.value for reading in recording.read_readings() if reading.sensor == camera_name]


def write_video(path, codec, pixel_format, images):
    options = {"movflags": "faststart"} if path.suffix == ".mp4" else {}  # The index survives a truncation.
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, VIDEO_RATE_HZ)
        stream.codec_context.height, stream.codec_context.width = images[0].shape[:2]
        stream.codec_context.pix_fmt = pixel_format
        for image in images:
            video_frame = av.VideoFrame.from_ndarray(
                image, format="bgr24" if image.shape[2:] == (3,) else pixel_format
            )
            container.mux(stream.encode(video_frame))
        container.mux(stream.encode())


@pytest.mark.parametrize(
    ("thermal_name", "visible_name"), [("thermal", "visible"), ("IR", "VI"), ("flight_lwir", "flight_rgb")]
)
def test_images_are_paired_by_stem_in_natural_order(tmp_path, caplog, thermal_name, visible_name):
    thermal_directory = tmp_path / thermal_name
    visible_directory = tmp_path / visible_name
    stems = ["f1", "f2", "f10", "f11"]
    for directory, camera_name, suffix in (
        (thermal_directory, "thermal", ".TIFF"),
        (visible_directory, "visible", ".png"),
    ):
        directory.mkdir()
        for index, stem in enumerate(stems):
            cv2.imwrite(str(directory / f"{stem}{suffix}"), make_image(index, camera_name))
        for ignored_name in ("Thumbs.db", "._f1.png"):
            (directory / ignored_name).write_text("operating system metadata")
    write_png(visible_directory / "unpaired.png", np.zeros((2, 2), np.uint8))
    truncated_file = visible_directory / "f10.png"
    truncated_file.write_bytes(truncated_file.read_bytes()[:99])

    assert list(list_image_pairs(thermal_directory, visible_directory)) == stems
    images = [frame.image for frame in read_frames(open_recording(tmp_path, {}), "visible")]
    assert np.array_equal(images, [make_image(index, "visible") for index in (0, 1, 3)])
    assert "unpaired.png" in caplog.text
    assert "f10.png: not an image" in caplog.text


@pytest.mark.parametrize(
    ("visible_name", "codec"), [("rgb.AVI", "mpeg4"), ("visible.ts", "libx264"), ("eo.h264", "libx264")]
)
def test_videos_keep_bit_depth_and_timing(tmp_path, visible_name, codec):
    thermal_images = [make_image(index, "thermal") + 7000 for index in range(5)]
    write_video(tmp_path / "Thermal.mkv", "ffv1", "gray16le", thermal_images)
    write_video(
        tmp_path / visible_name, codec, "yuv420p", [make_image(index, "visible") for index in range(5)]
    )
    recording = open_recording(tmp_path, {})
    assert recording.frame_count == 5
    assert np.array_equal([frame.image for frame in read_frames(recording, "thermal")], thermal_images)
    assert [frame.stamp_ns for frame in read_frames(recording, "visible")] == [
        NANOSECONDS_PER_SECOND + index * NANOSECONDS_PER_SECOND // VIDEO_RATE_HZ for index in range(5)
    ]


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi"])
@pytest.mark.parametrize("defect", [None, "truncated", "corrupt"])
def test_defective_video_is_reported_as_data_loss(tmp_path, suffix, defect):
    images = [make_image(index, "visible") for index in range(30)]
    write_video(tmp_path / "thermal.mkv", "ffv1", "gray16le", [make_image(0, "thermal")])
    path = tmp_path / f"visible{suffix}"
    write_video(path, "mpeg4", "yuv420p", images)
    if defect == "truncated":
        path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    elif defect == "corrupt":
        overwrite_middle_bytes(path, path.stat().st_size // 10)
    recording = open_recording(tmp_path, {})
    assert read_frames(recording, "visible")
    assert bool(recording.data_loss.list_messages()) == bool(defect)


def test_pillarbox_of_a_compressed_thermal_video_is_removed(tmp_path):
    gray = np.pad((40 + 200 * cv2.resize(SCENE, (450, 360))).astype(np.uint8), ((0, 0), (95, 95)))
    write_video(tmp_path / "thermal.mp4", "libx264", "yuv420p", [np.dstack([gray] * 3)] * 2)
    frames = read_frames(open_recording(tmp_path, {}, ("thermal",)), "thermal")
    assert [(frame.crop.x, frame.size) for frame in frames] == [(95, (450, 360))] * 2


def test_counts_are_read_from_a_webcams_yuyv_video(tmp_path):
    counts = cv2.resize(make_raw_image(18500), (256, 192))
    stacked = np.vstack([counts // 100 + np.uint16(0x8000), counts])
    write_video(tmp_path / "thermal.avi", "rawvideo", "yuyv422", [stacked[..., None].view(np.uint8)])
    (frame,) = read_frames(open_recording(tmp_path, {}, ("thermal",)), "thermal")
    assert np.array_equal(frame.image, counts)

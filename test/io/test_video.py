"""Reading and writing video files."""

from contextlib import closing

import av
import cv2
import numpy as np
import pytest

from efvs_fusion.io.factory import open_recording
from efvs_fusion.io.video import VideoWriter, read_video
from efvs_fusion.sensors.types import Frame


def count_frames_with_opencv(path):
    return cv2.VideoCapture(str(path)).get(cv2.CAP_PROP_FRAME_COUNT)


def test_every_frame_of_real_video_is_read(data):
    path = data / "video/0117_1620/visible.mp4"
    expected_count = count_frames_with_opencv(path)
    assert sum(1 for _ in read_video(path)) == open_recording(path.parent, {}).frame_count == expected_count


def test_writer_keeps_aspect_ratio_color_and_timing_when_size_changes(tmp_path):
    path = tmp_path / "video.mp4"
    shapes = [(121, 161), (300, 100), (40, 160), (121, 161)]
    stamps_ns = (0, 40_000_000, 200_000_000, 240_000_000)
    circle_color = (30, 120, 220)
    with closing(VideoWriter(path)) as writer:
        for (height, width), stamp_ns in zip(shapes, stamps_ns, strict=True):
            image = np.full((height, width, 3), (200, 60, 30), np.uint8)
            cv2.circle(image, (width // 2, height // 2), min(height, width) // 3, circle_color, cv2.FILLED)
            writer.write_frame(Frame(stamp_ns, image))

    decoded_stamps_ns, images = zip(*read_video(path), strict=True)
    assert decoded_stamps_ns == stamps_ns
    for image in images:
        circle_mask = (image[..., 2] > 125).astype(np.uint8)
        _, _, circle_width, circle_height = cv2.boundingRect(circle_mask)
        assert circle_width == pytest.approx(circle_height, abs=2)
        assert image[61, 81].astype(int) == pytest.approx(circle_color, abs=6)
    assert count_frames_with_opencv(path) == 4
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize("quarter_turn_count", range(4))
def test_display_matrix_is_applied(tmp_path, quarter_turn_count, is_mirrored):
    image = np.random.default_rng(0).integers(0, 256, (16, 32, 3), np.uint8)
    with av.open(str(tmp_path / "video.mov"), "w") as container:
        stream = container.add_stream("png", width=32, height=16, pix_fmt="rgb24")
        stream.set_display_rotation(90 * quarter_turn_count, hflip=is_mirrored)  # Counterclockwise.
        container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="bgr24")) + stream.encode())
    expected = np.rot90(image, quarter_turn_count)
    ((_, actual),) = read_video(tmp_path / "video.mov")
    assert np.array_equal(actual, expected[:, ::-1] if is_mirrored else expected)

"""What a bag and a video contain after the writing process is killed or a write fails."""

import signal
import subprocess
import sys

from efvs_fusion.io.factory import open_recording
from efvs_fusion.io.video import probe_video, read_video

IMAGE_BYTES = 120 * 160 * 3
CHUNK_BYTES = 2**20
MAX_FILE_BYTES = 1_000_000

WRITER_SCRIPT = f"""
import os, resource, signal, sys
from contextlib import closing
from pathlib import Path

import numpy as np

from efvs_fusion.errors import InputError
from efvs_fusion.io.rosbag.writer import BagWriter, message_builder
from efvs_fusion.io.video import VideoWriter
from efvs_fusion.sensors.types import Frame

def generate_frames():
    for index in range(100):
        image = np.random.default_rng(index).integers(0, 256, (120, 160, 3), np.uint8)
        yield Frame(index * 33_000_000, image)

def write_bag():
    for frame in generate_frames():
        message = message_builder.make_image(message_builder.make_header(frame.stamp_ns), frame.image)
        bag.write_message("image", frame.stamp_ns, message)

def write_video():
    for frame in generate_frames():
        video.write_frame(frame)

_, directory, failure_mode = sys.argv
bag = BagWriter(Path(directory, "bag"))
video = VideoWriter(Path(directory, "video.mp4"))
if failure_mode == "kill":
    write_bag()
    write_video()
    os.kill(os.getpid(), signal.SIGKILL)

resource.setrlimit(resource.RLIMIT_FSIZE, ({MAX_FILE_BYTES}, {MAX_FILE_BYTES}))
for writer, write_frames in ((bag, write_bag), (video, write_video)):
    try:
        with closing(writer):
            write_frames()
    except InputError as error:
        print(error, file=sys.stderr)
"""


def run_writer(directory, failure_mode):
    """Return the completed process, and the number of frames in its bag and in its video."""
    command = [sys.executable, "-c", WRITER_SCRIPT, directory, failure_mode]
    process = subprocess.run(command, capture_output=True, text=True, timeout=120)
    bag_frame_count = sum(1 for _ in open_recording(directory / "bag", {}, ("visible",)).read_readings())
    video_frame_count = sum(1 for _ in read_video(directory / "video.mp4"))
    return process, bag_frame_count, video_frame_count


def test_sigkill_loses_only_last_chunk_and_last_fragment(tmp_path):
    process, bag_frame_count, video_frame_count = run_writer(tmp_path, "kill")
    assert process.returncode == -signal.SIGKILL
    assert bag_frame_count >= 100 - CHUNK_BYTES // IMAGE_BYTES - 1
    assert video_frame_count == probe_video(tmp_path / "video.mp4")[0] == 90


def test_failed_write_gives_one_line_error_and_keeps_written_frames(tmp_path):
    process, bag_frame_count, video_frame_count = run_writer(tmp_path, "file_size_limit")
    expected_errors = [f"{tmp_path / name}: File too large" for name in ("bag", "video.mp4")]
    assert process.stderr.splitlines() == expected_errors
    assert bag_frame_count == MAX_FILE_BYTES // IMAGE_BYTES
    assert 30 <= video_frame_count < 100

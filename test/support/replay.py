"""Synthetic recordings for `efvs run`, and readers for its output files."""

import json
import re
from xml.etree import ElementTree

import av
import cv2
import numpy as np
from rosbags.highlevel import AnyReader

from efvs_fusion.config import Config
from efvs_fusion.io.recording import Recording
from efvs_fusion.pipeline.sequence import SequencePipeline
from efvs_fusion.replay.runner import ReplayRunner
from efvs_fusion.replay.source import ReplaySource
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame, Reading


def generate_readings(frame_count, dropped_thermal=(), dropped_visible=()):
    """Yield small, noisy images from both cameras at 10 Hz, except at the dropped frame indices."""
    rng = np.random.default_rng(0)
    # Noise alone would be reported as a covered camera.
    scene = rng.integers(60, 160, (6, 8, 1), np.uint8).repeat(16, axis=0).repeat(16, axis=1)
    for index in range(frame_count):
        stamp_ns = (100 + index) * NANOSECONDS_PER_SECOND // 10
        image = scene + rng.integers(0, 20, (96, 128, 3), np.uint8)
        if index not in dropped_thermal:
            yield Reading(stamp_ns, "thermal", Frame(stamp_ns, image[..., 0].copy()))
        if index not in dropped_visible:
            yield Reading(stamp_ns, "visible", Frame(stamp_ns, image))


def make_fast_pipeline():
    """Return a pipeline with no detector and no compilation, which registers only its first pair."""
    return SequencePipeline(Config.load(model="", accelerate=False, method="lite", registration_hz=0.01))


def make_runner(readings, expectations=None, name="flight", detector=None):
    """Return a runner for a recording that declares no frame count."""
    pipeline = make_fast_pipeline()
    pipeline.detector = detector
    recording = Recording(lambda: readings, frozenset({"visible", "thermal"}), frame_count=0)
    return ReplayRunner(pipeline, ReplaySource(name, recording, {"visible": name}), expectations)


def read_video_frames(output_directory):
    """Return the time in seconds and the BGR image of each frame."""
    with av.open(str(output_directory / "fused.mp4")) as container:
        return [(frame.time, frame.to_ndarray(format="bgr24")) for frame in container.decode(video=0)]


def read_bag_images(output_directory):
    with AnyReader([output_directory / "bag"]) as bag:
        records = bag.messages(bag.topics["/efvs/fused/image/compressed"].connections)
        messages = [bag.deserialize(data, connection.msgtype) for connection, _, data in records]
    return [cv2.imdecode(message.data, cv2.IMREAD_COLOR) for message in messages]


def read_report_data(output_directory):
    page = (output_directory / "report.html").read_text()
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])


def read_junit_failures(output_directory):
    """Return the message of each failed test case, by name."""
    test_cases = ElementTree.parse(output_directory / "junit.xml").iter("testcase")
    return {case.get("name"): case[0].get("message") for case in test_cases if case[0].tag == "failure"}

"""Benchmark input: the start of a recording, resized and held in memory so that file I/O is not timed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count

import cv2
import numpy as np

from efvs_fusion.detection.network_input import make_network_inputs, select_input_size
from efvs_fusion.fusion.model import make_fusion_inputs
from efvs_fusion.geometry.homography import Size, make_centered_homography, warp_image
from efvs_fusion.io.recording import Recording
from efvs_fusion.models.matcher_spec import WINDOW_SIZE
from efvs_fusion.registration.matching import MATCHING_CANVAS_SIZE
from efvs_fusion.sensors.agc import ThermalAgc
from efvs_fusion.sensors.encodings import compute_luminance
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame, GnssFix, HeightSample, ImuSample, Reading

MAX_VISIBLE_FRAME_COUNT = 90
CLIP_RATE_HZ = 30


@dataclass(frozen=True)
class Clip:
    readings: list[Reading]

    @classmethod
    def from_recording(cls, recording: Recording, visible_size: Size) -> "Clip":
        """Read the start of `recording`. Only the visible camera is resized."""
        readings = []
        visible_frame_count = 0
        for arrival_ns, sensor, value in recording.read_readings():
            if sensor == "visible":
                visible_frame_count += 1
                if visible_frame_count > MAX_VISIBLE_FRAME_COUNT:
                    break
                resized_from_visible = _make_covering_homography(value.size, visible_size)
                value = replace(value, image=warp_image(value.image, resized_from_visible, visible_size))
            elif sensor == "visible_info" and value:
                value = value.transform_pixels(
                    _make_covering_homography(value.size, visible_size), visible_size
                )
            readings.append(Reading(arrival_ns, sensor, value))
        return cls(readings)

    def list_frames(self, camera: str) -> list[Frame]:
        return [reading.value for reading in self.readings if reading.sensor == camera]

    def compute_luminance_pair(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the last thermal and visible images as (H, W) uint8, both at the visible size."""
        thermal = self.list_frames("thermal")[-1]
        visible = self.list_frames("visible")[-1]
        thermal_luminance = cv2.resize(ThermalAgc().process_frame(thermal), visible.size)
        return thermal_luminance, compute_luminance(visible.image)

    def loop_readings(self, start_ns: int) -> Iterator[Reading]:
        """Yield the readings in an endless loop, restamped from `start_ns` to CLIP_RATE_HZ visible frames."""
        frame_count = len(self.list_frames("visible"))
        # Each loop spans exactly `frame_count` periods, so that the stamps keep increasing.
        timeline = [
            (frame_position, reading)
            for frame_position, reading in self._compute_timeline()
            if -0.5 <= frame_position < frame_count - 0.5
        ]
        for loop_index in count():
            for frame_position, (_, sensor, value) in timeline:
                elapsed_frames = loop_index * frame_count + frame_position
                stamp_ns = start_ns + round(elapsed_frames * NANOSECONDS_PER_SECOND / CLIP_RATE_HZ)
                if _has_stamp(value):
                    value = replace(value, stamp_ns=stamp_ns)
                yield Reading(stamp_ns, sensor, value)

    def _compute_timeline(self) -> list[tuple[float, Reading]]:
        """Return the readings in stamp order, each with its time in periods since the first visible frame."""
        visible_readings = [reading for reading in self.readings if reading.sensor == "visible"]
        first_stamp_ns = visible_readings[0].value.stamp_ns
        last_stamp_ns = visible_readings[-1].value.stamp_ns
        period_ns = (last_stamp_ns - first_stamp_ns) / max(len(visible_readings) - 1, 1)
        latency_ns = visible_readings[0].arrival_ns - first_stamp_ns

        def get_stamp_ns(reading: Reading) -> int:
            return reading.value.stamp_ns if _has_stamp(reading.value) else reading.arrival_ns - latency_ns

        return [
            ((get_stamp_ns(reading) - first_stamp_ns) / (period_ns or 1), reading)
            for reading in sorted(self.readings, key=get_stamp_ns)
        ]


def make_example_inputs(
    name: str, thermal: np.ndarray, visible: np.ndarray, theta: float
) -> list[np.ndarray]:
    """Return the inputs of the network called `name`, from two (H, W) uint8 images of the same size."""
    if name == "matcher":
        return [cv2.resize(visible, MATCHING_CANVAS_SIZE)]
    if name == "window":
        return [cv2.resize(image, (WINDOW_SIZE, WINDOW_SIZE)) for image in (thermal, visible)]
    if name == "detector":
        return list(make_network_inputs(visible, thermal, select_input_size(visible)))
    return make_fusion_inputs(name, thermal, visible, theta)


def _make_covering_homography(source_size: Size, size: Size) -> np.ndarray:
    """Return the scaling that fills `size`. It crops, because no registration fits a stretched image."""
    scale = max(np.divide(size, source_size))
    return make_centered_homography(source_size, size, scale * source_size[0] / size[0])


def _has_stamp(value: object) -> bool:
    """Return False for camera intrinsics, the only readings without a stamp of their own."""
    return isinstance(value, Frame | ImuSample | GnssFix | HeightSample)

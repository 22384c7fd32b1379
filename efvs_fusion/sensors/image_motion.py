"""A camera's own motion, measured between thumbnails of its consecutive frames."""

from collections import deque
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from efvs_fusion.geometry.homography import get_image_size, make_resize_homography
from efvs_fusion.sensors.thumbnail import Thumbnail
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame, StreamState

HISTORY_DURATION_NS = 8 * NANOSECONDS_PER_SECOND
MAX_STEP_COUNT = 512
MAX_STEP_DURATION_NS = 6 * NANOSECONDS_PER_SECOND // 10  # Motion is not steady for longer.

GRAY_LEVELS_PER_STD = 40
MAX_CORNER_COUNT = 48
MIN_CORNER_QUALITY = 0.02
MIN_CORNER_DISTANCE_PX = 8
FLOW_WINDOW_SIZE = (9, 9)
MIN_INLIER_COUNT = 10
MIN_INLIER_FRACTION = 0.5
MIN_COVERED_FRACTION = 0.1  # Of the image. A smaller region may be one moving object.
MIN_TOLERANCE_PX = 0.25
MAX_PARALLAX_RATIO = 0.12  # Of the median shift.
MAX_RESIDUAL_RATIO = 0.8
RANSAC_ITERATION_COUNT = 60


class MotionStep:
    """The change between two consecutive frames. It is measured on first use, on any thread."""

    def __init__(self, earlier: Thumbnail, later: Thumbnail) -> None:
        self.start_ns = earlier.stamp_ns
        self.end_ns = later.stamp_ns
        self.frame_size = later.frame_size
        self._images = earlier.image, later.image

    @cached_property
    def homography(self) -> np.ndarray | None:
        """The (3, 3) motion of the whole view in the frame's pixels, or None if none fits."""
        earlier, later = map(_standardize_image, self._images)
        corners = cv2.goodFeaturesToTrack(
            earlier, MAX_CORNER_COUNT, MIN_CORNER_QUALITY, MIN_CORNER_DISTANCE_PX
        )
        if corners is None:
            return None
        tracked, is_found, _ = cv2.calcOpticalFlowPyrLK(
            earlier, later, corners, corners.copy(), winSize=FLOW_WINDOW_SIZE
        )
        corners, tracked = corners[is_found == 1], tracked[is_found == 1]
        if len(corners) < MIN_INLIER_COUNT:
            return None

        median_shift_px = float(np.median(np.linalg.norm(tracked - corners, axis=1)))
        tolerance_px = max(MIN_TOLERANCE_PX, MAX_PARALLAX_RATIO * median_shift_px)
        motion, is_inlier = cv2.findHomography(
            corners, tracked, cv2.RANSAC, tolerance_px, maxIters=RANSAC_ITERATION_COUNT
        )
        if motion is None or is_inlier.sum() < max(MIN_INLIER_COUNT, MIN_INLIER_FRACTION * len(corners)):
            return None
        if (
            cv2.contourArea(cv2.convexHull(corners[is_inlier.ravel() == 1]))
            < MIN_COVERED_FRACTION * earlier.size
        ):
            return None
        # Tracks on drifting smoke agree by chance, but their motion does not explain the change.
        warped = cv2.warpPerspective(
            earlier, motion, get_image_size(later), later.copy(), borderMode=cv2.BORDER_TRANSPARENT
        )
        if cv2.norm(warped, later, cv2.NORM_L1) > MAX_RESIDUAL_RATIO * cv2.norm(earlier, later, cv2.NORM_L1):
            return np.eye(3) if median_shift_px < MIN_TOLERANCE_PX else None
        frame_from_thumbnail = make_resize_homography(get_image_size(later), self.frame_size)
        return frame_from_thumbnail @ motion @ np.linalg.inv(frame_from_thumbnail)

    def compute_difference(self) -> np.ndarray:
        """Return the absolute difference of the thumbnails, without any change of gain or offset."""
        earlier, later = map(_standardize_image, self._images)
        return cv2.absdiff(earlier, later)


class MotionHistory:
    """The latest steps of one camera, in order and on its own clock."""

    def __init__(self) -> None:
        self._steps: deque[MotionStep] = deque(maxlen=MAX_STEP_COUNT)
        self._previous: Thumbnail | None = None

    def add_frame(self, frame: Frame) -> None:
        if frame.repeat_duration_ns or frame.state is StreamState.FROZEN:
            return
        previous, current = self._previous, Thumbnail(frame)
        self._previous = current
        if previous is None or previous.frame_size != frame.size or frame.stamp_ns < previous.stamp_ns:
            self._steps.clear()
        elif 0 < frame.stamp_ns - previous.stamp_ns <= MAX_STEP_DURATION_NS:
            self._steps.append(MotionStep(previous, current))
        while self._steps and self._steps[0].start_ns < frame.stamp_ns - HISTORY_DURATION_NS:
            self._steps.popleft()

    def list_steps(self) -> list[MotionStep]:
        return list(self._steps)

    def list_covering_steps(self, start_ns: int, end_ns: int) -> list[MotionStep]:
        """Return the fewest consecutive steps that span this interval, or as much of it as has passed."""
        steps: list[MotionStep] = []
        for step in reversed(self._steps):
            if step.start_ns >= end_ns:
                continue
            if step.end_ns < (steps[-1].start_ns if steps else start_ns - MAX_STEP_DURATION_NS):
                break
            steps.append(step)
            if step.start_ns <= start_ns:
                break
        return steps[::-1]


class RigMotion(NamedTuple):
    """A snapshot of both cameras' histories. An offset is the thermal clock minus the visible clock."""

    thermal_steps: Sequence[MotionStep]
    visible_steps: Sequence[MotionStep]
    nominal_offset_ns: int  # From calibration.
    current_offset_ns: int  # With which frames are paired.


def compose_steps(steps: Sequence[MotionStep]) -> np.ndarray | None:
    """Return the motion over consecutive steps, or None if there are none or one was not measured."""
    motion = np.eye(3)
    for step in steps:
        if step.homography is None:
            return None
        motion = step.homography @ motion
    return motion if steps else None


def _standardize_image(image: np.ndarray) -> np.ndarray:
    """Return uint8 with a fixed mean and contrast, as optical flow assumes constant brightness."""
    mean, std = (float(value[0, 0]) for value in cv2.meanStdDev(image))
    gain = GRAY_LEVELS_PER_STD / (std or 1)
    return cv2.addWeighted(image, gain, image, 0, 128 - gain * mean, dtype=cv2.CV_8U)

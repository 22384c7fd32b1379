"""Box propagation by optical flow, which moves the displayed boxes between detector runs."""

import math
from collections import deque
from dataclasses import replace
from itertools import pairwise

import cv2
import numpy as np

from efvs_fusion.detection.boxes import Detection, stack_boxes
from efvs_fusion.sensors.encodings import compute_luminance
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame

MAX_PROPAGATION_NS = 3 * NANOSECONDS_PER_SECOND  # A box is dropped this long after its detection.
FRAME_BUFFER_LENGTH = 90

MAX_FLOW_SIDE_PX = 1000
FLOW_WINDOW_SIZE = (15, 15)
FRAME_FLOW_LEVELS = 2  # Pyramid levels between consecutive frames.
MIN_TRACKED_FRACTION = 0.25
_FLOW_GRID_AXIS = np.linspace(0.25, 0.75, 4)
# (16, 2) points in the central part of a box, as fractions of its width and height.
FLOW_POINTS = np.stack(np.meshgrid(_FLOW_GRID_AXIS, _FLOW_GRID_AXIS), -1).reshape(-1, 2)


def compute_box_flow(boxes: np.ndarray, previous_image: np.ndarray, next_image: np.ndarray) -> np.ndarray:
    """Return the (N, 2) median Lucas-Kanade flow in (N, 4) boxes, between two (H, W) uint8 images.

    It is NaN for a box with less than `MIN_TRACKED_FRACTION` of its points tracked.
    """
    translations = np.full((len(boxes), 2), np.nan)
    if not len(boxes):
        return translations
    top_left = boxes[:, None, :2]
    bottom_right = boxes[:, None, 2:]
    points = (top_left + FLOW_POINTS * (bottom_right - top_left)).astype(np.float32)  # (boxes, points, 2)

    flat_points = points.reshape(-1, 2)
    next_points, status, _ = cv2.calcOpticalFlowPyrLK(
        previous_image,
        next_image,
        flat_points,
        flat_points.copy(),
        winSize=FLOW_WINDOW_SIZE,
        maxLevel=FRAME_FLOW_LEVELS,
    )
    flows = next_points.reshape(points.shape) - points
    for index, is_tracked in enumerate(status.reshape(len(boxes), -1) > 0):
        if is_tracked.mean() >= MIN_TRACKED_FRACTION:
            translations[index] = np.median(flows[index, is_tracked], axis=0)
    return translations


def propagate_boxes(
    detections: list[Detection], previous_image: np.ndarray, next_image: np.ndarray, downsampling: int = 1
) -> list[Detection]:
    """Return the detections translated by their optical flow. One whose flow fails is dropped.

    The images are `downsampling` times smaller than the one that the boxes refer to.
    """
    boxes = stack_boxes(detections)
    boxes += downsampling * np.tile(compute_box_flow(boxes / downsampling, previous_image, next_image), 2)
    return [
        replace(detection, box=tuple(box.tolist()))
        for detection, box in zip(detections, boxes, strict=True)
        if np.isfinite(box).all()
    ]


class BoxTracker:
    """Propagates the latest detections, which may belong to an earlier frame, to the latest frame."""

    def __init__(self) -> None:
        self._frames: deque[Frame] = deque(maxlen=FRAME_BUFFER_LENGTH)  # Gray and downsampled.
        self._frame_size = (0, 0)
        self._downsampling = 1
        self._detections: list[Detection] = []
        self._detection_stamp_ns = 0
        self._propagated_stamp_ns = 0  # Of the frame in which `_detections` currently lie.

    def add_frame(self, frame: Frame) -> None:
        """Buffer the next frame. An earlier stamp or a new size resets the tracker."""
        if frame.size != self._frame_size or frame.stamp_ns < self._frames[-1].stamp_ns:
            self._frames.clear()
            self._detections = []
            self._frame_size = frame.size
            self._downsampling = math.ceil(max(frame.size) / MAX_FLOW_SIDE_PX)
        gray = compute_luminance(frame.image)
        if self._downsampling > 1:
            gray = cv2.resize(gray, None, fx=1 / self._downsampling, fy=1 / self._downsampling)
        self._frames.append(Frame(frame.stamp_ns, gray))

    def add_detections(self, stamp_ns: int, detections: list[Detection]) -> None:
        """Replace the tracked detections, unless the frame with this stamp is not in the buffer."""
        if any(frame.stamp_ns == stamp_ns for frame in self._frames):
            self._detections = detections
            self._detection_stamp_ns = stamp_ns
            self._propagated_stamp_ns = stamp_ns
            while self._frames[0].stamp_ns < stamp_ns:  # Later detections belong to later frames.
                self._frames.popleft()

    def propagate_detections(self) -> list[Detection]:
        """Return the detections at their positions in the latest frame."""
        frames = [frame for frame in self._frames if frame.stamp_ns >= self._propagated_stamp_ns]
        if not frames or frames[0].stamp_ns != self._propagated_stamp_ns:
            return []
        if frames[-1].stamp_ns - self._detection_stamp_ns > MAX_PROPAGATION_NS:
            return []
        for previous, frame in pairwise(frames):
            self._detections = propagate_boxes(
                self._detections, previous.image, frame.image, self._downsampling
            )
        self._propagated_stamp_ns = frames[-1].stamp_ns
        return self._detections

"""The `Detection` type and bounding-box operations. Boxes are xyxy: (x0, y0, x1, y1) in pixels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from efvs_fusion.geometry.homography import PointMapping, Size, get_image_size

NMS_IOU_THRESHOLD = 0.5
MAX_NMS_CANDIDATES = 3000
MAX_DETECTIONS = 300
MIN_COVERED_FRACTION = 0.5  # Of a box that gets a temperature.
MIN_UNION_AREA = 1e-9  # Avoids division by zero for two empty boxes.


@dataclass(frozen=True)
class Detection:
    label: str
    score: float
    box: tuple[float, ...]  # x0, y0, x1, y1, in pixels of the image that the detector was given.
    id: str = ""  # The track ID, constant from frame to frame. Empty for a standalone image.
    temperature_c: float | None = None  # Of the box's hottest point, if the thermal camera is calibrated.


def stack_boxes(detections: Sequence[Detection]) -> np.ndarray:
    """Return the boxes as an (N, 4) array, also when N is 0."""
    return np.array([detection.box for detection in detections], float).reshape(-1, 4)


def transform_detections(detections: list[Detection], map_points: PointMapping | None) -> list[Detection]:
    """Return the detections with the boxes that bound their mapped corners. None is the identity."""
    if map_points is None:
        return detections
    corners = stack_boxes(detections)[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 2)
    mapped_corners = map_points(corners).reshape(-1, 4, 2)
    boxes = np.hstack([mapped_corners.min(axis=1), mapped_corners.max(axis=1)]).tolist()
    return [replace(detection, box=tuple(box)) for detection, box in zip(detections, boxes, strict=True)]


def attach_temperatures(
    detections: list[Detection], temperatures_c: np.ndarray | None, image_size: Size
) -> list[Detection]:
    """Set `temperature_c` from an image of the same view at any resolution, in which NaN is unknown."""
    if temperatures_c is None:
        return detections
    scale = np.tile(np.divide(get_image_size(temperatures_c), image_size), 2)
    measured_detections = []
    for detection, box in zip(detections, (stack_boxes(detections) * scale).clip(min=0), strict=True):
        left, top = np.floor(box[:2]).astype(int)
        right, bottom = np.ceil(box[2:]).astype(int)
        values_c = temperatures_c[top:bottom, left:right]
        # The hottest part of an object may be outside the thermal field of view.
        is_covered = np.isfinite(values_c).sum() > MIN_COVERED_FRACTION * values_c.size
        measured_detections.append(
            replace(detection, temperature_c=float(np.nanmax(values_c)) if is_covered else None)
        )
    return measured_detections


def convert_cxcywh_to_xyxy(boxes: np.ndarray) -> np.ndarray:
    """Return the corners of (N, 4) boxes that are given by center and size."""
    centers = boxes[:, :2]
    half_sizes = boxes[:, 2:] / 2
    return np.hstack([centers - half_sizes, centers + half_sizes])


def compute_box_areas(boxes: np.ndarray) -> np.ndarray:
    """Return the areas of (..., 4) boxes. A box with inverted corners has area 0."""
    return (boxes[..., 2:] - boxes[..., :2]).clip(min=0).prod(-1)


def compute_intersections(boxes_a: np.ndarray, boxes_b: np.ndarray) -> np.ndarray:
    """Return the (N, M) areas that (N, 4) and (M, 4) boxes have in common."""
    top_left = np.maximum(boxes_a[:, None, :2], boxes_b[:, :2])
    bottom_right = np.minimum(boxes_a[:, None, 2:], boxes_b[:, 2:])
    return compute_box_areas(np.dstack([top_left, bottom_right]))


def compute_iou(boxes_a: np.ndarray, boxes_b: np.ndarray) -> np.ndarray:
    """Return the (N, M) intersection over union of (N, 4) and (M, 4) boxes."""
    intersection = compute_intersections(boxes_a, boxes_b)
    union = compute_box_areas(boxes_a)[:, None] + compute_box_areas(boxes_b) - intersection
    return intersection / np.maximum(union, MIN_UNION_AREA)


def apply_nms(
    boxes: np.ndarray, scores: np.ndarray, labels: list[str], min_score: float, image_size: Size
) -> list[Detection]:
    """Return the detections that survive per-class non-maximum suppression, by descending score.

    `boxes` is (N, 4) and `scores` is (N, len(labels)). The returned boxes are clipped to `image_size`.
    """
    box_indices, class_ids = np.nonzero(scores >= min_score)
    order = np.argsort(-scores[box_indices, class_ids], kind="stable")[:MAX_NMS_CANDIDATES]
    box_indices = box_indices[order]
    class_ids = class_ids[order]
    candidate_boxes = boxes[box_indices].astype(float)
    candidate_scores = scores[box_indices, class_ids]

    kept_indices = _suppress_overlaps(candidate_boxes, candidate_scores, class_ids)
    clipped_boxes = candidate_boxes.clip(0, np.tile(image_size, 2))
    kept_indices = kept_indices[compute_box_areas(clipped_boxes[kept_indices]) > 0]
    return [
        Detection(labels[class_ids[i]], float(candidate_scores[i]), tuple(clipped_boxes[i].tolist()))
        for i in kept_indices[:MAX_DETECTIONS]
    ]


def apply_box_voting(
    detections: list[Detection], boxes: np.ndarray, scores: np.ndarray, labels: list[str]
) -> list[Detection]:
    """Return the detections, each with the score-weighted mean of the candidate boxes that overlap it.

    The other arguments are as for `apply_nms`.
    """
    voted_detections = []
    for detection, ious in zip(detections, compute_iou(stack_boxes(detections), boxes), strict=True):
        is_voter = ious > NMS_IOU_THRESHOLD
        weights = scores[is_voter, labels.index(detection.label)].astype(float) ** 2
        box = (
            np.average(boxes[is_voter], axis=0, weights=weights).tolist() if weights.any() else detection.box
        )
        voted_detections.append(replace(detection, box=tuple(box)))
    # Voting may move two boxes onto the same object.
    class_ids = np.array([labels.index(detection.label) for detection in detections], int)
    voted_scores = np.array([detection.score for detection in detections])
    return [
        voted_detections[i]
        for i in _suppress_overlaps(stack_boxes(voted_detections), voted_scores, class_ids)
    ]


def _suppress_overlaps(boxes: np.ndarray, scores: np.ndarray, class_ids: np.ndarray) -> np.ndarray:
    """Return the indices of the boxes that NMS keeps."""
    # Offset each class so that none suppresses another. NMSBoxesBatched does this, but needs OpenCV 4.7.
    class_offsets = class_ids[:, None] * 2 * np.abs(boxes).max(initial=1)
    boxes_xywh = np.hstack([boxes[:, :2] + class_offsets, boxes[:, 2:] - boxes[:, :2]])
    kept_indices = cv2.dnn.NMSBoxes(boxes_xywh.tolist(), scores.tolist(), 0, NMS_IOU_THRESHOLD)
    return np.ravel(kept_indices).astype(int)

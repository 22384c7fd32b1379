"""Average precision (AP) of object detectors against labeled boxes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np
from tqdm import tqdm

from efvs_fusion.config import Config, FusionConfig
from efvs_fusion.detection.boxes import (
    Detection,
    compute_box_areas,
    compute_intersections,
    compute_iou,
    stack_boxes,
)
from efvs_fusion.detection.detector import Detector
from efvs_fusion.errors import InputError
from efvs_fusion.fusion.fuser import Fuser
from efvs_fusion.geometry.alignment import Alignment
from efvs_fusion.geometry.homography import get_image_size, make_resize_homography
from efvs_fusion.io.labeled_images import LabeledImages
from efvs_fusion.io.labels import IGNORE_LABEL

IOU_THRESHOLD = 0.5
RECALL_THRESHOLDS = np.linspace(0, 1, 101)
MIN_DETECTION_SCORE = 0.01  # AP integrates the whole precision-recall curve, so low scores count too.
PRIMARY_CLASSES = ("person", "car")  # Their mean AP is reported as well.

ImageResult = tuple[list[Detection], list[Detection]]  # One image's detections and its ground truth.
AveragePrecisions = dict[str, float | None]  # By class name; None for a class with no ground truth.


def score_detectors(
    data_directory: Path, models: Sequence[str], config: Config
) -> dict[tuple[str, str], AveragePrecisions]:
    """Return the AP of each (model, view) on the aligned, labeled images in `data_directory`."""
    images = LabeledImages(data_directory, ignore_unnamed=True)
    if images.labels is None:
        raise InputError(f"{data_directory}: found neither YOLO labels in `boxes` nor a COCO .json file")
    fuser = Fuser(config.fusion)
    unfiltered_config = config.detection.model_copy(update={"min_score": MIN_DETECTION_SCORE, "classes": ""})
    detectors = {model: Detector(unfiltered_config.model_copy(update={"model": model})) for model in models}

    results: dict[tuple[str, str], list[ImageResult]] = defaultdict(list)
    for stem in tqdm(images.stems, disable=None):
        inputs_by_view = _render_views(*images.read_images(stem), fuser, config.fusion)
        for view, (image, aligned_thermal) in inputs_by_view.items():
            ground_truth = images.labels.read_objects(stem, get_image_size(image))
            for model, detector in detectors.items():
                detections = _lowercase_labels(detector.detect_in_image(image, aligned_thermal))
                results[model, view].append((detections, ground_truth))
    class_names = [name for name in images.labels.class_names if name != IGNORE_LABEL]
    return {
        (model, view): _score_classes(results[model, view], class_names)
        for model in models
        for view in inputs_by_view
    }


def _render_views(
    thermal: np.ndarray, visible: np.ndarray | None, fuser: Fuser, config: FusionConfig
) -> dict[str, tuple[np.ndarray, np.ndarray | None]]:
    """Return the detector's inputs with each camera alone and with both, as the fusion stage gives them."""
    sizes = (get_image_size(thermal), get_image_size(thermal if visible is None else visible))
    alignment = Alignment(make_resize_homography(*sizes), sizes)
    fuser.config = config.model_copy(update={"view": "fused"})
    aligned_thermal = fuser.align_thermal(thermal, alignment)
    thermal_inputs = (fuser.render_thermal(thermal, alignment), aligned_thermal)
    if visible is None:
        return {"thermal": thermal_inputs}
    fused = fuser.fuse_images(thermal, visible, alignment)
    return {"thermal": thermal_inputs, "visible": (visible, None), "fused": (fused, aligned_thermal)}


def compute_average_precision(results: Sequence[ImageResult], label: str) -> float | None:
    """Return COCO's 101-point interpolated AP at IoU 0.5 for `label`, or None if it has no ground truth."""
    scores: list[float] = []
    is_true_positive: list[bool] = []
    object_count = 0
    for all_detections, all_objects in results:
        detections = sorted(_filter_by_label(all_detections, label), key=lambda detection: -detection.score)
        objects = _filter_by_label(all_objects, label)
        is_matched = match_detections(detections, objects, IOU_THRESHOLD)
        is_counted = is_matched | ~_find_ignored(detections, _filter_by_label(all_objects, IGNORE_LABEL))
        scores += [detection.score for detection in compress(detections, is_counted)]
        is_true_positive += is_matched[is_counted].tolist()
        object_count += len(objects)
    if object_count == 0:
        return None

    ranking = np.argsort(-np.array(scores), kind="stable")
    true_positive_counts = np.cumsum(np.array(is_true_positive)[ranking])
    recall = true_positive_counts / object_count
    precision = true_positive_counts / np.arange(1, len(scores) + 1)
    precision = np.append(precision, 0)  # For the recall thresholds that are never reached.
    interpolated_precision = np.maximum.accumulate(precision[::-1])[::-1]
    return float(interpolated_precision[np.searchsorted(recall, RECALL_THRESHOLDS)].mean())


def match_detections(detections: list[Detection], objects: list[Detection], min_iou: float) -> np.ndarray:
    """Return whether each detection, in order, matches the unmatched object with which its IoU is highest."""
    is_unmatched = np.ones(len(objects), dtype=bool)
    is_true_positive = []
    for ious in compute_iou(stack_boxes(detections), stack_boxes(objects)):
        unmatched_ious = ious * is_unmatched
        has_match = bool((unmatched_ious >= min_iou).any())
        if has_match:
            is_unmatched[np.argmax(unmatched_ious)] = False
        is_true_positive.append(has_match)
    return np.array(is_true_positive, bool)


def _find_ignored(detections: list[Detection], regions: list[Detection]) -> np.ndarray:
    """Return whether each detection lies mostly within a region to ignore, as COCO does for crowds."""
    boxes = stack_boxes(detections)
    intersections = compute_intersections(boxes, stack_boxes(regions))
    return (intersections >= IOU_THRESHOLD * compute_box_areas(boxes)[:, None]).any(axis=1)


def _score_classes(results: list[ImageResult], class_names: list[str]) -> AveragePrecisions:
    class_aps = {label: compute_average_precision(results, label) for label in class_names}
    primary_aps = [ap for label in PRIMARY_CLASSES if (ap := class_aps.get(label)) is not None]
    mean_ap = sum(primary_aps) / len(primary_aps) if primary_aps else None
    return class_aps | {" and ".join(PRIMARY_CLASSES): mean_ap}


def _filter_by_label(detections: list[Detection], label: str) -> list[Detection]:
    return [detection for detection in detections if detection.label == label]


def _lowercase_labels(detections: list[Detection]) -> list[Detection]:
    return [replace(detection, label=detection.label.lower()) for detection in detections]

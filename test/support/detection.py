"""The built-in detector's configuration for tests, and comparison with ground truth."""

from efvs_fusion.config import DetectionConfig
from efvs_fusion.detection.boxes import compute_iou, stack_boxes

BUILTIN_CONFIG = DetectionConfig(model="builtin", min_score=0.35, device="cpu")


def list_false_negatives(detections, ground_truth):
    """Return the ground-truth objects that no detection of the same class overlaps with an IoU of 0.5."""
    false_negatives = []
    for expected in ground_truth:
        same_class = [detection for detection in detections if detection.label == expected.label]
        if not (compute_iou(stack_boxes([expected]), stack_boxes(same_class)) >= 0.5).any():
            false_negatives.append(expected)
    return false_negatives

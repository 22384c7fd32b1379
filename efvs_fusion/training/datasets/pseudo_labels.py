"""Pseudo-labels from the shipped detector, for image pairs that have no annotations."""

from dataclasses import replace

import numpy as np

from efvs_fusion.detection.boxes import Detection
from efvs_fusion.detection.detector import DetectorBackend
from efvs_fusion.io.labels import IGNORE_LABEL

MIN_POSITIVE_SCORE = 0.5
MIN_CANDIDATE_SCORE = 0.2


def generate_pseudo_labels(teacher: DetectorBackend, thermal: np.ndarray) -> list[Detection]:
    """Return the teacher's confident detections in a uint8 thermal image, and the rest as regions to ignore.

    The teacher does not see the visible image, so its clutter cannot turn into labels.
    """
    return [
        detection if detection.score >= MIN_POSITIVE_SCORE else replace(detection, label=IGNORE_LABEL)
        for detection in teacher.detect_objects(thermal, MIN_CANDIDATE_SCORE, standalone=True)
    ]

from types import SimpleNamespace

import numpy as np

from efvs_fusion.detection.boxes import Detection
from efvs_fusion.io.labels import IGNORE_LABEL
from efvs_fusion.training.datasets.pseudo_labels import generate_pseudo_labels


def test_uncertain_teacher_detections_become_regions_to_ignore():
    detections = [Detection("car", 0.9, (0, 0, 20, 20)), Detection("person", 0.3, (30, 0, 40, 20))]
    teacher = SimpleNamespace(detect_objects=lambda image, min_score, standalone: detections)
    labels = generate_pseudo_labels(teacher, np.zeros((32, 64), np.uint8))
    assert [(detection.label, detection.box[0]) for detection in labels] == [("car", 0), (IGNORE_LABEL, 30)]

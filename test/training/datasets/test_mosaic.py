import cv2
import numpy as np

from efvs_fusion.detection.boxes import Detection, compute_iou
from efvs_fusion.models.detector_spec import CLASS_NAMES
from efvs_fusion.training.datasets.mosaic import MosaicSampler
from efvs_fusion.training.datasets.scene import Scene, SceneSource


def find_bright_component_boxes(image):
    _, _, stats, _ = cv2.connectedComponentsWithStats((image > 153).astype(np.uint8))
    top_left, sizes = stats[1:, :2], stats[1:, 2:4]  # Component 0 is the background.
    return np.hstack([top_left, top_left + sizes])


def test_augmented_boxes_enclose_their_objects():
    image = np.zeros((480, 640), np.uint8)
    cv2.ellipse(image, (150, 300), (20, 45), 0, 0, 360, 255, -1)
    scene = Scene(SceneSource.LABELED, image, None, [Detection("person", 1, (130, 255, 171, 346))])
    sampler = MosaicSampler([[scene]], CLASS_NAMES)
    ious = []
    for seed in range(10):
        (mosaic, _), _, objects = sampler.sample_example(np.random.default_rng(seed))
        person_boxes = objects[objects[:, 4] == CLASS_NAMES.index("person"), :4]
        ious += compute_iou(person_boxes, find_bright_component_boxes(mosaic)).max(1).tolist()
    assert len(ious) > 30
    assert np.median(ious) > 0.95

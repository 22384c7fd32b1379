"""Average precision against pycocotools."""

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from efvs_fusion.detection.boxes import Detection
from efvs_fusion.evaluation.detection import compute_average_precision

CATEGORY_IDS = {"person": 1, "car": 2}


def make_results(rng, image_count=30):
    """Return crowded images with missed objects, duplicate detections and tied scores."""
    results = []
    for _ in range(image_count):
        detections = []
        ground_truth = []
        for _ in range(rng.integers(8)):
            label = str(rng.choice(list(CATEGORY_IDS)))
            top_left = rng.uniform(0, 40, 2)
            box = np.hstack([top_left, top_left + rng.uniform(20, 40, 2)])
            ground_truth.append(Detection(label, 1, tuple(box)))
            for _ in range(rng.integers(3)):
                detections.append(
                    Detection(label, round(rng.random(), 1), tuple(box + rng.uniform(-8, 8, 4)))
                )
        results.append((detections, ground_truth))
    return results


def make_coco_dataset(detections_by_image):
    annotations = []
    for image_id, detections in enumerate(detections_by_image):
        for detection in detections:
            left, top, right, bottom = detection.box
            annotations.append(
                {
                    "id": len(annotations) + 1,  # COCOeval reads 0 as unmatched.
                    "image_id": image_id,
                    "category_id": CATEGORY_IDS[detection.label],
                    "bbox": [left, top, right - left, bottom - top],
                    "area": (right - left) * (bottom - top),
                    "iscrowd": 0,
                    "score": detection.score,
                }
            )
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image_id} for image_id in range(len(detections_by_image))],
        "categories": [{"id": category_id} for category_id in CATEGORY_IDS.values()],
        "annotations": annotations,
    }
    coco.createIndex()
    return coco


def compute_coco_ap50(results, label):
    detections, ground_truth = zip(*results, strict=True)
    evaluator = COCOeval(make_coco_dataset(ground_truth), make_coco_dataset(detections), "bbox")
    evaluator.params.catIds = [CATEGORY_IDS[label]]
    evaluator.evaluate()
    evaluator.accumulate()
    evaluator.summarize()
    return evaluator.stats[1]


@pytest.mark.parametrize("label", CATEGORY_IDS)
@pytest.mark.parametrize("seed", range(3))
def test_average_precision_matches_pycocotools(seed, label):
    results = make_results(np.random.default_rng(seed))
    expected = compute_coco_ap50(results, label)
    assert 0 < expected < 1
    assert compute_average_precision(results, label) == pytest.approx(expected, abs=1e-12)


def make_noisy_results():
    """Return (detections, ground truth) for 20 images, with two noisy detections of each object."""
    rng = np.random.default_rng(1)
    results = []
    for _ in range(20):
        top_left = rng.uniform(0, 100, (rng.integers(6), 2))
        true_boxes = np.hstack([top_left, top_left + rng.uniform(15, 40, top_left.shape)])
        detected_boxes = np.repeat(true_boxes, 2, 0) + rng.normal(0, 4, (2 * len(true_boxes), 4))
        detections = [Detection("car", rng.random(), tuple(box)) for box in detected_boxes]
        ground_truth = [Detection("car", rng.random(), tuple(box)) for box in true_boxes]
        results.append((detections, ground_truth))
    return results


def test_average_precision_of_noisy_absent_and_missed_objects():
    results = make_noisy_results()
    assert compute_average_precision(results, "car") == pytest.approx(0.6741156017565756)
    assert compute_average_precision(results, "person") is None
    assert compute_average_precision([([], ground_truth) for _, ground_truth in results], "car") == 0

"""Hard example mining: fine-tuning concentrates on where the shipped detector is wrong."""

from dataclasses import replace

import numpy as np
from tqdm import tqdm

from efvs_fusion.detection.boxes import compute_iou, stack_boxes
from efvs_fusion.detection.detector import DetectorBackend
from efvs_fusion.training.datasets.scene import Scene, SceneSource

MIN_FALSE_ALARM_SCORE = 0.3
MAX_FALSE_ALARM_IOU = 0.1  # With any labeled box. One that overlaps more is only poorly placed.


def mine_false_alarms(scenes: list[Scene], detector: DetectorBackend) -> list[Scene]:
    """Return one set's scenes with their `false_alarms`. Pseudo-labels cannot tell what is false."""
    if scenes[0].source is SceneSource.PSEUDO_LABELED:
        return scenes
    is_size_constant = len({scene.thermal.shape for scene in scenes}) == 1  # Else compiling does not pay.
    mined_scenes = []
    for index, scene in enumerate(tqdm(scenes, "mining", mininterval=5)):
        image, thermal = scene.sample_inputs(np.random.default_rng(index))
        aligned_thermal = None if thermal is None else thermal.clip(min=1)
        detections = detector.detect_objects(
            image, MIN_FALSE_ALARM_SCORE, not is_size_constant, aligned_thermal
        )
        ious = compute_iou(stack_boxes(detections), stack_boxes(scene.objects)).max(axis=1, initial=0)
        false_alarms = [
            detection for detection, iou in zip(detections, ious, strict=True) if iou < MAX_FALSE_ALARM_IOU
        ]
        mined_scenes.append(replace(scene, false_alarms=tuple(false_alarms)))
    return mined_scenes

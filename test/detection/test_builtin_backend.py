import json
from dataclasses import replace
from itertools import islice

import cv2
import numpy as np
import pytest
from support.detection import BUILTIN_CONFIG, list_false_negatives

from efvs_fusion.cli.main import main
from efvs_fusion.config import DetectionConfig
from efvs_fusion.detection.detector import Detector
from efvs_fusion.geometry.alignment import Alignment
from efvs_fusion.geometry.homography import get_image_size
from efvs_fusion.models.network_id import SHIPPED_WEIGHTS_DIRECTORY
from efvs_fusion.simulation.scene_objects import SceneObjects


def test_shipped_weights_are_under_10_mb():
    assert (SHIPPED_WEIGHTS_DIRECTORY / "detector.safetensors").stat().st_size < 10_000_000


@pytest.mark.parametrize("size", [(720, 576), (1920, 1536), (501, 401)])
def test_detects_all_sample_objects_at_any_size(runway_scene, size):
    image, ground_truth = runway_scene
    scales = np.tile(np.divide(size, get_image_size(image)), 2)
    scaled_ground_truth = [replace(expected, box=tuple(expected.box * scales)) for expected in ground_truth]
    detections = Detector(BUILTIN_CONFIG).detect_in_image(cv2.resize(image, size))
    assert not list_false_negatives(detections, scaled_ground_truth)
    assert not any(detection.id for detection in detections)


@pytest.mark.parametrize("size", [(720, 576), (1920, 1536), (501, 401)])
def test_sample_has_no_false_positives(runway_scene, size):
    image, ground_truth = runway_scene
    assert len(Detector(BUILTIN_CONFIG).detect_in_image(cv2.resize(image, size))) == len(ground_truth)


@pytest.mark.parametrize("shape", [(1, 1, 3), (3, 4000, 3), (1080, 1920, 3)])
def test_uniform_image_has_no_detections(shape):
    assert Detector(BUILTIN_CONFIG).detect_in_image(np.full(shape, 120, np.uint8)) == []


def test_detects_people_occluded_by_smoke(data, cpu_fuser):
    thermal_video = cv2.VideoCapture(str(data / "video/0117_1620/thermal.mp4"))
    visible_video = cv2.VideoCapture(str(data / "video/0117_1620/visible.mp4"))
    pairs = iter(lambda: (thermal_video.read()[1], visible_video.read()[1]), None)
    detector = Detector(BUILTIN_CONFIG)
    for thermal_bgr, visible in islice(pairs, 300, 590, 20):
        thermal = thermal_bgr[..., 0]
        size = get_image_size(thermal)
        fused = cpu_fuser.fuse_images(thermal, visible, Alignment(np.eye(3), (size, size)))
        assert any(detection.label == "person" for detection in detector.detect_in_image(fused))


def test_average_precision_on_msrs_is_highest_for_fused_view(data, capsys):
    assert main(["accuracy", str(data / "eval/msrs"), "--method", "lite", "--json"]) == 0
    rows = map(json.loads, capsys.readouterr().out.splitlines())
    scores = {row["view"]: row["metrics"]["person and car"] for row in rows}
    assert scores["fused"] >= 0.70
    assert scores["fused"] > max(scores["visible"], scores["thermal"])


def test_detects_people_and_cars_from_the_air(data, capsys):
    assert main(["accuracy", str(data / "eval/hit_uav"), "--json"]) == 0
    metrics = json.loads(capsys.readouterr().out)["metrics"]
    assert metrics["person"] >= 0.7
    assert metrics["car"] >= 0.8


def test_empty_runway_has_no_detections_at_any_size(sample_simulator, cpu_fuser, monkeypatch):
    monkeypatch.setattr(SceneObjects, "list_actors", lambda *_: [])
    detector = Detector(DetectionConfig(device="cpu"))
    for time_s in (1, 3, 3.9):
        thermal, visible = sample_simulator.render_thermal(time_s), sample_simulator.render_visible(time_s)
        homography = sample_simulator.compute_ground_truth(time_s).homography
        alignment = Alignment(homography, (get_image_size(thermal), get_image_size(visible)))
        fused = cpu_fuser.fuse_images(thermal, visible, alignment)
        assert detector.detect_in_image(fused, cpu_fuser.align_thermal(thermal, alignment)) == []
        for size in ((720, 576), (1920, 1536)):
            assert detector.detect_in_image(cv2.resize(fused, size)) == []

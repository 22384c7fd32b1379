"""`efvs train detector`, `efvs accuracy` and `efvs export detector`, on a user's own data."""

import json

import cv2
import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import efvs_fusion
from efvs_fusion.cli.main import main
from efvs_fusion.config import Config
from efvs_fusion.detection.boxes import compute_iou, stack_boxes
from efvs_fusion.geometry.homography import transform_points
from efvs_fusion.models.detector import DetectorNetwork
from efvs_fusion.models.detector_spec import VERSION_1_SPEC
from efvs_fusion.simulation.search_scene import render_search_scene
from efvs_fusion.training.datasets.detection import load_detection_dataset


def test_thermal_only_coco_set_trains_and_scores_own_classes(tmp_path, capsys):
    (tmp_path / "data/thermal").mkdir(parents=True)
    scene = render_search_scene(seed=0)
    cv2.imwrite(str(tmp_path / "data/thermal/a.png"), scene.thermal)
    coco = {
        "images": [{"id": 1, "file_name": "a.png", "width": 512, "height": 512}],
        "categories": [{"id": 1, "name": "deer"}, {"id": 2, "name": "person"}],
        "annotations": [
            {"image_id": 1, "category_id": 2, "bbox": [x0, y0, x1 - x0, y1 - y0]}
            for _, (x0, y0, x1, y1) in scene.objects
        ],
    }
    (tmp_path / "data/labels.json").write_text(json.dumps(coco))

    options = ["--fine-tune", "--steps", "2", "--flights", "0", "--device", "cpu"]
    assert main(["train", "detector", str(tmp_path / "data"), *options, "-o", str(tmp_path / "tuned")]) == 0
    capsys.readouterr()
    assert main(["accuracy", str(tmp_path / "data"), str(tmp_path / "tuned"), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["view"] == "thermal"
    assert result["metrics"]["deer"] is None
    assert result["metrics"]["person"] > 0.5  # The class has moved to another index, and kept its weights.


def test_align_maps_thermal_labels_into_the_visible_geometry(sample, tmp_path):
    for camera in ("thermal", "visible"):
        (tmp_path / camera).mkdir()
        cv2.imwrite(str(tmp_path / camera / "a.png"), getattr(sample, camera)[-1].image)
    (tmp_path / "boxes/thermal").mkdir(parents=True)
    (tmp_path / "boxes/thermal/a.txt").write_text("2 0.4 0.6 0.1 0.1")

    dataset = load_detection_dataset(tmp_path, 0, Config(), torch.device("cpu"), align=True, topics={})

    ((scene,),) = dataset.scene_sets
    assert scene.thermal.shape == scene.visible.shape == (512, 640)  # Thermal covers the whole visible view.
    visible_center = transform_points(
        sample.homographies[sample.visible[-1].stamp_ns], np.array([[128, 153.6]])
    )
    center = np.reshape(scene.objects[0].box, (2, 2)).mean(0)
    assert center == pytest.approx(visible_center[0] * 640 / 720, abs=4)


def test_version_1_weights_load_with_their_own_architecture(tmp_path):
    tensors = DetectorNetwork(VERSION_1_SPEC).state_dict()
    assert tensors["backbone.0.0.0.weight"].shape == (32, 1, 3, 3)
    tensors["heads.2.2.weight"].zero_()
    tensors["heads.2.2.bias"].copy_(
        torch.tensor([0, 0, np.log(0.25), np.log(0.25), -9, -9, 9])
    )  # A car in each coarsest cell.
    save_file(tensors, tmp_path / "detector.safetensors", {"run": "{}"})
    image = np.zeros((480, 640), np.uint8)

    assert (
        main(
            [
                "export",
                "detector",
                "--weights",
                str(tmp_path),
                "--size",
                "640x480",
                "-o",
                str(tmp_path / "onnx"),
            ]
        )
        == 0
    )
    for model in (tmp_path, tmp_path / "onnx/detector.onnx"):
        first = efvs_fusion.detect(image, model=model)[0]
        assert (first.label, first.box) == ("car", pytest.approx((0, 0, 32, 32), abs=0.01))


def test_export_detects_what_the_builtin_detector_does(sample, tmp_path):
    assert main(["export", "detector", "-o", str(tmp_path)]) == 0
    fused = efvs_fusion.fuse(sample.thermal[-1].image, sample.visible[-1].image)
    for image, min_iou in ((fused, 0.99), (fused[100:], 0.7)):  # The second is padded to the export's size.
        expected = efvs_fusion.detect(image)
        detections = efvs_fusion.detect(image, model=tmp_path / "detector.onnx")
        assert len(detections) == len(expected) > 2
        assert compute_iou(stack_boxes(expected), stack_boxes(detections)).max(1).min() > min_iou

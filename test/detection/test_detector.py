import json

import cv2
import pytest
from support.detection import BUILTIN_CONFIG, list_false_negatives

from efvs_fusion.cli.main import main
from efvs_fusion.config import DetectionConfig
from efvs_fusion.detection.detector import Detector
from efvs_fusion.errors import InputError
from efvs_fusion.sensors.types import Frame


def test_reconfiguring_classes_and_min_score_preserves_track_ids(runway_scene):
    image, ground_truth = runway_scene
    detector = Detector(BUILTIN_CONFIG)
    assert detector.detect_objects(Frame(0, image)) == []  # Not yet confirmed.
    all_detections = detector.detect_objects(Frame(0, image))
    assert not list_false_negatives(all_detections, ground_truth)

    detector.config = BUILTIN_CONFIG.model_copy(update={"classes": " Car, bicycle"})
    cars = [detection for detection in all_detections if detection.label == "car"]
    assert detector.detect_objects(Frame(1, image)) == cars

    detector.config = BUILTIN_CONFIG.model_copy(update={"min_score": all_detections[1].score})
    assert detector.detect_objects(Frame(2, image)) == all_detections[:2]


def test_unknown_class_is_rejected_with_suggestion():
    with pytest.raises(InputError, match="'cars'; did you mean 'car'"):
        Detector(BUILTIN_CONFIG).validate_classes(
            BUILTIN_CONFIG.model_copy(update={"classes": "person,cars"})
        )
    with pytest.raises(InputError, match=r"'people'.*person, bicycle, car"):
        Detector(BUILTIN_CONFIG.model_copy(update={"classes": "people"}))


@pytest.mark.parametrize(
    ("file_name", "message"), [("a.onnx", "not an ONNX model"), ("a.pt", "export a YOLO")]
)
def test_unsupported_model_file_is_rejected(tmp_path, file_name, message):
    (tmp_path / file_name).write_text("words")
    with pytest.raises(InputError, match=message):
        Detector(DetectionConfig(model=str(tmp_path / file_name)))


def test_detect_command_prints_public_json_keys(runway_scene, tmp_path, capsys):
    image, _ = runway_scene
    cv2.imwrite(str(tmp_path / "late.png"), image)
    assert main(["detect", str(tmp_path), "--json", "--model", "builtin", "--min-score", "0.35"]) == 0
    record = json.loads(capsys.readouterr().out)
    assert record["name"] == "late"
    assert [list(detection) for detection in record["detections"]] == [["label", "score", "box"]] * 5

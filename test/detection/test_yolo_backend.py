import warnings

import cv2
import numpy as np
import onnx
import pytest
import torch

from efvs_fusion.config import DetectionConfig
from efvs_fusion.detection.detector import Detector
from efvs_fusion.errors import InputError

CLASS_NAMES = {0: "red", 1: "blue"}


class FakeYolo(torch.nn.Module):
    """Scores red in one region of its 64x64 input and blue in another, in one of YOLO's output layouts.

    The red region has a second, weaker box, for NMS to suppress.
    """

    def __init__(self, layout):
        super().__init__()
        self.layout = layout

    def forward(self, images):
        red = images[0, 0, 20:28, 8:16].mean()
        blue = images[0, 2, 32:40, 40:56].mean()
        box_scores = torch.stack([red, 0.9 * red, blue])[:, None]
        class_ids = torch.tensor([0, 0, 1])
        class_scores = box_scores * torch.eye(2)[class_ids]
        boxes_cxcywh = torch.tensor([[12.0, 24, 8, 8], [13, 24, 8, 8], [48, 36, 16, 8]])
        boxes_xyxy = torch.tensor([[8.0, 20, 16, 28], [9, 20, 17, 28], [40, 32, 56, 40]])
        outputs_by_layout = {
            "v5": torch.cat([boxes_cxcywh, torch.full((3, 1), 0.8), class_scores], 1),
            "v8": torch.cat([boxes_cxcywh, 0.8 * class_scores], 1).T,
            "end_to_end": torch.cat([boxes_xyxy, 0.8 * box_scores, class_ids[:, None].float()], 1),
            "rtdetr": torch.cat([boxes_cxcywh / 64, 0.8 * box_scores, class_ids[:, None].float()], 1),
            "rtdetr_scores": torch.cat([boxes_cxcywh / 64, 0.8 * class_scores], 1),
            "v8_logits": torch.cat([boxes_cxcywh, class_scores - 5], 1).T,
            "v8_normalized": torch.cat([boxes_cxcywh / 64, class_scores], 1).T,
        }
        return outputs_by_layout[self.layout][None]


def export_fake_yolo(path, layout, dynamic=False, **metadata):
    """Write the model as ONNX with this metadata, and return a configuration that loads it."""
    dynamic_axes = {"images": {0: "batch", 2: "height", 3: "width"}} if dynamic else None
    example_inputs = (torch.zeros(1, 3, 64, 64),)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            FakeYolo(layout),
            example_inputs,
            path,
            input_names=["images"],
            dynamic_axes=dynamic_axes,
            dynamo=False,
        )
    model = onnx.load(path)
    onnx.helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    onnx.save(model, path)
    return DetectionConfig(model=str(path), min_score=0.5)


@pytest.mark.parametrize(
    ("layout", "export_options"),
    [
        ("v5", {"stride": 32}),
        ("v8", {"task": "detect"}),
        ("v8", {"task": "detect", "imgsz": [64, 64], "dynamic": True}),
        ("end_to_end", {"task": "detect"}),
    ],
)
def test_boxes_are_in_image_pixels(tmp_path, layout, export_options):
    image = np.zeros((320, 640, 3), np.uint8)  # Letterboxed at a scale of 0.1, with 16 rows on each side.
    image[40:120, 80:160, 2] = 255
    image[160:240, 400:560, 0] = 255
    config = export_fake_yolo(tmp_path / "yolo.onnx", layout, names=CLASS_NAMES, **export_options)

    detections = Detector(config).detect_in_image(image)

    boxes_by_label = {detection.label: detection.box for detection in detections}
    assert boxes_by_label == {"red": (80, 40, 160, 120), "blue": (400, 160, 560, 240)}
    assert [detection.score for detection in detections] == pytest.approx([0.8, 0.8])


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ({}, "no class `names`"),
        ({"names": "print(1)"}, "no class `names`"),
        ({"names": list("abcde")}, "no YOLO layout for 5 classes"),
        ({"names": CLASS_NAMES, "task": "pose"}, "a pose model"),
    ],
)
def test_unsupported_onnx_model_is_rejected(tmp_path, metadata, message):
    with pytest.raises(InputError, match=message):
        Detector(export_fake_yolo(tmp_path / "other.onnx", "v8", **metadata))


@pytest.mark.parametrize("layout", ["rtdetr", "rtdetr_scores"])
def test_rtdetr_input_is_stretched_and_boxes_are_normalized(tmp_path, layout):
    image = np.zeros((320, 640, 3), np.uint8)
    image[100:140, 80:160, 2] = 255
    metadata = {"names": CLASS_NAMES, "task": "detect", "head": "RTDETRDecoder"}
    (detection,) = Detector(export_fake_yolo(tmp_path / "a.onnx", layout, **metadata)).detect_in_image(image)
    assert (detection.label, detection.box) == ("red", (80, 100, 160, 140))


def test_rtdetr_export_gives_its_known_box(data):
    directory = data / "cases/rtdetr_export"
    detector = Detector(DetectionConfig(model=str(directory / "rtdetr_layout.onnx")))
    (detection,) = detector.detect_in_image(cv2.imread(str(directory / "picture.jpg")))
    assert (*detection.box, detection.score) == pytest.approx((160, 163, 262, 470, 0.95), rel=0.005)


@pytest.mark.parametrize("layout", ["rtdetr", "v8_logits", "v8_normalized"])
def test_output_that_contradicts_its_layout_is_rejected(tmp_path, layout):
    with pytest.raises(InputError, match="unknown layout"):
        Detector(export_fake_yolo(tmp_path / "a.onnx", layout, names=CLASS_NAMES, task="detect"))

"""The detector back end for a YOLO or RT-DETR model, as Ultralytics' tools export it to ONNX."""

import ast
from enum import Enum, auto

import cv2
import numpy as np

from efvs_fusion.detection.boxes import Detection, apply_nms, convert_cxcywh_to_xyxy
from efvs_fusion.detection.onnx_model import OnnxModel
from efvs_fusion.errors import InputError
from efvs_fusion.geometry.homography import get_image_size
from efvs_fusion.sensors.encodings import compute_luminance

DEFAULT_IMGSZ = "[640, 640]"  # For a model with a dynamic input size and no `imgsz` metadata.
LETTERBOX_COLOR = (114, 114, 114)  # As in YOLO's training.
MAX_NORMALIZED_COORDINATE = 2  # Boxes that all lie within this are in fractions, not in pixels.
SCORE_TOLERANCE = 1e-3
CLASS_ID_TOLERANCE = 1e-6


class OutputLayout(Enum):
    YOLO_V8 = auto()  # Each column is cxcywh, then the class scores. YOLO11 too.
    YOLO_V5 = auto()  # Each row is cxcywh, the objectness, then the class scores.
    END_TO_END = auto()  # Each row is xyxy, the score and the class ID: YOLOv10, YOLO26 and nms=True.
    RTDETR = auto()  # Each row is cxcywh in fractions, the score and the class ID.
    RTDETR_SCORES = auto()  # Each row is cxcywh in fractions, then the class scores: older exports.


RTDETR_LAYOUTS = (OutputLayout.RTDETR, OutputLayout.RTDETR_SCORES)


class YoloBackend:
    def __init__(self, model: OnnxModel) -> None:
        self._model = model
        output = model.compile_for_image([1, 3, *_parse_image_size(model.metadata)])
        task = model.metadata.get("task", "detect")
        if task != "detect":
            raise InputError(f"a {task} model is not supported; export a detect model")
        self.labels = _parse_labels(model.metadata)
        self._input_size = np.array(model.input_size)

        # Reject an unknown output layout at load time, and not on the first frame.
        self._layout = _identify_layout(output, len(self.labels), model.metadata)
        self._decode_output(output)

    def detect_objects(
        self,
        image: np.ndarray,
        min_score: float,
        standalone: bool = False,
        aligned_thermal: np.ndarray | None = None,
    ) -> list[Detection]:
        image_size = get_image_size(image)
        if self._layout in RTDETR_LAYOUTS:  # It is trained on stretched images.
            scaled_size = self._input_size
        else:
            scaled_size = self._model.compute_fitted_size(image_size)
        padding = self._input_size - scaled_size
        left, top = padding // 2
        right, bottom = (padding + 1) // 2

        if self._model.input_channel_count == 1:
            image = compute_luminance(image)
        scaled = cv2.resize(image, scaled_size.tolist())
        letterboxed = cv2.copyMakeBorder(
            scaled, top, bottom, left, right, cv2.BORDER_CONSTANT, value=LETTERBOX_COLOR
        )
        output = self._model.run_inference(cv2.dnn.blobFromImage(letterboxed, 1 / 255, swapRB=True))

        input_boxes, scores = self._decode_output(output)
        boxes = (input_boxes - (left, top, left, top)) * np.tile(image_size / scaled_size, 2)
        return apply_nms(boxes, scores, self.labels, min_score, image_size)

    def _decode_output(self, output: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return (N, 4) xyxy boxes in input pixels, and (N, classes) scores.

        Raises InputError if the values contradict the layout, which would look like an empty scene.
        """
        layout = self._layout
        rows = output[0].T if layout is OutputLayout.YOLO_V8 else output[0]
        boxes, scores = rows[:, :4], rows[:, 4:]
        if layout in (OutputLayout.END_TO_END, OutputLayout.RTDETR):
            scores = rows[:, 4:5]
        error_prefix = f"the output of shape {output.shape} has an unknown layout"
        if not (abs(scores - 0.5) <= 0.5 + SCORE_TOLERANCE).all():
            raise InputError(f"{error_prefix}: its scores are not all from 0 to 1")
        max_coordinate = abs(boxes).max(initial=0)
        if max_coordinate and (max_coordinate <= MAX_NORMALIZED_COORDINATE) != (layout in RTDETR_LAYOUTS):
            raise InputError(f"{error_prefix}: its box coordinates go up to {max_coordinate:.3g}")

        if layout is OutputLayout.YOLO_V5:
            scores = scores[:, :1] * scores[:, 1:]
        elif layout in (OutputLayout.END_TO_END, OutputLayout.RTDETR):
            is_predicted_class = abs(rows[:, 5:] - np.arange(len(self.labels))) <= CLASS_ID_TOLERANCE
            if (~is_predicted_class.any(1) & (scores[:, 0] > 0)).any():
                raise InputError(f"{error_prefix}: its last column is not a class ID")
            scores = np.where(is_predicted_class, scores, -1)
        if layout in RTDETR_LAYOUTS:
            boxes = boxes * np.tile(self._input_size, 2)
        return boxes if layout is OutputLayout.END_TO_END else convert_cxcywh_to_xyxy(boxes), scores


def _identify_layout(output: np.ndarray, class_count: int, metadata: dict[str, str]) -> OutputLayout:
    if output.ndim == 3:
        _, row_count, column_count = output.shape
        description = f"{metadata.get('head', '')} {metadata.get('description', '')}"
        is_rtdetr = "rtdetr" in description.lower().replace("-", "")
        # With two classes, six columns fit both of RT-DETR's layouts.
        has_class_ids = column_count == 6 and np.allclose(
            output[..., 5], output[..., 5].round(), 0, CLASS_ID_TOLERANCE
        )
        if row_count == 4 + class_count and not is_rtdetr:
            return OutputLayout.YOLO_V8
        if has_class_ids and "task" in metadata:
            return OutputLayout.RTDETR if is_rtdetr else OutputLayout.END_TO_END
        if column_count == 4 + class_count and "task" in metadata:
            return OutputLayout.RTDETR_SCORES
        if column_count == 5 + class_count:
            return OutputLayout.YOLO_V5
    raise InputError(
        f"the output shape {output.shape} matches no YOLO layout for {class_count} classes, nor RT-DETR's"
    )


def _parse_image_size(metadata: dict[str, str]) -> list[int]:
    try:
        return [int(side) for side in ast.literal_eval(metadata.get("imgsz", DEFAULT_IMGSZ))]
    except (ValueError, SyntaxError, TypeError):
        raise InputError("the metadata's `imgsz` is not a list of the height and the width") from None


def _parse_labels(metadata: dict[str, str]) -> list[str]:
    try:
        names = ast.literal_eval(metadata["names"])
        if not isinstance(names, dict | list) or not names:
            raise ValueError
        return [str(names[class_id]) for class_id in range(len(names))]
    except (KeyError, ValueError, SyntaxError):
        raise InputError("the metadata has no class `names` in the format of YOLO's exporters") from None

"""The detector back end for any Hugging Face object detection model, given by hub name or directory."""

import cv2
import numpy as np
import torch

from efvs_fusion.config import DetectionConfig
from efvs_fusion.detection.boxes import Detection
from efvs_fusion.geometry.homography import get_image_size
from efvs_fusion.inference.device import select_device, select_dtype
from efvs_fusion.models.loading import load_hub_model

MIN_SHORT_SIDE_PX = 320
MAX_LONG_SIDE_PX = 800
UNUSED_LABEL = "N/A"  # Marks the gaps in COCO's class numbering.


class HuggingFaceBackend:
    def __init__(self, config: DetectionConfig) -> None:
        self._device = select_device(config.device)
        model = load_hub_model("AutoModelForObjectDetection", config.model)
        self._processor = load_hub_model("AutoImageProcessor", config.model)
        self._model = model.eval().to(self._device, select_dtype(model, self._device))
        self.labels = [label for label in model.config.id2label.values() if label != UNUSED_LABEL]

    @torch.inference_mode()
    def detect_objects(
        self,
        image: np.ndarray,
        min_score: float,
        standalone: bool = False,
        aligned_thermal: np.ndarray | None = None,
    ) -> list[Detection]:
        width, height = get_image_size(image)
        # DETR models accept any size. By default they would spend most of their time on upscaled pixels.
        resize_options = {}
        if "shortest_edge" in dict(self._processor.size):
            short_side_px = max(min(width, height), MIN_SHORT_SIDE_PX)
            resize_options["size"] = {"shortest_edge": short_side_px, "longest_edge": MAX_LONG_SIDE_PX}
        rgb_image = cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
        inputs = self._processor(rgb_image, return_tensors="pt", **resize_options)
        outputs = self._model(**inputs.to(self._device, dtype=self._model.dtype))

        (result,) = self._processor.post_process_object_detection(outputs, min_score, [(height, width)])
        labels = [self._model.config.id2label[class_id] for class_id in result["labels"].tolist()]
        scores = result["scores"].tolist()
        boxes = result["boxes"].float().cpu().numpy().clip(0, [width, height, width, height]).tolist()
        return [
            Detection(label, score, tuple(box))
            for label, score, box in zip(labels, scores, boxes, strict=True)
        ]

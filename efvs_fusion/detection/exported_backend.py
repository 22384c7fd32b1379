"""The detector back end for the ONNX file that `efvs export detector` writes."""

import cv2
import numpy as np

from efvs_fusion.detection.boxes import Detection
from efvs_fusion.detection.builtin_backend import decode_detections
from efvs_fusion.detection.network_input import make_network_inputs
from efvs_fusion.detection.onnx_model import OnnxModel
from efvs_fusion.errors import InputError
from efvs_fusion.geometry.homography import get_image_size
from efvs_fusion.models.detector_spec import DetectorSpec, make_anchor_grid

INPUT_NAMES = ["luminance", "thermal"]
DEFAULT_INPUT_SHAPE = [1, 1, 512, 640]


class ExportedBackend:
    """The export has one input size. An image of another aspect ratio is padded, not stretched."""

    def __init__(self, model: OnnxModel) -> None:
        try:
            self._spec = DetectorSpec.from_metadata(model.metadata)
        except ValueError:
            raise InputError("the `detector` metadata is invalid, or from a newer release") from None
        self.labels = list(self._spec.class_names)
        self._model = model
        output_shape = model.compile_for_image(DEFAULT_INPUT_SHAPE).shape
        width, height = self._input_size = model.input_size
        expected_shape = (1, len(make_anchor_grid(height, width, self._spec.strides)), 4 + len(self.labels))
        if output_shape != expected_shape:
            raise InputError(f"the output shape is {output_shape}, but the metadata implies {expected_shape}")

    def detect_objects(
        self,
        image: np.ndarray,
        min_score: float,
        standalone: bool = False,
        aligned_thermal: np.ndarray | None = None,
    ) -> list[Detection]:
        image_size = get_image_size(image)
        # A small mismatch is only the export's rounding of its size to the stride.
        padding = np.subtract(self._input_size, self._model.compute_fitted_size(image_size))
        right, bottom = np.where(padding < self._spec.strides[-1], 0, padding).tolist()
        content_size = (self._input_size[0] - right, self._input_size[1] - bottom)
        blobs = [
            cv2.dnn.blobFromImage(
                np.pad(plane, ((0, bottom), (0, right)), constant_values=plane.mean()), 1 / 255
            )
            for plane in make_network_inputs(image, aligned_thermal, content_size)
        ]
        outputs = self._model.run_inference(*blobs[: len(self._model.input_names)])[0]
        return decode_detections(outputs, self._spec, self._input_size, image_size, min_score, content_size)


def is_detector_export(model: OnnxModel) -> bool:
    return model.input_names in (INPUT_NAMES[:1], INPUT_NAMES)

"""The built-in detector back end: people, bicycles and cars, in real time on one CPU core."""

import numpy as np
from scipy.special import expit, logit

from efvs_fusion.config import DetectionConfig
from efvs_fusion.detection.boxes import Detection, apply_box_voting, apply_nms, convert_cxcywh_to_xyxy
from efvs_fusion.detection.network_input import make_network_inputs, select_input_size
from efvs_fusion.geometry.homography import Size, get_image_size
from efvs_fusion.inference.engine import load_engine
from efvs_fusion.models.detector_spec import WEIGHTS_NAME, DetectorSpec, decode_boxes, make_anchor_grid
from efvs_fusion.models.network_id import NetworkId, read_metadata

MIN_VOTING_SCORE = 0.05


class BuiltinBackend:
    def __init__(self, config: DetectionConfig, weights_directory: str = "", live: bool = False) -> None:
        self._spec = read_metadata(WEIGHTS_NAME, weights_directory, DetectorSpec.from_metadata)
        self._engine = load_engine(NetworkId(WEIGHTS_NAME, weights_directory), config, live)
        self.labels = list(self._spec.class_names)

    @property
    def is_compiling(self) -> bool:
        return self._engine.is_compiling

    def detect_objects(
        self,
        image: np.ndarray,
        min_score: float,
        standalone: bool = False,
        aligned_thermal: np.ndarray | None = None,
    ) -> list[Detection]:
        if not self._spec.has_thermal_input:
            aligned_thermal = None
        input_size = select_input_size(image, aligned_thermal)
        inputs = make_network_inputs(image, aligned_thermal, input_size)
        run_network = self._engine.run_once if standalone else self._engine.run_inference
        outputs = run_network(*inputs)
        return decode_detections(outputs, self._spec, input_size, get_image_size(image), min_score)


def decode_detections(
    outputs: np.ndarray,
    spec: DetectorSpec,
    input_size: Size,
    image_size: Size,
    min_score: float,
    content_size: Size | None = None,
) -> list[Detection]:
    """Return the detections in the network's (cells, 4 + classes) output, in pixels of `image_size`.

    If the input is padded, the image fills `content_size` at its top left.
    """
    input_width, input_height = input_size
    cell_indices = np.unique(np.nonzero(outputs[:, 4:] >= logit(min(min_score, MIN_VOTING_SCORE)))[0])
    anchors = make_anchor_grid(input_height, input_width, spec.strides)[cell_indices]
    outputs = outputs[cell_indices]
    input_boxes = convert_cxcywh_to_xyxy(np.hstack(decode_boxes(outputs, anchors)))
    boxes = input_boxes * np.tile(np.divide(image_size, content_size or input_size), 2)
    scores = expit(outputs[:, 4:])
    labels = list(spec.class_names)
    detections = apply_nms(boxes, scores, labels, min_score, image_size)
    return apply_box_voting(detections, boxes.clip(0, np.tile(image_size, 2)), scores, labels)

"""The detection stage: selects a back end, tracks the objects and filters by class."""

from pathlib import Path
from typing import Protocol

import numpy as np

from efvs_fusion.config import DetectionConfig
from efvs_fusion.detection.boxes import Detection
from efvs_fusion.detection.builtin_backend import BuiltinBackend
from efvs_fusion.detection.exported_backend import ExportedBackend, is_detector_export
from efvs_fusion.detection.object_tracker import WEAK_SCORE_RATIO, ObjectTracker
from efvs_fusion.detection.onnx_model import OnnxModel
from efvs_fusion.detection.yolo_backend import YoloBackend
from efvs_fusion.errors import InputError, validate_names
from efvs_fusion.models.detector_spec import WEIGHTS_NAME
from efvs_fusion.sensors.types import Frame
from efvs_fusion.utils.files import prefix_errors
from efvs_fusion.utils.torch_import import import_torch_concurrently


class DetectorBackend(Protocol):
    labels: list[str]  # The class names that the model can report.

    def detect_objects(
        self,
        image: np.ndarray,
        min_score: float,
        standalone: bool = False,
        aligned_thermal: np.ndarray | None = None,
    ) -> list[Detection]:
        """Return the objects in a (H, W, 3) BGR image, with boxes in its pixels and without track IDs.

        A `standalone` image is not part of a sequence, so compiling for its size may not pay off.
        `aligned_thermal` is (h, w) uint8: the same view at the thermal resolution, and 0 where it has no
        data. A back end may ignore it.
        """


class Detector:
    """`config` may be replaced between frames, by one that has passed `validate_classes`."""

    def __init__(self, config: DetectionConfig, live: bool = False) -> None:
        self.config = config
        self._backend = _load_backend(config, live)
        self._tracker = ObjectTracker()
        self.validate_classes(config)

    @property
    def labels(self) -> list[str]:
        return self._backend.labels

    @property
    def is_compiling(self) -> bool:
        return isinstance(self._backend, BuiltinBackend) and self._backend.is_compiling

    def validate_classes(self, config: DetectionConfig) -> None:
        """Raise InputError for a class that the model lacks, which would look like an empty scene."""
        try:
            validate_names(_parse_class_names(config), [label.lower() for label in self.labels], "class")
        except InputError as error:
            raise InputError(f"classes: {error} (the model has {', '.join(self.labels)})") from None

    def detect_objects(self, frame: Frame, aligned_thermal: np.ndarray | None = None) -> list[Detection]:
        """Return the confirmed objects in the next BGR frame of a sequence, with track IDs."""
        config = self.config  # Another thread may replace it during inference.
        min_weak_score = WEAK_SCORE_RATIO * config.min_score
        detections = self._backend.detect_objects(frame.image, min_weak_score, False, aligned_thermal)
        return _filter_by_class(self._tracker.update_tracks(frame, detections, config.min_score), config)

    def detect_in_image(
        self, image: np.ndarray, aligned_thermal: np.ndarray | None = None
    ) -> list[Detection]:
        """Return the objects in a standalone (H, W, 3) BGR image, without track IDs."""
        detections = self._backend.detect_objects(image, self.config.min_score, True, aligned_thermal)
        return _filter_by_class(detections, self.config)


def _load_backend(config: DetectionConfig, live: bool) -> DetectorBackend:
    if not config.model:
        raise InputError("model: the value is empty; use builtin for the built-in detector")
    if config.model == "builtin":
        return BuiltinBackend(config, live=live)

    path = Path(config.model).expanduser()
    if path.suffix.lower() == ".onnx":
        with prefix_errors(config.model):
            model = OnnxModel(path, config.threads)
            return ExportedBackend(model) if is_detector_export(model) else YoloBackend(model)
    if (path / f"{WEIGHTS_NAME}.safetensors").is_file():
        return BuiltinBackend(config, config.model, live)
    if path.is_file() or path.suffix in (".pt", ".pth"):
        raise InputError(f"model: {path} is neither a directory nor an .onnx file; export a YOLO .pt to ONNX")
    if live:
        import_torch_concurrently()  # It takes seconds, which the display must not wait for.
    from efvs_fusion.detection.huggingface_backend import HuggingFaceBackend

    return HuggingFaceBackend(config)


def _parse_class_names(config: DetectionConfig) -> list[str]:
    return [name.strip().lower() for name in config.classes.split(",") if name.strip()]


def _filter_by_class(detections: list[Detection], config: DetectionConfig) -> list[Detection]:
    class_names = _parse_class_names(config)
    return [
        detection for detection in detections if not class_names or detection.label.lower() in class_names
    ]

"""Loads the detector in the background."""

import threading

from efvs_fusion.config import DetectionConfig
from efvs_fusion.detection.detector import Detector
from efvs_fusion.errors import InputError
from efvs_fusion.faults import Fault, FaultCode, Level
from efvs_fusion.ros.diagnostics import DetectorState, DiagnosticValues
from efvs_fusion.ros.exception_guard import describe_exception
from efvs_fusion.utils.worker import Worker


class DetectorLoader:
    """Provides the detector once it has loaded, and for as long as `classes` is valid for its model."""

    def __init__(self, config: DetectionConfig, worker: Worker) -> None:
        self._config = config
        self._worker = worker
        self._detector: Detector | None = None
        self._state = DetectorState.OFF
        self._error_message = ""
        self._lock = threading.Lock()
        if config.model:
            self._start_loading()

    @property
    def detector(self) -> Detector | None:
        return self._detector if self._state is DetectorState.READY else None

    def apply_config(self, config: DetectionConfig) -> None:
        """Raise InputError if `classes` changes to a label that the model lacks. Retry a failed load."""
        with self._lock:
            if self._detector and config.classes != self._config.classes:
                self._detector.validate_classes(config)
            self._config = config
            if self._detector:
                self._configure_detector(self._detector)
            elif self._state is DetectorState.FAILED:
                self._start_loading()

    def list_faults(self) -> list[Fault]:
        if self._state is DetectorState.LOADING:
            return [Fault(Level.WARN, FaultCode.MODEL_LOADING, "the detector is loading")]
        if self._state is DetectorState.FAILED:
            return [Fault(Level.ERROR, FaultCode.MODEL_LOAD_FAILED, self._error_message)]
        return []

    def get_diagnostic_values(self) -> DiagnosticValues:
        description = self._error_message if self._state is DetectorState.FAILED else self._state.value
        return {"detector": description, "compiling": bool(self._detector and self._detector.is_compiling)}

    def _start_loading(self) -> None:
        self._state = DetectorState.LOADING
        self._worker.submit(self._load_detector)

    def _load_detector(self) -> None:
        try:
            # Without `classes`, so that correcting it does not require loading the model again.
            detector = Detector(self._config.model_copy(update={"classes": ""}), live=True)
        except Exception as error:
            self._record_failure(error)
            return
        with self._lock:
            self._detector = detector
            self._configure_detector(detector)

    def _configure_detector(self, detector: Detector) -> None:
        try:
            detector.validate_classes(self._config)
        except InputError as error:
            self._record_failure(error)
            return
        detector.config = self._config
        self._state = DetectorState.READY

    def _record_failure(self, error: Exception) -> None:
        self._error_message = describe_exception(error)
        self._state = DetectorState.FAILED

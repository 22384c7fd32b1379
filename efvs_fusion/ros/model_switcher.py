"""Changes the fusion network while the node runs."""

import threading

from efvs_fusion.config import FusionConfig
from efvs_fusion.faults import Fault, FaultCode, Level
from efvs_fusion.fusion.fuser import Fuser
from efvs_fusion.fusion.model import FusionModel, resolve_method_name
from efvs_fusion.ros.exception_guard import describe_exception
from efvs_fusion.utils.worker import Worker


class ModelSwitcher:
    """Loads and compiles the network for `method` on `worker`, while the current one continues to fuse."""

    def __init__(self, fuser: Fuser, worker: Worker) -> None:
        self.pending_method: str | None = None  # Requested, but not yet in use.
        self._fuser = fuser
        self._worker = worker
        self._load_error: str | None = None
        self._lock = threading.Lock()

    def request_model(self, config: FusionConfig) -> None:
        """Supersede any earlier request."""
        name = resolve_method_name(config)
        with self._lock:
            self._load_error = None
            self.pending_method = None if name == self._fuser.model.name else name
        self._worker.submit(self._load_model, config)

    def list_faults(self) -> list[Fault]:
        with self._lock:
            prefix = f"still fusing with {self._fuser.model.name}"
            if self._load_error:
                return [Fault(Level.WARN, FaultCode.MODEL_LOAD_FAILED, f"{prefix}: {self._load_error}")]
            if self.pending_method:
                message = f"{prefix}: {self.pending_method} is pending"
                return [Fault(Level.WARN, FaultCode.MODEL_LOADING, message)]
        return []

    def _load_model(self, config: FusionConfig) -> None:
        name = resolve_method_name(config)
        if name != self.pending_method:
            return
        try:
            model = FusionModel(config, live=True)
            if input_size := self._fuser.model.input_size:
                model.compile_for_size(input_size, config.theta)
        except Exception as error:
            self._complete_request(name, self._fuser.model, describe_exception(error))
        else:
            self._complete_request(name, model)

    def _complete_request(self, name: str, model: FusionModel, load_error: str | None = None) -> None:
        with self._lock:
            if name == self.pending_method:  # Otherwise `method` has changed again during loading.
                self._fuser.model = model
                self._load_error = load_error
                self.pending_method = None

"""The CPU engine: OpenVINO, in bfloat16 where both the processor and the network support it."""

import sys
import threading
from functools import cache, cached_property, lru_cache
from importlib import import_module
from typing import Any

import cv2
import numpy as np

from efvs_fusion.utils.process import trim_heap

FLOAT32_PROPERTIES: dict[str, object] = {"INFERENCE_PRECISION_HINT": "f32"}
FLOAT32_METADATA_KEY = "needs_float32"  # Present in an export that is too inaccurate in bfloat16.
MAX_CACHED_SHAPES = 3

_CORE_LOCK = threading.Lock()


def get_openvino_core() -> Any:
    """Return the process's only `openvino.Core`.

    Each core installs its own signal stack and frees it on destruction. With two cores, that leaves a
    dangling stack, and the next signal crashes the process.
    """
    with _CORE_LOCK:
        return _create_core()


@cache
def _create_core() -> Any:
    modules: Any = sys.modules
    # A None entry makes the import of the telemetry package fail, and OpenVINO then sends no usage data.
    modules.setdefault("openvino_telemetry", None)
    return import_module("openvino").Core()


def make_cpu_properties(thread_count: int) -> dict[str, object]:
    """Return the compiler's settings. A `thread_count` of 0 is the process's default."""
    return {
        "INFERENCE_NUM_THREADS": thread_count or cv2.getNumThreads(),
        "ENABLE_CPU_PINNING": False,  # Pinned threads would contend with other nodes' for the same cores.
    }


class OpenVinoEngine:
    """An `InferenceEngine` for an ONNX model. Compiling takes a tenth of a second, so it simply blocks."""

    device_name = "cpu"
    is_compiling = False

    def __init__(self, onnx_model: bytes, thread_count: int) -> None:
        self._core = get_openvino_core()
        self._model = self._core.read_model(onnx_model)
        self._properties = make_cpu_properties(thread_count)
        if self._model.has_rt_info(["framework", FLOAT32_METADATA_KEY]):
            self._properties |= FLOAT32_PROPERTIES
        self._get_static_request = lru_cache(MAX_CACHED_SHAPES)(self._compile_for_shapes)

    def run_inference(self, *inputs: np.ndarray) -> np.ndarray:
        request = self._get_static_request(*(values.shape for values in inputs))
        return request.infer(list(inputs), share_inputs=True)[0]

    def run_once(self, *inputs: np.ndarray) -> np.ndarray:
        output = self._dynamic_model(list(inputs))[0]
        self._dynamic_model.release_memory()  # Or it keeps the activations of its largest input.
        return output

    def compile_for_inputs(self, *inputs: np.ndarray) -> None:
        self.run_inference(*inputs)

    @cached_property
    def _dynamic_model(self) -> Any:
        return self._core.compile_model(self._model, "CPU", self._properties)

    def _compile_for_shapes(self, *shapes: tuple[int, ...]) -> Any:
        model = self._model.clone()
        model.reshape(dict(enumerate(shapes)))
        request = self._core.compile_model(model, "CPU", self._properties).create_infer_request()
        trim_heap()
        return request

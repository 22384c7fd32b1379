"""The PyTorch engine: CUDA graphs on a GPU, and eager execution wherever nothing is compiled."""

import gc
import logging
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from efvs_fusion.config import NetworkConfig
from efvs_fusion.errors import get_first_line
from efvs_fusion.inference import cuda_graph
from efvs_fusion.inference.device import copy_to_device, select_device, select_dtype
from efvs_fusion.inference.openvino_engine import MAX_CACHED_SHAPES
from efvs_fusion.models.adapters import Uint8InputAdapter
from efvs_fusion.utils.process import trim_heap
from efvs_fusion.utils.worker import Worker

log = logging.getLogger(__name__)

InputShapes = tuple[tuple[int, ...], ...]


class TorchEngine:
    """An `InferenceEngine` that captures a graph for each input shape, if `config.accelerate` is set.

    A `live` engine captures in the background and runs eagerly in the meantime. Otherwise the first call
    blocks until the capture ends, so that the same input always gives the same output.
    """

    def __init__(self, module: nn.Module, config: NetworkConfig, live: bool = False) -> None:
        self._device = select_device(config.device)
        self.device_name = str(self._device)
        dtype = select_dtype(module, self._device)
        self._module = Uint8InputAdapter(module, dtype).eval().requires_grad_(False)
        self._module.to(self._device, dtype).to(memory_format=torch.channels_last)
        self._accelerate = config.accelerate
        self._live = live
        self._functions_by_shapes: dict[InputShapes, Callable[..., Tensor]] = {}
        self._compile_workers: set[Worker] = set()

    @property
    def is_compiling(self) -> bool:
        return bool(self._compile_workers)

    def run_inference(self, *inputs: np.ndarray) -> np.ndarray:
        shapes = _get_shapes(inputs)
        if self._accelerate and shapes not in self._functions_by_shapes:
            self._add_cache_entry(shapes)
            if self._live:
                self._compile_in_background(inputs)
            else:
                self.compile_for_inputs(*inputs)
        return _copy_to_host(self._functions_by_shapes.get(shapes, self._run_eagerly)(*inputs))

    def run_once(self, *inputs: np.ndarray) -> np.ndarray:
        return _copy_to_host(self._run_eagerly(*inputs))

    def compile_for_inputs(self, *inputs: np.ndarray) -> None:
        """A failure is logged, and not raised."""
        if not self._accelerate:
            return
        try:
            for graph in cuda_graph.capture_graphs(self._module, self._copy_to_device(inputs)):
                self._functions_by_shapes[_get_shapes(inputs)] = graph.run_inference
        except Exception as error:  # The compiler has its own exception types, and eager mode always works.
            _log_compile_failure(error)
        gc.collect()  # The compiler leaves reference cycles.
        trim_heap()

    @torch.inference_mode()
    def _run_eagerly(self, *inputs: np.ndarray) -> Tensor:
        return self._module(*self._copy_to_device(inputs))

    def _add_cache_entry(self, shapes: InputShapes) -> None:
        """Evict the oldest shapes, and run these eagerly until their graph replaces the entry."""
        newest_entries = list(self._functions_by_shapes.items())[1 - MAX_CACHED_SHAPES :]
        self._functions_by_shapes = dict(newest_entries) | {shapes: self._run_eagerly}

    def _compile_in_background(self, inputs: Sequence[np.ndarray]) -> None:
        # One worker for each compilation: a shared worker would drop a queued job and leave its shapes
        # uncompiled. Its thread inherits the caller's priority.
        worker = Worker("efvs compiler", _log_compile_failure, low_priority=False)

        def compile_and_stop_worker() -> None:
            try:
                self.compile_for_inputs(*inputs)
            finally:
                worker.stop()
                self._compile_workers.discard(worker)

        self._compile_workers.add(worker)
        worker.submit(compile_and_stop_worker)

    def _copy_to_device(self, inputs: Sequence[np.ndarray]) -> list[Tensor]:
        return [copy_to_device(values, self._device) for values in inputs]


def _copy_to_host(output: Tensor) -> np.ndarray:
    return output.float().cpu().numpy()


def _get_shapes(inputs: Sequence[np.ndarray]) -> InputShapes:
    return tuple(values.shape for values in inputs)


def _log_compile_failure(error: Exception) -> None:
    log.warning("compilation failed, so the network runs uncompiled: %s", get_first_line(error))

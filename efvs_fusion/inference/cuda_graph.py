"""Capturing a network as a CUDA graph, and feeding it from pinned memory."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec

import numpy as np
import torch
from torch import Tensor, nn

from efvs_fusion.inference.device import copy_to_device
from efvs_fusion.models.base import list_networks
from efvs_fusion.utils.process import shorten_switch_interval

WARM_UP_RUN_COUNT = 3
# TorchDynamo counts all networks and input shapes as one function, and by default compiles it only 8 times.
DYNAMO_CACHE_SIZE_LIMIT = 256

_CAPTURE_LOCK = threading.Lock()  # PyTorch allows one capture at a time in a process.


class CudaGraph:
    """A function captured for the shapes of `example_inputs`, which become its static input buffers."""

    @torch.no_grad()
    def __init__(self, function: Callable[..., Tensor], example_inputs: Sequence[Tensor]) -> None:
        self._device = example_inputs[0].device
        self._static_inputs = list(example_inputs)
        self._graph = torch.cuda.CUDAGraph()
        with _CAPTURE_LOCK, torch.cuda.device(self._device):
            stream = torch.cuda.Stream()
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                for _ in range(WARM_UP_RUN_COUNT):
                    function(*self._static_inputs)
            stream.synchronize()
            # Thread-local, because another thread continues eager inference during the capture.
            with torch.cuda.graph(self._graph, stream=stream, capture_error_mode="thread_local"):
                self._static_output = function(*self._static_inputs)
        self._function = function  # Keeps the buffers that the graph references alive.

    def run_inference(self, *inputs: np.ndarray) -> Tensor:
        """Replay the graph on `inputs`, and return a copy of its output on the device."""
        with torch.cuda.device(self._device):
            for values, static_input in zip(inputs, self._static_inputs, strict=True):
                static_input.copy_(copy_to_device(values, self._device))
            self._graph.replay()
            return self._static_output.clone()


def capture_graphs(module: nn.Module, example_inputs: Sequence[Tensor]) -> Iterator[CudaGraph]:
    """Yield successively faster graphs: of the eager kernels, and then of `torch.compile`'s fused kernels.

    Kernel fusion is slow, so it is applied only to a network with `benefits_from_compile`.
    """
    yield CudaGraph(module, example_inputs)
    if any(network.benefits_from_compile for network in list_networks(module)) and find_spec("triton"):
        with _compile_lazily(module) as compiled_module:
            yield CudaGraph(compiled_module, example_inputs)


@contextmanager
def _compile_lazily(module: nn.Module) -> Iterator[Callable[..., Tensor]]:
    """Yield `torch.compile(module)`. Its first call compiles it, and must be made inside the context."""
    # The compiler is Python code, so each eager operation on another thread waits for it to release the GIL.
    with shorten_switch_interval(), torch._dynamo.config.patch(cache_size_limit=DYNAMO_CACHE_SIZE_LIMIT):
        yield torch.compile(module, dynamic=False)

"""Inference on NumPy images, with the fastest engine that works on this machine.

Importing PyTorch costs a process 600 MB and seconds, so on a CPU only the export of a network needs it.
"""

import ctypes
import logging
from typing import Protocol

import numpy as np

from efvs_fusion.config import NetworkConfig
from efvs_fusion.errors import InputError, get_first_line
from efvs_fusion.inference.export_cache import load_exported_network
from efvs_fusion.inference.openvino_engine import OpenVinoEngine
from efvs_fusion.models.network_id import NetworkId
from efvs_fusion.utils.torch_import import import_torch_concurrently

log = logging.getLogger(__name__)


class InferenceEngine(Protocol):
    """Runs a network on one example, without a batch dimension. Images are (H, W) or (H, W, C) uint8."""

    @property
    def device_name(self) -> str:
        """`cpu`, `cuda` or `cuda:N`."""

    @property
    def is_compiling(self) -> bool:
        """Whether a faster version for recent input shapes is still being built in the background."""

    def run_inference(self, *inputs: np.ndarray) -> np.ndarray:
        """Return the float32 output. The first call with new shapes optimizes the network for them."""

    def run_once(self, *inputs: np.ndarray) -> np.ndarray:
        """Like `run_inference`, for input shapes that will not recur."""

    def compile_for_inputs(self, *inputs: np.ndarray) -> None:
        """Optimize for the shapes of `inputs` now, on the calling thread."""


def load_engine(network: NetworkId, config: NetworkConfig, live: bool = False) -> InferenceEngine:
    """Return an engine for `config.device`. A `live` one never stalls the process's other threads."""
    if not config.accelerate or _is_gpu_selected(config.device, live):
        return _load_torch_engine(network, config, live)
    try:
        return OpenVinoEngine(load_exported_network(network, in_subprocess=live), config.threads)
    except InputError:
        raise
    except Exception as error:  # The exporter and the compiler have their own exception types.
        engine = _load_torch_engine(network, config.model_copy(update={"accelerate": False}), live)
        log.warning("compilation failed, so %s runs uncompiled: %s", network.name, get_first_line(error))
        return engine


def _is_gpu_selected(device_name: str, live: bool) -> bool:
    if device_name != "auto":
        return device_name != "cpu"
    try:
        ctypes.CDLL("libcuda.so.1")  # Without NVIDIA's driver, PyTorch need not be asked.
    except OSError:
        return False
    if live:
        import_torch_concurrently()
    from efvs_fusion.inference.device import select_device

    return select_device(device_name).type == "cuda"


def _load_torch_engine(network: NetworkId, config: NetworkConfig, live: bool) -> InferenceEngine:
    if live:
        import_torch_concurrently()
    from efvs_fusion.inference.torch_engine import TorchEngine
    from efvs_fusion.models.registry import load_network

    return TorchEngine(load_network(network), config, live)

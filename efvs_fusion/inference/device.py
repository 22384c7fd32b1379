"""Selection of the device and the floating-point precision, and transfers to the device."""

import platform
import re
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from efvs_fusion.errors import InputError
from efvs_fusion.models.base import list_networks


def select_device(name: str) -> torch.device:
    """Resolve `auto`, `cpu`, `cuda` or `cuda:N` to an available device, or raise `InputError`."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda":
        gpu_count = torch.cuda.device_count()
        if (device.index or 0) >= gpu_count:
            raise InputError(f"device: '{name}' is not available; PyTorch detects {gpu_count} GPUs")
    return device


def describe_device(device: torch.device) -> str:
    """Return one line that names the GPU (if used), the CPU, the thread count and the PyTorch version."""
    cpu_names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cpu_name = cpu_names[0] if cpu_names else platform.machine()
    gpu_prefix = f"{torch.cuda.get_device_name(device)}, " if device.type == "cuda" else ""
    return f"{gpu_prefix}{cpu_name}, {torch.get_num_threads()} threads, PyTorch {torch.__version__}"


def copy_to_device(values: np.ndarray, device: torch.device) -> Tensor:
    """Return a copy of `values` on `device`. An array reaches a GPU asynchronously, through pinned memory."""
    dtype = getattr(torch, values.dtype.name)
    staging_buffer = torch.empty(values.shape, dtype=dtype, pin_memory=device.type == "cuda")
    staging_buffer.numpy()[...] = values
    return staging_buffer.to(device, non_blocking=True)


def select_dtype(module: nn.Module, device: torch.device) -> torch.dtype:
    """Return the dtype for PyTorch inference: float16 on a GPU if `module` supports it, otherwise float32."""
    if device.type == "cuda" and supports_dtype(module, torch.float16):
        return torch.float16
    return torch.float32


def supports_dtype(module: nn.Module, dtype: torch.dtype) -> bool:
    """Return False if `module` or any submodule lists `dtype` in its `unsupported_dtypes`."""
    return not any(dtype in network.unsupported_dtypes for network in list_networks(module))

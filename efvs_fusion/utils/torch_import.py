"""Imports PyTorch on a background thread without stalling or breaking the other threads."""

import ctypes
import gc
import os
import sys
from importlib.util import find_spec, module_from_spec
from pathlib import Path

# In the order and with the modes that `import torch` uses. Neither library calls into Python.
NATIVE_LIBRARY_MODES = {"libtorch_global_deps.so": os.RTLD_GLOBAL, "libtorch_cpu.so": os.RTLD_LOCAL}


def import_torch_concurrently() -> None:
    """Import `torch`, unless it is imported already or is not installed."""
    spec = None if "torch" in sys.modules else find_spec("torch")
    if spec is None or spec.loader is None or spec.origin is None:
        return
    _load_native_libraries(Path(spec.origin).parent / "lib")
    module = module_from_spec(spec)
    # SciPy reads `torch.Tensor` as soon as `torch` is in sys.modules. The import replaces this placeholder.
    vars(module)["Tensor"] = type("Tensor", (), {})
    sys.modules["torch"] = module
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules["torch"]
        raise
    gc.freeze()  # Otherwise each full collection traverses all of PyTorch, and delays a frame.


def _load_native_libraries(directory: Path) -> None:
    """Call dlopen through ctypes, which releases the GIL. `import` reports any library that fails."""
    dlopen = ctypes.CDLL(None).dlopen
    for name, mode in NATIVE_LIBRARY_MODES.items():
        dlopen(os.fsencode(directory / name), os.RTLD_NOW | mode)

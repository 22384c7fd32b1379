"""Compiling per-pixel loops."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba


def compile_kernel(function: Callable[..., None]) -> Any:
    """Compile a loop on its first call. It releases the GIL, and is cached on disk where that is writable."""
    compile_function = partial(numba.njit, nogil=True, fastmath=True, error_model="numpy")
    try:
        return compile_function(cache=True)(function)
    except RuntimeError:  # Neither the package's directory nor the home directory is writable.
        return compile_function()(function)

"""See through fog, smoke and darkness with a thermal and a visible camera."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from efvs_fusion.errors import InputError

if TYPE_CHECKING:
    from efvs_fusion.api import Pipeline, detect, fuse, register

__all__ = ["InputError", "Pipeline", "detect", "fuse", "register"]


def __getattr__(name: str) -> Any:
    """Import the API lazily: PyTorch takes seconds to import, and the launch file runs without it."""
    if name not in __all__:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(import_module("efvs_fusion.api"), name)

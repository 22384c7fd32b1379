"""What identifies a trained network, and where its weights are. This module does not import PyTorch."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from safetensors import SafetensorError, safe_open

from efvs_fusion.config import FusionConfig
from efvs_fusion.errors import InputError

log = logging.getLogger(__name__)

ValueT = TypeVar("ValueT")

SHIPPED_WEIGHTS_DIRECTORY = Path(__file__).parents[1] / "weights"


class NetworkId(NamedTuple):
    name: str  # One of NETWORK_NAMES.
    weights: str = ""  # A directory that `efvs train` wrote, or empty for the shipped weights.
    vit: str = FusionConfig().vit  # The pretrained backbone of `transformer_ae`.

    @classmethod
    def from_config(cls, name: str, config: FusionConfig) -> "NetworkId":
        return cls(name, config.weights, config.vit)


def read_metadata(name: str, directory: str, parse: Callable[[dict[str, str]], ValueT]) -> ValueT:
    """Return `parse` of a weight file's metadata. A ValueError from it marks the file as invalid."""
    with open_weight_file(name, directory, "numpy") as file:
        return parse(file.metadata() or {})


@contextmanager
def open_weight_file(name: str, directory: str, framework: str) -> Iterator[Any]:
    """Open a network's weight file. Errors from reading or applying it become an `InputError`."""
    path = find_weight_file(name, directory)
    try:
        with safe_open(path, framework) as file:
            yield file
    except (SafetensorError, RuntimeError, OSError, ValueError):
        raise InputError(f"{path}: not safetensors weights of the {name} network") from None


def find_weight_file(name: str, directory: str) -> Path:
    """Fall back to the shipped file: a node has one `weights` directory, which need not hold all networks."""
    weights_directory = Path(directory or SHIPPED_WEIGHTS_DIRECTORY).expanduser()
    if not any(weights_directory.glob("*.safetensors")):
        raise InputError(
            f"weights: {weights_directory} is not a directory of .safetensors files, as `efvs train` writes"
        )
    path = weights_directory / f"{name}.safetensors"
    if path.exists():
        return path
    log.info("%s contains no %s; using the shipped weights", weights_directory, path.name)
    return SHIPPED_WEIGHTS_DIRECTORY / path.name

"""Loading and saving weights. Only safetensors files are read, because a pickle can execute code."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from safetensors.torch import save
from torch import Tensor, nn

from efvs_fusion.errors import InputError, get_first_line
from efvs_fusion.models.network_id import open_weight_file, read_metadata
from efvs_fusion.utils.files import write_atomically

ModuleT = TypeVar("ModuleT", bound=nn.Module)

# A submodule under this attribute name is frozen and comes from the Hugging Face Hub. Weight files omit it.
PRETRAINED_SUBMODULE_NAME = "pretrained"


def load_weights(module: ModuleT, name: str, directory: str = "") -> ModuleT:
    """Load `<name>.safetensors` from `directory`, or else the shipped file, and return `module`."""
    with open_weight_file(name, directory, "pt") as file:
        keys = file.keys()
        trained_tensors = {key: file.get_tensor(key) for key in keys}
        module.load_state_dict(_get_pretrained_tensors(module) | trained_tensors)
    return module


def read_variant(name: str, directory: str = "") -> str:
    """Return the `--variant` with which the weights were trained, or an empty string for the default."""
    training_run = read_metadata(name, directory, lambda metadata: json.loads(metadata.get("run", "{}")))
    return str(training_run.get("variant", ""))


def get_trained_tensors(module: nn.Module) -> dict[str, Tensor]:
    """Return the tensors that a weight file holds: the state dict without the pretrained submodules."""
    return {key: tensor for key, tensor in module.state_dict().items() if not _is_pretrained_key(key)}


def save_tensors(tensors: dict[str, Tensor], path: Path, metadata: dict[str, str]) -> None:
    """Write a safetensors file atomically."""
    host_tensors = {key: tensor.cpu().contiguous() for key, tensor in tensors.items()}
    write_atomically(path, save(host_tensors, metadata))


def load_hub_model(class_name: str, name: str, **options: Any) -> Any:
    """Return `transformers.<class_name>.from_pretrained(name)`, for a Hub model ID or a local directory.

    Neither pickled weights nor remote code are loaded.
    """
    import transformers  # The import takes seconds, and the default networks do not need it.

    if "Model" in class_name:
        options["use_safetensors"] = True
    try:
        source = str(Path(name).expanduser())
        with _silence_transformers():
            model_class = getattr(transformers, class_name)
            return model_class.from_pretrained(source, trust_remote_code=False, **options)
    except Exception as error:  # The Hub client and each model's code raise their own exception types.
        raise InputError(f"cannot load the model '{name}': {get_first_line(error)}") from None


@contextmanager
def _silence_transformers() -> Iterator[None]:
    """Suppress the library's warnings and progress bars, and restore these global settings on exit."""
    from transformers import logging as transformers_logging

    previous_verbosity = transformers_logging.get_verbosity()
    had_progress_bar = transformers_logging.is_progress_bar_enabled()
    transformers_logging.set_verbosity_error()
    transformers_logging.disable_progress_bar()
    try:
        yield
    finally:
        transformers_logging.set_verbosity(previous_verbosity)
        if had_progress_bar:
            transformers_logging.enable_progress_bar()


def _get_pretrained_tensors(module: nn.Module) -> dict[str, Tensor]:
    return {key: tensor for key, tensor in module.state_dict().items() if _is_pretrained_key(key)}


def _is_pretrained_key(key: str) -> bool:
    return PRETRAINED_SUBMODULE_NAME in key.split(".")

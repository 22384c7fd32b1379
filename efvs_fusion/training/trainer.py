"""The training loop that all networks share, with resumable checkpoints."""

import json
import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.optim import Optimizer
from tqdm import tqdm

from efvs_fusion.errors import InputError
from efvs_fusion.models.base import Network
from efvs_fusion.models.loading import get_trained_tensors, save_tensors
from efvs_fusion.training.datasets.image_pairs import load_pair_dataset
from efvs_fusion.training.parallel import map_in_workers

log = logging.getLogger(__name__)

CHECKPOINT_INTERVAL_STEPS = 100
WEIGHT_DECAY = 0.01
MAX_GRADIENT_NORM = 1.0
WARMUP_INITIAL_FACTOR = 0.05
WARMUP_FRACTION = 0.03


@dataclass(frozen=True)
class Recipe:
    """The model, data, loss and hyperparameters with which one network is trained."""

    build_model: Callable[[], nn.Module]
    # Draws the arrays of one example from one dataset item.
    sample_example: Callable[[Any, np.random.Generator], tuple[np.ndarray, ...]]
    # Takes a TrainingStep, then each of those arrays stacked into a batch tensor.
    compute_loss: Callable[..., Tensor]
    batch_size: int
    learning_rate: float
    steps: int
    flights: int = 0  # The number of simulated approaches that are added to the real data.
    initial_progress: float = 0.0  # The fraction of a full training that the initial weights have had.
    # Loads the dataset, given its directory and `flights`.
    load_dataset: Callable[[Path, int], list[Any]] = load_pair_dataset


@dataclass(frozen=True)
class TrainingStep:
    """The state that a loss function receives in addition to its batch."""

    model: Any
    index: int
    progress: float  # The fraction of a full training that is complete, including `initial_progress`.
    rng: np.random.Generator

    def run_model(self, *inputs: Tensor) -> Tensor:
        """Return the output of the model's forward pass, as float32."""
        return self.run_with_autocast(self.model, *inputs).float()

    def run_with_autocast(self, function: Callable[..., Any], *inputs: Tensor) -> Any:
        """Return `function(*inputs)`, computed in bfloat16 if the inputs' device supports it natively."""
        device_type = inputs[0].device.type
        with torch.autocast(device_type, torch.bfloat16, enabled=_has_native_bfloat16(device_type)):
            return function(*inputs)


def train_network(
    recipe: Recipe, dataset: list[Any], output_path: Path, seed: int, device: torch.device, **metadata: str
) -> None:
    """Train a network and write its weights, with `metadata`, to `output_path`.

    Training resumes from the `.checkpoint` file beside `output_path`, if there is one.
    """
    torch.manual_seed(seed)
    model = recipe.build_model().to(device).train()
    model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=WEIGHT_DECAY)
    run_description = json.dumps({"seed": seed, "steps": recipe.steps, "examples": len(dataset), **metadata})

    checkpoint_path = output_path.with_suffix(".checkpoint")
    first_step = 0
    if checkpoint_path.exists():
        first_step = _load_checkpoint(checkpoint_path, model, optimizer, run_description)

    indices = range(first_step, recipe.steps)
    batches = map_in_workers(partial(_sample_batch, recipe, dataset, seed), indices, device)
    progress_bar = tqdm(indices, output_path.stem, recipe.steps, initial=first_step, mininterval=5)
    for index, (rng, host_batch) in zip(progress_bar, batches, strict=True):
        batch = [tensor.to(device, non_blocking=True) for tensor in host_batch]
        progress = recipe.initial_progress + (1 - recipe.initial_progress) * index / recipe.steps
        loss = recipe.compute_loss(TrainingStep(model, index, progress, rng), *batch)

        optimizer.param_groups[0]["lr"] = recipe.learning_rate * _compute_lr_factor(index / recipe.steps)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), MAX_GRADIENT_NORM, error_if_nonfinite=True)
        optimizer.step()

        progress_bar.set_postfix(loss=loss.item(), refresh=False)
        if (index + 1) % CHECKPOINT_INTERVAL_STEPS == 0:
            _save_checkpoint(checkpoint_path, model, optimizer, run_description, index + 1)

    network_metadata = model.get_metadata() if isinstance(model, Network) else {}
    save_tensors(get_trained_tensors(model), output_path, {"run": run_description, **network_metadata})
    checkpoint_path.unlink(missing_ok=True)


def _has_native_bfloat16(device_type: str) -> bool:
    # Emulated bfloat16 is many times slower than float32.
    if device_type == "cuda":
        return torch.cuda.is_bf16_supported()
    return torch.cpu._is_avx512_bf16_supported()


def _sample_batch(
    recipe: Recipe, dataset: list[Any], seed: int, step_index: int
) -> tuple[np.random.Generator, list[Tensor]]:
    """Return a step's random generator and its batch."""
    rng = np.random.default_rng([seed, step_index])  # Per step, so that a resumed run gets the same batches.
    indices = rng.integers(len(dataset), size=recipe.batch_size)
    examples = [recipe.sample_example(dataset[index], rng) for index in indices]
    return rng, [torch.from_numpy(np.stack(arrays)) for arrays in zip(*examples, strict=True)]


def _compute_lr_factor(run_fraction: float) -> float:
    """Return the learning rate schedule's value: a linear warm-up times a cosine decay."""
    warmup = min(WARMUP_INITIAL_FACTOR + run_fraction / WARMUP_FRACTION, 1)
    return warmup * (1 + math.cos(math.pi * run_fraction)) / 2


def _save_checkpoint(
    path: Path, model: nn.Module, optimizer: Optimizer, run_description: str, completed_step_count: int
) -> None:
    optimizer_tensors = {
        f"{parameter_index}/{key}": tensor
        for parameter_index, parameter_state in optimizer.state_dict()["state"].items()
        for key, tensor in parameter_state.items()
    }
    metadata = {"run": run_description, "done": str(completed_step_count)}
    save_tensors(get_trained_tensors(model) | optimizer_tensors, path, metadata)


def _load_checkpoint(path: Path, model: nn.Module, optimizer: Optimizer, run_description: str) -> int:
    """Restore `model` and `optimizer`, and return the number of completed steps."""
    with safe_open(path, "pt") as file:
        metadata = file.metadata()
    if metadata["run"] != run_description:
        raise InputError(
            f"{path} is the checkpoint of another run, {metadata['run']}; repeat its options or delete it"
        )

    tensors = load_file(path)
    model.load_state_dict({name: tensors.pop(name) for name in get_trained_tensors(model)}, strict=False)
    optimizer_state = optimizer.state_dict()
    for name, tensor in tensors.items():
        parameter_index, key = name.split("/")
        optimizer_state["state"].setdefault(int(parameter_index), {})[key] = tensor
    optimizer.load_state_dict(optimizer_state)

    log.info("resuming from step %s", metadata["done"])
    return int(metadata["done"])

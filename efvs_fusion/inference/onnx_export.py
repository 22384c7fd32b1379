"""Export of a network as a verified ONNX model, for TensorRT and other runtimes."""

from collections.abc import Sequence
from inspect import signature

import numpy as np
import torch
from torch import nn

from efvs_fusion.errors import InputError
from efvs_fusion.inference.onnx_conversion import convert_to_onnx
from efvs_fusion.inference.openvino_engine import FLOAT32_PROPERTIES, get_openvino_core
from efvs_fusion.models.adapters import convert_to_batch
from efvs_fusion.models.base import Network

MIN_PSNR_DB = 60.0
MIN_MEAN_SQUARED_ERROR = 1e-10  # Limits the PSNR to 100 dB.


@torch.no_grad()
def export_verified_onnx(module: nn.Module, example_inputs: Sequence[np.ndarray]) -> tuple[bytes, float]:
    """Return the ONNX model for the shapes of `example_inputs`, and its PSNR against PyTorch on them, in dB.

    The model's inputs are named after the parameters of `module.forward`, so those names are public.
    """
    batches = [convert_to_batch(torch.tensor(values)) for values in example_inputs]
    input_names = list(signature(module.forward).parameters)[: len(batches)]
    metadata = module.get_metadata() if isinstance(module, Network) else {}
    onnx_model = convert_to_onnx(module, batches, metadata, input_names)

    core = get_openvino_core()
    compiled_model = core.compile_model(core.read_model(onnx_model), "CPU", FLOAT32_PROPERTIES)
    onnx_output = compiled_model([batch.numpy() for batch in batches])[0]
    psnr_db = compute_psnr(onnx_output, module(*batches).numpy())
    if not psnr_db >= MIN_PSNR_DB:  # Also rejects NaN.
        raise InputError(
            f"the exported model differs from PyTorch: PSNR is {psnr_db:.0f} dB, "
            f"expected at least {MIN_PSNR_DB:.0f} dB"
        )
    return onnx_model, psnr_db


def compute_psnr(output: np.ndarray, reference: np.ndarray) -> float:
    """Return the PSNR in dB, at most 100. The peak is the range of `reference`, but at least 1."""
    mean_squared_error = np.square((output.astype(float) - reference) / max(np.ptp(reference), 1)).mean()
    return float(-10 * np.log10(np.maximum(mean_squared_error, MIN_MEAN_SQUARED_ERROR)))

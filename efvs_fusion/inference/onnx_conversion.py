"""Conversion of a network to ONNX, the input format of both the CPU engine and `efvs export`."""

import logging
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn

OPSET_VERSION = 18
MIN_TORCH_VERSION = "2.8.0a0"  # PyTorch compares its own version string as a version.

_EXPORTER_LOCK = threading.Lock()  # PyTorch's exporter has global state.


def convert_to_onnx(
    module: nn.Module,
    example_inputs: Sequence[Tensor],
    metadata: Mapping[str, str],
    input_names: Sequence[str] | None = None,
    has_dynamic_sizes: bool = False,
) -> bytes:
    """Return `module` as a serialized ONNX model. `has_dynamic_sizes` frees the axes of each 2D input."""
    if torch.__version__ < MIN_TORCH_VERSION:
        raise OSError(
            f"exporting a network needs PyTorch {MIN_TORCH_VERSION} or later, not {torch.__version__}"
        )
    dynamic_shapes = None
    if has_dynamic_sizes:
        image_axes = dict.fromkeys((0, 1), torch.export.Dim.AUTO)
        dynamic_shapes = (tuple(image_axes if values.dim() == 2 else None for values in example_inputs),)
    with _EXPORTER_LOCK, _silence_exporter():
        program = torch.onnx.export(
            module.eval(),
            tuple(example_inputs),
            input_names=input_names,
            output_names=["output"],
            opset_version=OPSET_VERSION,
            dynamic_shapes=dynamic_shapes,
            dynamo=True,
            verbose=False,
        )
    assert program
    program.model.metadata_props.update(metadata)
    for node in program.model.graph:
        node.metadata_props.clear()  # Stack traces, with the paths of this machine.
    return bytes(program.model_proto.SerializeToString())


@contextmanager
def _silence_exporter() -> Iterator[None]:
    """Suppress its remarks on PyTorch's own internals, which no user can act on."""
    logger = logging.getLogger("torch.onnx")
    previous_level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logger.setLevel(previous_level)

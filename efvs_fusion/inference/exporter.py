"""Exporting a network for the CPU engine. As a program, it takes a `NetworkId` and writes to stdout."""

import sys
from contextlib import redirect_stdout

import torch

from efvs_fusion.errors import INPUT_ERROR_EXIT_CODE, InputError
from efvs_fusion.inference.device import supports_dtype
from efvs_fusion.inference.onnx_conversion import convert_to_onnx
from efvs_fusion.inference.openvino_engine import FLOAT32_METADATA_KEY
from efvs_fusion.models.adapters import Uint8InputAdapter
from efvs_fusion.models.matcher_spec import WINDOW_SIZE
from efvs_fusion.models.network_id import NetworkId
from efvs_fusion.models.registry import load_network

EXAMPLE_SHAPE = (224, 320)  # Any will do that is not square and that the detector's stride divides.


def export_network(network: NetworkId) -> bytes:
    """Return an ONNX model that takes unbatched uint8 images, of any size unless the network is `window`."""
    module = Uint8InputAdapter(load_network(network))
    is_size_fixed = network.name == "window"
    shape = (WINDOW_SIZE, WINDOW_SIZE) if is_size_fixed else EXAMPLE_SHAPE
    inputs = [torch.zeros(shape, dtype=torch.uint8) for _ in range(1 if network.name == "matcher" else 2)]
    if network.name == "transformer_ae":
        inputs.append(torch.zeros(1))  # Theta.
    metadata = {} if supports_dtype(module, torch.bfloat16) else {FLOAT32_METADATA_KEY: "true"}
    return convert_to_onnx(module, inputs, metadata, has_dynamic_sizes=not is_size_fixed)


def main() -> None:
    try:
        with redirect_stdout(sys.stderr):
            onnx_model = export_network(NetworkId(*sys.argv[1:]))
    except InputError as error:
        print(error, file=sys.stderr)
        sys.exit(INPUT_ERROR_EXIT_CODE)
    sys.stdout.buffer.write(onnx_model)


if __name__ == "__main__":
    main()

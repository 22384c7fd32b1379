"""`efvs export`."""

import pytest
from support.networks import load_network_or_skip

from efvs_fusion.cli.main import main
from efvs_fusion.config import NETWORK_NAMES
from efvs_fusion.inference.openvino_engine import get_openvino_core


def read_onnx_model(path):
    return get_openvino_core().read_model(path)


def test_exported_model_has_named_inputs_of_the_requested_size(tmp_path):
    assert main(["export", "lite", "-o", str(tmp_path), "--size", "201x163"]) == 0
    model = read_onnx_model(tmp_path / "lite.onnx")
    input_shapes = {model_input.any_name: list(model_input.shape) for model_input in model.inputs}
    assert input_shapes == {"thermal": [1, 1, 163, 201], "visible": [1, 1, 163, 201]}


@pytest.mark.parametrize("name", NETWORK_NAMES)
def test_every_network_exports(name, tmp_path):
    load_network_or_skip(name)
    assert main(["export", name, "-o", str(tmp_path), "--size", "96x64"]) == 0
    assert read_onnx_model(tmp_path / f"{name}.onnx").output().any_name == "output"

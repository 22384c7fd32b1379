"""The compiled backends, against eager float32 PyTorch. The CUDA cases run if there is a GPU."""

import subprocess
import sys
import threading
import time
from importlib import import_module
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support.networks import DEVICES, load_engine_or_skip, load_network_or_skip
from torch._subclasses.fake_tensor import FakeTensorMode

from efvs_fusion.benchmark.clip import Clip, make_example_inputs
from efvs_fusion.config import NETWORK_NAMES, FusionConfig
from efvs_fusion.inference import cuda_graph, openvino_engine
from efvs_fusion.inference.device import select_dtype
from efvs_fusion.inference.onnx_export import compute_psnr
from efvs_fusion.inference.openvino_engine import MAX_CACHED_SHAPES
from efvs_fusion.inference.torch_engine import TorchEngine
from efvs_fusion.io.recording import Recording
from efvs_fusion.models.adapters import Uint8InputAdapter

COMPILE_FAILURE_MESSAGE = "compilation failed"
TIMEOUT_S = 60
SIGNAL_AFTER_RELEASE_SCRIPT = """
import gc, signal, numpy
from efvs_fusion.config import FusionConfig
from efvs_fusion.inference.engine import load_engine
from efvs_fusion.models.network_id import NetworkId

image = numpy.zeros((32, 32), numpy.uint8)
engines = [load_engine(NetworkId("lite"), FusionConfig(device="cpu")) for _ in range(2)]
for index in range(2):
    engines[index].run_inference(image, image)
while engines:
    del engines[0]
    gc.collect()
signal.signal(signal.SIGINT, lambda *_: print("handled"))
signal.raise_signal(signal.SIGINT)
"""


@pytest.fixture(scope="module")
def image_pair(sample):
    recording = Recording(lambda: iter(sample.readings), frozenset(), 0)
    return Clip.from_recording(recording, (201, 163)).compute_luminance_pair()


def wait_until(predicate):
    deadline_s = time.monotonic() + TIMEOUT_S
    while not predicate():
        assert time.monotonic() < deadline_s
        time.sleep(0.01)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", NETWORK_NAMES)
def test_compiled_output_matches_eager_float32(name, device, image_pair, caplog):
    compiled_engine = load_engine_or_skip(name, device=device)
    eager_engine = load_engine_or_skip(name, device="cpu", accelerate=False)
    thermal, visible = image_pair
    # Low contrast exposes rounding errors. New inputs show that the first was not traced as a constant.
    dark = visible // 8
    bright = 200 + visible // 8
    for images in (thermal, visible), (visible, thermal), (thermal, dark), (thermal, bright):
        inputs = make_example_inputs(name, *images, 0.5)
        assert compute_psnr(compiled_engine.run_inference(*inputs), eager_engine.run_inference(*inputs)) >= 45
    if name != "window":  # The same export serves another size, whose sides are even.
        inputs = make_example_inputs(name, thermal[:128, :96], visible[:128, :96], 0.5)
        assert compute_psnr(compiled_engine.run_once(*inputs), eager_engine.run_once(*inputs)) >= 45
    assert COMPILE_FAILURE_MESSAGE not in caplog.text


def test_compile_failure_falls_back_to_eager_and_logs_warning(image_pair, monkeypatch, caplog):
    monkeypatch.setattr(openvino_engine, "get_openvino_core", lambda: import_module("no_such_engine"))
    engine = load_engine_or_skip("lite", device="cpu")
    assert np.array_equal(engine.run_inference(*image_pair), engine.run_once(*image_pair))
    assert COMPILE_FAILURE_MESSAGE in caplog.text
    assert "no_such_engine" in caplog.text


def test_signal_is_handled_after_engines_are_released():
    process = subprocess.run([sys.executable, "-c", SIGNAL_AFTER_RELEASE_SCRIPT], capture_output=True)
    assert (process.returncode, process.stdout) == (0, b"handled\n")


def test_live_engine_runs_eagerly_until_every_shape_is_compiled(monkeypatch):
    compilation_may_finish = threading.Event()
    compiled_output = torch.zeros(1)

    def capture_graphs(module, example_inputs):
        compilation_may_finish.wait(TIMEOUT_S)
        yield SimpleNamespace(run_inference=lambda *inputs: compiled_output)

    monkeypatch.setattr(cuda_graph, "capture_graphs", capture_graphs)
    engine = TorchEngine(load_network_or_skip("lite"), FusionConfig(device="cpu"), live=True)
    images = [np.full((64, 64 + 16 * index), 128, np.uint8) for index in range(MAX_CACHED_SHAPES)]
    threads_before = set(threading.enumerate())
    try:
        for image in images:
            assert np.array_equal(engine.run_inference(image, image), engine.run_once(image, image))
        assert engine.is_compiling
        compile_threads = set(threading.enumerate()) - threads_before
    finally:
        compilation_may_finish.set()

    wait_until(lambda: not engine.is_compiling)
    assert all(engine.run_inference(image, image).tolist() == [0] for image in images)
    wait_until(lambda: not any(thread.is_alive() for thread in compile_threads))


@pytest.mark.skipif(torch.__version__ < "2.10", reason="its fake CUDA tensors need a driver")
@pytest.mark.parametrize("name", NETWORK_NAMES)
def test_network_keeps_every_tensor_on_the_gpu(name, image_pair):
    """Fake tensors check the devices, dtypes and shapes of each operation, without a GPU."""
    inputs = make_example_inputs(name, *image_pair, 0.5)
    expected_shape = load_engine_or_skip(name, accelerate=False).run_once(*inputs).shape
    module = load_network_or_skip(name)
    dtype = select_dtype(module, torch.device("cuda"))
    module = Uint8InputAdapter(module, dtype).eval().to(dtype)
    tensors = dict(module.named_parameters()) | dict(module.named_buffers())

    with FakeTensorMode(), torch.no_grad():
        state = {
            key: torch.empty(value.shape, dtype=value.dtype, device="cuda") for key, value in tensors.items()
        }
        arguments = [
            torch.empty(values.shape, dtype=getattr(torch, values.dtype.name), device="cuda")
            for values in inputs
        ]
        output = torch.func.functional_call(module, state, tuple(arguments))

    assert (output.device.type, output.dtype, output.shape) == ("cuda", dtype, expected_shape)

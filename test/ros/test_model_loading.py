"""Background loading of the fusion network and the detector."""

import subprocess
import sys
import time
from threading import Event

import pytest

pytest.importorskip("rclpy")

from efvs_fusion.config import DetectionConfig, FusionConfig
from efvs_fusion.errors import InputError
from efvs_fusion.faults import FaultCode, Level
from efvs_fusion.fusion.fuser import Fuser
from efvs_fusion.fusion.model import FusionModel
from efvs_fusion.ros import detector_loader, model_switcher
from efvs_fusion.ros.detector_loader import DetectorLoader
from efvs_fusion.ros.model_switcher import ModelSwitcher
from efvs_fusion.utils.worker import Worker

TIMEOUT_S = 60


@pytest.fixture
def worker():
    errors = []
    worker = Worker("loader", errors.append, low_priority=False)
    yield worker
    worker.stop()
    assert not errors


def wait_until_idle(worker):
    deadline_s = time.monotonic() + TIMEOUT_S
    while worker.is_busy:
        assert time.monotonic() < deadline_s
        time.sleep(0.01)


def raise_runtime_error(*arguments, **options):
    raise RuntimeError("out of memory")


@pytest.mark.parametrize("final_method", ["meeafusion", "lite"])
def test_method_is_pending_until_it_is_in_use_or_superseded(worker, monkeypatch, final_method):
    started, released = Event(), Event()

    def load_slowly(config, live):
        started.set()
        released.wait(TIMEOUT_S)
        return FusionModel(config, live)

    monkeypatch.setattr(model_switcher, "FusionModel", load_slowly)
    fuser = Fuser(FusionConfig())
    switcher = ModelSwitcher(fuser, worker)
    switcher.request_model(FusionConfig(method="meeafusion"))
    assert started.wait(TIMEOUT_S)
    assert (fuser.model.name, switcher.pending_method) == ("lite", "meeafusion")
    assert [fault.code for fault in switcher.list_faults()] == [FaultCode.MODEL_LOADING]

    switcher.request_model(FusionConfig(method=final_method))
    released.set()
    wait_until_idle(worker)
    assert (fuser.model.name, switcher.pending_method) == (final_method, None)
    assert switcher.list_faults() == []


def test_exception_while_loading_a_method_is_reported_and_a_later_change_succeeds(worker, monkeypatch):
    fuser = Fuser(FusionConfig())
    switcher = ModelSwitcher(fuser, worker)
    with monkeypatch.context() as patch:
        patch.setattr(model_switcher, "FusionModel", raise_runtime_error)
        switcher.request_model(FusionConfig(method="meeafusion"))
        wait_until_idle(worker)
    (fault,) = switcher.list_faults()
    assert fault.message == "still fusing with lite: RuntimeError('out of memory')"
    assert switcher.pending_method is None

    switcher.request_model(FusionConfig(method="meeafusion"))
    wait_until_idle(worker)
    assert fuser.model.name == "meeafusion"
    assert switcher.list_faults() == []


def test_detector_becomes_ready_when_classes_is_corrected(worker):
    loader = DetectorLoader(DetectionConfig(classes="persn"), worker)
    wait_until_idle(worker)
    (fault,) = loader.list_faults()
    assert fault.level is Level.ERROR
    assert "did you mean 'person'" in fault.message
    assert loader.detector is None

    with pytest.raises(InputError, match="persson"):
        loader.apply_config(DetectionConfig(classes="persson"))
    loader.apply_config(DetectionConfig(classes="person"))
    assert loader.detector.config.classes == "person"
    assert loader.list_faults() == []


def test_exception_while_loading_the_detector_is_an_error_and_a_parameter_change_retries(worker, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(detector_loader, "Detector", raise_runtime_error)
        loader = DetectorLoader(DetectionConfig(), worker)
        wait_until_idle(worker)
    assert [fault.level for fault in loader.list_faults()] == [Level.ERROR]
    assert loader.get_diagnostic_values()["detector"] == "RuntimeError('out of memory')"

    loader.apply_config(DetectionConfig(min_score=0.4))
    wait_until_idle(worker)
    assert loader.get_diagnostic_values()["detector"] == "ready"


def test_nodes_start_without_pytorch_and_compute_rotations_during_its_import():
    script = """
import sys, threading, time
import numpy as np
from scipy.spatial.transform import Rotation
from efvs_fusion.ros import calibration_node, detection_node, fusion_node, registration_node
from efvs_fusion.utils.process import set_thread_count
from efvs_fusion.utils.torch_import import import_torch_concurrently

set_thread_count(1)
assert "torch" not in sys.modules
thread = threading.Thread(target=import_torch_concurrently)
thread.start()
while thread.is_alive():
    if "torch" in sys.modules:
        Rotation.from_quat(np.ones(4)).as_matrix()
    time.sleep(0.01)
import torch
assert isinstance(torch.ones(1), torch.Tensor)
assert torch.get_num_threads() == 1
"""
    subprocess.run([sys.executable, "-c", script], check=True)

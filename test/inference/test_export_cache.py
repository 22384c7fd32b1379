"""The cache of exported networks."""

import shutil
import subprocess
import sys

import pytest

from efvs_fusion.errors import InputError
from efvs_fusion.inference import exporter
from efvs_fusion.inference.export_cache import load_exported_network
from efvs_fusion.models.network_id import SHIPPED_WEIGHTS_DIRECTORY, NetworkId


@pytest.fixture
def exported_networks(tmp_path, monkeypatch):
    """The exports made since the cache was empty. Each gives other bytes."""
    networks = []

    def export_network(network):
        networks.append(network)
        return b"model %d" % len(networks)

    monkeypatch.setattr(exporter, "export_network", export_network)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return networks


def test_network_is_exported_again_only_if_its_weights_change(exported_networks, tmp_path):
    path = shutil.copy(SHIPPED_WEIGHTS_DIRECTORY / "lite.safetensors", tmp_path)
    assert load_exported_network(NetworkId("lite"), False) == b"model 1"
    assert load_exported_network(NetworkId("lite", str(tmp_path)), False) == b"model 1"
    shutil.copy(SHIPPED_WEIGHTS_DIRECTORY / "matcher.safetensors", path)
    assert load_exported_network(NetworkId("lite", str(tmp_path)), False) == b"model 2"


@pytest.mark.parametrize(
    "corrupt", [lambda data: b"", lambda data: data[:-9], lambda data: data.replace(b"model", b"modem")]
)
def test_corrupt_entry_is_replaced(exported_networks, tmp_path, corrupt):
    load_exported_network(NetworkId("lite"), False)
    (path,) = (tmp_path / "cache").glob("*/*")
    path.write_bytes(corrupt(path.read_bytes()))
    assert [load_exported_network(NetworkId("lite"), False) for _ in range(2)] == [b"model 2"] * 2


def test_unwritable_cache_only_warns(exported_networks, tmp_path, caplog):
    (tmp_path / "cache").touch()  # Unlike permissions, this also stops root.
    assert load_exported_network(NetworkId("lite"), False) == b"model 1"
    assert "XDG_CACHE_HOME" in caplog.text


def test_subprocess_reports_invalid_weights(tmp_path):
    (tmp_path / "lite.safetensors").write_text("not weights")
    with pytest.raises(InputError, match="not safetensors weights of the lite network"):
        load_exported_network(NetworkId("lite", str(tmp_path)), True)


def test_live_stages_do_not_import_pytorch():
    script = """
import sys
import numpy as np
from efvs_fusion.config import Config
from efvs_fusion.detection.detector import Detector
from efvs_fusion.fusion.fuser import Fuser
from efvs_fusion.geometry.alignment import Alignment
from efvs_fusion.registration.estimator import AlignmentEstimator

config = Config.load(device="cpu")
visible = np.random.default_rng(0).integers(256, size=(96, 128, 3), dtype=np.uint8)
prior = Alignment.from_same_view((128, 96), (128, 96))
estimator = AlignmentEstimator(config.registration, live=True)
alignment = estimator.register_images([(visible[..., 1], visible)], prior)
image = Fuser(config.fusion, live=True).fuse_images(visible[..., 1], visible, alignment)
Detector(config.detection, live=True).detect_in_image(image)
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)

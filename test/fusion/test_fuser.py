from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file
from support.fusion import fuse_with_default_alignment, make_fuser_or_skip

from efvs_fusion.config import FusionConfig
from efvs_fusion.faults import FaultCode
from efvs_fusion.fusion.fuser import Fuser
from efvs_fusion.fusion.model import FusionModel
from efvs_fusion.geometry.alignment import Alignment, AlignmentState
from efvs_fusion.geometry.homography import get_image_size, make_centered_homography
from efvs_fusion.models.network_id import SHIPPED_WEIGHTS_DIRECTORY
from efvs_fusion.sensors.encodings import compute_luminance
from efvs_fusion.sensors.synchronizer import FramePair
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame

IMAGE_SHAPES = st.tuples(st.integers(1, 70), st.integers(1, 70))


@pytest.fixture(scope="module")
def fuser():
    return Fuser(FusionConfig(method="lite"))


def make_frame_pair(thermal, visible, stamp_ns=1):
    return FramePair(Frame(stamp_ns, visible), Frame(stamp_ns, thermal))


@settings(max_examples=25)
@given(IMAGE_SHAPES, IMAGE_SHAPES)
def test_output_has_visible_shape_for_any_input_sizes(fuser, thermal_shape, visible_shape):
    rng = np.random.default_rng(0)
    visible = rng.integers(256, size=(*visible_shape, 3), dtype=np.uint8)
    thermal = rng.integers(9999, size=thermal_shape, dtype=np.uint16)
    assert fuse_with_default_alignment(fuser, thermal, visible).shape == visible.shape


def test_black_hot_input_gives_identical_image(fuser, foggy_pair):
    thermal, visible = foggy_pair
    black_hot_fuser = Fuser(FusionConfig(method="lite", black_hot=True))
    fused = fuse_with_default_alignment(black_hot_fuser, 65535 - thermal, visible)
    assert np.array_equal(fused, fuse_with_default_alignment(fuser, thermal, visible))


def test_narrow_thermal_field_of_view_causes_no_seam_or_darkening():
    rng = np.random.default_rng(0)
    thermal = (7000 + np.linspace(0, 900, 640) + rng.normal(0, 2, (512, 640))).astype(np.uint16)
    visible = np.full((1080, 1920, 3), 100, np.uint8)
    sizes = (640, 512), (1920, 1080)
    alignment = Alignment(make_centered_homography(*sizes, 0.5), sizes)
    fuser = make_fuser_or_skip(method="lite", plain=True)
    fused = compute_luminance(fuser.fuse_images(thermal, visible, alignment))
    assert np.abs(np.diff(fused[540].astype(int))).max() <= 12  # A hard edge would be a step of 100.
    assert fused[:, :400].mean() == pytest.approx(100, abs=10)


def test_unconfirmed_alignment_is_held_after_timeout(fuser, foggy_pair):
    alignment = Alignment.from_same_view(*map(get_image_size, foggy_pair))
    alignment = replace(alignment, state=AlignmentState.TRACKING)
    states = [
        fuser.fuse_pair(make_frame_pair(*foggy_pair, stamp_ns), alignment).status.alignment
        for stamp_ns in (0, 3 * NANOSECONDS_PER_SECOND)
    ]
    assert states == [AlignmentState.TRACKING, AlignmentState.HELD]


@pytest.mark.parametrize("accelerate", [False, True])
def test_nan_output_falls_back_to_mean_and_reports_faults(foggy_pair, tmp_path, accelerate):
    weights = load_file(SHIPPED_WEIGHTS_DIRECTORY / "lite.safetensors")
    weights["residual.bias"][1] = torch.nan
    save_file(weights, tmp_path / "lite.safetensors")
    fuser = Fuser(FusionConfig(method="lite", weights=str(tmp_path), accelerate=accelerate))

    fused = fuser.fuse_pair(make_frame_pair(*foggy_pair), None)

    assert FaultCode.PLAIN_BLEND in [fault.code for fault in fused.status.list_faults()]
    (fault,) = fuser.list_faults()
    assert fault.code is FaultCode.INFERENCE_FAILED
    assert "NaN" in fault.message
    assert fused.frame.image.std() > 20


def test_cuda_out_of_memory_still_yields_frame_and_then_recovers(fuser, foggy_pair, monkeypatch):
    def raise_out_of_memory(*_):
        raise torch.cuda.OutOfMemoryError("CUDA out of memory")

    pair = make_frame_pair(*foggy_pair)
    with monkeypatch.context() as patch:
        patch.setattr(FusionModel, "fuse_luminances", raise_out_of_memory)
        assert fuser.fuse_pair(pair, None).status.network_failed
    assert not fuser.fuse_pair(pair, None).status.network_failed
    assert fuser.list_faults() == []

import numpy as np
import pytest

from efvs_fusion.fusion.warping import ThermalWarp
from efvs_fusion.geometry.alignment import Alignment
from efvs_fusion.geometry.homography import make_centered_homography


def test_feathering_removes_edge_step_and_keeps_person_near_edge():
    thermal = np.tile(np.linspace(20, 200, 512)[:, None], 640).astype(np.uint8)
    thermal[240:270, 22:32] = 250
    sizes = (640, 512), (1920, 1080)
    alignment = Alignment(make_centered_homography(*sizes, 0.7), sizes)

    warped = ThermalWarp(alignment).warp_image(thermal, feather=True).astype(int)

    edge_x = 288  # Of the thermal field of view. A hard edge would be a step of 70.
    assert np.abs(warped[:450, edge_x + 30] - warped[:450, edge_x - 30]).max() < 20
    assert warped[540, edge_x + 56] - warped[540, edge_x + 90] > 120
    assert warped[100, 960] == pytest.approx(thermal[46, 320], abs=2)

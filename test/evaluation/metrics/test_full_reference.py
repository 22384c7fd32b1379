"""The full-reference metrics against sewar."""

import numpy as np
import pytest
import sewar
from support.metrics import compute_metric, make_scene


def test_vif_matches_sewar():
    thermal, visible, fused = make_scene()
    expected = sewar.vifp(thermal, fused) + sewar.vifp(visible, fused)
    assert compute_metric("VIF", thermal, visible, fused) == pytest.approx(expected)


@pytest.mark.parametrize(("name", "reference_function"), [("RMSE", sewar.rmse), ("PSNR", sewar.psnr)])
def test_pixel_error_matches_sewar(name, reference_function):
    thermal, visible, fused = make_scene()
    expected = reference_function(np.hstack([thermal, visible]), np.hstack([fused, fused]))
    assert compute_metric(name, thermal, visible, fused) == pytest.approx(expected)

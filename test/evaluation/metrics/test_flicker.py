"""Flicker against its closed form."""

import numpy as np
import pytest

from efvs_fusion.evaluation.metrics.flicker import compute_flicker


def test_flicker_measures_brightness_change_in_static_blocks_only():
    previous = np.full((3, 64, 64), 100, np.uint8)
    current = (previous + np.array([1, -2, -7])[:, None, None]).astype(np.uint8)
    current[1:, :16, :32] = 250  # A moving object in the visible and the fused image.
    assert compute_flicker(previous, current) == pytest.approx([1, 2, 7])
    assert np.isnan(compute_flicker(previous, previous + 50)).all()

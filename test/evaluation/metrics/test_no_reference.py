"""Colorfulness against its closed form."""

import numpy as np
import pytest
from support.metrics import compute_metric


def test_colorfulness_of_pure_red_and_of_gray():
    gray = np.zeros((4, 4), np.uint8)
    red = np.full((4, 4, 3), (0, 0, 200), np.uint8)
    assert compute_metric("colourfulness", gray, gray, red) == pytest.approx(0.3 * np.hypot(200, 100))
    assert compute_metric("colourfulness", gray, red, gray) == 0

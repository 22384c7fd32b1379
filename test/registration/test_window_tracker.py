"""Window selection and temporal smoothing in the `window` method."""

import numpy as np
import pytest
from scipy.stats import entropy

from efvs_fusion.geometry.homography import make_translation_homography
from efvs_fusion.models.matcher_spec import WINDOW_SIZE
from efvs_fusion.registration.window_tracker import (
    WINDOW_STRIDE_PX,
    HomographySmoother,
    compute_window_entropies,
)


def test_window_entropy_matches_scipy():
    image = np.random.default_rng(0).binomial(np.arange(160) + 1, 0.5, (144, 160)).astype(np.uint8)
    top = WINDOW_STRIDE_PX
    left = 3 * WINDOW_STRIDE_PX
    window = image[top : top + WINDOW_SIZE, left : left + WINDOW_SIZE]
    expected_bits = entropy(np.bincount(window.ravel()), base=2)
    assert compute_window_entropies(image)[1, 3] == pytest.approx(expected_bits)


@pytest.mark.parametrize(("estimate_weight", "expected_fraction"), [(1, 1 / 2), (9, 9 / 10)])
def test_lambda_weights_the_estimate_against_the_reference(estimate_weight, expected_fraction):
    smoother = HomographySmoother(np.eye(3), (320, 256))
    smoothed = smoother.add_estimate(make_translation_homography(10, 0), estimate_weight)
    assert smoothed == pytest.approx(make_translation_homography(10 * expected_fraction, 0), abs=1e-4)

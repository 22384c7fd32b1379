"""The evaluation sets and the baselines."""

import numpy as np
import pytest

from efvs_fusion.evaluation.fusion import BASELINES, read_set, score_set

# Qabf, MS-SSIM and SCD of the maximum and of the sum, from an independent implementation.
EXPECTED_BASELINE_SCORES = {
    "MSRS": [(0.708, 0.964, 1.62), (0.561, 0.964, 1.92)],
    "RoadScene": [(0.474, 0.740, 1.11), (0.538, 0.941, 1.94)],
    "TNO": [(0.567, 0.812, 1.62), (0.456, 0.962, 1.98)],
    "Fog": [(0.251, 0.808, 0.70), (0.686, 0.988, 1.94)],
    "Smoke": [(0.431, 0.824, 1.38), (0.776, 0.986, 1.98)],
}


@pytest.mark.parametrize("set_name", EXPECTED_BASELINE_SCORES)
def test_baseline_scores_match_independent_implementation(data, set_name):
    scores = score_set(data, set_name, BASELINES)
    actual = [
        [scores[method][metric] for metric in ("Qabf", "MS-SSIM", "SCD")] for method in ("maximum", "sum")
    ]
    assert np.array(actual) == pytest.approx(np.array(EXPECTED_BASELINE_SCORES[set_name]), abs=0.01)


def test_noisy_fog_adds_noise_to_the_input_and_keeps_fog_as_the_reference(data):
    fog_sample = next(read_set(data, "Fog"))
    noisy_sample = next(read_set(data, "Noisy fog"))
    assert np.array_equal(fog_sample.input_visible, noisy_sample.reference_visible)
    noise = noisy_sample.input_visible.astype(float) - noisy_sample.reference_visible
    assert np.std(noise) == pytest.approx(4, abs=0.05)

"""The quality of each fusion network's output."""

import json

import numpy as np
import pytest
from support.fusion import fuse_with_default_alignment, make_fuser_or_skip

from efvs_fusion.cli.main import main
from efvs_fusion.sensors.encodings import compute_luminance


def compute_correlation(image_a, image_b):
    return np.corrcoef(compute_luminance(image_a).ravel(), compute_luminance(image_b).ravel())[0, 1]


@pytest.mark.parametrize("method", ["lite", "meeafusion", "transformer_ae"])
def test_foggy_image_spans_150_levels_and_shows_hidden_person(method, foggy_pair):
    thermal = foggy_pair[0].copy()
    thermal[90:104, 40:46] += 600
    visible = (190 + 0.1 * foggy_pair[1]).astype(np.uint8)
    fused = compute_luminance(
        fuse_with_default_alignment(make_fuser_or_skip(method=method), thermal, visible)
    )
    assert np.ptp(np.percentile(fused, [1, 99])) >= 150
    assert fused[90:104, 40:46].mean() - np.median(fused[80:114, 30:56]) > 40


def test_higher_theta_increases_thermal_contribution(foggy_pair):
    fuser = make_fuser_or_skip(method="transformer_ae")
    thermal = foggy_pair[0]
    visible = np.ascontiguousarray(foggy_pair[1][::-1, ::-1])  # Rotated, to decorrelate it from thermal.
    correlation_differences = []
    for theta in (0.1, 0.3, 0.5, 0.7, 0.9):
        fuser.config = fuser.config.model_copy(update={"theta": theta})
        fused = fuse_with_default_alignment(fuser, thermal, visible)
        correlation_differences.append(
            compute_correlation(fused, thermal) - compute_correlation(fused, visible)
        )
    assert correlation_differences == sorted(correlation_differences)
    assert correlation_differences[0] < 0 < correlation_differences[-1]


@pytest.mark.parametrize(
    ("set_name", "min_scores"), [("TNO", (0.52, 0.94, 1.77)), ("Smoke", (0.78, 0.98, 1.8))]
)
def test_lite_reaches_minimum_scores(data, capsys, set_name, min_scores):
    assert main(["score", str(data), "--method", "lite", "--sets", set_name, "--json"]) == 0
    scores = json.loads(capsys.readouterr().out)["metrics"]
    assert np.greater_equal([scores[key] for key in ("Qabf", "MS-SSIM", "SCD")], min_scores).all(), scores

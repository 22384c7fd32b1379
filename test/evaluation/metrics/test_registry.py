"""The standard metrics, against reference implementations and closed forms."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from support.metrics import compute_metric, make_scene

from efvs_fusion.evaluation.metrics.registry import STANDARD_METRICS
from efvs_fusion.evaluation.scoring import compute_average_ranks


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        # From GNU Octave 10.3, with Linfeng-Tang/Image-Fusion's copies of the authors' code.
        ("MS-SSIM", 0.9354768),
        ("SCD", 0.2878836),
        ("FMI", 0.8457488),  # With the edge maps of `detect_edges` as its input.
        # From the same Octave, with zhengliu6699/imageFusionMetrics.
        ("Qncie", 0.8105903),
        ("Qy", 0.8182528),
        ("Qte", 12.0716675),  # After correcting the swapped marginals in tsallis.m.
        # From pypiqe 1.2, which conflicts with opencv-python-headless.
        ("PIQE", 25.5934017),
    ],
)
def test_metric_matches_reference_implementation(name, expected):
    assert compute_metric(name, *make_scene()) == pytest.approx(expected, rel=1e-5)


def test_ramp_statistics_match_closed_forms():
    ramp = np.tile(np.arange(256, dtype=np.uint8), (256, 1))
    expected = {
        "EN": 8,
        "CE": 0,
        "MI": 8,  # 8 bits with the identical source, and 0 with the transposed one.
        "SD": np.sqrt((256**2 - 1) / 12),
        "AG": np.sqrt(0.5),
        "SF": np.sqrt(255 / 256),
        "EI": 8 * 255 / 256,
        "Qte": (256**0.85 - 1) / 0.85,
    }
    assert {name: compute_metric(name, ramp, ramp.T, ramp) for name in expected} == pytest.approx(expected)


def test_identical_images_get_the_optimal_score():
    image = make_scene()[0]
    expected = {
        **dict.fromkeys(["SSIM", "MS-SSIM", "Qy", "Qcb", "Qcvb", "FMI"], 1),
        "VIF": 2,
        "RMSE": 0,
        "Qcv": 0,
        "Qabf": 0.9994 / (1 + np.exp(-7.5)) * 0.9879 / (1 + np.exp(-4.4)),
    }
    scores = {name: compute_metric(name, image, image, image) for name in expected}
    assert scores == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    "name", ["Qabf", "SSIM", "MS-SSIM", "Qcb", "Qcvb", "Qcv", "Qy", "VIF", "NIQE", "PIQE"]
)
def test_blurred_image_ranks_second(name):
    thermal, visible, fused = make_scene(200, 300)
    blurred = gaussian_filter(fused, 3)
    method_scores = [{name: compute_metric(name, thermal, visible, image)} for image in (fused, blurred)]
    assert compute_average_ranks(method_scores, {name: STANDARD_METRICS[name]}) == [1, 2]

"""Averaging scores and ranking methods."""

import pytest

from efvs_fusion.evaluation.metrics.registry import STANDARD_METRICS
from efvs_fusion.evaluation.scoring import compute_average_ranks, compute_mean_scores

SCORES = [
    {"EN": 7, "CE": 1, "PSNR": None, "flicker": 0.1},
    {"EN": 7, "CE": 2, "PSNR": 20, "flicker": 0.3},
    {"EN": 6, "CE": 3, "PSNR": 30, "flicker": 0.2},
]


def test_ranks_follow_metric_direction_average_ties_and_skip_undefined_metrics():
    assert compute_average_ranks(SCORES, STANDARD_METRICS) == pytest.approx([3.5 / 3, 6.5 / 3, 8 / 3])


def test_methods_tie_when_no_metric_is_defined():
    assert compute_average_ranks([{"PSNR": None}] * 2, STANDARD_METRICS) == [1.5, 1.5]


def test_mean_skips_undefined_values():
    assert compute_mean_scores(SCORES)["PSNR"] == 25

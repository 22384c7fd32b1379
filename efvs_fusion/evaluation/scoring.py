"""Scoring fused images and sequences, and ranking fusion methods."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.stats import rankdata

from efvs_fusion.evaluation.metrics.flicker import compute_flicker
from efvs_fusion.evaluation.metrics.registry import Metric
from efvs_fusion.sensors.encodings import compute_luminance, convert_to_bgr8

Scores = dict[str, float | None]  # By metric name; None where a metric is undefined or infinite.

FLICKER_KEYS = ("thermal_flicker", "visible_flicker", "flicker")


class Scorer:
    """Applies `metrics` to the output of one fusion method. With `sequence`, it also measures flicker."""

    def __init__(self, metrics: Mapping[str, Metric], sequence: bool = False) -> None:
        self._metrics = metrics
        self._is_sequence = sequence
        self._previous_luminance = np.empty(0)

    def score_images(self, thermal: np.ndarray, visible: np.ndarray, fused: np.ndarray) -> Scores:
        """Return the scores of three uint8 images of equal size, each (H, W) gray or (H, W, 3) BGR."""
        luminance = np.stack([compute_luminance(image) for image in (thermal, visible, fused)])
        color_sources = np.stack([convert_to_bgr8(thermal), convert_to_bgr8(visible)])
        shorter_side_px = min(luminance.shape[1:])

        values = {}
        with np.errstate(divide="ignore", invalid="ignore"):
            for name, metric in self._metrics.items():
                if shorter_side_px < metric.min_side_px:
                    values[name] = math.nan
                elif metric.uses_color:
                    values[name] = metric.function(color_sources, fused)
                else:
                    values[name] = metric.function(luminance[:2], luminance[2])
        if self._is_sequence:
            values |= self._update_flicker(luminance)
        return {name: float(value) if math.isfinite(value) else None for name, value in values.items()}

    def _update_flicker(self, luminance: np.ndarray) -> dict[str, float]:
        """Return the flicker since the previous frame, or NaN if there is none of the same size."""
        previous_luminance = self._previous_luminance
        self._previous_luminance = luminance
        if previous_luminance.shape != luminance.shape:
            return dict.fromkeys(FLICKER_KEYS, math.nan)
        return dict(zip(FLICKER_KEYS, compute_flicker(previous_luminance, luminance), strict=True))


def compute_mean_scores(image_scores: Sequence[Scores]) -> Scores:
    """Return each metric's mean over the images for which it is defined."""
    means: Scores = {}
    for name in image_scores[0]:
        values = [value for scores in image_scores if (value := scores[name]) is not None]
        means[name] = sum(values) / len(values) if values else None
    return means


def compute_average_ranks(method_scores: Sequence[Scores], metrics: Mapping[str, Metric]) -> list[float]:
    """Return each method's mean rank (1 is best) over the metrics that are defined for every method.

    The fused image's flicker counts as a metric. Tied methods get the mean of their ranks.
    """
    cost_signs = {name: -1 if metric.higher_is_better else 1 for name, metric in metrics.items()}
    cost_signs["flicker"] = 1
    values = np.array([[scores.get(name) for name in cost_signs] for scores in method_scores], dtype=float)
    costs = values * list(cost_signs.values())
    costs = costs[:, np.isfinite(costs).all(axis=0)]
    if costs.size == 0:
        costs = np.zeros((len(method_scores), 1))  # With no metric in common, all methods tie.
    return rankdata(costs, axis=0).mean(axis=1).tolist()

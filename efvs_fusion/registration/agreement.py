"""Whether the whole overlap agrees with a fit, and how large the alignment's error is."""

from typing import NamedTuple

import numpy as np

from efvs_fusion.geometry.displacement import DisplacementField
from efvs_fusion.geometry.homography import Size, make_normalizing_homography, transform_points
from efvs_fusion.registration.homography_fit import (
    UNCONSTRAINED_COVARIANCE,
    HomographyState,
    compute_jacobian,
    fit_homography,
)
from efvs_fusion.registration.matches import Matches, compute_squared_errors
from efvs_fusion.registration.pair_fit import PairFit

REGION_GRID_SIZE = (4, 4)  # Columns and rows.
MIN_REGION_MATCH_COUNT = 12
MAX_HYPOTHESIS_COUNT = 16  # For each region's translation.
MIN_TRANSLATION_SUPPORT = 0.3  # With less, a region has no evidence for any translation.
ALONG_EDGE_PRIOR_RATIO = 0.05
MEAN_SQUARE_QUANTILE = 0.63  # The mean of a squared 2D Gaussian error, without the effect of a false match.

# A region dissents if both images have texture there, and they do not match.
MIN_TEXTURED_FRACTION = 0.6
MIN_REGION_SUPPORT = 0.2
MAX_DISSENTING_FRACTION = 0.28

# Fractions of the overlap's width.
SEAM_MARGIN = 0.1  # Features this near the dividing line see both halves.
MAX_SEAM_FRACTION = 0.01
MATCH_NOISE_FRACTION = 0.001

SEAM_TOLERANCE_STD = 0.5


class Agreement(NamedTuple):
    error_px: float  # An estimate of the RMS error over the overlap, with the displacement field applied.
    is_consistent: bool  # False if a large part of the overlap needs another homography.


def measure_agreement(fit: PairFit, field: DisplacementField) -> Agreement:
    matches = fit.feature_matches
    points = transform_points(fit.visible_from_thermal, matches.thermal_points)
    residuals = matches.visible_points - points - field.sample_points(matches.visible_points)
    overlap_size = np.ptp(points, axis=0) + 1
    fractions = (points - points.min(axis=0)) / overlap_size
    is_textured = np.concatenate([canvas.find_textured_matches() for canvas in fit.canvases])

    squared_errors = []
    is_dissenting = []
    for indices in _group_by_region(fractions):
        translation, best_support, support = _find_translation(matches.select(indices), residuals[indices])
        if best_support >= MIN_TRANSLATION_SUPPORT:
            squared_errors.append(translation @ translation)
        is_dissenting.append(
            support < MIN_REGION_SUPPORT and is_textured[indices].mean() > MIN_TEXTURED_FRACTION
        )

    variance = np.quantile(squared_errors or [0], MEAN_SQUARE_QUANTILE)
    variance += (MATCH_NOISE_FRACTION * overlap_size[0]) ** 2
    variance += _compute_fit_variance(points, fit.posterior, fit.visible_size)
    is_consistent = (
        bool(squared_errors)
        and np.mean(is_dissenting) <= MAX_DISSENTING_FRACTION
        and max(_measure_seam_px(fit, fractions[:, axis]) for axis in (0, 1))
        <= MAX_SEAM_FRACTION * overlap_size[0]
    )
    return Agreement(float(np.sqrt(variance)), bool(is_consistent))


def _measure_seam_px(fit: PairFit, fractions: np.ndarray) -> float:
    """Return by how much the homographies of two halves differ where they meet, less their uncertainty.

    One homography absorbs a shifted half as a shear, with small residuals. Lens distortion leaves no seam.
    """
    matches = fit.feature_matches
    prior = HomographyState(fit.visible_from_thermal, UNCONSTRAINED_COVARIANCE)
    halves = [
        fit_homography(prior, matches.select(is_in_half), fit.visible_from_thermal, fit.visible_size)
        for is_in_half in (fractions < 0.5 - SEAM_MARGIN, fractions > 0.5 + SEAM_MARGIN)
    ]
    center = matches.thermal_points.mean(axis=0, keepdims=True)
    first, second = (transform_points(half.visible_from_thermal, center) for half in halves)
    variance = sum(_compute_fit_variance(first, half, fit.visible_size) for half in halves)
    return float(np.linalg.norm(first - second) - SEAM_TOLERANCE_STD * np.sqrt(variance))


def _group_by_region(fractions: np.ndarray) -> list[np.ndarray]:
    columns, rows = (fractions * REGION_GRID_SIZE).astype(int).T
    labels = rows * REGION_GRID_SIZE[0] + columns
    regions = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    return [indices for indices in regions if len(indices) >= MIN_REGION_MATCH_COUNT]


def _find_translation(matches: Matches, residuals: np.ndarray) -> tuple[np.ndarray, float, float]:
    """Return the mode of a region's residuals, its support, and the support of no translation."""
    hypotheses = np.vstack([np.zeros(2), residuals[np.argsort(-matches.weights)[:MAX_HYPOTHESIS_COUNT]]])
    squared_errors = compute_squared_errors(residuals - hypotheses[:, None], matches.information)
    inlier_weights = matches.weights * np.exp(-squared_errors / 2)
    supports = inlier_weights.mean(axis=1)

    # The matches on an edge constrain only its normal, so a weak prior keeps the other component at zero.
    information = inlier_weights[supports.argmax(), :, None, None] * matches.information
    total_information = information.sum(axis=0)
    prior_information = ALONG_EDGE_PRIOR_RATIO * np.trace(total_information) + np.finfo(float).eps
    weighted_sum = np.einsum("nij,nj->i", information, residuals)
    translation = np.linalg.solve(total_information + prior_information * np.eye(2), weighted_sum)
    return translation, supports.max(), supports[0]


def _compute_fit_variance(points: np.ndarray, posterior: HomographyState, visible_size: Size) -> float:
    """Return the homography's mean variance at visible `points`, which is large where it extrapolates."""
    normalized_from_visible = make_normalizing_homography(visible_size)
    jacobian = (
        compute_jacobian(transform_points(normalized_from_visible, points)) / normalized_from_visible[0, 0]
    )
    return float((jacobian @ posterior.covariance * jacobian).sum()) / len(points)

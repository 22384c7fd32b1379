"""Haghighat and Razian's feature mutual information (FMI), with edges as the feature."""

import cv2
import numpy as np
from scipy import special

from efvs_fusion.evaluation.metrics.filters import compute_sobel_gradients

WINDOW_SIZE_PX = 3
WINDOW_AREA = WINDOW_SIZE_PX**2
# A pattern encodes a binary window as an integer, with one bit for each pixel in column-major order.
PATTERN_BITS = 1 << np.arange(WINDOW_AREA)
PATTERN_COUNT = 1 << WINDOW_AREA
EDGE_THRESHOLD_RATIO = 4  # Of the squared gradient magnitude to its mean over the image.


def compute_fmi(sources: np.ndarray, fused: np.ndarray) -> float:
    """Return the normalized mutual information of the edge maps, averaged over windows and sources."""
    fused_edges = detect_edges(fused)
    source_scores = [_compute_edge_information(detect_edges(source), fused_edges) for source in sources]
    return sum(source_scores) / len(sources)


def detect_edges(image: np.ndarray) -> np.ndarray:
    """Return the (H, W) mask of Sobel magnitudes above twice their RMS, after non-maximum suppression."""
    gradient_x, gradient_y = compute_sobel_gradients(image)
    energy_x = gradient_x**2
    energy_y = gradient_y**2
    energy = energy_x + energy_y
    padded = np.pad(energy, 1)
    is_peak_x = (energy_x >= energy_y) & (energy >= padded[1:-1, :-2]) & (energy > padded[1:-1, 2:])
    is_peak_y = (energy_y >= energy_x) & (energy >= padded[:-2, 1:-1]) & (energy > padded[2:, 1:-1])
    return (energy > EDGE_THRESHOLD_RATIO * energy.mean()) & (is_peak_x | is_peak_y)


def _compute_edge_information(source_edges: np.ndarray, fused_edges: np.ndarray) -> float:
    """Return the mean normalized mutual information of corresponding windows. Equal windows score 1."""
    source_patterns = _encode_windows(source_edges)
    fused_patterns = _encode_windows(fused_edges)
    is_equal = source_patterns == fused_patterns

    # Few distinct pairs of patterns occur, so each is evaluated once.
    pair_codes = (source_patterns * PATTERN_COUNT + fused_patterns)[~is_equal].astype(int)
    unique_codes, window_counts = np.unique(pair_codes, return_counts=True)
    unique_source_patterns, unique_fused_patterns = np.divmod(unique_codes, PATTERN_COUNT)
    information = _compute_normalized_mutual_information(
        _decode_distributions(unique_source_patterns), _decode_distributions(unique_fused_patterns)
    )
    return (is_equal.sum() + window_counts @ information) / is_equal.size


def _encode_windows(edges: np.ndarray) -> np.ndarray:
    """Return the (H - 2, W - 2) pattern of each window, as float32."""
    kernel = PATTERN_BITS.reshape(WINDOW_SIZE_PX, WINDOW_SIZE_PX).T.astype(np.float32)
    return cv2.filter2D(edges.astype(np.float32), -1, kernel)[1:-1, 1:-1]


def _decode_distributions(patterns: np.ndarray) -> np.ndarray:
    """Return (N, 9) distributions that are uniform over a window's edge pixels, or over an empty window."""
    is_edge = (patterns[:, None] & PATTERN_BITS) > 0
    is_empty = patterns[:, None] == 0
    support = is_edge | is_empty
    return support / support.sum(axis=1, keepdims=True)


def _compute_normalized_mutual_information(first_pmf: np.ndarray, second_pmf: np.ndarray) -> np.ndarray:
    """Return the (N,) normalized mutual information of two batches of (N, 9) distributions."""
    joint_pmf = _estimate_joint_distribution(first_pmf, second_pmf)
    # Published scores take the absolute value of negative probabilities inside the logarithm only.
    joint_entropy = -special.xlogy(joint_pmf, np.abs(joint_pmf)).sum(axis=(1, 2))
    entropy_sum = special.entr(first_pmf).sum(axis=1) + special.entr(second_pmf).sum(axis=1)
    return 2 * _divide_or_zero(entropy_sum - joint_entropy, entropy_sum)


def _estimate_joint_distribution(first_pmf: np.ndarray, second_pmf: np.ndarray) -> np.ndarray:
    """Return the (N, 9, 9) mixture of independence and a Fréchet bound that has the marginals' correlation.

    The bound's weight can exceed 1, which makes some probabilities negative.
    """
    correlation = _compute_correlation(first_pmf, second_pmf)
    first_cdf = first_pmf.cumsum(axis=1)[:, :, None]
    second_cdf = second_pmf.cumsum(axis=1)[:, None, :]
    upper_bound = np.minimum(first_cdf, second_cdf)
    lower_bound = (first_cdf + second_cdf - 1).clip(0)
    bound_cdf = np.where(correlation[:, None, None] >= 0, upper_bound, lower_bound)

    bound_covariance = (bound_cdf - first_cdf * second_cdf).sum(axis=(1, 2))  # Hoeffding's identity.
    std_product = _compute_index_std(first_pmf) * _compute_index_std(second_pmf)
    bound_correlation = _divide_or_zero(bound_covariance, std_product)
    bound_weight = _divide_or_zero(correlation, bound_correlation)[:, None, None]

    joint_cdf = bound_weight * bound_cdf + (1 - bound_weight) * first_cdf * second_cdf
    return np.diff(np.diff(joint_cdf, axis=1, prepend=0), axis=2, prepend=0)


def _compute_correlation(first_pmf: np.ndarray, second_pmf: np.ndarray) -> np.ndarray:
    """Return the (N,) Pearson correlation of corresponding rows."""
    first_centered = first_pmf - 1 / WINDOW_AREA
    second_centered = second_pmf - 1 / WINDOW_AREA
    norm_product = np.sqrt((first_centered**2).sum(axis=1) * (second_centered**2).sum(axis=1))
    return _divide_or_zero((first_centered * second_centered).sum(axis=1), norm_product)


def _compute_index_std(pmf: np.ndarray) -> np.ndarray:
    """Return the (N,) standard deviation of the pixel index under each distribution."""
    indices = np.arange(WINDOW_AREA)
    return np.sqrt(pmf @ indices**2 - (pmf @ indices) ** 2)


def _divide_or_zero(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return np.divide(numerator, denominator, out=np.zeros_like(numerator), where=denominator != 0)

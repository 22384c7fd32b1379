"""Information-theoretic metrics, computed from gray-level histograms."""

from itertools import combinations

import numpy as np
from scipy import special, stats

GRAY_LEVEL_COUNT = 256
TSALLIS_ORDER = 1.85  # The value that Cvejic et al. use.


def compute_entropy(image: np.ndarray) -> float:
    """Return the Shannon entropy of the gray-level histogram, in bits."""
    return stats.entropy(_compute_histogram(image), base=2)


def compute_cross_entropy(sources: np.ndarray, fused: np.ndarray) -> float:
    """Return the mean Kullback-Leibler divergence of the sources' histograms from the fused one, in bits.

    The fusion literature calls this cross entropy. Gray levels that are absent from `fused` are skipped,
    because they would make it infinite.
    """
    fused_histogram = _compute_histogram(fused)
    is_present = fused_histogram > 0
    divergences_nats = [
        special.rel_entr(_compute_histogram(source), fused_histogram)[is_present].sum() for source in sources
    ]
    return sum(divergences_nats) / len(sources) / np.log(2)


def compute_mutual_information(sources: np.ndarray, fused: np.ndarray) -> float:
    """Return the mutual information of `fused` with each source, summed, in bits."""
    return sum(_compute_pair_mutual_information(source, fused) for source in sources)


def compute_qte(sources: np.ndarray, fused: np.ndarray) -> float:
    """Return Cvejic, Canagarajah and Bull's Qte: Tsallis mutual information, summed over the sources."""
    return sum(_compute_tsallis_mutual_information(source, fused) for source in sources)


def compute_qncie(sources: np.ndarray, fused: np.ndarray) -> float:
    """Return Wang's Qncie: 1 minus the eigenvalue entropy of the (3, 3) nonlinear correlation matrix."""
    images = [*sources, fused]
    correlations = np.eye(len(images))
    for column, row in combinations(range(len(images)), 2):
        mutual_information = _compute_pair_mutual_information(images[column], images[row])
        correlations[row, column] = mutual_information / np.log2(GRAY_LEVEL_COUNT)
    eigenvalues = np.linalg.eigvalsh(correlations, UPLO="L").clip(0)
    return 1 - stats.entropy(eigenvalues, base=GRAY_LEVEL_COUNT)


def _compute_pair_mutual_information(first: np.ndarray, second: np.ndarray) -> float:
    joint, marginal_product = _compute_joint_distribution(first, second)
    return stats.entropy(joint, marginal_product, base=2)


def _compute_tsallis_mutual_information(first: np.ndarray, second: np.ndarray) -> float:
    joint, marginal_product = _compute_joint_distribution(first, second)
    expectation = joint @ (joint / marginal_product) ** (TSALLIS_ORDER - 1)
    return (expectation - 1) / (TSALLIS_ORDER - 1)


def _compute_joint_distribution(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the joint probabilities of gray-level pairs and the products of their marginals, if nonzero."""
    pair_indices = first.astype(np.intp) * GRAY_LEVEL_COUNT + second
    joint = _compute_histogram(pair_indices, GRAY_LEVEL_COUNT**2).reshape(GRAY_LEVEL_COUNT, GRAY_LEVEL_COUNT)
    marginal_product = np.outer(joint.sum(axis=1), joint.sum(axis=0))
    is_supported = marginal_product > 0
    return joint[is_supported], marginal_product[is_supported]


def _compute_histogram(image: np.ndarray, bin_count: int = GRAY_LEVEL_COUNT) -> np.ndarray:
    """Return the histogram of an integer image, normalized to a sum of 1."""
    return np.bincount(image.ravel(), minlength=bin_count) / image.size

"""The perception-based image quality evaluator (PIQE) of Venkatanath et al."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from efvs_fusion.evaluation.metrics.filters import compute_mscn_coefficients, split_into_blocks

BLOCK_SIZE_PX = 16
SEGMENT_LENGTH_PX = 6
ACTIVITY_THRESHOLD = 0.1  # Only blocks whose MSCN variance exceeds this are scored.
FLAT_SEGMENT_THRESHOLD = 0.1  # A border segment with a lower MSCN standard deviation is a blocking artifact.
CENTER_COLUMNS = slice(7, 9)
# Columns 7 and 9, not the center's 7 and 8, as in the reference code that produced the published scores.
COLUMNS_EXCLUDED_FROM_SURROUND = [7, 9]
MIN_SURROUND_STD = 1e-12


def compute_piqe(image: np.ndarray) -> float:
    """Return the blocking and noise distortion of the spatially active blocks, from 0 (best) to 100."""
    padded = np.pad(image, [(0, -length % BLOCK_SIZE_PX) for length in image.shape], mode="symmetric")
    normalized = np.round(255 * (padded / max(padded.max(), 1)))
    mscn_coefficients, _ = compute_mscn_coefficients(normalized)

    blocks = split_into_blocks(mscn_coefficients, BLOCK_SIZE_PX)
    variance = blocks.var(axis=(1, 2), ddof=1)
    is_active = variance > ACTIVITY_THRESHOLD
    blocks = blocks[is_active]
    variance = variance[is_active]

    blocking_distortion = _detect_blocking_artifacts(blocks) * (1 - variance)
    noise_distortion = _detect_noise(blocks, np.sqrt(variance)) * variance
    return 100 * ((blocking_distortion + noise_distortion).sum() + 1) / (len(blocks) + 1)


def _detect_blocking_artifacts(blocks: np.ndarray) -> np.ndarray:
    """Return an (N,) mask of the blocks that have a flat segment on any of their four borders."""
    borders = np.stack([blocks[:, 0], blocks[:, -1], blocks[:, :, 0], blocks[:, :, -1]], axis=1)
    segment_std = sliding_window_view(borders, SEGMENT_LENGTH_PX, axis=2).std(axis=3, ddof=1)
    return (segment_std < FLAT_SEGMENT_THRESHOLD).any(axis=(1, 2))


def _detect_noise(blocks: np.ndarray, block_std: np.ndarray) -> np.ndarray:
    """Return an (N,) mask of the blocks that meet the center-surround noise criterion."""
    center_std = blocks[:, :, CENTER_COLUMNS].std(axis=(1, 2), ddof=1)
    surround_std = np.delete(blocks, COLUMNS_EXCLUDED_FROM_SURROUND, axis=2).std(axis=(1, 2), ddof=1)
    std_ratio = center_std / surround_std.clip(MIN_SURROUND_STD)
    return block_std > 2 * np.abs(block_std - std_ratio) / np.maximum(block_std, std_ratio)

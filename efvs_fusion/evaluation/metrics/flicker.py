"""Temporal flicker: the change in brightness between consecutive frames where the scene is static."""

import cv2
import numpy as np

BLOCK_SIZE_PX = 16
MAX_STATIC_CHANGE = 4.0  # The mean absolute change in a block, in gray levels, that is attributed to noise.


def compute_flicker(previous_images: np.ndarray, current_images: np.ndarray) -> np.ndarray:
    """Return the (3,) mean absolute change in the brightness of static blocks, in gray levels.

    Both arguments are the (3, H, W) thermal, visible and fused luminance. A block is static if it changes by
    at most `MAX_STATIC_CHANGE` in both sources. The result is NaN if no block is static.
    """
    changes = current_images.astype(np.float32) - previous_images
    source_changes = _compute_block_means(np.abs(changes[:2]))
    is_static = (source_changes <= MAX_STATIC_CHANGE).all(axis=0)
    if not is_static.any():
        return np.full(3, np.nan)
    brightness_changes = np.abs(_compute_block_means(changes))
    return brightness_changes[:, is_static].mean(axis=1)


def _compute_block_means(images: np.ndarray) -> np.ndarray:
    _, height, width = images.shape
    grid_size = (max(width // BLOCK_SIZE_PX, 1), max(height // BLOCK_SIZE_PX, 1))
    return np.stack([cv2.resize(image, grid_size, interpolation=cv2.INTER_AREA) for image in images])

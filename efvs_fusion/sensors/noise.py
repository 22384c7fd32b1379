"""Estimating a camera's noise from one image."""

import cv2
import numpy as np

TILE_GRID_SIDE = 8
TILE_SIDE_PX = 24
QUIET_TILE_QUANTILE = 0.15
# Immerkær's kernel, which cancels gradients and straight edges. Its taps are two pixels apart, because
# demosaicing and compression correlate the noise of adjacent pixels.
SECOND_DIFFERENCE = np.array([1, 0, -2, 0, 1], np.float32)
STD_PER_MEAN_RESPONSE = np.sqrt(np.pi / 2) / 6


def estimate_noise_std(image: np.ndarray) -> float:
    """Return the noise of an (H, W) image in its own units, from its least textured tiles."""
    side = min(TILE_SIDE_PX, *image.shape)
    margin = len(SECOND_DIFFERENCE) // 2
    if side <= 2 * margin:
        return 0.0
    tops, lefts = (np.linspace(0, extent - side, TILE_GRID_SIDE).astype(int) for extent in image.shape)
    tiles = np.lib.stride_tricks.sliding_window_view(image, (side, side))[tops[:, None], lefts]
    stacked = tiles.reshape(-1, side).astype(np.float32)
    response = cv2.sepFilter2D(stacked, -1, SECOND_DIFFERENCE, SECOND_DIFFERENCE).reshape(-1, side, side)
    means = np.abs(response[:, margin:-margin, margin:-margin]).mean(axis=(1, 2))
    means = np.sort(means[means > 0])  # A saturated or padded tile says nothing of the sensor.
    return float(STD_PER_MEAN_RESPONSE * means[int(QUIET_TILE_QUANTILE * len(means))]) if len(means) else 0.0

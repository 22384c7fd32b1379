"""Local statistics, gradients and block partitioning that several metrics use."""

from typing import NamedTuple

import cv2
import numpy as np

ROUNDING_TOLERANCE = 1e-9  # A local statistic of smaller magnitude is rounding error in a flat region.
MSCN_WINDOW_SIZE_PX = 7
MSCN_SIGMA_PX = 7 / 6


class LocalMoments(NamedTuple):
    """The first and second moments of two images, with one value for each window position."""

    first_mean: np.ndarray
    second_mean: np.ndarray
    first_variance: np.ndarray
    second_variance: np.ndarray
    covariance: np.ndarray


def compute_local_mean(image: np.ndarray, window_size_px: int, sigma_px: float) -> np.ndarray:
    """Return the Gaussian-weighted mean of each window that lies entirely inside the image."""
    radius_px = window_size_px // 2
    blurred = cv2.GaussianBlur(image, (window_size_px, window_size_px), sigma_px)
    return blurred[radius_px:-radius_px, radius_px:-radius_px]


def compute_local_moments(
    first: np.ndarray, second: np.ndarray, window_size_px: int, sigma_px: float
) -> LocalMoments:
    """Return Gaussian-weighted moments. The variances and the covariance are exactly 0 in a flat window."""
    first = first.astype(float)
    second = second.astype(float)
    first_mean = compute_local_mean(first, window_size_px, sigma_px)
    second_mean = compute_local_mean(second, window_size_px, sigma_px)
    first_variance = compute_local_mean(first * first, window_size_px, sigma_px) - first_mean**2
    second_variance = compute_local_mean(second * second, window_size_px, sigma_px) - second_mean**2
    covariance = compute_local_mean(first * second, window_size_px, sigma_px) - first_mean * second_mean
    return LocalMoments(
        first_mean,
        second_mean,
        suppress_rounding_error(first_variance),
        suppress_rounding_error(second_variance),
        suppress_rounding_error(covariance),
    )


def suppress_rounding_error(values: np.ndarray) -> np.ndarray:
    """Return `values` with those within `ROUNDING_TOLERANCE` of zero set to zero."""
    return values * (np.abs(values) > ROUNDING_TOLERANCE)


def compute_sobel_gradients(
    image: np.ndarray, border_type: int = cv2.BORDER_REPLICATE
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (H, W) float64 Sobel derivatives along x and y."""
    gradient_x = cv2.Sobel(image, cv2.CV_64F, 1, 0, borderType=border_type)
    gradient_y = cv2.Sobel(image, cv2.CV_64F, 0, 1, borderType=border_type)
    return gradient_x, gradient_y


def compute_mscn_coefficients(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean-subtracted contrast-normalized (MSCN) coefficients and the local standard deviation.

    `image` is (H, W) float, in gray levels from 0 to 255. Both results have its shape.
    """
    kernel_size = (MSCN_WINDOW_SIZE_PX, MSCN_WINDOW_SIZE_PX)
    mean = cv2.GaussianBlur(image, kernel_size, MSCN_SIGMA_PX, borderType=cv2.BORDER_REPLICATE)
    mean_square = cv2.GaussianBlur(image**2, kernel_size, MSCN_SIGMA_PX, borderType=cv2.BORDER_REPLICATE)
    local_std = np.sqrt(np.abs(mean_square - mean**2))
    return (image - mean) / (local_std + 1), local_std


def split_into_blocks(image: np.ndarray, block_size_px: int) -> np.ndarray:
    """Return the (N, size, size) blocks in row-major order, zero-padded at the right and the bottom."""
    padded = np.pad(image, [(0, -length % block_size_px) for length in image.shape])
    column_count = padded.shape[1] // block_size_px
    block_grid = padded.reshape(-1, block_size_px, column_count, block_size_px).swapaxes(1, 2)
    return block_grid.reshape(-1, block_size_px, block_size_px)

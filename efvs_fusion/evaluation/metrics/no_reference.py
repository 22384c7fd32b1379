"""No-reference measures of contrast, detail and color. Noise increases each of them, as detail does."""

import numpy as np

from efvs_fusion.evaluation.metrics.filters import compute_sobel_gradients

CHROMA_MEAN_WEIGHT = 0.3  # From Hasler and Süsstrunk's definition of colorfulness.


def compute_standard_deviation(image: np.ndarray) -> float:
    """Return the population standard deviation, in gray levels."""
    return image.std()


def compute_average_gradient(image: np.ndarray) -> float:
    """Return the mean of sqrt((dx² + dy²) / 2) by central differences, in gray levels per pixel."""
    gradient_y, gradient_x = np.gradient(image.astype(np.float32))
    return np.sqrt((gradient_y**2 + gradient_x**2) / 2).mean(dtype=float)


def compute_edge_intensity(image: np.ndarray) -> float:
    """Return the mean magnitude of the Sobel gradient."""
    gradient_x, gradient_y = compute_sobel_gradients(image)
    return np.sqrt(gradient_x**2 + gradient_y**2).mean()


def compute_spatial_frequency(image: np.ndarray) -> float:
    """Return the root of the summed mean squares of the first differences along x and y, in gray levels."""
    image = image.astype(np.float32)
    energy_y = np.square(np.diff(image, axis=0)).sum(dtype=float)
    energy_x = np.square(np.diff(image, axis=1)).sum(dtype=float)
    return np.sqrt((energy_y + energy_x) / image.size)


def compute_colorfulness(image: np.ndarray) -> float:
    """Return Hasler and Süsstrunk's colorfulness of an (H, W, 3) BGR image, or 0 for an (H, W) image."""
    if image.ndim == 2:
        return 0.0
    blue, green, red = np.moveaxis(image, 2, 0).astype(float)
    red_green = red - green
    yellow_blue = (red + green) / 2 - blue
    chroma_std = np.hypot(red_green.std(), yellow_blue.std())
    chroma_mean = np.hypot(red_green.mean(), yellow_blue.mean())
    return chroma_std + CHROMA_MEAN_WEIGHT * chroma_mean

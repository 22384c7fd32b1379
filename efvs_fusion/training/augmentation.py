"""Data augmentation for aligned pairs: crops, weather and sensor noise. Images are floats in [0, 1]."""

from collections.abc import Callable

import cv2
import numpy as np

Augmentation = Callable[[np.ndarray, np.random.Generator], np.ndarray]


def sample_crop(pair: np.ndarray, size: int, zoom: float, rng: np.random.Generator) -> np.ndarray:
    """Return a randomly mirrored crop of an (H, W, 2) pair at about `zoom`, as (2, size, size) float32."""
    height, width = pair.shape[:2]
    side = min(round(size / zoom), height, width)
    top = rng.integers(height - side + 1)
    left = rng.integers(width - side + 1)
    crop = cv2.resize(pair[top : top + side, left : left + side], (size, size), interpolation=cv2.INTER_AREA)
    return np.moveaxis(flip_randomly(crop, rng), 2, 0).astype(np.float32, order="C") / 255


def flip_randomly(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a view of an (H, W, ...) image that is mirrored horizontally with probability 0.5."""
    return image[:, :: rng.choice([-1, 1])]


def sample_smooth_noise(size: int, grid_size: int, rng: np.random.Generator) -> np.ndarray:
    """Return (size, size) noise in [0, 1], interpolated from a `grid_size` x `grid_size` uniform grid."""
    grid = rng.random((grid_size, grid_size), np.float32)
    return cv2.resize(grid, (size, size), interpolation=cv2.INTER_CUBIC).clip(0, 1)


def add_sensor_noise(image: np.ndarray, std_gray_levels: float, rng: np.random.Generator) -> np.ndarray:
    """Return the image with Gaussian noise added, quantized to 8 bits."""
    gray_levels = image * 255 + std_gray_levels * rng.standard_normal(image.shape, np.float32)
    return gray_levels.round().clip(0, 255) / 255


def add_fog(visible: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a square image seen through fog: Koschmieder's law with nonuniform transmission."""
    min_transmission = rng.uniform(0.02, 0.15)
    max_transmission = rng.uniform(0.15, 0.7)
    noise = sample_smooth_noise(len(visible), int(rng.integers(2, 5)), rng)
    transmission = min_transmission + (max_transmission - min_transmission) * noise**2
    airlight = rng.uniform(0.35, 0.95)
    return visible * transmission + airlight * (1 - transmission)


def add_smoke(visible: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a square image seen through smoke, which unlike fog is locally opaque and has a texture."""
    transmission = (2 * sample_smooth_noise(len(visible), 3, rng) - 0.8).clip(0, 1)
    smoke = rng.uniform(0.15, 0.75) + 0.15 * sample_smooth_noise(len(visible), 6, rng)
    return visible * transmission + smoke * (1 - transmission)


def darken_image(visible: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the image as at night, with a gamma of 2 and a random gain below 1."""
    return visible**2 * rng.uniform(0.1, 0.6)


def add_glare(visible: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a square image with saturated regions."""
    return (visible + 2 * sample_smooth_noise(len(visible), 3, rng) ** 3).clip(0, 1)


def add_warm_targets(
    thermal: np.ndarray, visible: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return a square pair with a few small ellipses that are warm and dark, like people from the air."""
    mask = np.zeros(thermal.shape, np.float32)
    for _ in range(rng.integers(1, 7)):
        center = rng.integers(len(mask), size=2).tolist()
        semi_axes = rng.integers(2, 7, size=2).tolist()
        cv2.ellipse(mask, center, semi_axes, rng.uniform(0, 180), 0, 360, 1.0, cv2.FILLED)
    coverage = cv2.GaussianBlur(mask, (5, 5), 0.7)
    warmer = (thermal + rng.uniform(0.1, 0.4) * coverage).clip(0, 1)
    return warmer, visible * (1 - rng.uniform(0, 0.8) * coverage)


# None is clear weather.
WEATHER_PROBABILITIES: dict[Augmentation | None, float] = {
    None: 0.5,
    add_fog: 0.25,
    add_smoke: 0.08,
    darken_image: 0.1,
    add_glare: 0.07,
}


def apply_random_weather(visible: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a square image in a condition drawn from `WEATHER_PROBABILITIES`."""
    index = rng.choice(len(WEATHER_PROBABILITIES), p=list(WEATHER_PROBABILITIES.values()))
    augmentation = list(WEATHER_PROBABILITIES)[index]
    return visible if augmentation is None else augmentation(visible, rng)

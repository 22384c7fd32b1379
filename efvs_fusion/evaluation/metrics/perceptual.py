"""Perceptual metrics, which filter the images with a contrast sensitivity function (CSF)."""

from collections.abc import Callable

import cv2
import numpy as np
from scipy import fft, stats

from efvs_fusion.evaluation.metrics.filters import compute_sobel_gradients, split_into_blocks

ContrastSensitivityFunction = Callable[[np.ndarray], np.ndarray]  # From cycles per image to gain.

QCV_REGION_SIZE_PX = 16
CONTRAST_KERNEL_RADIUS_PX = 15
CENTER_SIGMA_PX = 2
SURROUND_SIGMA_PX = 4
MASKING_CONSTANT = 1e-4
CONTRAST_EPSILON = 1e-30  # Makes the ratio of the contrasts of two flat regions 1 and not 0 / 0.


def evaluate_dog_csf(cycles_per_image: np.ndarray) -> np.ndarray:
    """Return the gain of the difference-of-Gaussians CSF, with Chen and Blum's constants."""
    cycles_per_degree = cycles_per_image / 15
    center = np.exp(-((cycles_per_degree / 15.3870) ** 2))
    surround = np.exp(-((cycles_per_degree / 1.3456) ** 2))
    return center - 0.7622 * surround


def evaluate_mannos_sakrison_csf(cycles_per_image: np.ndarray) -> np.ndarray:
    """Return the gain of Mannos and Sakrison's CSF."""
    # The original coefficient is 0.114, but the toolkits that produced the published scores use 0.144.
    scaled_frequency = 0.144 * cycles_per_image / 4
    return 2.6 * (0.0192 + scaled_frequency) * np.exp(-(scaled_frequency**1.1))


def compute_qcb(
    sources: np.ndarray, fused: np.ndarray, csf: ContrastSensitivityFunction = evaluate_dog_csf
) -> float:
    """Return Chen and Blum's Qcb: the saliency-weighted preservation of masked local contrast."""
    filtered_images = _apply_csf(_normalize_range(np.stack([*sources, fused])), csf)
    contrasts = np.stack([_compute_masked_contrast(image) for image in filtered_images])
    source_contrast, fused_contrast = contrasts[:2], contrasts[2]
    preservation = np.minimum(source_contrast, fused_contrast) / np.maximum(source_contrast, fused_contrast)
    saliency = source_contrast**2
    return ((preservation * saliency).sum(axis=0) / saliency.sum(axis=0)).mean()


def compute_qcv(sources: np.ndarray, fused: np.ndarray) -> float:
    """Return Chen and Varshney's Qcv: the regional CSF-filtered squared error, weighted by saliency."""
    sources = _normalize_range(sources)
    errors = _apply_csf(sources - _normalize_range(fused), evaluate_mannos_sakrison_csf)
    region_errors = [split_into_blocks(error**2, QCV_REGION_SIZE_PX).mean(axis=(1, 2)) for error in errors]
    saliency = np.array([_compute_region_saliency(source) for source in sources])
    return (saliency * region_errors).sum() / saliency.sum()


def _compute_region_saliency(image: np.ndarray) -> np.ndarray:
    """Return the sum of the fifth power of the Sobel magnitude over each region."""
    gradient_x, gradient_y = compute_sobel_gradients(image, cv2.BORDER_CONSTANT)
    squared_magnitude = gradient_x**2 + gradient_y**2
    saliency = squared_magnitude**2 * np.sqrt(squared_magnitude)
    return split_into_blocks(saliency, QCV_REGION_SIZE_PX).sum(axis=(1, 2))


def _normalize_range(images: np.ndarray) -> np.ndarray:
    """Min-max normalize each (H, W) image to integer values from 0 to 255, rounding half up."""
    shifted = images - images.min(axis=(-2, -1), keepdims=True)
    value_range = shifted.max(axis=(-2, -1), keepdims=True).clip(1)
    return np.floor(shifted / value_range * 255 + 0.5)


def _apply_csf(images: np.ndarray, csf: ContrastSensitivityFunction) -> np.ndarray:
    height, width = images.shape[-2:]
    frequency_y = fft.fftfreq(height, 1 / height)[:, None]
    frequency_x = fft.rfftfreq(width, 1 / width)
    cycles_per_image = np.hypot(frequency_y, frequency_x)
    return fft.irfft2(fft.rfft2(images) * csf(cycles_per_image), (height, width))


def _compute_masked_contrast(image: np.ndarray) -> np.ndarray:
    """Return the center-surround local contrast after the masking nonlinearity."""
    center = _apply_gaussian_filter(image, CENTER_SIGMA_PX)
    surround = _apply_gaussian_filter(image, SURROUND_SIGMA_PX)
    contrast = np.abs(np.divide(center - surround, surround, out=np.zeros_like(image), where=surround != 0))
    return contrast * contrast**2 / (contrast**2 + MASKING_CONSTANT) + CONTRAST_EPSILON


def _apply_gaussian_filter(image: np.ndarray, sigma_px: float) -> np.ndarray:
    offsets_px = np.arange(-CONTRAST_KERNEL_RADIUS_PX, CONTRAST_KERNEL_RADIUS_PX + 1)
    kernel = stats.norm.pdf(offsets_px, scale=sigma_px)
    return cv2.sepFilter2D(image, -1, kernel, kernel, borderType=cv2.BORDER_CONSTANT)

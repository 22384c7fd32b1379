"""Differentiable fusion metrics, which also serve as training losses.

`sources` is (N, 2, H, W) and `fused` is (N, 1, H, W), both float32 or float64 from 0 to 1. Each metric
returns its mean over the batch, and higher is better.
"""

from collections.abc import Sequence

import cv2
import torch
from torch import Tensor
from torch.nn import functional as F

WINDOW_SIZE_PX = 11
GAUSSIAN_KERNEL = cv2.getGaussianKernel(WINDOW_SIZE_PX, sigma=1.5).ravel().tolist()
BOX_KERNEL = [1 / WINDOW_SIZE_PX] * WINDOW_SIZE_PX
SSIM_C1 = 0.01**2
SSIM_C2 = 0.03**2

MS_SSIM_WEIGHTS = (0.0448, 0.2856, 0.3001)  # One for each scale, finest first.
# The shortest image side that contains a window at the coarsest scale.
MS_SSIM_MIN_SIDE_PX = WINDOW_SIZE_PX * 2 ** (len(MS_SSIM_WEIGHTS) - 1)
MIN_SCALE_SCORE = 1e-6  # A fractional power needs a positive base.
MAX_STRUCTURE_CONSISTENCY = 0.99  # Keeps the tangent finite.
MAX_CONTRAST_EXPONENT = 10
MIN_STRUCTURE_VARIANCE_RATIO = 1e-4

# The sigmoids with which Xydeas and Petrović model the perceived loss of edge strength and orientation.
STRENGTH_GAIN = 0.9994
STRENGTH_STEEPNESS = 15
STRENGTH_MIDPOINT = 0.5
ORIENTATION_GAIN = 0.9879
ORIENTATION_STEEPNESS = 22
ORIENTATION_MIDPOINT = 0.8
VERTICAL_GRADIENT_TOLERANCE = 1e-5

SCD_MIN_VARIANCE = 1e-7


def qabf(sources: Tensor, fused: Tensor, padding: str = "replicate") -> Tensor:
    """Return Xydeas and Petrović's Qabf: the preservation of the sources' edge strength and orientation.

    `padding` is the mode of `torch.nn.functional.pad` for the image border.
    """
    source_gradients = compute_sobel_gradients(F.pad(sources, (1, 1, 1, 1), padding))
    fused_gradients = compute_sobel_gradients(F.pad(fused, (1, 1, 1, 1), padding))
    return compute_edge_preservation(source_gradients, fused_gradients)


def ssim(sources: Tensor, fused: Tensor) -> Tensor:
    """Return Wang's structural similarity, averaged over the sources. There may be any number of them."""
    source_mean = _compute_local_mean(sources)
    fused_mean = _compute_local_mean(fused)
    mean_product = source_mean * fused_mean
    squared_mean_sum = source_mean**2 + fused_mean**2
    covariance = _compute_local_mean(sources * fused) - mean_product
    variance_sum = _compute_local_mean(sources**2 + fused**2) - squared_mean_sum
    numerator = (2 * mean_product + SSIM_C1) * (2 * covariance + SSIM_C2)
    denominator = (squared_mean_sum + SSIM_C1) * (variance_sum + SSIM_C2)
    return (numerator / denominator).mean()


def ms_ssim(sources: Tensor, fused: Tensor) -> Tensor:
    """Return Ma, Zeng and Wang's MEF-SSIM over three scales. H and W must reach `MS_SSIM_MIN_SIDE_PX`."""
    # The metric ignores luminance, and zero-mean images reduce the cancellation error in the variances.
    sources = _subtract_mean(sources)
    fused = _subtract_mean(fused)
    score = fused.new_ones(())
    for weight in MS_SSIM_WEIGHTS:
        scale_score = _compute_mef_ssim(sources, fused).clamp_min(MIN_SCALE_SCORE)
        score = score * scale_score ** (weight / sum(MS_SSIM_WEIGHTS))
        sources = F.avg_pool2d(sources, 2, ceil_mode=True)
        fused = F.avg_pool2d(fused, 2, ceil_mode=True)
    return score.mean()


def scd(sources: Tensor, fused: Tensor) -> Tensor:
    """Return Aslantas and Bendes's sum of the correlations of differences, from -2 to 2.

    Each source is correlated with `fused` minus the other source.
    """
    differences = fused - sources.flip(1)
    sources = _subtract_mean(sources)
    differences = _subtract_mean(differences)
    source_std = _compute_clamped_sqrt(sources.square().mean(dim=(2, 3)), SCD_MIN_VARIANCE)
    difference_std = _compute_clamped_sqrt(differences.square().mean(dim=(2, 3)), SCD_MIN_VARIANCE)
    correlations = (sources * differences).mean(dim=(2, 3)) / (source_std * difference_std)
    return correlations.sum(dim=1).mean()


def compute_sobel_gradients(images: Tensor) -> Tensor:
    """Return the x and y derivatives of (N, C, H, W) images, stacked as (2, N, C, H - 2, W - 2)."""
    smoothed_y = images[..., :-2, :] + 2 * images[..., 1:-1, :] + images[..., 2:, :]
    smoothed_x = images[..., :-2] + 2 * images[..., 1:-1] + images[..., 2:]
    gradient_x = smoothed_y[..., 2:] - smoothed_y[..., :-2]
    gradient_y = smoothed_x[..., 2:, :] - smoothed_x[..., :-2, :]
    return torch.stack([gradient_x, gradient_y])


def compute_gradient_magnitude(gradients: Tensor) -> Tensor:
    """Return the (N, C, H, W) magnitude of (2, N, C, H, W) gradients. It is never 0."""
    gradient_x, gradient_y = gradients
    return _compute_clamped_sqrt(gradient_x * gradient_x + gradient_y * gradient_y)


def compute_edge_preservation(
    source_gradients: Tensor, fused_gradients: Tensor, wrap: bool = False
) -> Tensor:
    """Return Qabf from the results of `compute_sobel_gradients`.

    In the published metric, orientations of -89° and 89° differ by 178°. `wrap` makes that 2°, which removes
    a discontinuity from a loss.
    """
    source_strength = compute_gradient_magnitude(source_gradients)
    fused_strength = compute_gradient_magnitude(fused_gradients)
    strength_ratio = torch.minimum(source_strength, fused_strength) / torch.maximum(
        source_strength, fused_strength
    )

    angle_error_rad = (_compute_orientation(source_gradients) - _compute_orientation(fused_gradients)).abs()
    if wrap:
        angle_error_rad = torch.minimum(angle_error_rad, torch.pi - angle_error_rad)
    orientation_similarity = 1 - angle_error_rad / (torch.pi / 2)

    preservation = (
        STRENGTH_GAIN
        * torch.sigmoid(STRENGTH_STEEPNESS * (strength_ratio - STRENGTH_MIDPOINT))
        * ORIENTATION_GAIN
        * torch.sigmoid(ORIENTATION_STEEPNESS * (orientation_similarity - ORIENTATION_MIDPOINT))
    )
    preserved_strength = (preservation * source_strength).sum(dim=(1, 2, 3))
    return (preserved_strength / source_strength.sum(dim=(1, 2, 3))).mean()


def _compute_orientation(gradients: Tensor) -> Tensor:
    """Return the gradient angle in (-π/2, π/2] rad, counterclockwise from the x axis."""
    gradient_x, gradient_y = gradients
    # Without a tolerance, rounding error could flip a vertical gradient from π/2 to -π/2.
    is_vertical = gradient_x.abs() < VERTICAL_GRADIENT_TOLERANCE
    angle_rad = torch.atan(-gradient_y / gradient_x.masked_fill(is_vertical, 1))
    return angle_rad.masked_fill(is_vertical, torch.pi / 2)


def _compute_mef_ssim(sources: Tensor, fused: Tensor) -> Tensor:
    """Return the (N,) single-scale MEF-SSIM.

    Each window's desired patch is a weighted sum of the source patches, so its moments follow from theirs.
    """
    weights = _compute_desired_patch_weights(sources)
    source_mean, source_variance, source_covariance = _compute_source_moments(sources, GAUSSIAN_KERNEL)
    fused_mean = _compute_local_mean(fused)
    fused_variance = _compute_local_mean(fused**2) - fused_mean**2
    source_fused_covariance = _compute_local_mean(sources * fused) - source_mean * fused_mean
    desired_fused_covariance = (weights * source_fused_covariance).sum(dim=1, keepdim=True)
    desired_variance = _compute_weighted_sum_variance(weights, source_variance, source_covariance)
    similarity = (2 * desired_fused_covariance + SSIM_C2) / (desired_variance + fused_variance + SSIM_C2)
    return similarity.mean(dim=(1, 2, 3))


def _compute_desired_patch_weights(sources: Tensor) -> Tensor:
    """Return the weight of each source in each window's desired patch.

    The desired patch has the higher of the two contrasts. The more consistent the two structures are, the
    more its structure follows the source with that contrast.
    """
    _, variance, covariance = _compute_source_moments(sources, BOX_KERNEL)
    contrast = _compute_clamped_sqrt(variance)
    contrast_of_sum = _compute_clamped_sqrt(variance.sum(dim=1, keepdim=True) + 2 * covariance)
    consistency = (contrast_of_sum / contrast.sum(dim=1, keepdim=True)).clamp_max(MAX_STRUCTURE_CONSISTENCY)
    exponent = torch.tan(torch.pi / 2 * consistency).clamp_max(MAX_CONTRAST_EXPONENT)
    max_contrast = contrast.amax(dim=1, keepdim=True)
    weights = (exponent * (contrast / max_contrast).log()).exp() * (max_contrast / contrast)

    structure_variance = _compute_weighted_sum_variance(weights, variance, covariance)
    # Equal and opposite structures cancel. The remainder is rounding error, and must not be amplified.
    structure_variance = structure_variance.maximum(MIN_STRUCTURE_VARIANCE_RATIO * max_contrast**2)
    return weights * max_contrast / structure_variance.sqrt()


def _compute_source_moments(sources: Tensor, kernel: Sequence[float]) -> tuple[Tensor, Tensor, Tensor]:
    """Return the local mean and variance of each source, and the local covariance of the two."""
    mean = _compute_local_mean(sources, kernel)
    variance = (_compute_local_mean(sources**2, kernel) - mean**2).clamp_min(0)
    covariance = _compute_local_mean(sources[:, :1] * sources[:, 1:], kernel) - mean[:, :1] * mean[:, 1:]
    # In a flat window, rounding error can exceed the Cauchy-Schwarz bound.
    max_covariance = _compute_clamped_sqrt(variance[:, :1]) * _compute_clamped_sqrt(variance[:, 1:])
    return mean, variance, covariance.clamp(-max_covariance, max_covariance)


def _compute_weighted_sum_variance(weights: Tensor, variance: Tensor, covariance: Tensor) -> Tensor:
    return (weights**2 * variance).sum(dim=1, keepdim=True) + 2 * weights[:, :1] * weights[:, 1:] * covariance


def _compute_local_mean(images: Tensor, kernel: Sequence[float] = GAUSSIAN_KERNEL) -> Tensor:
    """Filter with a separable kernel and no padding. On a CPU, shifted sums are faster than `conv2d`."""
    for dim in (2, 3):
        output_length = images.shape[dim] - len(kernel) + 1
        filtered = images.narrow(dim, 0, output_length) * kernel[0]
        for offset in range(1, len(kernel)):
            filtered.add_(images.narrow(dim, offset, output_length), alpha=kernel[offset])
        images = filtered
    return images


def _subtract_mean(images: Tensor) -> Tensor:
    return images - images.mean(dim=(2, 3), keepdim=True)


def _compute_clamped_sqrt(values: Tensor, min_value: float = 1e-12) -> Tensor:
    """Return sqrt(max(values, min_value)), which keeps ratios and gradients finite in flat regions."""
    return values.clamp_min(min_value).sqrt()

"""Full-reference metrics: the fidelity of the fused image to its sources."""

import numpy as np

from efvs_fusion.evaluation.metrics.filters import LocalMoments, compute_local_mean, compute_local_moments

QY_WINDOW_SIZE_PX = 7
QY_SIGMA_PX = 1.5
QY_REDUNDANCY_THRESHOLD = 0.75  # The sources are redundant where their SSIM with each other reaches this.
QY_EPSILON = 2e-16  # Replaces SSIM's stabilizing constants, and only prevents 0 / 0.

VIF_WINDOW_SIZES_PX = (17, 9, 5, 3)  # One for each scale.
VIF_MIN_SIDE_PX = 41  # The shortest image side that contains a window at the coarsest scale.
VIF_NOISE_VARIANCE = 2.0  # Of the human visual system model, in squared gray levels.
VIF_EPSILON = 1e-10


def compute_rmse(sources: np.ndarray, fused: np.ndarray) -> float:
    """Return the root mean square error over all `sources`, or one (H, W) source, in gray levels."""
    return np.sqrt(np.square(sources - fused.astype(float)).mean())


def compute_psnr(sources: np.ndarray, fused: np.ndarray) -> float:
    """Return the peak signal-to-noise ratio over both sources, in dB."""
    return 20 * np.log10(255 / compute_rmse(sources, fused))


def compute_qy(sources: np.ndarray, fused: np.ndarray) -> float:
    """Return Yang's Qy: the SSIM with both sources where they are redundant, and elsewhere the higher one."""
    thermal, visible = sources
    source_moments = _compute_qy_moments(thermal, visible)
    is_redundant = _compute_ssim_map(source_moments) >= QY_REDUNDANCY_THRESHOLD

    thermal_ssim = _compute_ssim_map(_compute_qy_moments(thermal, fused))
    visible_ssim = _compute_ssim_map(_compute_qy_moments(visible, fused))
    total_variance = source_moments.first_variance + source_moments.second_variance
    thermal_weight = (source_moments.first_variance + QY_EPSILON / 2) / (total_variance + QY_EPSILON)
    weighted_ssim = thermal_weight * thermal_ssim + (1 - thermal_weight) * visible_ssim
    return np.where(is_redundant, weighted_ssim, np.maximum(thermal_ssim, visible_ssim)).mean()


def compute_vif(sources: np.ndarray, fused: np.ndarray) -> float:
    """Return Sheikh and Bovik's pixel-domain visual information fidelity, summed over the sources."""
    return sum(_compute_source_vif(source.astype(float), fused.astype(float)) for source in sources)


def _compute_qy_moments(first: np.ndarray, second: np.ndarray) -> LocalMoments:
    return compute_local_moments(first, second, QY_WINDOW_SIZE_PX, QY_SIGMA_PX)


def _compute_ssim_map(moments: LocalMoments) -> np.ndarray:
    first_mean, second_mean, first_variance, second_variance, covariance = moments
    luminance = (2 * first_mean * second_mean + QY_EPSILON) / (first_mean**2 + second_mean**2 + QY_EPSILON)
    return luminance * (2 * covariance + QY_EPSILON) / (first_variance + second_variance + QY_EPSILON)


def _compute_source_vif(source: np.ndarray, fused: np.ndarray) -> float:
    # NumPy scalars, so that a flat source gives NaN and not ZeroDivisionError.
    preserved_information = np.float64(0)
    source_information = np.float64(0)
    for scale_index, window_size_px in enumerate(VIF_WINDOW_SIZES_PX):
        sigma_px = window_size_px / 5
        if scale_index > 0:
            source = compute_local_mean(source, window_size_px, sigma_px)[::2, ::2]
            fused = compute_local_mean(fused, window_size_px, sigma_px)[::2, ::2]
        _, _, source_variance, fused_variance, covariance = compute_local_moments(
            source, fused, window_size_px, sigma_px
        )
        signal_variance = covariance.clip(0) ** 2 / (source_variance + VIF_EPSILON)
        distortion_variance = (fused_variance - signal_variance).clip(0)
        preserved_information += np.log1p(signal_variance / (distortion_variance + VIF_NOISE_VARIANCE)).sum()
        source_information += np.log1p(source_variance / VIF_NOISE_VARIANCE).sum()
    return preserved_information / source_information

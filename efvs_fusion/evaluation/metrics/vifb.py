"""The `vifb` convention: the VIFB toolkit's definitions of its 13 metrics, which the flight paper follows."""

from dataclasses import replace
from functools import partial

import numpy as np

from efvs_fusion.evaluation import differentiable
from efvs_fusion.evaluation.metrics import full_reference, information, no_reference
from efvs_fusion.evaluation.metrics.registry import (
    STANDARD_METRICS,
    Metric,
    MetricFunction,
    wrap_no_reference_function,
    wrap_tensor_function,
)
from efvs_fusion.sensors.encodings import compute_luminance


def _compute_mutual_information_nats(sources: np.ndarray, fused: np.ndarray) -> float:
    return information.compute_mutual_information(sources, fused) * np.log(2)


def _compute_rmse(sources: np.ndarray, fused: np.ndarray) -> float:
    """Take the square root before dividing by the pixel count, and average over the sources."""
    mean_rmse = sum(full_reference.compute_rmse(source, fused) for source in sources) / len(sources)
    return mean_rmse / np.sqrt(fused.size)


def _compute_psnr(sources: np.ndarray, fused: np.ndarray) -> float:
    """Use VIFB's RMSE as if it were the mean squared error."""
    return 20 * np.log10(255 / np.sqrt(_compute_rmse(sources, fused)))


def _compute_ssim_sum(sources: np.ndarray, fused: np.ndarray) -> float:
    return len(sources) * STANDARD_METRICS["SSIM"].function(sources, fused)


def _compute_average_gradient(image: np.ndarray) -> float:
    """Divide the sum over all pixels by (H - 1)(W - 1)."""
    height, width = image.shape
    return no_reference.compute_average_gradient(image) * image.size / ((height - 1) * (width - 1))


def _compute_spatial_frequency(image: np.ndarray) -> float:
    """Concatenate the red, green and blue channels horizontally into one image."""
    if image.ndim == 3:
        blue, green, red = np.moveaxis(image, 2, 0)
        image = np.hstack([red, green, blue])
    return no_reference.compute_spatial_frequency(image)


def _average_over_channels(function: MetricFunction, sources: np.ndarray, fused: np.ndarray) -> float:
    """Score each BGR channel separately. A gray `fused` is compared with the sources' luminance."""
    if fused.ndim == 2:
        return function(np.stack([compute_luminance(source) for source in sources]), fused)
    return sum(function(sources[..., channel], fused[..., channel]) for channel in range(3)) / 3


def _make_per_channel_metric(name: str, function: MetricFunction | None = None) -> Metric:
    """Return the standard metric `name` averaged over the color channels, with `function` as an override."""
    metric = STANDARD_METRICS[name]
    per_channel_function = partial(_average_over_channels, function or metric.function)
    return replace(metric, function=per_channel_function, uses_color=True)


VIFB_METRICS = STANDARD_METRICS | {
    "CE": _make_per_channel_metric("CE"),
    "EN": _make_per_channel_metric("EN"),
    "MI": _make_per_channel_metric("MI", _compute_mutual_information_nats),
    "PSNR": _make_per_channel_metric("PSNR", _compute_psnr),
    "SSIM": _make_per_channel_metric("SSIM", _compute_ssim_sum),
    "RMSE": _make_per_channel_metric("RMSE", _compute_rmse),
    "AG": _make_per_channel_metric("AG", wrap_no_reference_function(_compute_average_gradient)),
    "Qabf": _make_per_channel_metric(
        "Qabf", wrap_tensor_function(partial(differentiable.qabf, padding="constant"))
    ),
    "EI": _make_per_channel_metric("EI"),
    "SD": _make_per_channel_metric("SD"),
    "SF": Metric(wrap_no_reference_function(_compute_spatial_frequency), uses_color=True),
    "Qcb": _make_per_channel_metric("Qcb"),
    "Qcv": _make_per_channel_metric("Qcv"),
}

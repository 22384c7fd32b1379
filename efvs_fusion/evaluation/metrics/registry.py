"""The standard metrics by public name: the `textbook` convention of `efvs evaluate`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch

from efvs_fusion.evaluation import differentiable
from efvs_fusion.evaluation.metrics import (
    fmi,
    full_reference,
    information,
    niqe,
    no_reference,
    perceptual,
    piqe,
)

MetricFunction = Callable[[np.ndarray, np.ndarray], float]


@dataclass(frozen=True)
class Metric:
    """A function of `sources` and `fused`, with the conditions under which it applies."""

    function: MetricFunction
    higher_is_better: bool = True
    min_side_px: int = 1  # The metric is undefined for an image with a shorter side.
    uses_color: bool = False  # Takes (2, H, W, 3) BGR sources and the unconverted gray or BGR fused image.


def wrap_no_reference_function(function: Callable[[np.ndarray], float]) -> MetricFunction:
    """Return a metric function that ignores the sources and applies `function` to the fused image."""
    return lambda _sources, fused: function(fused)


def wrap_tensor_function(function: Callable[[torch.Tensor, torch.Tensor], torch.Tensor]) -> MetricFunction:
    """Return a metric function that calls a differentiable metric with a float32 batch of one."""
    return lambda sources, fused: function(_convert_to_batch(sources), _convert_to_batch(fused[None])).item()


def _convert_to_batch(images: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(images[None].astype(np.float32, order="C") / 255)


def make_niqe_metric(model_path: Path) -> Metric:
    """Return NIQE against the pristine model at `model_path`, which is read only when an image is scored."""

    def compute_score(_sources: np.ndarray, fused: np.ndarray) -> float:
        return niqe.compute_niqe(fused, niqe.PristineModel.load(model_path))

    return Metric(compute_score, higher_is_better=False, min_side_px=niqe.PATCH_SIZE_PX)


STANDARD_METRICS = {
    "CE": Metric(information.compute_cross_entropy, higher_is_better=False),
    "EN": Metric(wrap_no_reference_function(information.compute_entropy)),
    "MI": Metric(information.compute_mutual_information),
    "PSNR": Metric(full_reference.compute_psnr),
    "SSIM": Metric(wrap_tensor_function(differentiable.ssim), min_side_px=differentiable.WINDOW_SIZE_PX),
    "RMSE": Metric(full_reference.compute_rmse, higher_is_better=False),
    "AG": Metric(wrap_no_reference_function(no_reference.compute_average_gradient), min_side_px=2),
    "Qabf": Metric(wrap_tensor_function(differentiable.qabf)),
    "EI": Metric(wrap_no_reference_function(no_reference.compute_edge_intensity)),
    "SD": Metric(wrap_no_reference_function(no_reference.compute_standard_deviation)),
    "SF": Metric(wrap_no_reference_function(no_reference.compute_spatial_frequency)),
    "Qte": Metric(information.compute_qte),
    "Qcb": Metric(perceptual.compute_qcb),
    "Qcv": Metric(perceptual.compute_qcv, higher_is_better=False),
    "Qcvb": Metric(partial(perceptual.compute_qcb, csf=perceptual.evaluate_mannos_sakrison_csf)),
    "Qncie": Metric(information.compute_qncie),
    "Qy": Metric(full_reference.compute_qy, min_side_px=full_reference.QY_WINDOW_SIZE_PX),
    "VIF": Metric(full_reference.compute_vif, min_side_px=full_reference.VIF_MIN_SIDE_PX),
    "colourfulness": Metric(wrap_no_reference_function(no_reference.compute_colorfulness), uses_color=True),
    "FMI": Metric(fmi.compute_fmi, min_side_px=fmi.WINDOW_SIZE_PX),
    "MS-SSIM": Metric(
        wrap_tensor_function(differentiable.ms_ssim), min_side_px=differentiable.MS_SSIM_MIN_SIDE_PX
    ),
    "SCD": Metric(wrap_tensor_function(differentiable.scd)),
    "NIQE": make_niqe_metric(niqe.SHIPPED_MODEL_PATH),
    "PIQE": Metric(
        wrap_no_reference_function(piqe.compute_piqe), higher_is_better=False, min_side_px=piqe.BLOCK_SIZE_PX
    ),
}

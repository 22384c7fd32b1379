"""Training of the fusion networks: `lite`, `meeafusion` and `transformer_ae`.

Each loss takes `noisy` and `clean`, both (N, 2, H, W) in [0, 1] with thermal first. The network's input is
`noisy` and its target is derived from `clean`, so it also learns to denoise.
"""

from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from efvs_fusion.config import FusionConfig
from efvs_fusion.evaluation.differentiable import (
    compute_edge_preservation,
    compute_gradient_magnitude,
    compute_sobel_gradients,
    ms_ssim,
    ssim,
)
from efvs_fusion.models.lite import Lite, compute_target_brightness
from efvs_fusion.models.loading import load_hub_model
from efvs_fusion.models.meeafusion import ABLATIONS, MEEAFusion
from efvs_fusion.models.transformer_ae import ENCODER_CHANNELS, TransformerAutoencoder
from efvs_fusion.training.augmentation import (
    add_sensor_noise,
    add_warm_targets,
    apply_random_weather,
    sample_crop,
)
from efvs_fusion.training.datasets.image_pairs import AlignedPair
from efvs_fusion.training.trainer import Recipe, TrainingStep

MAX_MISALIGNMENT_PX = 3
MISALIGNMENT_PROBABILITY = 0.25
MAX_NOISE_STD_GRAY_LEVELS = (2.0, 5.0)  # Thermal, visible.
NOISE_PROBABILITY = 0.4
WARM_TARGET_PROBABILITY = 0.25

LITE_TARGET_CONTRAST = 0.87
LITE_TARGET_KNEE = 0.7
WARM_DETAIL_RAMP = (0.05, 0.15)  # Local thermal contrast, from that of clutter to that of a target.

VGG_MODEL = "timm/vgg16.tv_in1k"
# The layer indices just after the activations of VGG-16's 10th and 13th convolutions.
VGG_CONV10_END = 23
VGG_CONV13_END = 30

# Swapping channels between the encoders works only if they first train with shared weights.
SHARED_ENCODER_FRACTION = 0.15
AUTOENCODER_SSIM_WEIGHT = 0.001  # The paper's λs.
CHANNEL_WEIGHT_LOSS_WEIGHT = 0.1
# Reconstruction alone does not constrain the channel weights. These targets lie on both sides of any θ and
# avoid its default of 0.5, where a channel would be swapped in some frames and not in others.
TARGET_CHANNEL_WEIGHTS = torch.cat(
    [torch.linspace(0.05, 0.45, ENCODER_CHANNELS // 2), torch.linspace(0.55, 0.95, ENCODER_CHANNELS // 2)]
)


def sample_fusion_example(
    pair: AlignedPair, rng: np.random.Generator, size: int, min_zoom: float = 0.35
) -> tuple[np.ndarray, np.ndarray]:
    """Return an augmented crop with and without sensor noise: each (2, size, size) float32, thermal first."""
    zoom = rng.uniform(min_zoom, 1.0)
    thermal, visible = sample_crop(pair, size + MAX_MISALIGNMENT_PX, zoom, rng)

    offset_px = rng.integers(MAX_MISALIGNMENT_PX + 1, size=2)
    top, left = offset_px if rng.random() < MISALIGNMENT_PROBABILITY else (0, 0)
    thermal = thermal[top : top + size, left : left + size]
    visible = visible[:size, :size]

    contrast = rng.uniform(0.7, 1.8)
    brightness = rng.uniform(0.1, 0.55)
    thermal = ((thermal - thermal.mean()) * contrast + brightness).clip(0, 1)
    if rng.random() < WARM_TARGET_PROBABILITY:
        thermal, visible = add_warm_targets(thermal, visible, rng)
    visible = apply_random_weather(visible, rng)

    noise_stds = rng.uniform(0, MAX_NOISE_STD_GRAY_LEVELS)
    thermal_std, visible_std = np.where(rng.random(2) < NOISE_PROBABILITY, noise_stds, 0).tolist()
    noisy = [add_sensor_noise(thermal, thermal_std, rng), add_sensor_noise(visible, visible_std, rng)]
    return np.stack(noisy, dtype=np.float32), np.stack([thermal, visible], dtype=np.float32)


def compute_lite_loss(step: TrainingStep, noisy: Tensor, clean: Tensor) -> Tensor:
    """Return a loss that keeps both cameras' contrast and, at each pixel, the stronger gradient."""
    fused = step.model(noisy[:, :1], noisy[:, 1:])  # In float32: bfloat16 rounds away the weakest edges.
    gradients = compute_sobel_gradients(clean)
    fused_gradients = compute_sobel_gradients(fused)
    magnitudes = compute_gradient_magnitude(gradients)
    is_thermal_stronger = magnitudes[:, :1] > magnitudes[:, 1:]
    target_gradients = torch.where(is_thermal_stronger, gradients[:, :, :1], gradients[:, :, 1:])

    target, warm_weights = compute_lite_target(clean)
    intensity_loss = F.l1_loss(fused, target)
    hidden_target_loss = (warm_weights * (target - fused).relu()).mean()
    clipping_loss = F.l1_loss(fused, fused.detach().clamp(0, 1))
    gradient_loss = F.l1_loss(fused_gradients, target_gradients)
    edge_loss = 1 - compute_edge_preservation(gradients, fused_gradients, wrap=True)
    structure_loss = 1 - ms_ssim(clean, fused)
    return (
        2.5 * intensity_loss
        + 10 * hidden_target_loss
        + 10 * clipping_loss
        + 0.7 * gradient_loss
        + 3.5 * edge_loss
        + 7 * structure_loss
    )


def compute_lite_target(sources: Tensor) -> tuple[Tensor, Tensor]:
    """Return the intensity target, and weights in [0, 1] that mark small warm objects: each (N, 1, H, W).

    The usual target, the per-pixel maximum, would select the fog. This one sums the cameras' contrast, except
    that dark visible detail does not cancel a warm object, and that a shoulder takes the place of clipping.
    """
    means = sources.mean((2, 3), keepdim=True)
    backgrounds = F.avg_pool2d(F.avg_pool2d(sources, 4), 7, 1, 3, count_include_pad=False)
    details = sources - F.interpolate(backgrounds, sources.shape[-2:], mode="bilinear")
    thermal_detail, visible_detail = details.split(1, 1)
    low, high = WARM_DETAIL_RAMP
    warm_weights = ((thermal_detail - low) / (high - low)).clamp(0, 1)

    contrast = (sources - means).sum(1, keepdim=True) + warm_weights * (-visible_detail).relu()
    linear = compute_target_brightness(means) + LITE_TARGET_CONTRAST * contrast
    headroom = 1 - LITE_TARGET_KNEE
    shoulder = headroom * torch.tanh((linear - LITE_TARGET_KNEE).relu() / headroom)
    return linear.clamp(0, LITE_TARGET_KNEE) + shoulder, warm_weights


@dataclass(frozen=True)
class MeeaFusionLoss:
    """The loss of the MEEAFusion paper, with a weight for each term."""

    intensity_weight: float
    gradient_weight: float
    structure_weight: float
    perceptual_weight: float = 0.0
    # Two additions to the paper: the target gradients' gain over the stronger camera's, and the fraction of
    # the darker camera's contrast that is added to the brighter camera in the intensity target.
    gradient_gain: float = 1.0
    darker_source_weight: float = 0.0

    def compute_loss(self, step: TrainingStep, noisy: Tensor, clean: Tensor) -> Tensor:
        fused = step.run_model(noisy[:, :1], noisy[:, 1:])
        magnitudes = compute_sobel_gradients(clean).abs().sum(0)
        fused_magnitude = compute_sobel_gradients(fused).abs().sum(0)

        darker, brighter = clean.aminmax(dim=1, keepdim=True)
        target = brighter + self.darker_source_weight * (darker - darker.mean((2, 3), keepdim=True))

        intensity_loss = F.l1_loss(fused, target)  # Equation 15.
        gradient_loss = F.l1_loss(fused_magnitude, self.gradient_gain * magnitudes.amax(1, keepdim=True))
        structure_loss = 1 - ssim(clean, fused)  # Equation 17.
        loss = (
            self.intensity_weight * intensity_loss
            + self.gradient_weight * gradient_loss
            + self.structure_weight * structure_loss
        )
        if self.perceptual_weight:  # Otherwise VGG need not be downloaded.
            loss = loss + self.perceptual_weight * _compute_perceptual_loss(step, clean, fused)
        return loss


def _compute_perceptual_loss(step: TrainingStep, sources: Tensor, fused: Tensor) -> Tensor:
    """Return the distance between VGG-16 features: equations 18 and 19 of the MEEAFusion paper."""
    vgg = _load_vgg_layers(fused.device)
    target_features = torch.cat([sources, sources.mean(1, keepdim=True)], 1)
    fused_features = fused.expand(-1, 3, -1, -1)
    loss = fused.new_zeros(())
    for layers in vgg[:VGG_CONV10_END], vgg[VGG_CONV10_END:VGG_CONV13_END]:
        target_features = step.run_with_autocast(layers, target_features)
        fused_features = step.run_with_autocast(layers, fused_features)
        loss = loss + F.mse_loss(fused_features.float(), target_features.float())
    return loss


@cache
def _load_vgg_layers(device: torch.device) -> nn.Sequential:
    layers = load_hub_model("TimmWrapperModel", VGG_MODEL).timm_model.features.eval().requires_grad_(False)
    return layers.to(device).to(memory_format=torch.channels_last)


def compute_autoencoder_loss(step: TrainingStep, noisy: Tensor, clean: Tensor) -> Tensor:
    """Return the reconstruction loss of the branch that this step trains.

    The thermal and visible branches alternate, as in the paper. Odd steps are an addition to the paper:
    they decode swapped features, as inference does.
    """
    model = step.model
    thermal, visible = noisy.split(1, 1)
    contrast = clean - clean.mean((2, 3), keepdim=True)

    if step.progress < SHARED_ENCODER_FRACTION:
        model.thermal.load_state_dict(model.visible.state_dict())
        features, channel_weights = step.run_with_autocast(
            model.encode_visible, torch.cat([thermal, visible])
        )
        target = torch.cat(contrast.split(1, 1))
    elif step.index % 4 == 0:
        features = step.run_with_autocast(model.encode_thermal, thermal)
        return _compute_reconstruction_loss(step, features, contrast[:, :1])
    elif step.index % 4 == 2:
        features, channel_weights = step.run_with_autocast(model.encode_visible, visible)
        target = contrast[:, 1:]
    else:
        visible_features, channel_weights = step.run_with_autocast(model.encode_visible, visible)
        thermal_features = step.run_with_autocast(model.encode_thermal, thermal)
        theta = torch.from_numpy(step.rng.beta(3, 3, (len(noisy), 1, 1, 1))).to(noisy)
        features = torch.where(channel_weights < theta, thermal_features, visible_features)
        camera_weights = (1.8 * torch.cat([theta, 1 - theta], 1)).clamp(max=1)
        target = (camera_weights * contrast).sum(1, keepdim=True)
    return _compute_reconstruction_loss(step, features, target) + _compute_channel_weight_loss(
        channel_weights
    )


def _compute_reconstruction_loss(step: TrainingStep, features: Tensor, target: Tensor) -> Tensor:
    """Return equation 14 of the autoencoder's paper, for a zero-mean `target`."""
    decoded = step.run_with_autocast(step.model.decode, features).float()
    return F.mse_loss(decoded, target) + AUTOENCODER_SSIM_WEIGHT * (1 - ssim(target + 0.5, decoded + 0.5))


def _compute_channel_weight_loss(channel_weights: Tensor) -> Tensor:
    # Interleaved, so that each of the dense encoder's 4 layers has channels on both sides of θ.
    targets = TARGET_CHANNEL_WEIGHTS.view(-1, 4).T.flatten().to(channel_weights.device)
    return CHANNEL_WEIGHT_LOSS_WEIGHT * (channel_weights.flatten(1).float() - targets).square().mean()


LITE_RECIPE = Recipe(
    build_model=Lite,
    sample_example=partial(sample_fusion_example, size=128, min_zoom=0.7),
    compute_loss=compute_lite_loss,
    batch_size=8,
    learning_rate=6e-3,
    steps=24000,
    flights=6,
)

DEFAULT_MEEAFUSION_LOSS = MeeaFusionLoss(
    intensity_weight=2.5, gradient_weight=20, structure_weight=10, gradient_gain=1.2, darker_source_weight=0.4
)
PERCEPTUAL_MEEAFUSION_LOSS = replace(DEFAULT_MEEAFUSION_LOSS, gradient_weight=26, perceptual_weight=0.2)
PAPER_MEEAFUSION_LOSS = MeeaFusionLoss(
    intensity_weight=4, gradient_weight=0.5, structure_weight=10, perceptual_weight=1
)
MEEAFUSION_RECIPE = Recipe(
    build_model=MEEAFusion,
    sample_example=partial(sample_fusion_example, size=48, min_zoom=0.6),
    compute_loss=DEFAULT_MEEAFUSION_LOSS.compute_loss,
    batch_size=4,
    learning_rate=1e-3,
    steps=3000,
)
MEEAFUSION_VARIANTS = {
    "paper": replace(MEEAFUSION_RECIPE, compute_loss=PAPER_MEEAFUSION_LOSS.compute_loss),
    "perceptual": replace(MEEAFUSION_RECIPE, compute_loss=PERCEPTUAL_MEEAFUSION_LOSS.compute_loss),
    **{name: replace(MEEAFUSION_RECIPE, build_model=partial(MEEAFusion, name)) for name in ABLATIONS},
}

AUTOENCODER_RECIPE = Recipe(
    build_model=lambda: TransformerAutoencoder(FusionConfig().vit),
    sample_example=partial(sample_fusion_example, size=48),
    compute_loss=compute_autoencoder_loss,
    batch_size=8,
    learning_rate=2e-3,
    steps=6000,
    flights=6,
)

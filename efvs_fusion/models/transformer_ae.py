"""The flight paper's autoencoder, with a ViT for thermal attention. Equation numbers are the paper's."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from efvs_fusion.models.base import Network
from efvs_fusion.models.lite import compute_target_brightness
from efvs_fusion.models.loading import load_hub_model

GROWTH_RATE = 16  # The channels that each dense layer adds.
DENSE_LAYER_COUNT = 4
ENCODER_CHANNELS = GROWTH_RATE * DENSE_LAYER_COUNT
ATTENTION_CHANNELS = 16
CONTRAST_SCALE = 4  # The encoders multiply a zero-mean image by this, and the decoder divides by it.
VIT_BLOCK_COUNT = 3
VIT_CHANNELS = 768


def _make_conv_block(in_channels: int, out_channels: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(in_channels, out_channels, 3, padding=1), nn.LeakyReLU(0.1, inplace=True))


class DenseEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        in_channels = [1, *range(GROWTH_RATE, ENCODER_CHANNELS, GROWTH_RATE)]
        self.layers = nn.ModuleList(_make_conv_block(channels, GROWTH_RATE) for channels in in_channels)

    def forward(self, image: Tensor) -> Tensor:
        # The mean brightness of fog carries no information, and would dominate the substituted channels.
        centered = image - image.mean((2, 3), keepdim=True)
        features = self.layers[0](CONTRAST_SCALE * centered).contiguous(memory_format=torch.channels_last)
        for layer in self.layers[1:]:
            features = torch.cat([features, layer(features)], 1)
        return features


class ChannelAttention(nn.Module):
    """One weight in (0, 1) for each channel, from its average and maximum (equation 10)."""

    def __init__(self) -> None:
        super().__init__()
        self.mlp = nn.Sequential(
            nn.Conv2d(ENCODER_CHANNELS, ATTENTION_CHANNELS, 1),
            nn.ReLU(),
            nn.Conv2d(ATTENTION_CHANNELS, ENCODER_CHANNELS, 1),
        )

    def forward(self, features: Tensor) -> Tensor:
        pooled = features.mean((2, 3), keepdim=True) + features.amax((2, 3), keepdim=True)
        return self.mlp(pooled).sigmoid()


class SpatialAttention(nn.Module):
    """One weight in (0, 1) for each pixel, from a frozen, truncated ViT-Base (equations 11 and 12)."""

    def __init__(self, vit: str) -> None:
        super().__init__()
        # Weight files omit the tensors of a submodule named `pretrained`.
        self.pretrained = load_hub_model(
            "ViTModel", vit, num_hidden_layers=VIT_BLOCK_COUNT, add_pooling_layer=False
        )
        self.pretrained.float().requires_grad_(False)
        self.refine = nn.Sequential(
            nn.Conv2d(VIT_CHANNELS, ATTENTION_CHANNELS, 1),
            nn.ReLU(),
            nn.Conv2d(ATTENTION_CHANNELS, 1, 3, padding=1),
        )

    def forward(self, thermal: Tensor) -> Tensor:
        config = self.pretrained.config
        # A training crop is a small part of an image. It is not enlarged, so that objects keep their scale.
        side_px = thermal.shape[-1] if self.training else config.image_size
        pixels = F.interpolate(2 * thermal - 1, (side_px, side_px), mode="bilinear").expand(-1, 3, -1, -1)
        tokens = self.pretrained(pixels, interpolate_pos_encoding=self.training).last_hidden_state
        patch_tokens = tokens[:, 1:]  # Without the class token.
        patch_grid = patch_tokens.transpose(1, 2).unflatten(2, (side_px // config.patch_size, -1))
        return F.interpolate(self.refine(patch_grid), thermal.shape[-2:], mode="bilinear").sigmoid()


class TransformerAutoencoder(Network):
    """Replaces each visible feature channel whose attention weight is below θ with the thermal channel."""

    benefits_from_compile = True

    def __init__(self, vit: str) -> None:
        super().__init__()
        self.thermal = DenseEncoder()
        self.visible = DenseEncoder()
        # `where` and `which` are tensor keys in the weight files.
        self.where = SpatialAttention(vit)
        self.which = ChannelAttention()
        self.decoder = nn.Sequential(
            _make_conv_block(ENCODER_CHANNELS, 32), _make_conv_block(32, 16), nn.Conv2d(16, 1, 3, padding=1)
        )

    def forward(self, thermal: Tensor, visible: Tensor, theta: Tensor) -> Tensor:
        """Return the fused luminance of two (N, 1, H, W) luminances in [0, 1].

        A higher `theta`, in [0, 1], takes more channels from the thermal image.
        """
        visible_features, channel_weights = self.encode_visible(visible)
        thermal_features = self.encode_thermal(thermal)
        # Select in NHWC order, or OpenVINO would first reorder the features of both branches.
        visible_nhwc, weights_nhwc, thermal_nhwc = (
            values.permute(0, 2, 3, 1) for values in (visible_features, channel_weights, thermal_features)
        )
        selected_nhwc = torch.where(weights_nhwc < theta, thermal_nhwc, visible_nhwc)  # Equations 15 and 16.
        contrast = self.decode(selected_nhwc.permute(0, 3, 1, 2))
        means = torch.cat([thermal, visible], 1).mean((2, 3), keepdim=True)
        return contrast + compute_target_brightness(means)

    def encode_thermal(self, thermal: Tensor) -> Tensor:
        """Return the (N, C, H, W) thermal features, weighted by spatial attention."""
        return self.where(thermal) * self.thermal(thermal)

    def encode_visible(self, visible: Tensor) -> tuple[Tensor, Tensor]:
        """Return the weighted (N, C, H, W) features (equation 9) and the (N, C, 1, 1) channel weights."""
        features = self.visible(visible)
        channel_weights = self.which(features)
        return channel_weights * features, channel_weights

    def decode(self, features: Tensor) -> Tensor:
        """Return the (N, 1, H, W) luminance, minus its mean, that the features encode."""
        return self.decoder(features) / CONTRAST_SCALE

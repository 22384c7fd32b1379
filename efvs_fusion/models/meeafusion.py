"""MEEAFusion: image fusion by multi-scale edge enhancement and joint attention.

Equation and section numbers are the paper's. It gives no channel counts; these match its parameter count.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from efvs_fusion.models.base import Network

SHALLOW_CHANNELS = 32
BLOCK_CHANNELS = (32, 64, 64)
DECODER_CHANNELS = (96, 64, 32, 16)
NEGATIVE_SLOPE = 0.2
ABLATIONS = ("single_scale", "no_gradient", "f_conv", "f_casa")  # Section 4.5.


def _make_conv(in_channels: int, out_channels: int, kernel_size: int) -> nn.Conv2d:
    return nn.Conv2d(in_channels, out_channels, kernel_size, padding=kernel_size // 2)


def _make_conv_block(in_channels: int, out_channels: int, kernel_size: int) -> nn.Sequential:
    return nn.Sequential(
        _make_conv(in_channels, out_channels, kernel_size), nn.LeakyReLU(NEGATIVE_SLOPE, inplace=True)
    )


def _make_main_branch(in_channels: int, out_channels: int) -> nn.Sequential:
    return nn.Sequential(
        _make_conv_block(in_channels, out_channels, 1), _make_conv_block(out_channels, out_channels, 3)
    )


class ShallowFeatureExtractor(nn.Module):
    """Convolutions of three kernel sizes in parallel (equation 1)."""

    def __init__(self) -> None:
        super().__init__()
        self.scales = nn.ModuleList(_make_conv(1, SHALLOW_CHANNELS, kernel_size) for kernel_size in (1, 3, 5))
        self.merge = _make_conv_block(len(self.scales) * SHALLOW_CHANNELS, SHALLOW_CHANNELS, 1)

    def forward(self, image: Tensor) -> Tensor:
        return self.merge(torch.cat([conv(image) for conv in self.scales], 1))


class Sobel(nn.Module):
    """The L1 gradient magnitude of each channel, from a fixed separable kernel (equations 2 to 5)."""

    kernel: Tensor

    def __init__(self, smoothing: tuple[int, ...], derivative: tuple[int, ...]) -> None:
        super().__init__()
        kernel = torch.outer(torch.tensor(smoothing), torch.tensor(derivative)) / len(smoothing) ** 2
        self.register_buffer("kernel", kernel, persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        channels = features.shape[1]
        gradient_x, gradient_y = (
            F.conv2d(features, kernel.repeat(channels, 1, 1, 1), padding=len(kernel) // 2, groups=channels)
            for kernel in (self.kernel, self.kernel.T)
        )
        return gradient_x.abs() + gradient_y.abs()


class MGRB(nn.Module):
    """The multi-scale gradient residual block (equation 6)."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.main = _make_main_branch(in_channels, out_channels)
        self.fine_edges = nn.Sequential(
            Sobel(smoothing=(1, 2, 1), derivative=(-1, 0, 1)),
            _make_conv(in_channels, out_channels, 1),
        )
        self.wide_edges = nn.Sequential(
            Sobel(smoothing=(1, 4, 6, 4, 1), derivative=(-1, -2, 0, 2, 1)),
            _make_conv(in_channels, out_channels, 1),
        )
        self.merge = _make_conv(out_channels, out_channels, 1)

    def forward(self, features: Tensor) -> Tensor:
        merged = self.merge(self.main(features) + self.fine_edges(features))
        return F.leaky_relu(merged + self.wide_edges(features), NEGATIVE_SLOPE)


class CAFB(nn.Module):
    """The cross-transfer attention fusion block (equations 8 to 12).

    Each camera's branch receives the features that only the other has. Without `cross_transfer`, each
    attends to its own features.
    """

    def __init__(self, channels: int, cross_transfer: bool = True) -> None:
        super().__init__()
        self.cross_transfer = cross_transfer
        self.spatial = _make_conv(2, 1, 5)
        self.channel = nn.Sequential(
            _make_conv_block(channels, channels // 2, 1), _make_conv(channels // 2, channels, 1)
        )

    def forward(self, features: Tensor) -> Tensor:
        """Return the enhanced (2N, C, H, W) features: N thermal examples, then N visible, as in the input."""
        thermal, visible = features.chunk(2)
        transferred = F.relu(torch.cat([visible, thermal]) - features) if self.cross_transfer else features
        channel_pooled = torch.cat([transferred.mean(1, keepdim=True), transferred.amax(1, keepdim=True)], 1)
        spatial_logits = self.spatial(channel_pooled)
        spatially_pooled = transferred.mean((2, 3), keepdim=True) + transferred.amax((2, 3), keepdim=True)
        channel_logits = self.channel(spatially_pooled)
        return features + transferred * (spatial_logits.sigmoid() + channel_logits.sigmoid())


class MEEAFusion(Network):
    """The paper's network, or the variant of it that `ablation`, one of `ABLATIONS`, names."""

    benefits_from_compile = True

    def __init__(self, ablation: str = "") -> None:
        super().__init__()
        self.thermal = _make_shallow_extractor(ablation)
        self.visible = _make_shallow_extractor(ablation)

        self.blocks = nn.ModuleList()
        in_channels = SHALLOW_CHANNELS
        for out_channels in BLOCK_CHANNELS:
            self.blocks.append(_make_deep_block(in_channels, out_channels, ablation))
            in_channels += out_channels  # Dense connections: a block's input is every earlier output.

        decoder_channels = (2 * (SHALLOW_CHANNELS + BLOCK_CHANNELS[-1]), *DECODER_CHANNELS)
        decoder_blocks = [_make_conv_block(*channels, 3) for channels in pairwise(decoder_channels)]
        self.decoder = nn.Sequential(*decoder_blocks, _make_conv(decoder_channels[-1], 1, 1), nn.Tanh())

    def forward(self, thermal: Tensor, visible: Tensor) -> Tensor:
        """Return the fused luminance of two (N, 1, H, W) luminances in [0, 1], for any H and W."""
        # The cameras share the weights of the deep blocks, so both pass through them as one batch.
        shallow = torch.cat([self.thermal(2 * thermal - 1), self.visible(2 * visible - 1)])
        features = [shallow.contiguous(memory_format=torch.channels_last)]
        for block in self.blocks:
            features.append(block(torch.cat(features, 1)))
        shallow_and_deep = torch.cat([*features[0].chunk(2), *features[-1].chunk(2)], 1)
        return self.decoder(shallow_and_deep) / 2 + 0.5


def _make_shallow_extractor(ablation: str) -> nn.Module:
    if ablation == "single_scale":
        return _make_conv_block(1, SHALLOW_CHANNELS, 3)
    return ShallowFeatureExtractor()


def _make_deep_block(in_channels: int, out_channels: int, ablation: str) -> nn.Sequential:
    """Return an MGRB followed by a CAFB, unless `ablation` replaces one of them."""
    make_extractor = _make_main_branch if ablation == "no_gradient" else MGRB
    extractor = make_extractor(in_channels, out_channels)
    if ablation == "f_conv":
        return nn.Sequential(extractor, _make_conv_block(out_channels, out_channels, 3))
    return nn.Sequential(extractor, CAFB(out_channels, cross_transfer=ablation != "f_casa"))

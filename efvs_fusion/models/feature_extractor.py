"""The network that computes dense, modality-invariant features of thermal and visible images."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from efvs_fusion.models.base import Network
from efvs_fusion.models.matcher_spec import FEATURE_STRIDE, QUERY_STRIDE, SEARCH_RADIUS

CONTRAST_FLOOR = 0.008  # Limits the amplification of noise in textureless regions.


class FeatureExtractor(Network):
    """Both cameras share these weights, which generalizes better from a few hundred training pairs."""

    # Contrast normalization amplifies the rounding errors in a low-contrast image.
    unsupported_dtypes = (torch.bfloat16, torch.float16)

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(
            make_conv_block(1, 16, kernel_size=5, stride=2),
            make_conv_block(16, 32),
            make_conv_block(32, 48, stride=2),
            make_conv_block(48, 48),
        )
        self.coarse = nn.Sequential(
            make_conv_block(48, 64, stride=2),
            make_conv_block(64, 64),
            make_conv_block(64, 64),
            nn.Conv2d(64, 48, 1),
        )
        self.head = nn.Sequential(make_conv_block(48, 48), nn.Conv2d(48, 32, 1))

    def forward(self, image: Tensor) -> Tensor:
        """Return (N, 32, H / 4, W / 4) unit feature vectors for (N, 1, H, W) luminance in [0, 1]."""
        normalized = normalize_local_contrast(image).contiguous(memory_format=torch.channels_last)
        fine = self.fine(normalized)
        coarse = F.pad(self.coarse(fine), (0, 1, 0, 1), mode="replicate")
        # With align_corners, each coarse feature maps back to the fine cell on which it was centered.
        upsampled_shape = [2 * length - 1 for length in coarse.shape[2:]]
        upsampled = F.interpolate(coarse, upsampled_shape, mode="bilinear", align_corners=True)
        upsampled = upsampled[..., : fine.shape[2], : fine.shape[3]]
        return F.normalize(self.head(fine + upsampled), dim=1, eps=1e-4)


def make_conv_block(
    in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1
) -> nn.Sequential:
    """Return a padded convolution followed by batch normalization and ReLU."""
    convolution = nn.Conv2d(in_channels, out_channels, kernel_size, stride, kernel_size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True))


def normalize_local_contrast(image: Tensor) -> Tensor:
    """Remove the local mean and contrast of (N, 1, H, W) images: both vary with the modality and with fog."""
    detail = image - _compute_local_mean(image)
    return detail / (_compute_local_mean(detail.abs()) + CONTRAST_FLOOR)


def correlate_features(query_features: Tensor, reference_features: Tensor) -> Tensor:
    """Return the local correlation volume of two (N, C, H, W) feature maps, as (N, S, H / 2, W / 2).

    It holds the dot product of every QUERY_STRIDE-th query feature with the reference features at the
    S = (2 * SEARCH_RADIUS + 1) ** 2 displacements around it, in row-major order.
    """
    device = query_features.device
    height, width = query_features.shape[2:]
    offsets = torch.arange(2 * SEARCH_RADIUS + 1, device=device)
    row_indices = torch.arange(0, height, QUERY_STRIDE, device=device)[:, None] + offsets
    column_indices = torch.arange(0, width, QUERY_STRIDE, device=device)[:, None] + offsets

    padded = F.pad(reference_features, [SEARCH_RADIUS] * 4).permute(0, 2, 3, 1).contiguous()
    reference_rows = padded.index_select(1, row_indices.flatten()).unflatten(1, row_indices.shape)
    queries = query_features[..., ::QUERY_STRIDE, ::QUERY_STRIDE]
    # Multiplying whole rows computes unused products, but one matrix product is much faster.
    row_products = torch.einsum("ncyx,nykuc->nykxu", queries, reference_rows)
    local_products = row_products.gather(4, column_indices.expand(*row_products.shape[:4], -1))
    return local_products.permute(0, 2, 4, 1, 3).flatten(1, 2)


def _compute_local_mean(image: Tensor) -> Tensor:
    downsampled = F.avg_pool2d(image, FEATURE_STRIDE, ceil_mode=True)
    blurred = F.avg_pool2d(downsampled, kernel_size=5, stride=1, padding=2, count_include_pad=False)
    return F.interpolate(blurred, image.shape[-2:], mode="bilinear")

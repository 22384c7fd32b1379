"""The real-time fusion network."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from efvs_fusion.models.base import Network

FEATURE_CHANNELS = 16
CONTEXT_CHANNELS = 32
CONTEXT_STRIDE = 8  # Relative to the half-resolution features.
SUBPIXEL_COUNT = 4  # Pixel unshuffle packs each 2x2 block of an image into this many channels.
MAX_MEAN_LUMINANCE = 0.45  # A brighter fused image looks washed out.


class Lite(Network):
    """Predicts, for each pixel, a gate for each camera and a residual.

    The gates carry full-resolution detail past the convolutions, which can therefore be few, narrow and
    at half resolution. A coarse branch gives them the global context of the scene.
    """

    camera_sum_kernel: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(2 * SUBPIXEL_COUNT, FEATURE_CHANNELS, 3, padding=1)
        self.coarse = nn.Conv2d(FEATURE_CHANNELS, CONTEXT_CHANNELS, 3, padding=1, padding_mode="replicate")
        self.context = nn.Sequential(
            nn.Conv2d(2 * CONTEXT_CHANNELS, CONTEXT_CHANNELS, 1),
            nn.ReLU(inplace=True),
            nn.Conv2d(CONTEXT_CHANNELS, CONTEXT_CHANNELS, 3, padding=1, padding_mode="replicate"),
            nn.ReLU(inplace=True),
            nn.Conv2d(CONTEXT_CHANNELS, FEATURE_CHANNELS, 1),
        )
        self.body = nn.Sequential(_make_depthwise_conv(), nn.Conv2d(FEATURE_CHANNELS, FEATURE_CHANNELS, 1))
        self.neck = nn.Sequential(nn.ReLU(inplace=True), _make_depthwise_conv())
        self.gates = nn.Conv2d(FEATURE_CHANNELS, 2 * SUBPIXEL_COUNT, 1)
        self.residual = nn.Conv2d(FEATURE_CHANNELS, SUBPIXEL_COUNT, 1)
        for parameter in (*self.gates.parameters(), *self.residual.parameters()):
            nn.init.zeros_(parameter)  # Training starts from the unweighted sum of the two images.

        # In OpenVINO, a 1x1 convolution adds the two cameras' channels faster than slicing does.
        camera_sum_kernel = torch.eye(SUBPIXEL_COUNT).repeat(1, 2)[..., None, None]
        self.register_buffer("camera_sum_kernel", camera_sum_kernel, persistent=False)

    def forward(self, thermal: Tensor, visible: Tensor) -> Tensor:
        """Return the fused luminance of two (N, 1, H, W) luminances in [0, 1], for any H and W."""
        height, width = visible.shape[-2:]
        centered, means = _subtract_means(thermal, visible)
        centered = F.pad(centered, (0, width % 2, 0, height % 2), mode="replicate")
        packed = F.pixel_unshuffle(centered, 2).contiguous(memory_format=torch.channels_last)

        features = self._extract_features(packed)
        gated = packed * (1 + self.gates(features))
        contrast = F.conv2d(gated, self.camera_sum_kernel) + self.residual(features)
        fused = F.pixel_shuffle(contrast + compute_target_brightness(means), 2)
        return fused[..., :height, :width]

    def _extract_features(self, packed: Tensor) -> Tensor:
        fine = self.stem(packed).relu_()
        coarse = self.coarse(F.avg_pool2d(fine, CONTEXT_STRIDE, ceil_mode=True)).relu_()
        global_mean = coarse.mean((2, 3), keepdim=True).expand_as(coarse)
        context = self.context(torch.cat([coarse, global_mean], 1))
        # The context is smooth, so the last 2x upsampling can be nearest-neighbor, which is much faster.
        context = F.interpolate(context, [(side + 1) // 2 for side in fine.shape[-2:]], mode="bilinear")
        return self.neck(self.body(fine).add_(F.interpolate(context, fine.shape[-2:])))


def compute_target_brightness(means: Tensor) -> Tensor:
    """Return the fused image's (N, 1, 1, 1) mean: the larger of the cameras' (N, 2, 1, 1) `means`, capped."""
    return means.amax(1, keepdim=True).clamp(max=MAX_MEAN_LUMINANCE)


def _subtract_means(thermal: Tensor, visible: Tensor) -> tuple[Tensor, Tensor]:
    """Return both images with zero mean, as (N, 2, H, W), and their (N, 2, 1, 1) means."""
    height, width = visible.shape[-2:]
    # Without flattening, OpenVINO interleaves the two images to subtract, and then separates them again.
    flattened = torch.cat([thermal, visible], 1).reshape(-1, height * width)
    means = flattened.mean(1, keepdim=True)
    return (flattened - means).view(-1, 2, height, width), means.view(-1, 2, 1, 1)


def _make_depthwise_conv() -> nn.Conv2d:
    """Return a 3x3 depthwise convolution, initialized to the identity."""
    conv = nn.Conv2d(FEATURE_CHANNELS, FEATURE_CHANNELS, 3, padding=1, groups=FEATURE_CHANNELS, bias=False)
    nn.init.dirac_(conv.weight, FEATURE_CHANNELS)
    return conv

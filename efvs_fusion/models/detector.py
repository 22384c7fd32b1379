"""The built-in detector's network: MobileNetV4-Small, a feature pyramid and dense box heads."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from efvs_fusion.models.base import Network
from efvs_fusion.models.detector_spec import BACKBONE_STRIDES, WEIGHTS_NAME, DetectorSpec
from efvs_fusion.models.loading import load_weights
from efvs_fusion.models.network_id import read_metadata

PYRAMID_CHANNELS = 64
BACKBONE_CHANNELS = (64, 96, 128)  # At each of `BACKBONE_STRIDES`.
STEM_CHANNELS = 32
STEM_LAYER_COUNT = 3  # The layers of the backbone's first stage that end at stride 4.
INITIAL_CLASS_LOGIT = -5.5  # Nearly every cell is background.
INPUT_MEAN = 0.45
INPUT_STD = 0.225


class ConvNormActivation(nn.Sequential):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        stride: int = 1,
        *,
        depthwise: bool = False,
        activation: bool = True,
    ) -> None:
        padding = kernel_size // 2
        groups = in_channels if depthwise else 1
        super().__init__(
            nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding, groups=groups, bias=False),
            nn.BatchNorm2d(out_channels, momentum=0.03),
            nn.ReLU(inplace=True) if activation else nn.Identity(),
        )
        self._is_depthwise = depthwise

    def forward(self, features: Tensor) -> Tensor:
        if not (self.training and self._is_depthwise and features.is_cpu):
            return super().forward(features)
        # oneDNN has no fast bfloat16 backward pass for depthwise convolutions: it takes half of each step.
        with torch.autocast(features.device.type, enabled=False):
            return super().forward(features.float())


class InvertedBottleneck(nn.Sequential):
    """MobileNetV4's universal inverted bottleneck. A kernel size of 0 omits that depthwise convolution.

    A block that changes the channel count has stride 2. Any other has a residual connection.
    """

    def __init__(
        self, in_channels: int, hidden_channels: int, out_channels: int, start_kernel: int, middle_kernel: int
    ) -> None:
        has_residual = in_channels == out_channels
        stride = 1 if has_residual else 2
        layers = []
        if start_kernel:
            layers.append(
                ConvNormActivation(in_channels, in_channels, start_kernel, depthwise=True, activation=False)
            )
        layers.append(ConvNormActivation(in_channels, hidden_channels, 1))
        if middle_kernel:
            layers.append(
                ConvNormActivation(hidden_channels, hidden_channels, middle_kernel, stride, depthwise=True)
            )
        layers.append(ConvNormActivation(hidden_channels, out_channels, 1, activation=False))
        super().__init__(*layers)
        self._has_residual = has_residual

    def forward(self, features: Tensor) -> Tensor:
        output = super().forward(features)
        return output + features if self._has_residual else output


class FineLevel(nn.Module):
    """The pyramid level at stride 4, for objects down to 8 pixels. It is narrow, as it has the most cells."""

    def __init__(self, channels: int, class_count: int) -> None:
        super().__init__()
        self.lateral = ConvNormActivation(STEM_CHANNELS, channels, 1, activation=False)
        self.reduce = ConvNormActivation(PYRAMID_CHANNELS, channels, 1, activation=False)
        self.head = _make_head(channels, 1, class_count)

    def forward(self, stem_features: Tensor, pyramid_features: Tensor) -> Tensor:
        top_down = F.interpolate(self.reduce(pyramid_features), scale_factor=2)
        return self.head(F.relu(self.lateral(stem_features) + top_down))


class DetectorNetwork(Network):
    """Predicts one box, and a logit for each class, in every cell of every pyramid level."""

    unsupported_dtypes = (torch.bfloat16,)

    def __init__(self, spec: DetectorSpec) -> None:
        super().__init__()
        self.spec = spec
        class_count = len(spec.class_names)
        self.backbone = _make_backbone(1 + spec.has_thermal_input)
        self.lateral = nn.ModuleList(
            ConvNormActivation(channels, PYRAMID_CHANNELS, 1, activation=False)
            for channels in BACKBONE_CHANNELS
        )
        self.merge = nn.ModuleList(
            ConvNormActivation(PYRAMID_CHANNELS, PYRAMID_CHANNELS, 3) for _ in BACKBONE_STRIDES
        )
        self.fine_level = FineLevel(spec.fine_channels, class_count) if spec.fine_channels else None
        self.heads = nn.ModuleList(
            _make_head(PYRAMID_CHANNELS, depth, class_count) for depth in spec.head_depths
        )

    def forward(self, luminance: Tensor, thermal: Tensor | None = None) -> Tensor:
        """Return (N, cells, 4 + classes) for (N, 1, H, W) images in [0, 1]; 32 must divide H and W.

        `thermal` is aligned with `luminance`, and repeats it where there is no thermal image. A network
        without `spec.has_thermal_input` ignores it. Each cell holds a box in the encoding that
        `decode_boxes` takes, then a logit for each class.
        """
        features = luminance
        if self.spec.has_thermal_input:
            features = torch.cat([luminance, luminance if thermal is None else thermal], 1)
        features = ((features - INPUT_MEAN) / INPUT_STD).contiguous(memory_format=torch.channels_last)
        backbone_features = []
        for stage_index, stage in enumerate(self.backbone):
            for layer_index, layer in enumerate(stage.children()):
                features = layer(features)
                if (stage_index, layer_index) == (0, STEM_LAYER_COUNT - 1):
                    stem_features = features
            backbone_features.append(features)

        outputs: list[Tensor] = []
        for level in reversed(range(len(BACKBONE_STRIDES))):  # The top-down pathway.
            lateral = self.lateral[level](backbone_features[level])
            if outputs:
                lateral = lateral + F.interpolate(features, scale_factor=2)
            features = self.merge[level](lateral)
            outputs.insert(0, self.heads[level](features).flatten(2))
        if self.fine_level:
            outputs.insert(0, self.fine_level(stem_features, features).flatten(2))
        return torch.cat(outputs, 2).transpose(1, 2)

    def get_metadata(self) -> dict[str, str]:
        return self.spec.to_metadata()

    def list_predictors(self) -> list[nn.Conv2d]:
        """Return the last convolution of each pyramid level, from the finest. No other has a bias."""
        return [
            module for module in self.modules() if isinstance(module, nn.Conv2d) and module.bias is not None
        ]


def load_detector(directory: str = "") -> DetectorNetwork:
    """Return the network that the weight file in `directory` describes, or else the shipped one."""
    network = read_metadata(
        WEIGHTS_NAME, directory, lambda metadata: DetectorNetwork(DetectorSpec.from_metadata(metadata))
    )
    return load_weights(network, WEIGHTS_NAME, directory)


def _make_backbone(in_channels: int) -> nn.ModuleList:
    """Return timm's mobilenetv4_conv_small, as one stage for each pyramid level.

    It is defined here because importing timm takes longer than all the rest of start-up.
    """
    stride_8_stage = nn.Sequential(
        ConvNormActivation(in_channels, 32, 3, stride=2),
        ConvNormActivation(32, 32, 3, stride=2),
        ConvNormActivation(32, 32, 1),
        ConvNormActivation(32, 96, 3, stride=2),
        ConvNormActivation(96, 64, 1),
    )
    stride_16_stage = nn.Sequential(
        InvertedBottleneck(64, 192, 96, start_kernel=5, middle_kernel=5),
        *(InvertedBottleneck(96, 192, 96, start_kernel=0, middle_kernel=3) for _ in range(4)),
        InvertedBottleneck(96, 384, 96, start_kernel=3, middle_kernel=0),
    )
    stride_32_stage = nn.Sequential(
        InvertedBottleneck(96, 576, 128, start_kernel=3, middle_kernel=3),
        InvertedBottleneck(128, 512, 128, start_kernel=5, middle_kernel=5),
        InvertedBottleneck(128, 512, 128, start_kernel=0, middle_kernel=5),
        InvertedBottleneck(128, 384, 128, start_kernel=0, middle_kernel=5),
        *(InvertedBottleneck(128, 512, 128, start_kernel=0, middle_kernel=3) for _ in range(2)),
    )
    return nn.ModuleList([stride_8_stage, stride_16_stage, stride_32_stage])


def _make_head(channels: int, depth: int, class_count: int) -> nn.Sequential:
    predictor = nn.Conv2d(channels, 4 + class_count, 1)
    nn.init.normal_(predictor.weight, std=0.01)
    predictor.bias = nn.Parameter(torch.tensor([0.0] * 4 + [INITIAL_CLASS_LOGIT] * class_count))
    return nn.Sequential(*(ConvNormActivation(channels, channels, 3) for _ in range(depth)), predictor)

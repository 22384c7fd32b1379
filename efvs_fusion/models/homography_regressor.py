"""The network of the `window` registration method, which regresses a four-point homography."""

import torch
from torch import Tensor, nn

from efvs_fusion.models.base import Network
from efvs_fusion.models.feature_extractor import FeatureExtractor, correlate_features, make_conv_block
from efvs_fusion.models.matcher_spec import INVERSE_TEMPERATURE, SEARCH_RADIUS

CORNER_OFFSET_SCALE = 16.0  # In pixels. Keeps the last layer's outputs near unit scale.


class HomographyRegressor(Network):
    """Regresses the offsets of a window's four corners with 3x3 convolutions and fully connected layers.

    As in the flight paper, the shallow layers are pretrained. The correlation layer after them is an
    addition: without it, training on a few hundred pairs does not converge.
    """

    def __init__(self) -> None:
        super().__init__()
        displacement_count = (2 * SEARCH_RADIUS + 1) ** 2
        self.shallow = FeatureExtractor().requires_grad_(False)
        self.deep = nn.Sequential(
            make_conv_block(displacement_count, 32, kernel_size=1),
            make_conv_block(32, 48),
            make_conv_block(48, 64, stride=2),
            make_conv_block(64, 64, stride=2),
        )
        self.head = nn.Sequential(nn.Flatten(), nn.Linear(64 * 4 * 4, 128), nn.ReLU(), nn.Linear(128, 8))

    def forward(self, thermal: Tensor, visible: Tensor) -> Tensor:
        """Return the (N, 4, 2) pixel offsets from the thermal window's corners to their visible positions.

        Both windows are (N, 1, WINDOW_SIZE, WINDOW_SIZE) luminance in [0, 1].
        """
        self.shallow.eval()  # Its batch normalization statistics stay frozen during training.
        thermal_features, visible_features = self.shallow(torch.cat([thermal, visible])).float().chunk(2)
        correlation = correlate_features(thermal_features, visible_features)
        probabilities = (INVERSE_TEMPERATURE * correlation).softmax(1).to(thermal.dtype)
        return CORNER_OFFSET_SCALE * self.head(self.deep(probabilities)).view(-1, 4, 2)

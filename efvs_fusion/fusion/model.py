"""A fusion network, selected by `method` and ready for inference on uint8 luminances."""

import logging

import cv2
import numpy as np

from efvs_fusion.config import FusionConfig
from efvs_fusion.geometry.homography import Size, get_image_size
from efvs_fusion.inference.engine import load_engine
from efvs_fusion.models.network_id import NetworkId

log = logging.getLogger(__name__)

MAX_OUTPUT_MAGNITUDE = 40  # The nominal range is [0, 1]. A larger magnitude is a numerical overflow.


def resolve_method_name(config: FusionConfig) -> str:
    """Return the name of the network that `config.method` selects."""
    # `auto` is lite on a GPU too: MEEAFusion follows the brighter pixel, which in fog is the fog.
    return "lite" if config.method == "auto" else config.method


def make_fusion_inputs(name: str, thermal: np.ndarray, visible: np.ndarray, theta: float) -> list[np.ndarray]:
    """Return the arguments of the named network's `forward`, in order."""
    if name == "transformer_ae":
        return [thermal, visible, np.full(1, theta, np.float32)]
    return [thermal, visible]


class FusionModel:
    def __init__(self, config: FusionConfig, live: bool = False) -> None:
        self.name = resolve_method_name(config)
        self.engine = load_engine(NetworkId.from_config(self.name, config), config, live)
        self.input_size: Size | None = None  # Of the latest pair.
        log.info("fusing with %s on %s", self.name, self.engine.device_name)

    def compile_for_size(self, size: Size, theta: float) -> None:
        """Compile the network now for inputs of this (width, height)."""
        self.input_size = size
        blank = np.zeros(size[::-1], np.uint8)
        self.engine.compile_for_inputs(*make_fusion_inputs(self.name, blank, blank, theta))

    def fuse_luminances(
        self, thermal: np.ndarray, visible: np.ndarray, theta: float, standalone: bool = False
    ) -> np.ndarray:
        """Return the fusion of two aligned (H, W) uint8 luminances: float32, nominally in [0, 1], unclipped.

        A `standalone` pair is not part of a sequence, so the network is not compiled for its size.
        Raises RuntimeError if the output is not finite.
        """
        self.input_size = get_image_size(visible)
        inputs = make_fusion_inputs(self.name, thermal, visible, theta)
        run_network = self.engine.run_once if standalone else self.engine.run_inference
        fused = run_network(*inputs)[0]
        is_in_range, _ = cv2.checkRange(fused, True, -MAX_OUTPUT_MAGNITUDE, MAX_OUTPUT_MAGNITUDE)
        if not is_in_range:
            raise RuntimeError("the network's output contains NaN")
        return fused

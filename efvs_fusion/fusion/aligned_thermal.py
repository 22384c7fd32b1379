"""The detector's second input: the thermal image in the fused image's view, at the thermal resolution."""

import math
from collections.abc import Callable

import numpy as np

from efvs_fusion.fusion.warping import ThermalWarp
from efvs_fusion.geometry.alignment import Alignment
from efvs_fusion.geometry.homography import compute_scale

SIZE_STEP_PX = 32
SIZE_TOLERANCE = 0.02  # Each change of size compiles the detector again.

# Returns (h, w) uint8 white-hot, which is 0 only outside the thermal field of view.
RenderAlignedThermal = Callable[[], np.ndarray]


class ThermalAligner:
    """Holds the output's size, so that it stays constant while the alignment jitters."""

    def __init__(self) -> None:
        self._long_side_px = 0

    def prepare_image(self, gray: np.ndarray, alignment: Alignment) -> RenderAlignedThermal:
        """Return a function that warps a uint8 thermal image. Most frames never call it."""
        thermal_size, visible_size = alignment.sizes
        required_px = max(visible_size) / compute_scale(thermal_size, alignment.visible_from_thermal)
        lowest_px = required_px * (1 - SIZE_TOLERANCE)
        if not lowest_px <= self._long_side_px <= required_px * (1 + SIZE_TOLERANCE) + SIZE_STEP_PX:
            self._long_side_px = SIZE_STEP_PX * math.ceil(round(required_px) / SIZE_STEP_PX)
        scale = min(self._long_side_px / max(visible_size), 1)
        width, height = (max(round(side * scale), 1) for side in visible_size)
        return lambda: ThermalWarp(alignment.resize_visible((width, height))).warp_mask(gray.clip(min=1))

"""The fusion algorithm. Its guarantee: what either camera shows clearly, the fused image shows."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from efvs_fusion.fusion.saliency import compute_saliency, restore_targets
from efvs_fusion.fusion.tone_mapping import MAX_LEVEL, ToneMapper, quantize_luminance
from efvs_fusion.fusion.visible_layers import VisibleLayers
from efvs_fusion.fusion.warping import ThermalWarp, warp_thermal
from efvs_fusion.geometry.alignment import Alignment
from efvs_fusion.geometry.homography import Size, compute_scale
from efvs_fusion.sensors.agc import ThermalAgc
from efvs_fusion.sensors.types import Frame

THERMAL_SALIENCY_GAIN = 1.4
VISIBLE_SALIENCY_GAIN = 1.0  # So that lights keep their contrast, and cold paint does not erase markings.
CHROMA_PROTECTION = 0.9

DOWNSAMPLING_STEP = 0.25
DOWNSAMPLING_TOLERANCE = 0.05  # Of the scale. Each change of size compiles the network again.
MIN_NETWORK_SIDE_PX = 16

# Takes aligned (h, w) uint8 thermal and visible luminances, and returns float32 in about [0, 1].
FuseLuminances = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class ThermalLayers:
    gray: np.ndarray  # (h, w) uint8 white-hot, after the AGC.
    saliency: np.ndarray  # (h, w) uint8: the contrast of small warm objects.
    plain: bool  # Whether only the network is to act on the images, as in papers.

    def render_image(self, alignment: Alignment) -> np.ndarray:
        """Return the thermal image by itself, as (H, W) uint8 in the visible geometry."""
        gray = self.gray if self.plain else restore_targets(self.gray, self.saliency, self.saliency)
        return warp_thermal(gray, alignment)


class Blender:
    """Holds what is filtered over a sequence: the AGC, the tone curve and the network's size."""

    def __init__(self) -> None:
        self._agc = ThermalAgc()
        self._tone_mapper = ToneMapper()
        self._downsampling = 1.0

    def prepare_thermal(self, thermal: Frame, plain: bool) -> ThermalLayers:
        """Return the layers of the next white-hot thermal frame."""
        curve = self._agc.update_curve(thermal)
        gray = thermal.image if plain and thermal.image.dtype == np.uint8 else curve.map_image(thermal.image)
        # From the raw values, because the AGC compresses a target on ground that is already hot.
        # As floats, so that rounding does not make the result depend on the pixel type.
        raw = curve.replace_invalid_pixels(thermal.image).astype(np.float32, copy=False)
        saliency = compute_saliency(raw, THERMAL_SALIENCY_GAIN * curve.detail_gain, reject_patches=True)
        return ThermalLayers(gray, saliency, plain)

    def blend_images(
        self, thermal: ThermalLayers, visible: Frame, alignment: Alignment, fuse_luminances: FuseLuminances
    ) -> np.ndarray:
        """Return the fused (H, W, 3) BGR image."""
        network_size = self._update_network_size(alignment)
        warp = ThermalWarp(alignment.resize_visible(network_size))
        thermal_gray = warp.warp_image(thermal.gray, feather=True)
        layers = VisibleLayers.from_image(visible.image, network_size)
        if thermal.plain:
            fused = quantize_luminance(fuse_luminances(thermal_gray, layers.base))
            return layers.compose_image(fused, max_level=255, chroma_protection=0)

        layers = layers.suppress_noise()
        fused = fuse_luminances(thermal_gray, layers.base)
        fused = self._tone_mapper.map_luminance(fused, [thermal.gray, layers.base], visible.stamp_ns)

        thermal_saliency = warp.warp_mask(thermal.saliency)
        visible_saliency = compute_saliency(layers.base, VISIBLE_SALIENCY_GAIN)
        fused = restore_targets(fused, cv2.max(thermal_saliency, visible_saliency), thermal_saliency)
        layers = layers.attenuate_detail(thermal_saliency)  # Or the detail of dark clothes cancels the heat.
        return layers.compose_image(fused, MAX_LEVEL, CHROMA_PROTECTION)

    def _update_network_size(self, alignment: Alignment) -> Size:
        """Return the visible size, reduced until a pixel is at least as large as a thermal pixel."""
        thermal_size, visible_size = alignment.sizes
        scale = compute_scale(thermal_size, alignment.visible_from_thermal)
        lowest = scale * (1 - DOWNSAMPLING_TOLERANCE)
        highest = scale * (1 + DOWNSAMPLING_TOLERANCE) + DOWNSAMPLING_STEP
        if not lowest * (1 - DOWNSAMPLING_TOLERANCE) <= self._downsampling <= highest:
            self._downsampling = DOWNSAMPLING_STEP * math.ceil(lowest / DOWNSAMPLING_STEP)
        downsampling = max(min(self._downsampling, min(visible_size) / MIN_NETWORK_SIDE_PX), 1)
        width, height = (max(round(side / downsampling), MIN_NETWORK_SIDE_PX) for side in visible_size)
        return width, height


def average_luminances(thermal: np.ndarray, visible: np.ndarray) -> np.ndarray:
    """Return the mean of the two images, which stands in for a network that has failed."""
    return cv2.addWeighted(thermal, 0.5 / 255, visible, 0.5 / 255, 0, dtype=cv2.CV_32F)


def compile_kernels() -> None:
    """Compile the per-pixel loops before the first frame. That takes seconds until they are cached."""
    blender = Blender()
    size = MIN_NETWORK_SIDE_PX, MIN_NETWORK_SIDE_PX
    thermal = blender.prepare_thermal(Frame(0, np.zeros(size, np.uint8)), plain=False)
    visible = Frame(0, np.random.default_rng(0).integers(256, size=(*size, 3), dtype=np.uint8))
    blender.blend_images(thermal, visible, Alignment.from_same_view(size, size), average_luminances)

"""Renderings for the operator: `view` and `palette`. The detector never sees them."""

import cv2
import numpy as np

from efvs_fusion.config import FusionConfig
from efvs_fusion.fusion.blender import ThermalLayers
from efvs_fusion.fusion.warping import ThermalWarp
from efvs_fusion.geometry.alignment import Alignment
from efvs_fusion.sensors.encodings import compute_luminance
from efvs_fusion.sensors.noise import estimate_noise_std

COLORMAPS_BY_PALETTE = {"iron": cv2.COLORMAP_INFERNO, "rainbow": cv2.COLORMAP_TURBO}

HIGHLIGHT_BGR = (0, 110, 255)
HIGHLIGHT_RAMP_LEVELS = (70, 130)  # Thermal saliency, from no tint to the full tint.
HIGHLIGHT_MAX_OPACITY = 0.8
HIGHLIGHT_OPACITY_LUT = np.interp(np.arange(256), HIGHLIGHT_RAMP_LEVELS, (0, HIGHLIGHT_MAX_OPACITY)).astype(
    np.float32
)

EDGE_GAIN = 1.2
EDGE_WINDOW = (7, 7)
EDGE_THRESHOLD_STDS = 2.0
MAX_EDGE_LEVELS = 48


def render_view(
    config: FusionConfig, fused: np.ndarray, thermal: ThermalLayers, visible: np.ndarray, alignment: Alignment
) -> np.ndarray:
    """Return the (H, W, 3) BGR image that `config.view` selects, which for `fused` is that same array."""
    match config.view:
        case "visible":
            return visible
        case "thermal":
            return apply_palette(thermal.render_image(alignment), config.palette)
        case "detail":
            return overlay_edges(apply_palette(thermal.render_image(alignment), config.palette), visible)
        case "highlight":
            return tint_targets(fused, ThermalWarp(alignment).warp_mask(thermal.saliency))
    return fused


def apply_palette(thermal: np.ndarray, palette: str) -> np.ndarray:
    """Return the BGR rendering of a (H, W) uint8 white-hot image."""
    if palette in COLORMAPS_BY_PALETTE:
        return cv2.applyColorMap(thermal, COLORMAPS_BY_PALETTE[palette])
    gray = cv2.bitwise_not(thermal) if palette == "black_hot" else thermal
    return cv2.cvtColor(gray, cv2.COLOR_GRAY2BGR)


def tint_targets(image: np.ndarray, saliency: np.ndarray) -> np.ndarray:
    """Return the (H, W, 3) BGR image, tinted where the (H, W) uint8 thermal `saliency` is high."""
    indices = np.flatnonzero(saliency > HIGHLIGHT_RAMP_LEVELS[0])
    opacity = HIGHLIGHT_OPACITY_LUT[saliency.ravel()[indices], None]
    tinted = image.copy()
    pixels = tinted.reshape(-1, 3)
    pixels[indices] = (1 - opacity) * pixels[indices] + opacity * np.array(HIGHLIGHT_BGR, np.float32)
    return tinted


def overlay_edges(image: np.ndarray, visible: np.ndarray) -> np.ndarray:
    """Return the (H, W, 3) BGR image, plus the high frequencies of `visible` that exceed its noise."""
    luminance = compute_luminance(visible)
    low_pass = cv2.blur(luminance, EDGE_WINDOW)
    threshold = EDGE_THRESHOLD_STDS * estimate_noise_std(luminance)
    lut = (EDGE_GAIN * (np.arange(256) - threshold)).clip(0, MAX_EDGE_LEVELS).astype(np.uint8)
    bright_edges, dark_edges = (
        cv2.cvtColor(cv2.LUT(difference, lut), cv2.COLOR_GRAY2BGR)
        for difference in (cv2.subtract(luminance, low_pass), cv2.subtract(low_pass, luminance))
    )
    return cv2.subtract(cv2.add(image, bright_edges), dark_edges)

"""A synthetic scene for the tests of the fusion metrics."""

import numpy as np
from scipy.ndimage import gaussian_filter

from efvs_fusion.evaluation.metrics.registry import STANDARD_METRICS
from efvs_fusion.evaluation.scoring import Scorer


def make_scene(height=99, width=130):
    """Return (3, H, W) uint8 thermal, visible and fused images."""
    # The recorded reference values depend on this stream, which NumPy guarantees only for RandomState.
    noise = np.random.RandomState(0).standard_normal((5, height, width))
    common_structure, thermal_texture, visible_texture = (
        gaussian_filter(noise[index], sigma) * sigma for index, sigma in enumerate((4, 2, 1.5))
    )
    ramp = np.linspace(0, 1, width)
    thermal = 90 + 50 * (common_structure > 0) + 90 * thermal_texture * ramp + noise[3]
    visible = 120 + 70 * (common_structure > 0) + 90 * visible_texture * ramp + 2 * noise[4]
    fused = 0.5 * np.maximum(thermal, visible) + 0.4 * thermal + 9 * noise[0] * ramp**4
    return np.stack([thermal, visible, fused]).round().clip(0, 255).astype(np.uint8)


def compute_metric(name, thermal, visible, fused):
    return Scorer({name: STANDARD_METRICS[name]}).score_images(thermal, visible, fused)[name]

"""From the network's unclipped output to 8 bits, with headroom left for warm targets."""

import cv2
import numpy as np

from efvs_fusion.sensors.agc import QuantileFilter, compute_quantiles

MAX_LEVEL = 249  # No fused pixel is brighter, so none clips.
QUANTILES = np.array([0.01, 0.85, 0.99])  # The scene's black, its brighter large regions, and its white.

MAX_STRETCH_GAIN = 6.0
STRETCH_LIMITS = (12, 230)  # The stretch moves neither black nor white beyond these levels.

BLACK_LEVEL = 10  # The levels below are for negative values.
WHITE_LEVEL_RANGE = (160, 184)  # Lowered as far as it takes to keep large regions below the next level.
MAX_LARGE_REGION_LEVEL = 138
SHOULDER_LEVELS = 28  # The room for highlights above white. The levels above that are for targets.
MAX_SLOPE_RATIO = 1.3  # Of the slope at black to the mean slope. At 2, the slope at white would be zero.

# The network's output leaves [0, 255] where both cameras are dark, or both are bright.
TABLE_STEP = 0.25
TABLE_LEVELS = np.arange(-64, 400, TABLE_STEP)


class ToneMapper:
    """Applies one global curve, so it makes no halo: a stretch, and then a compression of the highlights.

    MEEAFusion needs the stretch: in fog it follows the brighter pixel, which is the fog. The stretch only
    restores the range of the wider source, so it does not amplify a blank image's noise.
    """

    def __init__(self) -> None:
        self._quantile_filter = QuantileFilter()
        self._source_span = 0.0

    def map_luminance(self, fused: np.ndarray, sources: list[np.ndarray], stamp_ns: int) -> np.ndarray:
        """Return the next frame as (H, W) uint8, from float32 `fused` in about [0, 1] and uint8 `sources`."""
        quantiles = self._quantile_filter.update_quantiles(
            255 * compute_quantiles(fused, QUANTILES), stamp_ns
        )
        source_span = max(np.ptp(compute_quantiles(source, QUANTILES)) for source in sources)
        self._source_span += self._quantile_filter.weight * (source_span - self._source_span)

        gain, offset = _fit_stretch(quantiles[0], quantiles[-1], self._source_span)
        _, large_region_level, white = gain * quantiles + offset
        table = _compress_levels(gain * TABLE_LEVELS + offset, large_region_level, white)
        indices: np.ndarray = cv2.addWeighted(
            fused, 255 / TABLE_STEP, fused, 0, -TABLE_LEVELS[0] / TABLE_STEP, dtype=cv2.CV_16U
        )
        return table.round().astype(np.uint8).take(indices, mode="clip")


def quantize_luminance(fused: np.ndarray) -> np.ndarray:
    """Return float32 `fused` clipped to [0, 1], as uint8."""
    return cv2.addWeighted(fused, 255, fused, 0, 0, dtype=cv2.CV_8U)


def _fit_stretch(black: float, white: float, target_span: float) -> tuple[float, float]:
    """Return the gain and offset that widen the range about its center, within STRETCH_LIMITS."""
    gain = min(max(target_span / max(white - black, 1), 1), MAX_STRETCH_GAIN)
    span = gain * (white - black)
    lowest, highest = min(black, STRETCH_LIMITS[0]), max(white, STRETCH_LIMITS[1])
    stretched_black = max(min((black + white - span) / 2, highest - span), lowest)
    return gain, stretched_black - gain * black


def _compress_levels(levels: np.ndarray, large_region_level: float, white: float) -> np.ndarray:
    """Apply a parabola from black to white, with a toe and a shoulder."""
    min_white_level, max_white_level = WHITE_LEVEL_RANGE
    white = max(white, max_white_level)
    slope_ratio = min(white / (max_white_level - BLACK_LEVEL), MAX_SLOPE_RATIO)
    fractions = (levels / white).clip(0, 1)
    parabola = slope_ratio * fractions - (slope_ratio - 1) * fractions**2

    large_region_fraction = max(np.interp(large_region_level, levels, parabola), 1e-3)
    rise = (MAX_LARGE_REGION_LEVEL - BLACK_LEVEL) / large_region_fraction
    rise = np.clip(rise, min_white_level - BLACK_LEVEL, max_white_level - BLACK_LEVEL)
    toe = BLACK_LEVEL * np.tanh(levels.clip(max=0) / (2 * BLACK_LEVEL))
    shoulder = SHOULDER_LEVELS * np.tanh((levels - white).clip(min=0) / (2 * SHOULDER_LEVELS))
    return BLACK_LEVEL + toe + rise * parabola + shoulder

"""Automatic gain control: raw thermal values to 8 bits, through a gain-limited, non-linear tone curve."""

from dataclasses import dataclass

import cv2
import numpy as np

from efvs_fusion.sensors.noise import estimate_noise_std
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame

# The curve's knots. Dead pixels, people and a fire lie outside them, so they do not move the background.
KNOT_QUANTILES = np.linspace(0.01, 0.93, 17)
BLACK_LEVEL = 8
KNEE_LEVEL = 188  # Of the last knot. Above it, a shoulder approaches 255.
# A gap in the histogram, in median intervals: the width that it is closed to, and the most that it counts
# for in the gain. The difference is headroom for targets on the warmer of two kinds of ground.
CLOSED_GAP_WIDTH = 4.0
MAX_GAP_WIDTH = 16.0
MIN_USED_FRACTION = 0.55  # Of the range. Two uniform regions, such as sky and sea, must still differ clearly.
TAIL_OFFSETS = np.geomspace(4, 2048, 12)  # Where the toe and the shoulder are sampled, in linear gray levels.

MAX_NOISE_LEVELS = 4.0  # The gain limit, as the standard deviation of the output's noise.
BLANK_NOISE_LEVELS = 0.4  # The same, for a view that holds nothing but noise.
BLANK_SPAN_RANGE = (6.0, 16.0)  # The span of the knots, in standard deviations, from blank to not blank.
MIN_INTEGER_NOISE_STD = {1: 1.3, 2: 0.65}  # By bytes per pixel: quantization must not show as contours.

TILE_GRID_SIDE = 4
TILE_SPAN_LEVELS = 130
MAX_DETAIL_BOOST = 2.0

TIME_CONSTANT_NS = 2 * NANOSECONDS_PER_SECOND
MAX_FRAME_INTERVAL_NS = NANOSECONDS_PER_SECOND // 2
FAST_TRACKING_ERROR = 0.5  # Of the span. The filter follows a change of this size within a few frames.


def subsample_image(image: np.ndarray) -> np.ndarray:
    """Return a regular grid of at least 64x64 of the pixels, which is enough for a histogram."""
    return image[:: max(1, image.shape[0] // 64), :: max(1, image.shape[1] // 64)]


def compute_quantiles(image: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """Return quantiles of the finite values in a subsample of the image; zeros if there are none."""
    sample = subsample_image(image)
    values = np.sort(sample[np.isfinite(sample)].astype(np.float32))
    return values[(quantiles * len(values)).astype(int)].astype(float) if len(values) else 0 * quantiles


class QuantileFilter:
    """Low-pass filters a sequence's quantiles, so that a tone curve made from them does not flicker."""

    def __init__(self) -> None:
        self.quantiles = np.zeros(0)
        self.weight = 1.0  # That the latest frame had, for filtering other statistics in step.
        self._stamp_ns: int | None = None

    def update_quantiles(self, measured: np.ndarray, stamp_ns: int) -> np.ndarray:
        elapsed_ns = -1 if self._stamp_ns is None else stamp_ns - self._stamp_ns
        self._stamp_ns = stamp_ns
        # A shutter calibration leaves a gap and shifts every value. Filtering that would show as a flash.
        if not 0 <= elapsed_ns <= MAX_FRAME_INTERVAL_NS:
            self.quantiles, self.weight = measured, 1.0
            return measured
        errors = measured - self.quantiles
        relative_error = np.abs(errors).mean() / (FAST_TRACKING_ERROR * np.ptp(self.quantiles) + 1e-30)
        self.weight = float(-np.expm1(-elapsed_ns / TIME_CONSTANT_NS - min(relative_error, 10) ** 3))
        self.quantiles = self.quantiles + self.weight * errors
        return self.quantiles


@dataclass(frozen=True)
class ToneCurve:
    """A piecewise linear map from raw thermal values to gray levels."""

    raw_values: np.ndarray
    levels: np.ndarray
    gain: float  # Gray levels per raw unit, on the curve's linear part.
    detail_gain: float  # The gain that suits local contrast, however wide the scene's range is.

    def map_image(self, thermal: np.ndarray) -> np.ndarray:
        """Return the (H, W) uint8 image. A pixel that is not finite becomes black."""
        if thermal.dtype == np.uint8:
            return cv2.LUT(thermal, self._map_values(np.arange(256)))
        low, high = self.raw_values[[0, -1]]
        thermal = self.replace_invalid_pixels(thermal)
        # A table with two entries for each gray level is several times faster than interpolating each pixel.
        scale = min(2 * self.gain, 65535 / (high - low))
        indices: np.ndarray = cv2.addWeighted(thermal, scale, thermal, 0, -scale * low, dtype=cv2.CV_16U)
        return self._map_values(low + np.arange(int(indices.max()) + 1) / scale).take(indices)

    def replace_invalid_pixels(self, thermal: np.ndarray) -> np.ndarray:
        """Return the raw image with NaN and infinity replaced by a value that maps to black."""
        if thermal.dtype.kind != "f":
            return thermal
        return np.where(np.isfinite(thermal), thermal, np.float32(self.raw_values[0]))

    def _map_values(self, values: np.ndarray) -> np.ndarray:
        return np.interp(values, self.raw_values, self.levels).round().astype(np.uint8)


class ThermalAgc:
    """Maps the background linearly, except that gaps in its histogram are closed and its tails roll off."""

    def __init__(self) -> None:
        self._knot_filter = QuantileFilter()
        self._noise_std = 0.0
        self._tile_span = 0.0

    def process_frame(self, frame: Frame) -> np.ndarray:
        """Return the next frame of a sequence as (H, W) uint8."""
        return self.update_curve(frame).map_image(frame.image)

    def update_curve(self, frame: Frame) -> ToneCurve:
        image = frame.image
        knots = self._knot_filter.update_quantiles(compute_quantiles(image, KNOT_QUANTILES), frame.stamp_ns)
        self._noise_std += self._knot_filter.weight * (estimate_noise_std(image) - self._noise_std)
        self._tile_span += self._knot_filter.weight * (_measure_tile_span(image) - self._tile_span)

        noise_std = max(self._noise_std, _get_min_noise_std(image.dtype, knots))
        intervals, span = _close_gaps(np.diff(knots), noise_std)
        noise_levels = np.interp(span / noise_std, BLANK_SPAN_RANGE, [BLANK_NOISE_LEVELS, MAX_NOISE_LEVELS])
        gain = min((KNEE_LEVEL - BLACK_LEVEL) / span, noise_levels / noise_std)

        detail_gain = min(TILE_SPAN_LEVELS / max(self._tile_span, noise_std), MAX_NOISE_LEVELS / noise_std)
        detail_gain = np.clip(detail_gain, gain, MAX_DETAIL_BOOST * (KNEE_LEVEL - BLACK_LEVEL) / span)
        levels = gain * np.cumsum([0, *intervals])
        levels += (BLACK_LEVEL + KNEE_LEVEL - levels[-1]) / 2
        return ToneCurve(*_add_tails(knots, levels, gain), gain, float(detail_gain))


def _close_gaps(intervals: np.ndarray, noise_std: float) -> tuple[np.ndarray, float]:
    """Return the intervals between knots with wide gaps narrowed, and the span that sets the gain."""
    typical_interval = max(np.median(intervals), 3 * noise_std)
    limited = intervals.clip(max=MAX_GAP_WIDTH * typical_interval)
    closed = intervals.clip(max=CLOSED_GAP_WIDTH * typical_interval)
    shortfall = MIN_USED_FRACTION * limited.sum() - closed.sum()
    if shortfall > 0:
        closed += shortfall * (limited - closed) / (limited - closed).sum()
    return closed, max(limited.sum(), noise_std)


def _add_tails(knots: np.ndarray, levels: np.ndarray, gain: float) -> tuple[np.ndarray, np.ndarray]:
    """Extend a curve with a toe and a shoulder that continue its slope and approach 0 and 255."""
    toe, shoulder = (
        room * TAIL_OFFSETS / np.hypot(room, TAIL_OFFSETS) for room in (levels[0], 255 - levels[-1])
    )
    raw_values = np.concatenate(
        [knots[0] - TAIL_OFFSETS[::-1] / gain, knots, knots[-1] + TAIL_OFFSETS / gain]
    )
    return raw_values, np.concatenate([levels[0] - toe[::-1], levels, levels[-1] + shoulder])


def _get_min_noise_std(dtype: np.dtype, knots: np.ndarray) -> float:
    if dtype.kind == "f":
        return max(1e-5 * np.abs(knots).max(), 1e-20)  # About a hundred steps of float32.
    return MIN_INTEGER_NOISE_STD[min(dtype.itemsize, 2)]


def _measure_tile_span(image: np.ndarray) -> float:
    """Return the median range of values within a tile, which a few warm or cold regions do not change."""
    sample = subsample_image(image)
    grid_side = min(TILE_GRID_SIDE, *sample.shape)
    height, width = (extent // grid_side for extent in sample.shape)
    tiles = sample[: grid_side * height, : grid_side * width].reshape(grid_side, height, grid_side, width)
    values = np.sort(tiles.swapaxes(1, 2).reshape(grid_side**2, -1).astype(np.float32))
    tail = values.shape[1] // 20
    with np.errstate(invalid="ignore"):
        spans = values[:, -1 - tail] - values[:, tail]
    spans = spans[np.isfinite(spans)]
    return float(np.median(spans)) if len(spans) else 0.0

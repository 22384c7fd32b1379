"""The temperatures of a calibrated thermal camera, in the fused image's view."""

import math

import cv2
import numpy as np

from efvs_fusion.config import FusionConfig
from efvs_fusion.errors import InputError
from efvs_fusion.fusion.status import HottestPoint
from efvs_fusion.fusion.warping import compute_sampling_grid
from efvs_fusion.geometry.alignment import Alignment
from efvs_fusion.geometry.homography import (
    Size,
    compute_scale,
    get_image_size,
    make_resize_homography,
    transform_points,
)
from efvs_fusion.geometry.remap import upsample_grid
from efvs_fusion.sensors.agc import compute_quantiles
from efvs_fusion.sensors.types import Frame

PLAUSIBLE_MEDIAN_RANGE_C = (-120, 1500)  # From a clear sky to a fire that fills the view.
MAX_SIDE_PX = 1280
MAX_UNDERSAMPLING = 1.05
NEIGHBOR_KERNEL = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)
# A real point source spreads into its neighbors. A stuck pixel exceeds them by this many times their range.
MIN_STUCK_PIXEL_RATIO = 4


def compute_temperatures(thermal: Frame, config: FusionConfig) -> np.ndarray | None:
    """Return (h, w) float32 degrees Celsius, or None if the frame is uncalibrated.

    Raise InputError if the parameters give temperatures that no scene has.
    """
    if thermal.temperatures_c is not None or not config.temperature_scale:
        return thermal.temperatures_c
    temperatures_c = thermal.image.astype(np.float32) * config.temperature_scale + config.temperature_offset
    (median_c,) = compute_quantiles(temperatures_c, np.array([0.5]))
    min_median_c, max_median_c = PLAUSIBLE_MEDIAN_RANGE_C
    if not min_median_c <= median_c <= max_median_c:
        raise InputError(
            f"no temperatures: temperature_scale and temperature_offset put the median of the "
            f"{thermal.image.dtype} thermal image outside {min_median_c} to {max_median_c} degrees Celsius"
        )
    return temperatures_c


def align_temperatures(temperatures_c: np.ndarray, alignment: Alignment) -> np.ndarray:
    """Return the temperatures in the visible view, at about the thermal resolution; NaN outside its field.

    Values are never interpolated, which would cool a small target.
    """
    thermal_size, visible_size = alignment.sizes
    full_scale = 1 / compute_scale(thermal_size, alignment.visible_from_thermal)
    scale = min(full_scale, MAX_SIDE_PX / max(visible_size))
    width, height = (max(round(side * scale), 1) for side in visible_size)

    source = _replace_stuck_pixels(np.where(np.isfinite(temperatures_c), temperatures_c, np.float32("-inf")))
    if full_scale > MAX_UNDERSAMPLING * scale:
        source = cv2.dilate(source, np.ones((math.ceil(full_scale / scale),) * 2, np.uint8))
    grid, _ = compute_sampling_grid(alignment.resize_visible((width, height)))
    points = upsample_grid(grid.astype(np.float32), (width, height))
    aligned = cv2.remap(source, points, None, cv2.INTER_NEAREST, borderValue=(np.nan,))
    aligned[np.isinf(aligned)] = np.nan
    return aligned


def find_hottest_point(aligned_temperatures_c: np.ndarray, image_size: Size) -> HottestPoint | None:
    """Return the hottest point in the pixels of an image of the same view, or None if there is no value."""
    if np.isnan(aligned_temperatures_c).all():
        return None
    row, column = np.unravel_index(np.nanargmax(aligned_temperatures_c), aligned_temperatures_c.shape)
    image_from_aligned = make_resize_homography(get_image_size(aligned_temperatures_c), image_size)
    ((x, y),) = transform_points(image_from_aligned, np.array([[column, row]])).tolist()
    return HottestPoint(float(aligned_temperatures_c[row, column]), x, y)


def _replace_stuck_pixels(temperatures_c: np.ndarray) -> np.ndarray:
    neighbor_max = cv2.dilate(temperatures_c, NEIGHBOR_KERNEL)
    neighbor_min = cv2.erode(temperatures_c, NEIGHBOR_KERNEL)
    with np.errstate(invalid="ignore"):
        is_stuck = temperatures_c - neighbor_max > MIN_STUCK_PIXEL_RATIO * (neighbor_max - neighbor_min)
    return np.where(is_stuck, neighbor_max, temperatures_c)

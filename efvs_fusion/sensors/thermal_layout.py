"""Locating the scene in a thermal camera's frame, which may also hold telemetry, a preview or padding."""

from collections.abc import Iterator

import numpy as np

from efvs_fusion.geometry.crop import Crop
from efvs_fusion.geometry.homography import Size, get_image_size

SENSOR_SIZES: list[Size] = [  # Largest first.
    (1280, 1024),
    (1280, 720),
    (1024, 768),
    (640, 512),
    (640, 480),
    (400, 300),
    (384, 288),
    (382, 288),
    (336, 256),
    (320, 256),
    (320, 240),
    (256, 192),
    (240, 180),
    (160, 120),
    (120, 90),
    (80, 60),
]
SENSOR_ASPECT_RATIOS = (5 / 4, 4 / 3)  # Recorders scale the image to fit a video, and fill the rest.
MAX_TELEMETRY_ROWS = 4  # This many rows beyond a sensor's height are cropped whatever they contain.
MAX_MARGIN_PX = 16  # Other margins are cropped only at a discontinuity.
MIN_DISCONTINUITY_RATIO = 8  # To the median difference between the scene's adjacent rows or columns.
NAN_DIFFERENCE = 1e9  # Telemetry read as floats may be NaN, which counts as a large difference.
NEUTRAL_CHROMA = 128
MAX_PADDING_DEVIATION = 4  # The mean over a row or a column, in 8-bit levels. Lossy compression adds some.
PADDING_GUARD_PX = 2  # Scaling blurs the boundary this far into the padding.
MAX_INVALID_FRACTION = 0.01  # Of the pixels inside the padding of raw counts.


def find_sensor_crop(image: np.ndarray) -> Crop:
    """Return the region of a gray or BGR frame that is left without its telemetry and any stacked preview."""
    image = np.atleast_3d(image)[..., 0]
    size = width, height = get_image_size(image)
    for sensor_size in SENSOR_SIZES:
        sensor_width, sensor_height = sensor_size
        extra_columns = width - sensor_width
        extra_rows = height - sensor_height
        if size == sensor_size:
            break
        if not 0 <= extra_columns <= MAX_MARGIN_PX:
            continue
        if 0 <= extra_rows <= MAX_MARGIN_PX:
            y_offsets = range(extra_rows + 1)
        elif 0 <= extra_rows - sensor_height <= MAX_MARGIN_PX:
            y_offsets = _list_stacked_offsets(image, sensor_height)
        else:
            continue
        x, is_x_distinct = _locate_span(image.T, sensor_width, range(extra_columns + 1))
        y, is_y_distinct = _locate_span(image, sensor_height, y_offsets)
        if is_x_distinct and (is_y_distinct or (not extra_columns and extra_rows <= MAX_TELEMETRY_ROWS)):
            return Crop(size, sensor_size, x, y)
    return Crop(size, size)


def find_padding_crop(image: np.ndarray) -> Crop:
    """Return the region of a gray or BGR frame inside a uniform border.

    In 8 bits, a cold sky can be uniform too, so only the shape of a known sensor is accepted.
    """
    image = np.atleast_3d(image)[..., 0]
    deviations = _compute_differences(image, image[-1, -1])
    if image.dtype.kind == "f" and not np.isfinite(image[-1, -1]):
        deviations = np.isfinite(image)
    tolerance = MAX_PADDING_DEVIATION if image.dtype == np.uint8 else 0
    is_scene_column = deviations.mean(axis=0) > tolerance
    is_scene_row = deviations.mean(axis=1) > tolerance
    for crop in _list_padding_candidates(get_image_size(image)):
        width, height = crop.size
        if _is_scene_span(is_scene_column, crop.x, width) and _is_scene_span(is_scene_row, crop.y, height):
            return crop

    if image.dtype != np.uint8 and not np.nan_to_num(image[-1, -1]) and is_scene_row.any():
        left, right = np.flatnonzero(is_scene_column)[[0, -1]].tolist()
        top, bottom = np.flatnonzero(is_scene_row)[[0, -1]].tolist()
        crop = Crop(get_image_size(image), (right - left + 1, bottom - top + 1), left, top)
        is_large = min(crop.size) >= min(SENSOR_SIZES[-1])
        if is_large and np.mean(crop.crop_image(deviations) == 0) <= MAX_INVALID_FRACTION:
            return crop
    return Crop.from_whole_image(image)


def _list_stacked_offsets(image: np.ndarray, sensor_height: int) -> range:
    """Return the first rows that the better of a frame's two stacked images may have.

    The preview is usually above the counts. A conversion to 8 bits destroys the counts, and not the preview.
    """
    height = len(image)
    is_top_better = image.dtype == np.uint8 or (
        _is_preview(image[height // 2 :]) and not _is_preview(image[: height // 2])
    )
    if is_top_better:
        return range(height - 2 * sensor_height + 1)
    return range(sensor_height, height - sensor_height + 1)


def _is_preview(image: np.ndarray) -> bool:
    """Return whether 16-bit values are 8-bit gray levels, alone or as YUYV."""
    return image.dtype == np.uint16 and np.median(image >> 8) in (0, NEUTRAL_CHROMA)


def _locate_span(lines: np.ndarray, length: int, offsets: range) -> tuple[int, bool]:
    """Return the offset of the `length` lines whose ends are most discontinuous, and whether both are."""
    if length == len(lines):
        return 0, True
    inner_steps = _compute_differences(lines[1:], lines[:-1]).mean(axis=1)
    steps = np.pad(inner_steps, 1, constant_values=np.inf)  # steps[i] precedes line i.
    boundary_step, negated_offset = max((min(steps[i], steps[i + length]), -i) for i in offsets)
    offset = -negated_offset
    return offset, boundary_step > MIN_DISCONTINUITY_RATIO * np.median(steps[offset + 1 : offset + length])


def _list_padding_candidates(size: Size) -> Iterator[Crop]:
    """Yield a sensor's image at the top left and at the center, and then scaled to fit."""
    width, height = size
    sensor_sizes = [(w, h) for w, h in SENSOR_SIZES if w <= width and h <= height]
    fitted_sizes = [
        (min(width, round(height * ratio)), min(height, round(width / ratio)))
        for ratio in SENSOR_ASPECT_RATIOS
    ]
    yield from (Crop(size, scene_size) for scene_size in sensor_sizes if scene_size != size)
    for scene_size in sensor_sizes + fitted_sizes:
        if scene_size != size:
            yield Crop(size, scene_size, (width - scene_size[0]) // 2, (height - scene_size[1]) // 2)


def _is_scene_span(is_scene: np.ndarray, offset: int, length: int) -> bool:
    """Return whether the lines change from padding to scene at each end that is not the frame's own."""
    end = offset + length
    before = is_scene[: max(offset - PADDING_GUARD_PX, 1)] if offset else None
    after = is_scene[min(end + PADDING_GUARD_PX, len(is_scene) - 1) :] if end < len(is_scene) else None
    ends = (before, is_scene[offset]), (after, is_scene[end - 1])
    return all(padding is None or (is_end_scene and not padding.any()) for padding, is_end_scene in ends)


def _compute_differences(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.fmin(np.abs(first.astype(np.float32) - second), NAN_DIFFERENCE)

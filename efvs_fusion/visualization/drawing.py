"""Drawing of boxes, the pitch ladder, fault banners and the clock, in place on a BGR image.

Lengths in pixels and font scales are for an image of `REFERENCE_WIDTH_PX`, and scale with the width.
"""

import math
import time
from collections.abc import Sequence
from functools import lru_cache
from itertools import compress
from typing import NamedTuple

import cv2
import numpy as np

from efvs_fusion.detection.boxes import Detection, stack_boxes
from efvs_fusion.faults import Fault, Level, get_max_level
from efvs_fusion.fusion.status import HottestPoint
from efvs_fusion.geometry.homography import get_image_size
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND
from efvs_fusion.visualization.label_layout import LabelLayout
from efvs_fusion.visualization.pitch_ladder import LadderLine

Color = tuple[int, int, int]  # BGR
Point = tuple[int, int]

GREEN = (90, 255, 90)
CYAN = (255, 235, 60)
AMBER = (0, 190, 255)
RED = (20, 20, 235)
BLACK = (0, 0, 0)
GRAY = (60, 60, 60)
WHITE = (255, 255, 255)

REFERENCE_WIDTH_PX = 720
MIN_SCALE = 0.5
FONT = cv2.FONT_HERSHEY_DUPLEX
SUBPIXEL_BITS = 4  # OpenCV's `shift`.
LABEL_PADDING_PX = 8  # At font scale 1.
BOX_MARGIN_PX = 2  # Between an object and its outline. Not scaled.
BOX_LABEL_FONT_SCALE = 0.36
MAX_LABEL_COUNT = 16
LEADER_DOT_PITCH_PX = 4
LADDER_FONT_SCALE = 0.4
LADDER_TEXT_GAP_PX = 6
NOTE_MARGIN_PX = 4
HOTTEST_MARKER_RADIUS_PX = 9
CROSS_THICKNESS_PX = 6
BORDER_WIDTHS_PX = {Level.ERROR: 12, Level.WARN: 4, Level.OK: 0}


class LabelStyle(NamedTuple):
    font_scale: float
    background_color: Color
    text_color: Color


CLOCK_STYLE = LabelStyle(0.45, BLACK, WHITE)
FAULT_STYLES = {
    Level.ERROR: LabelStyle(1.2, RED, WHITE),
    Level.WARN: LabelStyle(0.65, AMBER, BLACK),
    Level.OK: LabelStyle(0.45, GRAY, WHITE),
}


def draw_pitch_ladder(canvas: np.ndarray, lines: Sequence[LadderLine]) -> None:
    """Draw the lines with their elevations. As on a head-up display, rungs below the horizon are dashed."""
    polylines = []
    for line in lines:
        points = (line.points * 2**SUBPIXEL_BITS).round().astype(np.int32)
        if line.elevation_deg < 0:
            polylines += [points[start : start + 2] for start in range(0, len(points) - 1, 2)]
        else:
            polylines.append(points)
        if line.elevation_deg:
            _draw_elevation_text(canvas, line)

    thickness = _scale_thickness(canvas, 1)
    # The dark outline keeps a line legible on white fog.
    cv2.polylines(canvas, polylines, False, GRAY, thickness + 1, cv2.LINE_AA, SUBPIXEL_BITS)
    cv2.polylines(canvas, polylines, False, CYAN, thickness, cv2.LINE_AA, SUBPIXEL_BITS)


def draw_boxes(canvas: np.ndarray, detections: Sequence[Detection], has_touchdown_zone: bool = True) -> None:
    """Outline each box, and label the highest-scoring ones where `LabelLayout` finds room."""
    size = get_image_size(canvas)
    boxes = stack_boxes(detections).round() + BOX_MARGIN_PX * np.array([-1, -1, 1, 1])
    is_in_view = (boxes[:, 2:] > BOX_MARGIN_PX).all(axis=1) & (boxes[:, :2] + BOX_MARGIN_PX < size).all(
        axis=1
    )
    detections = list(compress(detections, is_in_view))
    boxes = boxes[is_in_view].astype(int)
    layout = LabelLayout(size, boxes, has_touchdown_zone)
    by_score = sorted(range(len(detections)), key=lambda index: -detections[index].score)
    # In a fixed order, so that labels do not exchange positions when the scores change.
    for index in sorted(by_score[:MAX_LABEL_COUNT], key=lambda index: detections[index].id):
        _draw_box_label(canvas, _format_box_label(detections[index]), boxes[index], layout, boxes)
    for x0, y0, x1, y1 in boxes.tolist():
        cv2.rectangle(canvas, (x0, y0), (x1, y1), GREEN, _scale_thickness(canvas, 1))


def draw_hottest_point(canvas: np.ndarray, point: HottestPoint) -> None:
    """Draw a diamond around the point and its temperature beside it, unless it is outside the image."""
    x, y = round(point.x), round(point.y)
    if not (0 <= x <= canvas.shape[1] and 0 <= y <= canvas.shape[0]):
        return
    radius_px = round(HOTTEST_MARKER_RADIUS_PX * _get_scale(canvas))
    for color, thickness_px in (BLACK, 3), (WHITE, 1):
        thickness_px = _scale_thickness(canvas, thickness_px)
        cv2.drawMarker(canvas, (x, y), color, cv2.MARKER_DIAMOND, 2 * radius_px, thickness_px, cv2.LINE_AA)
    text = f"MAX {_format_temperature(point.temperature_c)}"
    label_width, label_height = _measure_label(canvas, text, CLOCK_STYLE)
    gap_px = radius_px + BOX_MARGIN_PX
    left = x + gap_px if x + gap_px + label_width <= canvas.shape[1] else x - gap_px - label_width
    _draw_label(canvas, text, (left, min(y + label_height // 2, canvas.shape[0])), CLOCK_STYLE)


def draw_faults(canvas: np.ndarray, faults: Sequence[Fault]) -> None:
    """Draw errors and warnings as banners at the top, and notes (`Level.OK`) at the bottom left.

    An error or a warning also puts a border around the image, which is noticeable in peripheral vision.
    """
    image_height, image_width = canvas.shape[:2]
    scale = _get_scale(canvas)
    max_level = get_max_level(faults)
    border_px = round(scale * BORDER_WIDTHS_PX[max_level])
    if border_px:
        _draw_border(canvas, border_px, FAULT_STYLES[max_level].background_color)

    banner_bottom = border_px
    for level in (Level.ERROR, Level.WARN):
        for text in _list_fault_texts(faults, level):
            label_width, label_height = _measure_label(canvas, text, FAULT_STYLES[level])
            banner_bottom += label_height
            _draw_label(canvas, text, ((image_width - label_width) // 2, banner_bottom), FAULT_STYLES[level])

    notes = _list_fault_texts(faults, Level.OK)
    if notes:
        margin_px = border_px + round(NOTE_MARGIN_PX * scale)
        _draw_label(canvas, ", ".join(notes), (margin_px, image_height - margin_px), FAULT_STYLES[Level.OK])


def draw_clock(canvas: np.ndarray, time_ns: int) -> None:
    """Draw the UTC time of day to 0.1 s at the bottom right. It stops if the viewer or its link freezes."""
    seconds, nanoseconds = divmod(time_ns, NANOSECONDS_PER_SECOND)
    text = f"{time.strftime('%H:%M:%S', time.gmtime(seconds))}.{10 * nanoseconds // NANOSECONDS_PER_SECOND}"
    image_height, image_width = canvas.shape[:2]
    margin_px = round((BORDER_WIDTHS_PX[Level.ERROR] + NOTE_MARGIN_PX) * _get_scale(canvas))
    label_width, _ = _measure_label(canvas, text, CLOCK_STYLE)
    _draw_label(canvas, text, (image_width - margin_px - label_width, image_height - margin_px), CLOCK_STYLE)


def draw_failure_cross(canvas: np.ndarray) -> None:
    """Draw a red X over the whole image: the cockpit symbol for a failed instrument."""
    height, width = canvas.shape[:2]
    thickness = _scale_thickness(canvas, CROSS_THICKNESS_PX)
    cv2.line(canvas, (0, 0), (width, height), RED, thickness)
    cv2.line(canvas, (0, height), (width, 0), RED, thickness)


def _format_box_label(detection: Detection) -> str:
    """A track shows its ID, by which the viewer and the report list it. A single image shows the score."""
    text = f"{detection.label} {detection.id or format(detection.score, '.0%')}"
    if detection.temperature_c is not None:
        text += f", {_format_temperature(detection.temperature_c)}"
    return text


def _draw_box_label(
    canvas: np.ndarray, text: str, box: np.ndarray, layout: LabelLayout, all_boxes: np.ndarray
) -> None:
    """Draw outlined text without a background, and a dotted leader if it is not beside its box."""
    sprite, mask = _render_outlined_text(text, BOX_LABEL_FONT_SCALE * _get_scale(canvas))
    label_box = layout.allocate_box(box, get_image_size(sprite))
    if label_box is None:
        return
    x0, y0, x1, y1 = label_box
    cv2.copyTo(sprite, mask, canvas[y0:y1, x0:x1])

    start = ((box[:2] + box[2:]) / 2).clip(label_box[:2], label_box[2:])
    end = start.clip(box[:2], box[2:])
    dot_size_px = _scale_thickness(canvas, 1)
    dots = np.linspace(start, end, int(math.dist(start, end) / (LEADER_DOT_PITCH_PX * dot_size_px)))[:, None]
    is_on_object = ((dots >= all_boxes[:, :2]) & (dots <= all_boxes[:, 2:])).all(axis=2).any(axis=1)
    for left, top in dots[~is_on_object, 0].astype(int).tolist():
        canvas[top : top + dot_size_px, left : left + dot_size_px] = GREEN


@lru_cache(maxsize=4 * MAX_LABEL_COUNT)
def _render_outlined_text(text: str, font_scale: float) -> tuple[np.ndarray, np.ndarray]:
    """Return green text on black, and the mask of the text with an outline of one pixel."""
    (width, height), descent = cv2.getTextSize(text, FONT, font_scale, _get_font_thickness(font_scale))
    sprite = np.zeros((height + descent + 4, width + 4, 3), np.uint8)
    _draw_text(sprite, text, (2, height + 2), font_scale, GREEN)
    is_text = sprite[..., 1] > GREEN[1] // 3
    return sprite, cv2.dilate(is_text.astype(np.uint8), np.ones((3, 3), np.uint8))


def _format_temperature(temperature_c: float) -> str:
    return f"{temperature_c:.1f} C"  # OpenCV 4's fonts have no degree sign.


def _list_fault_texts(faults: Sequence[Fault], level: Level) -> list[str]:
    return [fault.message.upper() for fault in faults if fault.level == level]


def _draw_elevation_text(canvas: np.ndarray, line: LadderLine) -> None:
    """Draw the line's elevation beyond its outer end, with a drop shadow."""
    scale = _get_scale(canvas)
    font_scale = LADDER_FONT_SCALE * scale
    text = str(line.elevation_deg)
    (width, height), _ = cv2.getTextSize(text, FONT, font_scale, 1)
    last_segment = line.points[-1] - line.points[-2]
    direction = last_segment / np.hypot(*last_segment)
    center = line.points[-1] + direction * (width / 2 + LADDER_TEXT_GAP_PX * scale)
    x, y = (center + np.array([-width / 2, height / 2])).astype(int)
    _draw_text(canvas, text, (x + 1, y + 1), font_scale, BLACK)
    _draw_text(canvas, text, (x, y), font_scale, CYAN)


def _draw_border(canvas: np.ndarray, border_px: int, color: Color) -> None:
    height, width = canvas.shape[:2]
    cv2.rectangle(canvas, (0, 0), (width, border_px - 1), color, cv2.FILLED)
    cv2.rectangle(canvas, (0, height - border_px), (width, height), color, cv2.FILLED)
    cv2.rectangle(canvas, (0, 0), (border_px - 1, height), color, cv2.FILLED)
    cv2.rectangle(canvas, (width - border_px, 0), (width, height), color, cv2.FILLED)


def _measure_label(canvas: np.ndarray, text: str, style: LabelStyle) -> tuple[int, int]:
    """Return the label's width and height in pixels, with its padding."""
    font_scale = style.font_scale * _get_scale(canvas)
    (width, height), _ = cv2.getTextSize(text, FONT, font_scale, _get_font_thickness(font_scale))
    padding_px = round(LABEL_PADDING_PX * font_scale)
    return width + 2 * padding_px, height + 2 * padding_px


def _draw_label(canvas: np.ndarray, text: str, bottom_left: Point, style: LabelStyle) -> None:
    """Draw text on a filled rectangle, shifted to stay within the image's left, right and top edges."""
    width, height = _measure_label(canvas, text, style)
    left = max(min(bottom_left[0], canvas.shape[1] - width), 0)
    bottom = max(bottom_left[1], height)
    cv2.rectangle(canvas, (left, bottom - height), (left + width, bottom), style.background_color, cv2.FILLED)
    font_scale = style.font_scale * _get_scale(canvas)
    padding_px = round(LABEL_PADDING_PX * font_scale)
    _draw_text(canvas, text, (left + padding_px, bottom - padding_px), font_scale, style.text_color)


def _draw_text(canvas: np.ndarray, text: str, bottom_left: Point, font_scale: float, color: Color) -> None:
    cv2.putText(
        canvas, text, bottom_left, FONT, font_scale, color, _get_font_thickness(font_scale), cv2.LINE_AA
    )


def _get_scale(canvas: np.ndarray) -> float:
    return max(canvas.shape[1] / REFERENCE_WIDTH_PX, MIN_SCALE)


def _scale_thickness(canvas: np.ndarray, thickness_px: int) -> int:
    return max(round(thickness_px * _get_scale(canvas)), 1)


def _get_font_thickness(font_scale: float) -> int:
    return max(round(1.5 * font_scale), 1)

"""Positions for labels that cover no object, no other label and no part of the touchdown zone."""

import numpy as np

from efvs_fusion.geometry.homography import Size

# Where a forward camera sees the runway on approach, as xyxy fractions of the image.
TOUCHDOWN_ZONE = np.array([0.25, 0.25, 0.75, 1.0])
DIRECTIONS = np.array([(0, -1), (0, 1), (1, 0), (-1, 0), (1, -1), (-1, -1)])  # In order of preference.
MAX_STEP_COUNT = 40
GAP_PX = 2
# A label that cannot be beside its box moves upward, because the approach lights flank the runway.
IS_PREFERRED = (np.arange(MAX_STEP_COUNT)[:, None] == 0) | (DIRECTIONS[:, 1] < 0)


class LabelLayout:
    """Boxes are xyxy, in pixels."""

    def __init__(self, image_size: Size, object_boxes: np.ndarray, has_touchdown_zone: bool) -> None:
        self._image_size = np.array(image_size)
        self._object_boxes = self._obstacles = object_boxes
        if has_touchdown_zone:
            self._obstacles = np.vstack([object_boxes, TOUCHDOWN_ZONE * np.tile(image_size, 2)])

    def allocate_box(self, object_box: np.ndarray, label_size: Size) -> np.ndarray | None:
        """Reserve and return the free box of `label_size` nearest to the object, or None if there is none."""
        corners = object_box.reshape(2, 2)
        size = np.array(label_size)
        clearance = (corners[1] - corners[0] + size) / 2 + GAP_PX
        if (size > self._image_size).any():
            return None
        distances = clearance + (size[1] + GAP_PX) * np.arange(MAX_STEP_COUNT)[:, None, None]
        top_lefts = corners.mean(axis=0) + DIRECTIONS * distances - size / 2
        top_lefts = top_lefts.clip(0, self._image_size - size).round()
        candidates = np.concatenate([top_lefts, top_lefts + size], axis=-1)  # (steps, directions, 4)

        beside_object = candidates[0][~_overlaps_any(candidates[0], self._obstacles)]
        if len(beside_object):  # The usual case, and much faster than testing every step.
            return self._reserve_box(beside_object[0])

        is_free = ~_overlaps_any(candidates, self._obstacles)
        # A label beyond another object would be taken for that object's.
        is_beyond_object = np.logical_or.accumulate(_overlaps_any(candidates, self._object_boxes))
        for is_acceptable in (is_free & ~is_beyond_object & IS_PREFERRED, is_free):
            if is_acceptable.any():
                return self._reserve_box(candidates[is_acceptable][0])
        return None

    def _reserve_box(self, box: np.ndarray) -> np.ndarray:
        self._obstacles = np.vstack([self._obstacles, box])
        return box.astype(int)


def _overlaps_any(candidates: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    # Reducing over the first axis is several times faster than over a short last one.
    left, top, right, bottom = np.ascontiguousarray(candidates.reshape(-1, 4).T)
    x0, y0, x1, y1 = boxes.T[..., None]
    is_overlapping = (left < x1) & (right > x0) & (top < y1) & (bottom > y0)
    return is_overlapping.any(axis=0).reshape(candidates.shape[:-1])

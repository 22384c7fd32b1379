"""Detection of a frozen camera whose frames are not bit-identical."""

from collections import deque
from collections.abc import Callable
from statistics import median
from typing import NamedTuple

import numpy as np

from efvs_fusion.sensors.thumbnail import Thumbnail, average_cells
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND

WINDOW_NS = 65 * NANOSECONDS_PER_SECOND // 100  # Of the evidence for a freeze.
MIN_WINDOW_LENGTH = 2
HOLD_COUNT = 5  # Thumbnails for which a repeat is reported, so that frequent key frames cause no flicker.
HISTORY_LENGTH = 18  # The window, and about a second before it.
SKEW_MARGIN_NS = 15 * NANOSECONDS_PER_SECOND // 100  # Sensors may see motion start or stop this far apart.
MAX_WITNESS_GAP_NS = NANOSECONDS_PER_SECOND // 3  # A sensor on another clock is no evidence of motion.

MAX_COUNTER_PIXEL_COUNT = 4  # In the thumbnail, anywhere.
MAX_OVERLAY_CELL_COUNT = 8  # A burnt-in clock, within the margin.
OVERLAY_MARGIN_CELLS = 2
MAX_CODEC_ERROR = 16  # In counts, at a key frame.
# Fractions of the thumbnail's pixels that change between two thumbnails.
MAX_REPEAT_FRACTION = 0.001
MAX_REFINEMENT_FRACTION = 0.4  # While an encoder converges on a frozen image.
MIN_LIVE_FRACTION = 0.25
MAX_REFINEMENT_RATIO = 0.12  # Of the mean change, to that before the freeze.

# Whether another sensor shows the rig moving from the first stamp to the second. The third is the present.
MotionQuery = Callable[[int, int, int], bool]


class Change(NamedTuple):
    """The absolute difference of two consecutive thumbnails, without any counter or clock."""

    fraction: float
    mean: float
    exceeds_codec_error: bool


class FreezeDetector:
    """Takes one camera's thumbnails, at about 10 Hz.

    A live camera has noise, so it is frozen if that disappears. If a later stage adds noise, it is frozen
    if its scene stays in position while the rig moves.
    """

    def __init__(self) -> None:
        self._thumbnails: deque[Thumbnail] = deque(maxlen=HISTORY_LENGTH + 1)
        self._changes: deque[Change] = deque(maxlen=HISTORY_LENGTH)
        self._has_lost_noise = False
        self._hold_count = 0
        self._frozen_view: Thumbnail | None = None  # The view that stayed in position while the rig moved.

    @property
    def is_stationary(self) -> bool:
        """Whether the history begins and ends with the same textured view."""
        return len(self._thumbnails) > 1 and self._thumbnails[-1].is_stationary_since(self._thumbnails[0])

    def update_frozen(self, thumbnail: Thumbnail, has_rig_moved: MotionQuery) -> bool:
        """Add the next thumbnail, and return whether the camera is frozen."""
        previous = self._thumbnails[-1] if self._thumbnails else None
        if (
            previous
            and previous.image.shape == thumbnail.image.shape
            and previous.stamp_ns < thumbnail.stamp_ns
        ):
            self._changes.append(_measure_change(previous, thumbnail))
        else:
            self._thumbnails.clear()
            self._changes.clear()
            self._has_lost_noise = False
            self._hold_count = 0
            self._frozen_view = None
        self._thumbnails.append(thumbnail)

        # The number of changes since the last thumbnail that is at least WINDOW_NS old.
        length = sum(thumbnail.stamp_ns - other.stamp_ns < WINDOW_NS for other in self._thumbnails)
        length = max(length, MIN_WINDOW_LENGTH)
        if length > len(self._changes):
            return False
        is_repeating = self._update_repeating(length)
        return self._update_frozen_view(length, has_rig_moved) or is_repeating

    def has_moved(self, start_ns: int, end_ns: int, now_ns: int) -> bool:
        """Return whether this camera shows the rig moving. It is a `MotionQuery` for the other camera."""
        if not self._thumbnails or abs(self._thumbnails[-1].stamp_ns - now_ns) > MAX_WITNESS_GAP_NS:
            return False
        views = [view for view in self._thumbnails if start_ns <= view.stamp_ns <= end_ns]
        if len(views) < 2 or views[-1].is_stationary_since(views[0]):
            return False
        # The longest interval reveals slow motion, and the shortest keeps fast motion trackable.
        return views[-1].has_moved_since(views[0]) or (
            len(views) > 2 and views[-1].has_moved_since(views[-2])
        )

    def _update_repeating(self, length: int) -> bool:
        changes = list(self._changes)
        window = changes[-length:]
        fraction = median(change.fraction for change in window)  # The median ignores key frames.
        if fraction > MAX_REFINEMENT_FRACTION or any(change.exceeds_codec_error for change in window):
            self._has_lost_noise = False
            self._hold_count = 0
            return False
        # The change just before the window may span the start of the freeze.
        self._has_lost_noise |= _has_stopped_abruptly(changes[: -length - 1], window)
        self._hold_count = HOLD_COUNT if fraction <= MAX_REPEAT_FRACTION else max(self._hold_count - 1, 0)
        return self._has_lost_noise or self._hold_count > 0

    def _update_frozen_view(self, length: int, has_rig_moved: MotionQuery) -> bool:
        *window, latest = list(self._thumbnails)[-length - 1 :]
        # It remains frozen when the rig stops, until the view changes.
        if self._frozen_view and latest.is_stationary_since(self._frozen_view):
            return True
        self._frozen_view = None
        margin_ns = SKEW_MARGIN_NS if length > MIN_WINDOW_LENGTH + 2 else 0
        if all(latest.is_stationary_since(view) for view in window) and has_rig_moved(
            window[0].stamp_ns + margin_ns, latest.stamp_ns - margin_ns, latest.stamp_ns
        ):
            self._frozen_view = latest
        return self._frozen_view is not None


def _measure_change(previous: Thumbnail, current: Thumbnail) -> Change:
    difference = np.abs(current.image - previous.image)
    is_changed = difference > 0
    is_large = difference > MAX_CODEC_ERROR * current.count_size
    if _is_overlay(is_changed):
        return Change(0.0, 0.0, False)
    return Change(float(is_changed.mean()), float(difference.mean()), not _is_overlay(is_large))


def _is_overlay(mask: np.ndarray) -> bool:
    """Return whether `mask` covers no more than a frame counter, or a clock near the image's edge."""
    if np.count_nonzero(mask) <= MAX_COUNTER_PIXEL_COUNT:
        return True
    cells = average_cells(mask) > 0
    interior = slice(OVERLAY_MARGIN_CELLS, -OVERLAY_MARGIN_CELLS)
    return bool(np.count_nonzero(cells) <= MAX_OVERLAY_CELL_COUNT and not cells[interior, interior].any())


def _has_stopped_abruptly(earlier: list[Change], window: list[Change]) -> bool:
    """Return whether steady change throughout the image has ended. A rig that stops slows down first."""
    if len(earlier) < MIN_WINDOW_LENGTH:
        return False
    last = earlier[-1]
    is_steady = last.fraction >= MIN_LIVE_FRACTION and 2 * last.mean >= median(
        change.mean for change in earlier
    )
    baseline = min(change.mean for change in earlier)
    return is_steady and median(change.mean for change in window) < MAX_REFINEMENT_RATIO * baseline

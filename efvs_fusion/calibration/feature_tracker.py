"""Lucas-Kanade corner tracking, for either camera."""

from collections import deque
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from efvs_fusion.geometry.homography import Size, get_image_size, make_resize_homography, transform_points
from efvs_fusion.sensors.encodings import compute_luminance
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame

MAX_TRACKING_WIDTH_PX = 960
MAX_FRAME_GAP_NS = NANOSECONDS_PER_SECOND // 2  # A longer gap ends every track.

MAX_CORNERS = 120
MIN_CORNERS = 12
REDETECTION_FRACTION = 0.8  # Of MAX_CORNERS. With more live tracks than this, detection is skipped.
CORNER_QUALITY_LEVEL = 0.05
CORNER_BLOCK_SIZE_PX = 5
CORNER_SPACING_DIVISOR = 36  # The minimum distance between corners is the image's longer side over this.

INTERVAL_DURATION_S = 0.21  # An interval ends earlier if it is about to lose its corners.
INTERVAL_STRIDE_S = 0.08  # Between the starts of consecutive intervals, which overlap.

WINDOW_SIZE_PX = 11  # Small, because a patch's center drifts as the patch scales or rotates.
MAX_FORWARD_BACKWARD_ERROR_PX = 0.3
PHASE_CORRELATION_SIZE = (96, 64)
MIN_PHASE_CORRELATION_RESPONSE = 0.15

MID_GRAY = 128
CONTRAST_GAIN = 24  # Gray levels for one unit of normalized local contrast.


@dataclass(frozen=True)
class CornerCorrespondences:
    """The same N corners at the start and at the end of an interval."""

    interval_s: tuple[float, float]  # On the camera's clock.
    pixels: np.ndarray  # (2, N, 2), in the raw image.


class _Keyframe(NamedTuple):
    """The start of an interval that has not ended yet."""

    time_s: float
    track_ids: np.ndarray  # (N,)
    points: np.ndarray  # (N, 2), in the downsampled image.


def downsample_frame(frame: Frame) -> Frame:
    """Return the grayscale frame, halved until it is at most MAX_TRACKING_WIDTH_PX wide."""
    gray = compute_luminance(frame.image)
    width, height = get_image_size(gray)
    while width > MAX_TRACKING_WIDTH_PX and height > 1:
        width //= 2
        height //= 2
        gray = cv2.resize(gray, (width, height), interpolation=cv2.INTER_AREA)
    return Frame(frame.stamp_ns, gray)


class CornerTracker:
    """Tracks corners through one camera's frames, and reports them over overlapping intervals."""

    def __init__(self, raw_size: Size) -> None:
        self._raw_size = raw_size
        self._previous_frame: Frame | None = None
        self._contrast_image = np.empty(0)
        self._points = np.empty((0, 2), np.float32)
        self._track_ids = np.empty(0, int)
        self._keyframes: deque[_Keyframe] = deque()

    def track_frame(self, frame: Frame) -> list[CornerCorrespondences]:
        """Track into a frame from `downsample_frame`. Return the intervals that end at the frame before."""
        previous = self._previous_frame
        if previous and np.array_equal(frame.image, previous.image):
            return []  # The stamp of a repeated image is not the time of its exposure.
        contrast_image = _normalize_contrast(frame.image)
        points, is_tracked = _track_points(self._contrast_image, contrast_image, self._points)
        if previous and frame.stamp_ns - previous.stamp_ns > MAX_FRAME_GAP_NS:
            is_tracked[:] = False
        surviving_ids = self._track_ids[is_tracked]
        correspondences = self._close_intervals(previous, surviving_ids) if previous else []

        self._previous_frame = frame
        self._contrast_image = contrast_image
        self._points = points[is_tracked]
        self._track_ids = surviving_ids
        time_s = frame.stamp_ns / NANOSECONDS_PER_SECOND
        if not self._keyframes or time_s - self._keyframes[-1].time_s >= INTERVAL_STRIDE_S:
            self._detect_corners()
            self._keyframes.append(_Keyframe(time_s, self._track_ids, self._points))
        return correspondences

    def _close_intervals(self, end_frame: Frame, surviving_ids: np.ndarray) -> list[CornerCorrespondences]:
        """End the intervals that are long enough, or that would lose most corners in the next frame."""
        end_s = end_frame.stamp_ns / NANOSECONDS_PER_SECOND
        correspondences = []
        while self._keyframes:
            start_s, start_ids, start_points = self._keyframes[0]
            min_survivor_count = max(len(start_ids) / 3, MIN_CORNERS)
            is_too_short = end_s - start_s < INTERVAL_DURATION_S
            if is_too_short and np.isin(start_ids, surviving_ids).sum() >= min_survivor_count:
                break
            self._keyframes.popleft()
            _, start_indices, end_indices = np.intersect1d(start_ids, self._track_ids, return_indices=True)
            if end_s > start_s and len(start_indices) >= MIN_CORNERS:
                raw_from_downsampled = make_resize_homography(end_frame.size, self._raw_size)
                start_pixels = transform_points(raw_from_downsampled, start_points[start_indices])
                end_pixels = transform_points(raw_from_downsampled, self._points[end_indices])
                pixels = np.array([start_pixels, end_pixels])
                correspondences.append(CornerCorrespondences((start_s, end_s), pixels))
        return correspondences

    def _detect_corners(self) -> None:
        """Start new tracks, away from the live ones and from the image border."""
        if len(self._points) > REDETECTION_FRACTION * MAX_CORNERS:
            return
        min_distance_px = max(get_image_size(self._contrast_image)) // CORNER_SPACING_DIVISOR
        mask = np.zeros_like(self._contrast_image)
        mask[WINDOW_SIZE_PX:-WINDOW_SIZE_PX, WINDOW_SIZE_PX:-WINDOW_SIZE_PX] = 255
        for x, y in self._points.astype(int).tolist():
            cv2.circle(mask, (x, y), min_distance_px, 0, cv2.FILLED)
        corners = cv2.goodFeaturesToTrack(
            self._contrast_image,
            maxCorners=MAX_CORNERS - len(self._track_ids),
            qualityLevel=CORNER_QUALITY_LEVEL,
            minDistance=min_distance_px,
            mask=mask,
            blockSize=CORNER_BLOCK_SIZE_PX,
        )
        if corners is None:
            return
        ids_in_use = [self._track_ids, *(keyframe.track_ids for keyframe in self._keyframes)]
        first_id = 1 + max(track_ids.max(initial=0) for track_ids in ids_in_use)
        self._points = np.vstack([self._points, corners[:, 0]])
        self._track_ids = np.append(self._track_ids, first_id + np.arange(len(corners)))


def _normalize_contrast(image: np.ndarray) -> np.ndarray:
    """Return the local contrast as uint8, which is invariant to fog, vignetting and exposure changes."""
    finite = cv2.patchNaNs(image.astype(np.float32), 0)
    smoothed = cv2.GaussianBlur(finite, (5, 5), 0.7)
    high_pass = smoothed - cv2.blur(smoothed, (21, 21))
    local_amplitude = cv2.blur(abs(high_pass), (41, 41))
    amplitude_floor = float(local_amplitude.mean()) / 2 + 1e-9  # Limits the gain in flat regions.
    contrast = high_pass / (local_amplitude + amplitude_floor)
    return cv2.addWeighted(contrast, CONTRAST_GAIN, contrast, 0, MID_GRAY, dtype=cv2.CV_8U)


def _track_points(
    previous_image: np.ndarray, image: np.ndarray, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (N, 2) points in `image`, and an (N,) mask of those that pass a forward-backward check."""
    if not len(points):
        return points, np.zeros(0, bool)
    # A fast rotation moves points further than the small window can follow without an initial flow.
    shift = _estimate_global_shift(previous_image, image)
    compute_flow = partial(
        cv2.calcOpticalFlowPyrLK, winSize=(WINDOW_SIZE_PX, WINDOW_SIZE_PX), flags=cv2.OPTFLOW_USE_INITIAL_FLOW
    )
    forward_points, status, _ = compute_flow(previous_image, image, points, points + shift)
    backward_points, _, _ = compute_flow(image, previous_image, forward_points, forward_points - shift)

    margin_px = WINDOW_SIZE_PX / 2
    upper_bounds = np.subtract(get_image_size(image), margin_px + 1)
    is_inside = ((forward_points > margin_px) & (forward_points < upper_bounds)).all(axis=1)
    is_found = status[:, 0] == 1
    is_consistent = np.linalg.norm(backward_points - points, axis=1) < MAX_FORWARD_BACKWARD_ERROR_PX
    return forward_points, is_inside & is_found & is_consistent


def _estimate_global_shift(previous_image: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Return the (2,) translation of the whole image in pixels, or zero if the correlation peak is weak."""
    window = cv2.createHanningWindow(PHASE_CORRELATION_SIZE, cv2.CV_32F)
    shift, response = cv2.phaseCorrelate(_make_thumbnail(previous_image), _make_thumbnail(image), window)
    if response > MIN_PHASE_CORRELATION_RESPONSE:
        return (np.multiply(shift, get_image_size(image)) / PHASE_CORRELATION_SIZE).astype(np.float32)
    return np.zeros(2, np.float32)


def _make_thumbnail(contrast_image: np.ndarray) -> np.ndarray:
    antialiased = cv2.blur(contrast_image, (7, 7))
    return cv2.resize(antialiased, PHASE_CORRELATION_SIZE).astype(np.float32) - MID_GRAY

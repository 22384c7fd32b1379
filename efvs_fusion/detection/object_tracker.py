"""Tracking of objects over the detector's runs: track IDs, confirmation, and bridging of misses."""

from dataclasses import dataclass, replace
from itertools import count

import numpy as np
from scipy.optimize import linear_sum_assignment

from efvs_fusion.detection.boxes import Detection, compute_box_areas, compute_intersections, stack_boxes
from efvs_fusion.detection.network_input import resize_image
from efvs_fusion.detection.tracking import MAX_PROPAGATION_NS, compute_box_flow
from efvs_fusion.geometry.homography import Size, compute_scale, transform_points, warp_image
from efvs_fusion.sensors.encodings import compute_luminance
from efvs_fusion.sensors.image_motion import MotionStep
from efvs_fusion.sensors.thumbnail import Thumbnail
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame

# A detection is strong from `min_score`, and weak from this fraction of it. Weak ones only continue tracks.
WEAK_SCORE_RATIO = 0.5
WEAK_EVIDENCE = 0.5  # A strong detection counts 1.
CONFIRMATION_EVIDENCE = 2.0
MAX_CONFIRMATION_INTERVAL_NS = 3 * NANOSECONDS_PER_SECOND // 2  # At a lower rate, one detection must do.
MAX_COASTING_NS = 7 * NANOSECONDS_PER_SECOND // 20  # A missed object is reported at its prediction this long.
TRACK_TIMEOUT_NS = 2 * NANOSECONDS_PER_SECOND  # Since the last detection.
WEAK_TRACK_TIMEOUT_NS = 6 * NANOSECONDS_PER_SECOND  # Since the last strong one.
MAX_ASSOCIATION_COST = 2.0  # See `_compute_association_cost`.
MIN_COASTING_VISIBLE_FRACTION = 0.5
MAX_TRACK_OVERLAP = 0.7  # Of the smaller box.

FLOW_LONG_SIDE_PX = 640


@dataclass(eq=False)
class Track:
    detection: Detection  # The current box, the latest strong score, and the ID once it is confirmed.
    evidence: float
    last_strong_ns: int
    last_detected_ns: int


class ObjectTracker:
    """Predicts each track by camera motion and optical flow, then associates it as ByteTrack does."""

    def __init__(self) -> None:
        self._previous_frame: Frame | None = None  # Luminance, reduced for optical flow.
        self._image_size: Size | None = None
        self._tracks: list[Track] = []
        self._unused_ids = map(str, count(1))

    def update_tracks(self, frame: Frame, detections: list[Detection], min_score: float) -> list[Detection]:
        """Return the confirmed objects in the next frame by descending score. No ID is reused.

        `detections` should go down to `WEAK_SCORE_RATIO * min_score`.
        """
        stamp_ns = frame.stamp_ns
        interval_ns = stamp_ns - self._previous_frame.stamp_ns if self._previous_frame else 0
        if frame.is_photo or frame.size != self._image_size or not 0 <= interval_ns <= MAX_PROPAGATION_NS:
            self._tracks = []
        self._predict_tracks(frame)

        strong = [detection for detection in detections if detection.score >= min_score]
        weak = [detection for detection in detections if detection.score < min_score]
        strong_matches = _associate_detections(self._tracks, strong)
        unmatched_tracks = [track for track in self._tracks if track not in strong_matches.values()]
        for index, track in _associate_detections(unmatched_tracks, weak).items():
            track.detection = replace(track.detection, box=weak[index].box)
            track.last_detected_ns = stamp_ns
            track.evidence += WEAK_EVIDENCE

        self._tracks = [
            track
            for track in unmatched_tracks
            if _is_alive(track, stamp_ns) and not _is_duplicate(track, strong)
        ]
        for index, detection in enumerate(strong):
            previous = strong_matches.get(index)
            evidence, track_id = (previous.evidence, previous.detection.id) if previous else (0.0, "")
            self._tracks.append(Track(replace(detection, id=track_id), evidence + 1, stamp_ns, stamp_ns))
        can_confirm = not frame.is_photo and interval_ns <= MAX_CONFIRMATION_INTERVAL_NS
        self._assign_ids(min_evidence=CONFIRMATION_EVIDENCE if can_confirm else 1)
        return self._list_reported_objects(frame, min_score)

    def _assign_ids(self, min_evidence: float) -> None:
        for track in self._tracks:
            if not track.detection.id and track.evidence >= min_evidence:
                track.detection = replace(track.detection, id=next(self._unused_ids))

    def _predict_tracks(self, frame: Frame) -> None:
        """Move the tracks to their positions in `frame`."""
        scale = min(FLOW_LONG_SIDE_PX / max(frame.size), 1)
        width, height = (max(round(side * scale), 1) for side in frame.size)
        image = resize_image(compute_luminance(frame.image), (width, height))
        previous = self._previous_frame
        self._previous_frame = Frame(frame.stamp_ns, image)
        self._image_size = frame.size
        if previous is None or not self._tracks:
            return

        next_from_previous = MotionStep(Thumbnail(previous), Thumbnail(self._previous_frame)).homography
        if next_from_previous is None:
            next_from_previous = np.eye(3)
        stabilized = warp_image(previous.image, next_from_previous, (width, height))
        corners = scale * stack_boxes([track.detection for track in self._tracks]).reshape(-1, 2, 2)
        centers = transform_points(next_from_previous, corners.mean(1))
        half_sizes = np.diff(corners, axis=1)[:, 0] / 2 * compute_scale((width, height), next_from_previous)
        boxes = np.hstack([centers - half_sizes, centers + half_sizes])
        # What remains is each object's own motion, and its parallax.
        boxes += np.tile(np.nan_to_num(compute_box_flow(boxes, stabilized, image)), 2)
        for track, box in zip(self._tracks, (boxes / scale).tolist(), strict=True):
            track.detection = replace(track.detection, box=tuple(box))

    def _list_reported_objects(self, frame: Frame, min_score: float) -> list[Detection]:
        objects = []
        for track in self._tracks:
            detection = track.detection
            box = np.array(detection.box)
            clipped_box = box.clip(0, np.tile(frame.size, 2))
            is_in_view = compute_box_areas(clipped_box) > MIN_COASTING_VISIBLE_FRACTION * compute_box_areas(
                box
            )
            is_current = frame.stamp_ns - track.last_detected_ns <= MAX_COASTING_NS
            if detection.id and detection.score >= min_score and is_in_view and is_current:
                objects.append(replace(detection, box=tuple(clipped_box.tolist())))
        return sorted(objects, key=lambda detection: -detection.score)


def _is_alive(track: Track, stamp_ns: int) -> bool:
    """Return whether an unmatched track continues. An unconfirmed one ends when it would stop coasting."""
    timeout_ns = TRACK_TIMEOUT_NS if track.detection.id else MAX_COASTING_NS
    return (
        stamp_ns - track.last_detected_ns <= timeout_ns
        and stamp_ns - track.last_strong_ns <= WEAK_TRACK_TIMEOUT_NS
    )


def _is_duplicate(track: Track, detections: list[Detection]) -> bool:
    """Return whether an unmatched track lies on a detection that another track has taken."""
    box = stack_boxes([track.detection])
    other_boxes = stack_boxes([other for other in detections if other.label == track.detection.label])
    smaller_areas = np.minimum(compute_box_areas(box), compute_box_areas(other_boxes))
    return bool((compute_intersections(box, other_boxes) > MAX_TRACK_OVERLAP * smaller_areas).any())


def _associate_detections(tracks: list[Track], detections: list[Detection]) -> dict[int, Track]:
    """Return the track by detection index, for the minimum-cost assignment."""
    cost = _compute_association_cost([track.detection for track in tracks], detections)
    track_indices, detection_indices = linear_sum_assignment(cost.clip(max=MAX_ASSOCIATION_COST))
    return {
        detection_index: tracks[track_index]
        for track_index, detection_index in zip(track_indices, detection_indices, strict=True)
        if cost[track_index, detection_index] < MAX_ASSOCIATION_COST
    }


def _compute_association_cost(tracks: list[Detection], detections: list[Detection]) -> np.ndarray:
    """Return (tracks, detections) costs: center distance in box sizes, plus the absolute log area ratio.

    The cost is infinite between different classes.
    """
    track_boxes = stack_boxes(tracks)[:, None]
    detection_boxes = stack_boxes(detections)
    track_areas = compute_box_areas(track_boxes) + 1
    detection_areas = compute_box_areas(detection_boxes) + 1

    corner_offsets = track_boxes - detection_boxes
    center_distances = np.linalg.norm(corner_offsets[..., :2] + corner_offsets[..., 2:], axis=-1) / 2
    mean_sides = (track_areas * detection_areas) ** 0.25
    cost = center_distances / mean_sides + np.abs(np.log(track_areas / detection_areas))

    is_same_class = [track.label == detection.label for track in tracks for detection in detections]
    return np.where(np.array(is_same_class, bool).reshape(cost.shape), cost, np.inf)

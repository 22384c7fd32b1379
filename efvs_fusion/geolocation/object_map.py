"""The objects that a flight has found."""

import math
from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

from efvs_fusion.detection.boxes import Detection
from efvs_fusion.geolocation.camera_pose import CameraPose, NoPositionReason
from efvs_fusion.geolocation.geojson import make_feature_collection
from efvs_fusion.geolocation.heading_monitor import HeadingMonitor
from efvs_fusion.geolocation.projection import GroundObservation, RelativePosition, project_box
from efvs_fusion.geolocation.tracked_object import TrackedObject
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame

MAX_REIDENTIFICATION_DISTANCE_M = 3.0  # To list one person twice is better than to list two as one.
MAX_RECENT_OBJECT_COUNT = 100
RESTART_TOLERANCE_NS = NANOSECONDS_PER_SECOND

Observation = GroundObservation | NoPositionReason


class ObjectMapUpdate(NamedTuple):
    """A snapshot after one frame, which later frames do not change."""

    relative_positions: dict[str, RelativePosition]  # Of that frame's detections, by track ID.
    feature_collection: dict[str, Any]  # GeoJSON of the recently seen objects, the latest first.
    thumbnail_urls: dict[str, str]  # Of the same objects, by ID.
    no_position_reason: NoPositionReason | None  # Set if no object in that frame could have been located.


class ObjectMap:
    """Turns the tracks of a sequence into objects. A new track at a known object's position continues it."""

    def __init__(self, max_object_count: float = math.inf) -> None:
        """Beyond `max_object_count`, the objects that were seen least recently are discarded."""
        self._max_object_count = max_object_count
        self._earliest_stamp_ns = math.inf
        self._previous_stamp_ns = 0
        self._clear_objects()

    def _clear_objects(self) -> None:
        self._objects: dict[TrackedObject, None] = {}  # An ordered set, the most recently seen last.
        self._objects_by_track_id: dict[str, TrackedObject] = {}
        self._heading_monitor = HeadingMonitor()
        self._unverified_objects: set[TrackedObject] = set()  # Located since the heading was last verified.

    def list_objects(self) -> list[TrackedObject]:
        """Return every object, in order of first appearance."""
        return list(dict.fromkeys(self._objects_by_track_id.values()))

    def add_detections(
        self, frame: Frame, detections: Sequence[Detection], pose: CameraPose | NoPositionReason
    ) -> ObjectMapUpdate:
        """Add the tracks of the next frame that the detector has examined."""
        self._clear_if_restarted(frame.stamp_ns)
        observations: dict[str, GroundObservation] = {}
        relative_positions = {}
        if isinstance(pose, CameraPose):
            pose = self._heading_monitor.widen_uncertainty(pose)
            for detection in detections:
                if projection := project_box(detection.box, pose, frame.stamp_ns):
                    observations[detection.id], relative_positions[detection.id] = projection
            self._heading_monitor.add_observations(pose, observations)
        reason = pose if isinstance(pose, NoPositionReason) else None
        if not reason and self._heading_monitor.is_consistent is False:
            observations = {}
            reason = NoPositionReason.WRONG_HEADING

        track_ids = {detection.id for detection in detections}
        for detection in detections:
            observation = observations.get(detection.id, reason or NoPositionReason.NEAR_HORIZON)
            tracked = self._select_object(detection, observation, track_ids, frame.stamp_ns)
            tracked.add_detection(frame, detection)
            tracked.add_observation(observation)
            self._objects.pop(tracked, None)
            self._objects[tracked] = None
            self._unverified_objects.add(tracked)
        self._apply_heading_check()
        self._discard_oldest_objects()
        recent = list(islice(reversed(self._objects), MAX_RECENT_OBJECT_COUNT))
        thumbnail_urls = {tracked.id: tracked.thumbnail_url for tracked in recent}
        return ObjectMapUpdate(relative_positions, make_feature_collection(recent), thumbnail_urls, reason)

    def _discard_oldest_objects(self) -> None:
        while len(self._objects) > self._max_object_count:
            oldest = next(iter(self._objects))
            del self._objects[oldest]
            self._unverified_objects.discard(oldest)
            for track_id in oldest.track_ids:
                del self._objects_by_track_id[track_id]

    def _clear_if_restarted(self, stamp_ns: int) -> None:
        """Forget the objects if a recording loops. Any other jump in time may be a clock correction."""
        has_jumped_back = stamp_ns < self._previous_stamp_ns - RESTART_TOLERANCE_NS
        if has_jumped_back and abs(stamp_ns - self._earliest_stamp_ns) < RESTART_TOLERANCE_NS:
            self._clear_objects()
        self._earliest_stamp_ns = min(self._earliest_stamp_ns, stamp_ns)
        self._previous_stamp_ns = stamp_ns

    def _select_object(
        self, detection: Detection, observation: Observation, track_ids: set[str], stamp_ns: int
    ) -> TrackedObject:
        """Return the detection's object. `track_ids` are those of all the detections in its frame."""
        tracked = self._objects_by_track_id.get(detection.id)
        if tracked:
            if detection.id == next(track_id for track_id in tracked.track_ids if track_id in track_ids):
                return tracked
            tracked.track_ids.remove(detection.id)  # Two of its tracks are in view, so they are two objects.

        tracked = self._reidentify_object(detection.label, observation, track_ids)
        if tracked:
            tracked.track_ids.append(detection.id)
        else:
            tracked = TrackedObject(detection.label, [detection.id], stamp_ns)
        self._objects_by_track_id[detection.id] = tracked
        return tracked

    def _reidentify_object(
        self, label: str, observation: Observation, track_ids: set[str]
    ) -> TrackedObject | None:
        """Return the nearest object of this class that is at the observed position and not in view."""
        if not isinstance(observation, GroundObservation):
            return None
        candidates = [
            (tracked, tracked.position)
            for tracked in self._objects
            if tracked.position and tracked.label == label and track_ids.isdisjoint(tracked.track_ids)
        ]
        if not candidates:
            return None
        distances_m = observation.point.compute_distances([position.point for _, position in candidates])
        index = distances_m.argmin()
        tracked, position = candidates[index]
        is_same = distances_m[index] <= min(position.uncertainty_m, MAX_REIDENTIFICATION_DISTANCE_M)
        return tracked if is_same else None

    def _apply_heading_check(self) -> None:
        is_consistent = self._heading_monitor.is_consistent
        if is_consistent is False:
            for tracked in self._unverified_objects:
                tracked.withdraw_position(NoPositionReason.WRONG_HEADING)
        if is_consistent is not None:
            self._unverified_objects.clear()

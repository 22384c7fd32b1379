"""The objects and the flight's track, for the report's list and plan view."""

from typing import Any

from efvs_fusion.geolocation.geojson import make_feature
from efvs_fusion.geolocation.tracked_object import TrackedObject
from efvs_fusion.geometry.geodesy import GeoPoint
from efvs_fusion.pipeline.sequence import FrameResult
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND

MAX_TRACK_POINT_COUNT = 2000
MAX_LISTED_OBJECT_COUNT = 500


class ObjectReport:
    def __init__(self) -> None:
        self._track: list[GeoPoint] = []
        self._point_count = 0
        self._stride = 1
        self._first_stamp_ns: int | None = None

    def add_frame(self, result: FrameResult) -> None:
        frame = result.fused.frame
        if self._first_stamp_ns is None:
            self._first_stamp_ns = frame.stamp_ns
        fix = frame.photo_pose.fix if frame.photo_pose else result.pair.navigation.fix
        if fix is None or fix.point is None:
            return
        if self._point_count % self._stride == 0:
            self._track.append(fix.point)
        self._point_count += 1
        if len(self._track) > MAX_TRACK_POINT_COUNT:
            self._track = self._track[::2]
            self._stride *= 2

    def build_report_data(self, objects: list[TrackedObject]) -> dict[str, Any]:
        """Return the track and the highest-scoring objects, in meters east and north of the track's start."""
        listed = set(sorted(objects, key=lambda tracked: -tracked.score)[:MAX_LISTED_OBJECT_COUNT])
        return {
            "objects": [self._describe_object(tracked) for tracked in objects if tracked in listed],
            "track": [self._project_point(point) for point in self._track],
        }

    def _describe_object(self, tracked: TrackedObject) -> dict[str, Any]:
        stamps_ns = tracked.first_stamp_ns, tracked.last_stamp_ns
        start_ns = self._first_stamp_ns or 0
        return make_feature(tracked) | {
            "thumbnail": tracked.thumbnail_url,
            "times": [(stamp_ns - start_ns) / NANOSECONDS_PER_SECOND for stamp_ns in stamps_ns],
            "offset": self._project_point(tracked.position.point)
            if tracked.position and self._track
            else None,
        }

    def _project_point(self, point: GeoPoint) -> list[float]:
        return self._track[0].compute_offset(point).round(2).tolist()

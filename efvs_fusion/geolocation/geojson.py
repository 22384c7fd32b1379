"""Tracked objects as GeoJSON (RFC 7946). The property names are public."""

from collections.abc import Iterable
from typing import Any

from efvs_fusion.geolocation.tracked_object import TrackedObject
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND

COORDINATE_DECIMALS = 7  # About 1 cm.


def make_feature_collection(objects: Iterable[TrackedObject]) -> dict[str, Any]:
    return {"type": "FeatureCollection", "features": [make_feature(tracked) for tracked in objects]}


def make_feature(tracked: TrackedObject) -> dict[str, Any]:
    position = tracked.position
    geometry = None
    if position:
        coordinates = [round(angle_deg, COORDINATE_DECIMALS) for angle_deg in reversed(position.point)]
        geometry = {"type": "Point", "coordinates": coordinates}
    properties = {
        "id": tracked.id,
        "label": tracked.label,
        "score": round(tracked.score, 3),
        "first_stamp": tracked.first_stamp_ns / NANOSECONDS_PER_SECOND,
        "last_stamp": tracked.last_stamp_ns / NANOSECONDS_PER_SECOND,
        "uncertainty_m": round(position.uncertainty_m, 2) if position else None,
        "position_stamp": position.stamp_ns / NANOSECONDS_PER_SECOND if position else None,
        "no_position_reason": tracked.no_position_reason.value if tracked.no_position_reason else None,
        "track_ids": list(tracked.track_ids),
        "temperature_c": tracked.temperature_c and round(tracked.temperature_c, 2),
        "photo": tracked.photo_name,
    }
    return {"type": "Feature", "id": tracked.id, "geometry": geometry, "properties": properties}

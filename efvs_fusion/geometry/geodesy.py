"""Positions on the WGS 84 ellipsoid, and offsets in the local east-north-up (ENU) axes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pymap3d

ENU_FROM_NED = np.array([[0.0, 1, 0], [1, 0, 0], [0, 0, -1]])


class GeoPoint(NamedTuple):
    latitude_deg: float
    longitude_deg: float

    @property
    def is_valid(self) -> bool:
        """False for NaN, and for (0, 0), which receivers report before their first fix."""
        return abs(self.latitude_deg) <= 90 and abs(self.longitude_deg) <= 360 and any(self)

    def compute_offset(self, other: "GeoPoint") -> np.ndarray:
        """Return the meters east and north from this point to a nearby one."""
        return np.array(pymap3d.geodetic2enu(*other, 0, *self, 0)[:2])

    def compute_distances(self, others: Sequence["GeoPoint"]) -> np.ndarray:
        """Return the length in meters of the chord to each point, however far it is."""
        latitudes_deg, longitudes_deg = np.transpose(others)
        return np.linalg.norm(pymap3d.geodetic2enu(latitudes_deg, longitudes_deg, 0, *self, 0), axis=0)

    def add_offset(self, offset_m: np.ndarray) -> "GeoPoint":
        """Return the point that is `offset_m` east and north of this one."""
        latitude_deg, longitude_deg, _ = pymap3d.enu2geodetic(offset_m[0], offset_m[1], 0, *self, 0)
        return GeoPoint(float(latitude_deg), float(longitude_deg))

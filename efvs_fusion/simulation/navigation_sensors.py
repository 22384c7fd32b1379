"""A simulated GNSS receiver and altimeter, and the bias of the autopilot's attitude."""

import numpy as np
from scipy.spatial.transform import Rotation

from efvs_fusion.geometry.geodesy import GeoPoint
from efvs_fusion.sensors.types import GnssFix, HeightSample
from efvs_fusion.simulation.flights import Flight

ORIGIN = GeoPoint(46.5, 8.0)  # Of the world's axes.
GROUND_ALTITUDE_M = 600.0
GNSS_RATE_HZ = 5
ALTIMETER_RATE_HZ = 10
GNSS_VERTICAL_RATIO = 2.0  # Of the vertical errors to the horizontal ones.
GNSS_NOISE_RATIO = 0.2  # Of the white noise to the bias, which is constant during a flight.
ALTIMETER_SCALE_STD = 0.005
ALTIMETER_NOISE_STD_M = 0.1


class NavigationSensors:
    def __init__(self, rng: np.random.Generator, flight: Flight, gnss_std_m: float) -> None:
        self.enu_from_world = Rotation.from_euler("z", flight.runway_azimuth_deg, degrees=True).as_matrix()
        attitude_bias = Rotation.from_rotvec(rng.normal(0, flight.attitude_bias_std_deg), degrees=True)
        self.estimated_enu_from_world = attitude_bias.as_matrix() @ self.enu_from_world
        self._gnss_stds_m = gnss_std_m * np.array([1, 1, GNSS_VERTICAL_RATIO])
        self._gnss_bias_m = rng.normal(0, self._gnss_stds_m)
        self._altimeter_scale = rng.normal(1, ALTIMETER_SCALE_STD)

    def convert_to_geodetic(self, position_m: np.ndarray) -> GeoPoint:
        return ORIGIN.add_offset(self.enu_from_world @ position_m)

    def sample_gnss(self, stamp_ns: int, position_m: np.ndarray, rng: np.random.Generator) -> GnssFix:
        measured_m = position_m + rng.normal(self._gnss_bias_m, GNSS_NOISE_RATIO * self._gnss_stds_m)
        point = self.convert_to_geodetic(measured_m)
        return GnssFix(stamp_ns, point, GROUND_ALTITUDE_M + measured_m[2], *self._gnss_stds_m[1:])

    def sample_altimeter(
        self, stamp_ns: int, position_m: np.ndarray, rng: np.random.Generator
    ) -> HeightSample:
        height_m = rng.normal(self._altimeter_scale * position_m[2], ALTIMETER_NOISE_STD_M)
        return HeightSample(stamp_ns, height_m, ALTIMETER_NOISE_STD_M)

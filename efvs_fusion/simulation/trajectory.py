"""The aircraft's trajectory. World axes: x along the runway from its threshold, y left, z up, in meters."""

import numpy as np
from scipy.spatial.transform import Rotation

from efvs_fusion.simulation.flights import Flight

GRAVITY_MPS2 = np.array([0.0, 0.0, -9.80665])

TURBULENCE_AMPLITUDE_DEG = np.array([2.8, 2.2, 4.5])  # Yaw, pitch, roll.
TURBULENCE_FREQUENCIES_HZ = [0.2, 0.45, 0.9]
DRIFT_AMPLITUDE_M = np.array([0.3, 0.8, 0.3])
DRIFT_FREQUENCIES_HZ = [0.1, 0.25]

# Step sizes of the central differences.
ANGULAR_RATE_STEP_S = 1e-4
ACCELERATION_STEP_S = 1e-3


class SinusoidalPerturbation:
    """A smooth random 3-vector: on each axis, a sum of sinusoids that is bounded by `max_amplitude`."""

    def __init__(
        self, rng: np.random.Generator, max_amplitude: np.ndarray, frequencies_hz: list[float]
    ) -> None:
        shape = (len(frequencies_hz), 3)
        self._angular_frequencies = (
            2 * np.pi * np.array(frequencies_hz)[:, None] * rng.uniform(0.8, 1.2, shape)
        )
        self._phases = rng.uniform(0, 2 * np.pi, shape)
        normalizer = (1 / self._angular_frequencies).sum(axis=0)
        self._amplitudes = max_amplitude / self._angular_frequencies / normalizer

    def compute_offset(self, time_s: float) -> np.ndarray:
        return (self._amplitudes * np.sin(self._angular_frequencies * time_s + self._phases)).sum(axis=0)


class Trajectory:
    """The pose of the IMU (x forward, y left, z up) and, from its derivatives, ideal IMU measurements."""

    def __init__(
        self, rng: np.random.Generator, flight: Flight, duration_s: float, sway: float, yaw_rate_dps: float
    ) -> None:
        self._flight = flight
        self._duration_s = duration_s
        self._euler_rates_dps = np.array([yaw_rate_dps, 0, 0])
        self._turbulence = SinusoidalPerturbation(
            rng, sway * TURBULENCE_AMPLITUDE_DEG, TURBULENCE_FREQUENCIES_HZ
        )
        self._drift = SinusoidalPerturbation(rng, DRIFT_AMPLITUDE_M, DRIFT_FREQUENCIES_HZ)

    def compute_position(self, time_s: float) -> np.ndarray:
        """Return the world position in meters, which ends at the flight's `final_position_m`."""
        scene_time_s = time_s - self._duration_s
        nominal_position = self._flight.compute_nominal_position(scene_time_s)
        return nominal_position + self._drift.compute_offset(scene_time_s) - self._drift.compute_offset(0)

    def compute_world_from_imu(self, time_s: float) -> np.ndarray:
        """Return the attitude as a (3, 3) rotation matrix."""
        turbulence_deg = self._turbulence.compute_offset(time_s - self._duration_s)
        steady_rotation_deg = self._euler_rates_dps * (time_s - self._duration_s / 2)
        return Rotation.from_euler("ZYX", turbulence_deg + steady_rotation_deg, degrees=True).as_matrix()

    def compute_angular_rate(self, time_s: float) -> np.ndarray:
        """Return an ideal gyro's measurement, in rad/s in the IMU's axes."""
        world_from_before = self.compute_world_from_imu(time_s - ANGULAR_RATE_STEP_S)
        world_from_after = self.compute_world_from_imu(time_s + ANGULAR_RATE_STEP_S)
        before_from_after = world_from_before.T @ world_from_after
        return Rotation.from_matrix(before_from_after).as_rotvec() / (2 * ANGULAR_RATE_STEP_S)

    def compute_specific_force(self, time_s: float) -> np.ndarray:
        """Return an ideal accelerometer's measurement, in m/s² in the IMU's axes."""
        before = self.compute_position(time_s - ACCELERATION_STEP_S)
        after = self.compute_position(time_s + ACCELERATION_STEP_S)
        acceleration = (after - 2 * self.compute_position(time_s) + before) / ACCELERATION_STEP_S**2
        return self.compute_world_from_imu(time_s).T @ (acceleration - GRAVITY_MPS2)

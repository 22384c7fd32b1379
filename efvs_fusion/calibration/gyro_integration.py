"""Integration of gyro samples over arbitrary time intervals, with Jacobians for calibration."""

import numpy as np
from scipy.spatial.transform import Rotation

MAX_SAMPLE_GAP_S = 0.15
MIN_SAMPLE_PERIOD_S = 0.004  # The samples of a faster gyro are averaged, to save computation.


def rotation_matrix_from_rotvec(rotation_vectors: np.ndarray) -> np.ndarray:
    return Rotation.from_rotvec(rotation_vectors).as_matrix()


class GyroIntegrator:
    """Integrates (N, 3) angular rates, in rad/s, sampled at (N,) increasing times.

    Each `intervals_s` argument is (..., 2): start and end times on the gyro's clock.
    """

    def __init__(self, times_s: np.ndarray, rates: np.ndarray) -> None:
        self.times_s = times_s
        self._rates = rates
        self._periods_s = np.diff(times_s)[:, None]
        self._angles_rad = self._integrate_samples(rates)

    @classmethod
    def from_samples(cls, samples: np.ndarray) -> "GyroIntegrator":
        """Return an integrator for (N, 4) rows of a time and three rates, in any order."""
        start_s = samples[:, 0].min()
        samples = samples - [start_s, 0, 0, 0]
        time_bins = samples[:, 0] // MIN_SAMPLE_PERIOD_S
        _, bin_indices, bin_counts = np.unique(time_bins, return_inverse=True, return_counts=True)
        times_s, *rates = (np.bincount(bin_indices, column) / bin_counts for column in samples.T)
        return cls(start_s + times_s, np.column_stack(rates))

    def compute_coverage_mask(self, intervals_s: np.ndarray) -> np.ndarray:
        """Return whether each interval lies within the samples and contains no gap over MAX_SAMPLE_GAP_S."""
        # Entry i + 1 is the number of gaps before sample i. The last entry matches no other.
        gap_counts = np.concatenate([[0, 0], np.cumsum(self._periods_s > MAX_SAMPLE_GAP_S), [-1]])
        start_indices = np.searchsorted(self.times_s, intervals_s[..., 0])
        end_indices = np.searchsorted(self.times_s, intervals_s[..., 1])
        return (start_indices > 0) & (gap_counts[start_indices] == gap_counts[end_indices + 1])

    def compute_mean_rates(self, intervals_s: np.ndarray) -> np.ndarray:
        """Return the (..., 3) mean angular rate over each interval, in rad/s."""
        angles_rad = self._interpolate_samples(self._angles_rad, intervals_s)
        return (angles_rad[..., 1, :] - angles_rad[..., 0, :]) / np.diff(intervals_s)

    def integrate_rotations(
        self, intervals_s: np.ndarray, gyro_bias: np.ndarray, gyro_scale: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the (S, 3, 3) start_from_end rotations over (S, 2) intervals, and their (S, 3, 5) Jacobian.

        The Jacobian's rows are a rotation vector in the start axes. Its columns are the time offset, the
        three components of `gyro_bias`, and the logarithm of `gyro_scale`.
        """
        rates = (self._rates - gyro_bias) * gyro_scale
        world_from_samples = self._integrate_orientations(rates)

        # Both endpoints of each interval lie between samples: integrate from the preceding one.
        preceding_indices = (np.searchsorted(self.times_s, intervals_s) - 1).clip(0)
        endpoint_rates = self._interpolate_samples(rates, intervals_s)
        remainders_s = intervals_s - self.times_s[preceding_indices]
        remainder_rotvecs = (rates[preceding_indices] + endpoint_rates) / 2 * remainders_s[..., None]
        preceding_from_endpoints = rotation_matrix_from_rotvec(remainder_rotvecs.reshape(-1, 3))
        preceding_from_endpoints = preceding_from_endpoints.reshape(-1, 2, 3, 3)
        world_from_endpoints = world_from_samples[preceding_indices] @ preceding_from_endpoints

        # The Jacobians of each endpoint's orientation, in world axes.
        orientation_integrals = self._integrate_until(world_from_samples.reshape(-1, 9), intervals_s)
        world_rates = (world_from_samples @ rates[..., None])[..., 0]
        time_jacobian = world_from_endpoints @ endpoint_rates[..., None]
        bias_jacobian = -gyro_scale * orientation_integrals.reshape(-1, 2, 3, 3)
        scale_jacobian = self._integrate_until(world_rates, intervals_s)[..., None]
        jacobians = np.concatenate([time_jacobian, bias_jacobian, scale_jacobian], axis=-1)

        start_from_world = world_from_endpoints[:, 0].swapaxes(1, 2)
        start_from_end = start_from_world @ world_from_endpoints[:, 1]
        return start_from_end, start_from_world @ (jacobians[:, 1] - jacobians[:, 0])

    def _integrate_orientations(self, rates: np.ndarray) -> np.ndarray:
        """Return the (N, 3, 3) orientation at each sample, in a world whose axes are the first sample's."""
        increments = rotation_matrix_from_rotvec((rates[1:] + rates[:-1]) / 2 * self._periods_s)
        orientations = np.concatenate([[np.eye(3)], increments])
        for stride in 2 ** np.arange(len(orientations).bit_length()):  # A prefix product, in log N passes.
            orientations[stride:] = orientations[:-stride] @ orientations[stride:]
        return orientations

    def _integrate_samples(self, values: np.ndarray) -> np.ndarray:
        """Return the cumulative trapezoidal integral of (N, K) values."""
        areas = (values[1:] + values[:-1]) / 2 * self._periods_s
        return np.cumsum(np.vstack([np.zeros_like(values[0]), areas]), axis=0)

    def _integrate_until(self, values: np.ndarray, times_s: np.ndarray) -> np.ndarray:
        return self._interpolate_samples(self._integrate_samples(values), times_s)

    def _interpolate_samples(self, values: np.ndarray, times_s: np.ndarray) -> np.ndarray:
        return np.stack([np.interp(times_s, self.times_s, column) for column in values.T], axis=-1)

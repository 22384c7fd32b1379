"""Fog by Koschmieder's law: a homogeneous layer that contains drifting ground-level banks."""

import numpy as np

FOG_LAYER_HEIGHT_M = 70.0
VISIBILITY_CONTRAST_THRESHOLD = 0.05  # The transmission at the meteorological optical range.
ERF_TANH_SCALE = 0.85  # tanh(0.85 x) approximates erf(x / √2), and is faster.
MAX_SQUARED_MAHALANOBIS_DISTANCE = 60  # Keeps float32 exponentials clear of underflow.
SCATTERED_BANK_COUNT = 14


class Fog:
    """The extinction field. Each bank is an axis-aligned 3D Gaussian that is centered on the ground."""

    def __init__(self, rng: np.random.Generator, visibility_m: float) -> None:
        self._extinction_per_m = -np.log(VISIBILITY_CONTRAST_THRESHOLD) / visibility_m
        # Columns: center x and y, standard deviations in x, y and z, and density relative to the layer.
        runway_bank_means = [(44, y, 6.5, 6.5, 3.0, 26) for y in (-22, -11, 0, 11, 22)]
        runway_banks = rng.normal(runway_bank_means, (1, 1, 0.4, 0.3, 0.25, 1))
        scattered_banks = rng.uniform(
            (-160, -70, 6, 4, 1, 1), (220, 70, 22, 14, 5, 4), (SCATTERED_BANK_COUNT, 6)
        )
        banks = np.vstack([runway_banks, scattered_banks])
        self._centers_m = np.c_[banks[:, :2], np.zeros(len(banks))]
        self._precisions = banks[:, 2:5] ** -2.0
        self._densities = banks[:, 5].astype(np.float32)

    def compute_optical_depth(
        self, origin: np.ndarray, points: np.ndarray, scene_time_s: float
    ) -> np.ndarray:
        """Return the visible-light optical depth from `origin` to each of (..., 3) world `points`."""
        offsets = (points - origin).reshape(-1, 3).astype(np.float32)
        distances_m = np.linalg.norm(offsets, axis=1, keepdims=True)
        rays = offsets / distances_m
        drift_m = np.array([0, 4 * np.sin(scene_time_s / 10), 0])
        bank_offsets = self._centers_m + drift_m - origin

        # Along a ray, a bank is a 1D Gaussian. These are (rays, banks).
        precision = rays**2 @ self._precisions.T.astype(np.float32)
        peak_distance_m = rays @ (bank_offsets * self._precisions).T.astype(np.float32) / precision
        origin_mahalanobis_squared = (bank_offsets**2 * self._precisions).sum(axis=1).astype(np.float32)
        peak_mahalanobis_squared = origin_mahalanobis_squared - precision * peak_distance_m**2
        peak = np.exp(-np.minimum(peak_mahalanobis_squared, MAX_SQUARED_MAHALANOBIS_DISTANCE) / 2)

        # Its integral from the origin to the point is a sum of two error functions.
        inverse_std = np.sqrt(precision)
        erf_after_peak = np.tanh(ERF_TANH_SCALE * inverse_std * (distances_m - peak_distance_m))
        erf_before_peak = np.tanh(ERF_TANH_SCALE * inverse_std * peak_distance_m)
        integrals = peak * (erf_after_peak + erf_before_peak) / inverse_std
        bank_path_m = integrals @ self._densities * (np.pi / 2) ** 0.5

        optical_depth = self._extinction_per_m * (distances_m[:, 0] + bank_path_m)
        return optical_depth.reshape(points.shape[:-1]).astype(np.float32)

"""Least-squares estimation of one camera's IMU extrinsics, its time offset and the gyro bias."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from efvs_fusion.calibration import epipolar
from efvs_fusion.calibration.feature_tracker import CornerCorrespondences
from efvs_fusion.calibration.gyro_integration import GyroIntegrator, rotation_matrix_from_rotvec
from efvs_fusion.geometry.camera import Camera

# The layout of the parameter vector.
ROTATION = slice(0, 3)  # rad
TIME_OFFSET = 3  # s
GYRO_BIAS = slice(4, 7)  # rad/s
LOG_GYRO_SCALE = 7
LOG_FOCAL_SCALE = 8
PARAMETER_COUNT = 9

MAX_PARAMETER_UPDATE = np.array([0.3, 0.3, 0.3, 0.03, 0.1, 0.1, 0.1, 0.02, 0.2])  # In one iteration.
PRIOR_STD = np.array([3, 3, 3, 1, 0.3, 0.3, 0.3, 0.3, 1])  # Keeps unobservable parameters finite.
FIXED_PARAMETER_INFORMATION = 1e12

CONVERGED_UPDATE_FRACTION = 3e-4  # Of MAX_PARAMETER_UPDATE.
CONVERGED_RESIDUAL_RATIO = 0.95  # Of the previous iteration's residual standard deviation.
JACKKNIFE_BLOCK_COUNT = 8
FOCAL_SCALE_STEP = 1e-4  # For the finite-difference Jacobian.
STD_PER_MEDIAN_ABSOLUTE_RESIDUAL = 1.48  # For normally distributed residuals.
MIN_RESIDUAL_STD_RAD = 1e-6


@dataclass(frozen=True)
class BearingObservations:
    """The bearings of up to N corners at the start and at the end of S intervals."""

    intervals_s: np.ndarray  # (S, 2), on the camera's clock.
    bearings: np.ndarray  # (2, S, N, 3) unit vectors, padded with zeros.
    is_calibrated: bool  # If False, the bearings assume a focal length, which is then estimated too.

    @classmethod
    def from_correspondences(
        cls, correspondences: Sequence[CornerCorrespondences], camera: Camera, is_calibrated: bool
    ) -> "BearingObservations":
        corner_counts = np.array([corners.pixels.shape[1] for corners in correspondences])
        pixels = np.concatenate([corners.pixels for corners in correspondences], axis=1)
        is_corner = np.arange(corner_counts.max()) < corner_counts[:, None]  # (S, N); False for padding.
        bearings = np.zeros((2, *is_corner.shape, 3))
        bearings[:, is_corner] = camera.compute_bearings(pixels.reshape(-1, 2)).reshape(2, -1, 3)
        return cls(np.array([corners.interval_s for corners in correspondences]), bearings, is_calibrated)

    def __getitem__(self, indices: np.ndarray | slice) -> "BearingObservations":
        return replace(self, intervals_s=self.intervals_s[indices], bearings=self.bearings[:, indices])

    @property
    def interval_count(self) -> int:
        return len(self.intervals_s)

    def select_covered(self, gyro: GyroIntegrator, time_offset_s: float) -> "BearingObservations":
        """Return the intervals that the gyro's samples cover, if t_imu = t_camera + `time_offset_s`."""
        return self[gyro.compute_coverage_mask(self.intervals_s + time_offset_s)]


@dataclass(frozen=True)
class CameraImuFit:
    """An estimate of the parameters. The defaults are those of an initial guess."""

    camera_from_imu: np.ndarray  # (3, 3)
    time_offset_s: float  # t_imu = t_camera + time_offset_s
    gyro_bias: np.ndarray = field(default_factory=lambda: np.zeros(3))  # rad/s, in the IMU's axes.
    gyro_scale: float = 1.0  # True over measured rate. Left uncorrected, 1 % costs a third of a degree.
    focal_scale: float = 1.0  # True over assumed focal length.
    residual_std_rad: float = 0.005  # A robust estimate, from the median Sampson distance.
    parameter_std: np.ndarray = field(default_factory=lambda: np.full(PARAMETER_COUNT, np.inf))
    interval_count: int = 0


def refine_fit(
    fit: CameraImuFit, observations: BearingObservations, gyro: GyroIntegrator, max_iterations: int
) -> CameraImuFit:
    """Return the fit after Gauss-Newton iterations on the Sampson distances, with `parameter_std` set."""
    directions = np.tile([0.0, 0, 1], (observations.interval_count, 1, 1))
    prior_information = np.diag(PRIOR_STD**-2)
    if observations.is_calibrated:
        prior_information[LOG_FOCAL_SCALE, LOG_FOCAL_SCALE] += FIXED_PARAMETER_INFORMATION

    for _ in range(max_iterations):
        equations, directions, residual_std_rad = _build_normal_equations(fit, observations, gyro, directions)
        update = _solve_normal_equations(equations.sum(axis=0), prior_information)
        update /= max(1, _compute_update_fraction(update))
        has_converged = (
            _compute_update_fraction(update) < CONVERGED_UPDATE_FRACTION
            and residual_std_rad > CONVERGED_RESIDUAL_RATIO * fit.residual_std_rad
        )
        fit = _apply_update(fit, update, residual_std_rad)
        if has_converged:
            break

    # The last update stands for the error that remains if the iterations have not converged.
    variances = _estimate_variances(equations, prior_information) + update**2
    return replace(fit, parameter_std=np.sqrt(variances), interval_count=observations.interval_count)


def _build_normal_equations(
    fit: CameraImuFit, observations: BearingObservations, gyro: GyroIntegrator, directions: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return each interval's normal equations, its direction of translation, and the residuals' deviation.

    The equations are the (S, 10, 10) products AᵀA of the weighted A = [Jacobian | residuals], with the
    (S, 1, 3) directions of translation eliminated.
    """
    imu_intervals_s = observations.intervals_s + fit.time_offset_s
    imu_rotations, gyro_jacobian = gyro.integrate_rotations(imu_intervals_s, fit.gyro_bias, fit.gyro_scale)
    start_from_end = fit.camera_from_imu @ imu_rotations @ fit.camera_from_imu.T

    start, end, angle_scales = _transform_bearings(observations, start_from_end, fit.focal_scale)
    directions = epipolar.estimate_translation_direction(
        start, end, directions, fit.residual_std_rad / fit.focal_scale
    )
    residuals, rotation_jacobian, translation_jacobian = (
        angle_scales * term for term in epipolar.linearize_residuals(start, end, directions)
    )
    # The chain rule through start_from_end gives every column but the focal scale's.
    start_from_end_jacobian = np.concatenate(
        [np.eye(3) - start_from_end, fit.camera_from_imu @ gyro_jacobian], axis=2
    )
    motion_jacobian = rotation_jacobian @ start_from_end_jacobian

    perturbed_focal_scale = (1 + FOCAL_SCALE_STEP) * fit.focal_scale
    start, end, angle_scales = _transform_bearings(observations, start_from_end, perturbed_focal_scale)
    perturbed_residuals = angle_scales * epipolar.compute_sampson_distances(start, end, directions)
    focal_jacobian = (perturbed_residuals - residuals) / FOCAL_SCALE_STEP

    is_corner = angle_scales > 0  # False for padding.
    median_residual_rad = float(np.median(abs(residuals[is_corner])))
    residual_std_rad = max(STD_PER_MEDIAN_ABSOLUTE_RESIDUAL * median_residual_rad, MIN_RESIDUAL_STD_RAD)
    weights = epipolar.compute_cauchy_weights(residuals, residual_std_rad)
    rows = np.concatenate([motion_jacobian, focal_jacobian, residuals], axis=2) * weights

    # Eliminate the translations by projecting out the part of each column that they can explain.
    translation_rows = translation_jacobian * weights
    rows -= translation_rows @ epipolar.solve_translation_update(translation_rows, rows)
    return rows.swapaxes(1, 2) @ rows, directions, residual_std_rad


def _transform_bearings(
    observations: BearingObservations, start_from_end: np.ndarray, focal_scale: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the (S, N, 3) start and end bearings at this focal scale, in the start axes, and angle scales.

    The (S, N, 1) scales convert angles back to those of the assumed camera. Without them, a longer focal
    length would reduce every residual.
    """
    rays = observations.bearings * [1, 1, focal_scale]
    start, end = epipolar.normalize_vectors(rays)
    angle_scales = np.linalg.norm(rays[0], axis=2, keepdims=True)
    return start, end @ start_from_end.swapaxes(1, 2), angle_scales


def _solve_normal_equations(equations: np.ndarray, prior_information: np.ndarray) -> np.ndarray:
    information = equations[:-1, :-1] + prior_information
    gradient = equations[:-1, -1]
    return -np.linalg.solve(information, gradient)


def _compute_update_fraction(update: np.ndarray) -> float:
    return (abs(update) / MAX_PARAMETER_UPDATE).max()


def _apply_update(fit: CameraImuFit, update: np.ndarray, residual_std_rad: float) -> CameraImuFit:
    gyro_factor, focal_factor = np.exp(update[[LOG_GYRO_SCALE, LOG_FOCAL_SCALE]])
    return CameraImuFit(
        camera_from_imu=rotation_matrix_from_rotvec(update[ROTATION]) @ fit.camera_from_imu,
        time_offset_s=fit.time_offset_s + update[TIME_OFFSET],
        gyro_bias=fit.gyro_bias + update[GYRO_BIAS],
        gyro_scale=gyro_factor * fit.gyro_scale,
        focal_scale=focal_factor * fit.focal_scale,
        residual_std_rad=residual_std_rad,
    )


def _estimate_variances(equations: np.ndarray, prior_information: np.ndarray) -> np.ndarray:
    """Return the parameters' variances: a block jackknife over time, plus the Gauss-Newton covariance.

    The errors of neighboring intervals are correlated, which the covariance alone ignores.
    """
    total = equations.sum(axis=0)
    jackknife_updates = [
        _solve_normal_equations(total - block.sum(axis=0), prior_information)
        for block in np.array_split(equations, JACKKNIFE_BLOCK_COUNT)
    ]
    jackknife_variances = (JACKKNIFE_BLOCK_COUNT - 1) * np.var(jackknife_updates, axis=0)
    covariance = np.linalg.inv(total[:-1, :-1] + prior_information)
    return jackknife_variances + np.diag(covariance)

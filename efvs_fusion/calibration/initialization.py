"""A global search for the camera-IMU rotation and time offset, which needs no initial guess."""

import numpy as np
from scipy.spatial.transform import Rotation

from efvs_fusion.calibration.gyro_integration import GyroIntegrator, rotation_matrix_from_rotvec
from efvs_fusion.calibration.optimization import BearingObservations, CameraImuFit, refine_fit

MIN_INTERVALS = 12
MAX_CANDIDATE_INTERVALS = 40  # Each candidate is refined on a subsample of this size.
CANDIDATE_ITERATIONS = 12
FINAL_ITERATIONS = 15
MAX_CORRELATION_PEAKS = 3
ROLL_REGRESSION_RCOND = 0.03  # Excludes the directions about which the gyro barely rotated.
REWEIGHTING_ITERATIONS = 4
REWEIGHTING_EPSILON_RAD = 1e-3

# An interval is static if its activity is below this percentile of all of them, divided by this ratio.
PEAK_ACTIVITY_PERCENTILE = 97
STATIC_ACTIVITY_RATIO = 7

# The best fit is ambiguous if a distinct solution has residuals within this ratio of its own.
AMBIGUITY_RESIDUAL_RATIO = 1.15
DISTINCT_ROTATION_RAD = np.radians(10)
DISTINCT_TIME_OFFSET_S = 0.05


def search_fit(
    observations: BearingObservations, gyro: GyroIntegrator, time_offsets_s: np.ndarray
) -> tuple[CameraImuFit, bool] | None:
    """Return the best fit near any of `time_offsets_s`, and whether it is ambiguous.

    Return None if the gyro's samples cover too few of the observed intervals.
    """
    observations = _subsample_static_intervals(observations)
    candidates = []
    for initial_guess in _list_initial_guesses(observations, gyro, time_offsets_s):
        covered = observations.select_covered(gyro, initial_guess.time_offset_s)
        stride = 1 + covered.interval_count // MAX_CANDIDATE_INTERVALS
        candidates.append(refine_fit(initial_guess, covered[::stride], gyro, CANDIDATE_ITERATIONS))
    if not candidates:
        return None

    best = min(candidates, key=lambda candidate: candidate.residual_std_rad)
    ambiguity_threshold_rad = AMBIGUITY_RESIDUAL_RATIO * best.residual_std_rad
    is_ambiguous = any(
        candidate.residual_std_rad < ambiguity_threshold_rad and _are_distinct(candidate, best)
        for candidate in candidates
    )
    covered = observations.select_covered(gyro, best.time_offset_s)
    if covered.interval_count < MIN_INTERVALS:
        return None
    return refine_fit(best, covered, gyro, FINAL_ITERATIONS), is_ambiguous


def _subsample_static_intervals(observations: BearingObservations) -> BearingObservations:
    """Drop most intervals of rest or cruise, which would outweigh a few seconds of excitation."""
    rates = _estimate_camera_rates(observations)
    activity = np.linalg.norm(rates - np.median(rates, axis=0), axis=1)
    is_active = activity >= np.percentile(activity, PEAK_ACTIVITY_PERCENTILE) / STATIC_ACTIVITY_RATIO
    active_count = is_active.sum()
    if active_count < MIN_INTERVALS:
        return observations
    static_count = observations.interval_count - active_count
    stride = 1 + 2 * static_count // active_count  # Keeps up to one static interval for two active ones.
    is_sampled = np.arange(observations.interval_count) % stride == 0
    return observations[is_active | is_sampled]


def _list_initial_guesses(
    observations: BearingObservations, gyro: GyroIntegrator, time_offsets_s: np.ndarray
) -> list[CameraImuFit]:
    """Return the rotations and time offsets at which the camera's angular rates correlate with the gyro's."""
    shifted_intervals_s = observations.intervals_s + time_offsets_s[:, None, None]
    is_covered = gyro.compute_coverage_mask(shifted_intervals_s)[..., None]  # (offsets, intervals, 1)
    covered_counts = is_covered.sum(axis=(1, 2))
    if covered_counts.max() < MIN_INTERVALS:
        return []
    min_covered_count = max(MIN_INTERVALS, covered_counts.max() / 3)
    overlap_weights = np.where(covered_counts >= min_covered_count, covered_counts**0.25, 0)

    camera_rates = _estimate_camera_rates(observations)
    gyro_signal = _standardize_rates(gyro.compute_mean_rates(shifted_intervals_s), is_covered)
    cross_covariances = _standardize_rates(camera_rates, is_covered).swapaxes(1, 2) @ gyro_signal
    camera_from_imu = _project_to_rotations(cross_covariances)
    scores = (camera_from_imu * cross_covariances).sum(axis=(1, 2)) * overlap_weights
    guesses = [
        CameraImuFit(camera_from_imu[index], time_offsets_s[index])
        for index in _find_peaks(scores)[:MAX_CORRELATION_PEAKS]
    ]

    # In a close scene, translation can cancel or reverse an apparent pan or tilt, but hardly a roll. Roll
    # alone determines the time offset and the optical axis, so only the angle about that axis is searched.
    roll_signal = _standardize_rates(camera_rates[:, 2:], is_covered)
    optical_axes = np.linalg.pinv(gyro_signal, ROLL_REGRESSION_RCOND) @ roll_signal  # In the IMU's axes.
    roll_scores = ((gyro_signal @ optical_axes) * roll_signal).sum(axis=(1, 2)) * overlap_weights
    if roll_peaks := _find_peaks(roll_scores):
        index = roll_peaks[0]
        axis_alignment = _project_to_rotations(np.outer([0, 0, 1], optical_axes[index])[None])
        right_angle_rolls = rotation_matrix_from_rotvec(np.outer(range(4), [0, 0, np.pi / 2]))
        rotations = right_angle_rolls @ axis_alignment
        guesses += [CameraImuFit(rotation, time_offsets_s[index]) for rotation in rotations]
    return guesses


def _standardize_rates(rates: np.ndarray, is_covered: np.ndarray) -> np.ndarray:
    """Return (offsets, intervals, K) rates with zero mean and unit norm over each offset's covered intervals.

    The mean holds the gyro bias, and the optical flow of a constant translation.
    """
    covered_counts = is_covered.sum(axis=1, keepdims=True)
    means = (rates * is_covered).sum(axis=1, keepdims=True) / covered_counts.clip(1)
    centered = (rates - means) * is_covered
    return centered / np.linalg.norm(centered, axis=(1, 2), keepdims=True).clip(1e-12)


def _find_peaks(scores: np.ndarray) -> list[int]:
    """Return the indices of the local maxima that reach half of the highest score, best first."""
    padded = np.pad(scores, 1)
    is_local_maximum = (scores > padded[:-2]) & (scores >= padded[2:])
    indices = np.flatnonzero(is_local_maximum & (scores >= scores.max() / 2))
    return sorted(indices.tolist(), key=lambda index: -scores[index])


def _estimate_camera_rates(observations: BearingObservations) -> np.ndarray:
    """Return (S, 3) angular rates in rad/s, from a robust fit of a pure rotation to each interval."""
    start, end = observations.bearings
    weights = np.ones_like(start[..., :1])
    for _ in range(REWEIGHTING_ITERATIONS):
        start_from_end = _project_to_rotations((start * weights).swapaxes(1, 2) @ end)
        residuals = np.linalg.norm(start - end @ start_from_end.swapaxes(1, 2), axis=2, keepdims=True)
        weights = 1 / (residuals + REWEIGHTING_EPSILON_RAD)
    return Rotation.from_matrix(start_from_end).as_rotvec() / np.diff(observations.intervals_s)


def _project_to_rotations(matrices: np.ndarray) -> np.ndarray:
    """Return the rotation nearest to each of (M, 3, 3) matrices, in the Frobenius norm."""
    u, _, vt = np.linalg.svd(matrices)
    u[..., 2] *= np.linalg.det(u @ vt)[:, None]
    return u @ vt


def _are_distinct(first: CameraImuFit, second: CameraImuFit) -> bool:
    angle_rad = Rotation.from_matrix(first.camera_from_imu @ second.camera_from_imu.T).magnitude()
    time_difference_s = abs(first.time_offset_s - second.time_offset_s)
    return bool(angle_rad > DISTINCT_ROTATION_RAD or time_difference_s > DISTINCT_TIME_OFFSET_S)

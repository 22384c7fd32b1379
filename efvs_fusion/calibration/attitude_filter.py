"""Roll and pitch from a gyro and an accelerometer. Yaw is unobservable: it starts at zero and drifts."""

import cv2
import numpy as np

from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, ImuSample

GRAVITY = 9.81  # m/s²
GRAVITY_TOLERANCE = 0.2  # As a fraction of GRAVITY, for a sample that initializes the tilt.
MAX_SAMPLE_GAP_S = 0.5  # A longer gap resets the filter.
CORRECTION_PERIOD_S = 0.04
MAX_TILT_STD_RAD = np.radians(1.0)  # No attitude is returned above this.

# The error state: tilt (rad), gyro bias (rad/s) and horizontal velocity (m/s).
TILT = slice(0, 2)
GYRO_BIAS = slice(2, 5)
VELOCITY = slice(5, 7)
STATE_BLOCK_SIZES = [2, 3, 2]
INITIAL_STD = np.repeat([0.1, 0.002, 0.5], STATE_BLOCK_SIZES)
PROCESS_NOISE_STD = np.repeat([3e-4, 3e-5, 0.05], STATE_BLOCK_SIZES)  # Accumulated in one second.
MAX_PROCESS_NOISE_VARIANCE = 1e4
VELOCITY_MEASUREMENT_STD = 0.6  # m/s: the deviation of a one-second mean from the steady velocity.

MAX_STRAIGHT_YAW_RATE = 0.015  # rad/s. A higher mean yaw rate indicates a curved path.
YAW_RATE_TIME_CONSTANT_S = 3.0


class AttitudeFilter:
    """An error-state Kalman filter for a vehicle whose long-term mean velocity is constant.

    The gyro propagates the attitude. A tilt error leaks gravity into the horizontal velocity, which then
    diverges, whereas the effect of gusts has zero mean. A pseudo-measurement of zero velocity change
    therefore corrects the tilt and the gyro bias.
    """

    def __init__(self) -> None:
        self._world_from_sensor = np.eye(3)
        self._previous_sample: ImuSample | None = None
        self._calibrated_gyro_bias = np.zeros(3)
        self._reset_state()

    def set_gyro_bias(self, gyro_bias: np.ndarray) -> None:
        """Replace the filter's own bias estimate, now and after each reset. The attitude does not change."""
        self._calibrated_gyro_bias = gyro_bias
        self._gyro_bias = gyro_bias.copy()

    def _reset_state(self) -> None:
        self._is_initialized = False
        self._gyro_bias = self._calibrated_gyro_bias.copy()
        self._velocity = np.zeros(2)
        self._mean_yaw_rate = 0.0
        self._time_since_correction_s = 0.0
        self._covariance = np.diag(INITIAL_STD**2)

    def update_attitude(self, sample: ImuSample) -> np.ndarray | None:
        """Return the (3, 3) world_from_sensor, with world z up, or None until the tilt has converged."""
        previous = self._previous_sample
        self._previous_sample = sample
        elapsed_s = (sample.stamp_ns - previous.stamp_ns) / NANOSECONDS_PER_SECOND if previous else 0.0
        if previous is None or not 0 <= elapsed_s <= MAX_SAMPLE_GAP_S:
            self._reset_state()
        elif self._is_initialized:
            self._propagate_state(previous, sample, elapsed_s)
            self._time_since_correction_s += elapsed_s
            if self._time_since_correction_s >= CORRECTION_PERIOD_S:
                self._correct_state(self._time_since_correction_s)
                self._time_since_correction_s = 0.0
        if not self._is_initialized:
            self._initialize_tilt(sample.accel)

        has_converged = self._covariance.diagonal()[TILT].max() < MAX_TILT_STD_RAD**2
        return self._world_from_sensor if has_converged else None

    def _initialize_tilt(self, accel: np.ndarray) -> None:
        """Initialize roll and pitch from `accel`. Repeated until its norm is close to GRAVITY."""
        x, y, z = self._world_from_sensor @ accel
        horizontal_norm = np.hypot(x, y)
        axis = np.array([y, -x, 0]) / horizontal_norm if horizontal_norm else np.array([1.0, 0, 0])
        angle_rad = np.arctan2(horizontal_norm, z)
        self._world_from_sensor = _make_rotation_matrix(axis * angle_rad) @ self._world_from_sensor
        self._is_initialized = bool(abs(np.linalg.norm(accel) - GRAVITY) < GRAVITY_TOLERANCE * GRAVITY)

    def _propagate_state(self, previous: ImuSample, sample: ImuSample, elapsed_s: float) -> None:
        rotation_vector = ((previous.gyro + sample.gyro) / 2 - self._gyro_bias) * elapsed_s
        self._world_from_sensor = self._world_from_sensor @ _make_rotation_matrix(rotation_vector)
        self._velocity += self._world_from_sensor[:2] @ sample.accel * elapsed_s
        yaw_change_rad = self._world_from_sensor[2] @ rotation_vector
        self._mean_yaw_rate += (yaw_change_rad - self._mean_yaw_rate * elapsed_s) / YAW_RATE_TIME_CONSTANT_S

    def _predict_covariance(self, elapsed_s: float) -> np.ndarray:
        transition = np.eye(len(INITIAL_STD))
        transition[TILT, GYRO_BIAS] = -self._world_from_sensor[:2] * elapsed_s
        transition[VELOCITY, TILT] = np.array([[0, GRAVITY], [-GRAVITY, 0]]) * elapsed_s
        # In a coordinated turn the velocity does change, and the specific force is along the vehicle's
        # vertical axis. Inflating the velocity's process noise makes the filter rely on the gyro.
        noise_variances = PROCESS_NOISE_STD**2
        noise_variances[VELOCITY] *= 1 + (self._mean_yaw_rate / MAX_STRAIGHT_YAW_RATE) ** 8
        process_noise = np.diag(np.minimum(noise_variances, MAX_PROCESS_NOISE_VARIANCE) * elapsed_s)
        return transition @ self._covariance @ transition.T + process_noise

    def _correct_state(self, elapsed_s: float) -> None:
        covariance = self._predict_covariance(elapsed_s)
        innovation = -self._velocity
        measurement_noise = np.eye(2) * VELOCITY_MEASUREMENT_STD**2 / elapsed_s
        innovation_covariance = covariance[VELOCITY, VELOCITY] + measurement_noise
        kalman_gain = covariance[:, VELOCITY] @ np.linalg.inv(innovation_covariance)
        covariance -= kalman_gain @ covariance[VELOCITY]
        self._covariance = (covariance + covariance.T) / 2

        correction = kalman_gain @ innovation
        tilt_correction = _make_rotation_matrix(np.append(correction[TILT], 0))
        self._world_from_sensor = tilt_correction @ self._world_from_sensor
        self._gyro_bias += correction[GYRO_BIAS]
        self._velocity += correction[VELOCITY]


def _make_rotation_matrix(rotation_vector: np.ndarray) -> np.ndarray:
    return cv2.Rodrigues(rotation_vector)[0]

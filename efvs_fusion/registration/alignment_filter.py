"""A Kalman filter that separates the mount's homography from the effects of the cameras' timing.

The state is the homography's error state (see `homography_fit`), then the time offset in seconds. A pair
measures their sum with a third, transient term: the error of the motion predicted between its exposures.
A lag moves the image in proportion to its velocity and a rotation of the mount does not, so the two
become observable whenever the velocity changes.
"""

import numpy as np
from scipy.linalg import block_diag

from efvs_fusion.geometry.exposure_motion import ExposureMotion
from efvs_fusion.geometry.homography import Size, make_normalizing_homography
from efvs_fusion.registration.homography_fit import (
    STATE_DIMENSION,
    UNIT_ISOTROPIC,
    UNIT_ROLL,
    UNIT_TRANSLATION,
    HomographyState,
    convert_to_error_state,
    convert_to_homography,
)
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND

# The mount flexes and parallax translates the image, but the intrinsics are almost constant.
HOMOGRAPHY_NOISE_PER_S = 0.002**2 * UNIT_TRANSLATION + 0.0008**2 * UNIT_ROLL + 0.0001**2 * UNIT_ISOTROPIC
TIME_OFFSET_NOISE_PER_S = 0.001**2
INITIAL_TIME_OFFSET_STD_S = 0.04
MAX_PREDICTION_INTERVAL_S = 1

CROSS_TRACK_STD_RATIO = 0.5  # Of the predicted motion's error across its direction to that along it.
# In half widths per second. A still camera's velocity is noise, which would make the time offset drift.
MIN_OBSERVABLE_SPEED = 0.08


class AlignmentFilter:
    def __init__(self, state: HomographyState, visible_size: Size, time_offset_ns: int) -> None:
        self._normalized_from_visible = make_normalizing_homography(visible_size)
        self._visible_from_normalized = np.linalg.inv(self._normalized_from_visible)
        self.visible_from_thermal = state.visible_from_thermal
        self.time_offset_ns = time_offset_ns
        self._covariance = block_diag(state.covariance, INITIAL_TIME_OFFSET_STD_S**2)

    def reset_homography(self, state: HomographyState) -> None:
        self.visible_from_thermal = state.visible_from_thermal
        self._covariance = block_diag(state.covariance, self._covariance[-1, -1])

    def add_process_noise(self, elapsed_s: float) -> None:
        noise_per_s = block_diag(HOMOGRAPHY_NOISE_PER_S, TIME_OFFSET_NOISE_PER_S)
        self._covariance = self._covariance + noise_per_s * np.clip(elapsed_s, 0, MAX_PREDICTION_INTERVAL_S)

    def predict_motion(self, motion: ExposureMotion, paired_offset_ns: int) -> np.ndarray:
        """Return the homography of a motion that assumed `paired_offset_ns`, for this filter's offset."""
        return motion.extend_interval((self.time_offset_ns - paired_offset_ns) / NANOSECONDS_PER_SECOND)

    def predict_measurement(self, motion: ExposureMotion, paired_offset_ns: int) -> HomographyState:
        """Return the distribution of the homography between a pair's two exposures."""
        jacobian = self._compute_jacobian(motion)
        velocity = jacobian[:, -1]
        cross_track = CROSS_TRACK_STD_RATIO**2 * (velocity @ velocity) * (UNIT_TRANSLATION + UNIT_ROLL)
        transient_covariance = motion.timing_std_s**2 * (np.outer(velocity, velocity) + cross_track)
        return HomographyState(
            self.predict_motion(motion, paired_offset_ns) @ self.visible_from_thermal,
            jacobian @ self._covariance @ jacobian.T + transient_covariance,
        )

    def update_state(
        self, prediction: HomographyState, posterior: HomographyState, motion: ExposureMotion
    ) -> None:
        """Take the state's share of the correction from `predict_measurement`'s result to its `posterior`."""
        correction = posterior.visible_from_thermal @ np.linalg.inv(prediction.visible_from_thermal)
        gain = np.linalg.solve(prediction.covariance, self._compute_jacobian(motion) @ self._covariance).T
        step = gain @ convert_to_error_state(self._normalize_transform(correction))
        self._covariance = self._covariance - gain @ (prediction.covariance - posterior.covariance) @ gain.T

        increment = (
            self._visible_from_normalized @ convert_to_homography(step[:-1]) @ self._normalized_from_visible
        )
        homography = increment @ self.visible_from_thermal
        self.visible_from_thermal = homography / homography[2, 2]
        self.time_offset_ns += round(step[-1] * NANOSECONDS_PER_SECOND)

    def _compute_jacobian(self, motion: ExposureMotion) -> np.ndarray:
        """Return the (8, 9) derivative of a pair's error state with respect to the state."""
        velocity = self._normalize_transform(motion.velocity)
        velocity = velocity - velocity[2, 2] * np.eye(3)  # A homography's scale has no effect.
        offset_derivative = velocity.ravel()[:STATE_DIMENSION]
        is_moving = np.linalg.norm(offset_derivative) >= MIN_OBSERVABLE_SPEED
        return np.column_stack([np.eye(STATE_DIMENSION), offset_derivative * is_moving])

    def _normalize_transform(self, transform: np.ndarray) -> np.ndarray:
        return self._normalized_from_visible @ transform @ self._visible_from_normalized

"""The results of calibration from motion, and the checks that decide whether they are trusted."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from efvs_fusion.calibration.optimization import GYRO_BIAS, ROTATION, TIME_OFFSET, CameraImuFit

AXES = ("x", "y", "z")
MIN_DURATION_S = 2.5
MIN_RATE_STD = np.radians(0.7)  # rad/s, sustained for REFERENCE_INTERVAL_COUNT intervals.
REFERENCE_INTERVAL_COUNT = 40  # About four seconds.
MIN_SECOND_AXIS_FRACTION = 0.05  # Of the principal axis's excitation. Less is only that axis wobbling.
MAX_GYRO_SCALE_ERROR = 0.1
MAX_RESIDUAL_STD_RAD = 0.002  # Above this, large standard errors indicate a wrong model, not weak excitation.

# By camera, with the keys of `compute_standard_errors`. Only the thermal camera's time offset is used:
# its other limits reject a fit that has diverged.
MAX_STANDARD_ERRORS = {
    "visible": {"rotation_deg": 0.4, "time_offset_s": 0.002, "gyro_bias": 0.005},
    "thermal": {"rotation_deg": 2.0, "time_offset_s": 0.003, "gyro_bias": 0.02},
}


@dataclass(frozen=True)
class CameraCalibrationResult:
    """The calibration of one camera against the IMU."""

    fit: CameraImuFit | None = None
    rejection_reason: str = ""  # The cause and its remedy; empty if no check has failed.
    unexcited_axes: tuple[str, ...] = ()  # The IMU axes that need more rotation.

    @property
    def trusted(self) -> bool:
        return self.fit is not None and not self.rejection_reason


@dataclass(frozen=True)
class RigCalibrationResult:
    visible: CameraCalibrationResult
    thermal: CameraCalibrationResult = CameraCalibrationResult(
        rejection_reason="the visible camera must be calibrated first"
    )

    def get_rig_values(self, trusted_only: bool = True) -> dict[str, Any]:
        """Return the estimates by their keys in the rig file."""
        visible = self.visible.fit if self.visible.trusted or not trusted_only else None
        thermal = self.thermal.fit if self.thermal.trusted or not trusted_only else None
        if visible is None:
            return {}
        values = {
            "rotation_camera_imu": visible.camera_from_imu.round(9).tolist(),
            "time_offset_s": round(float(visible.time_offset_s), 6),
            "gyro_bias": visible.gyro_bias.round(6).tolist(),
        }
        if thermal:
            values["thermal_time_offset_s"] = round(float(visible.time_offset_s - thermal.time_offset_s), 6)
        return values

    def get_standard_errors(self) -> dict[str, float]:
        """Return the standard errors by their keys in the `uncertainty` output of `efvs calibrate`."""
        visible = self.visible.fit
        thermal = self.thermal.fit
        if visible is None:
            return {}
        standard_errors = compute_standard_errors(visible)
        if thermal:
            offset_error_s = np.hypot(visible.parameter_std[TIME_OFFSET], thermal.parameter_std[TIME_OFFSET])
            standard_errors["thermal_time_offset_s"] = float(offset_error_s)
        return standard_errors

    def get_sort_key(self) -> tuple[bool, bool, int, float]:
        """Return a key that is greater for the better of two results."""
        interval_count = self.visible.fit.interval_count if self.visible.fit else 0
        rotation_error_deg = self.get_standard_errors().get("rotation_deg", np.inf)
        return self.visible.trusted, self.thermal.trusted, interval_count, -rotation_error_deg


def compute_standard_errors(fit: CameraImuFit) -> dict[str, float]:
    """Return one standard error for each estimate. The keys are public: `efvs calibrate` prints them."""
    return {
        "rotation_deg": float(np.degrees(np.linalg.norm(fit.parameter_std[ROTATION]))),
        "time_offset_s": float(fit.parameter_std[TIME_OFFSET]),
        "gyro_bias": float(np.linalg.norm(fit.parameter_std[GYRO_BIAS])),
    }


def check_excitation(rates: np.ndarray) -> CameraCalibrationResult:
    """Return a result with no fit, which has a rejection reason unless (S, 3) gyro rates excite two axes.

    The rotation is unobservable without that, even when the residuals are small. Only variation counts,
    because a constant rate is indistinguishable from gyro bias.
    """
    if len(rates) > 1:
        variances, principal_axes = np.linalg.eigh(np.cov(rates.T))
    else:
        variances, principal_axes = np.zeros(3), np.eye(3)
    # Scaling by the duration keeps a long rest from diluting a short motion.
    duration_ratio = max(1, len(rates) / REFERENCE_INTERVAL_COUNT)
    _, second_std, first_std = np.sqrt(variances.clip(0) * duration_ratio)

    if first_std < MIN_RATE_STD:
        reason = "insufficient excitation: rotate the rig back and forth about all three axes"
        return CameraCalibrationResult(None, reason, AXES)
    if second_std < max(MIN_RATE_STD, MIN_SECOND_AXIS_FRACTION * first_std):
        excited_axis = AXES[abs(principal_axes[:, 2]).argmax()]
        unexcited_axes = tuple(axis for axis in AXES if axis != excited_axis)
        reason = (
            f"excitation about one axis only, nearest to the IMU's {excited_axis}: "
            f"also rotate about its {' and '.join(unexcited_axes)} axes"
        )
        return CameraCalibrationResult(None, reason, unexcited_axes)
    return CameraCalibrationResult()


def validate_fit(
    fit: CameraImuFit,
    is_ambiguous: bool,
    intervals_s: np.ndarray,
    rates: np.ndarray,
    max_standard_errors: dict[str, float],
) -> CameraCalibrationResult:
    """Return the fit with the reason from the first check that it fails, if any.

    `intervals_s` are the (S, 2) fitted intervals, and `rates` the gyro's (S, 3) mean rates over them.
    """
    excitation = check_excitation(rates)
    if excitation.rejection_reason:
        return replace(excitation, fit=fit)
    duration_s = np.ptp(intervals_s)
    if duration_s < MIN_DURATION_S:
        reason = f"only {duration_s:.1f} s of motion: keep rotating the rig about all three axes"
        return CameraCalibrationResult(fit, reason, AXES)

    excessive_errors = {
        name: error
        for name, error in compute_standard_errors(fit).items()
        if np.isnan(error) or error > max_standard_errors[name]
    }
    has_wrong_scale = abs(fit.gyro_scale - 1) > MAX_GYRO_SCALE_ERROR
    if has_wrong_scale or (excessive_errors and fit.residual_std_rad > MAX_RESIDUAL_STD_RAD):
        reason = (
            "camera and gyro rotations disagree "
            f"(gyro scale {fit.gyro_scale:.2f}, residual {fit.residual_std_rad:.4f} rad): "
            "check the intrinsics, the clocks, and that the gyro reports rad/s in right-handed axes"
        )
        return CameraCalibrationResult(fit, reason)
    if excessive_errors:
        weakest_axis = AXES[rates.std(axis=0).argmin()]
        causes = [f"{name} has a standard error of {error:.2g}" for name, error in excessive_errors.items()]
        reason = f"{', '.join(causes)}: rotate for longer, and further about the IMU's {weakest_axis} axis"
        return CameraCalibrationResult(fit, reason, (weakest_axis,))
    if is_ambiguous:
        reason = "the motion is periodic, so two solutions fit it: rotate the rig less regularly"
        return CameraCalibrationResult(fit, reason)
    return CameraCalibrationResult(fit)

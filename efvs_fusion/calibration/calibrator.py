"""The calibration stage: combines the rig file, CameraInfo, /tf_static and self-calibration from motion."""

import logging
from pathlib import Path
from threading import Lock

import numpy as np

from efvs_fusion.calibration.attitude_filter import AttitudeFilter
from efvs_fusion.calibration.camera_selection import select_camera
from efvs_fusion.calibration.intrinsics import CameraIntrinsics
from efvs_fusion.calibration.motion_calibration import MotionCalibrator
from efvs_fusion.calibration.rig import OPTICAL_FROM_FRD, Rig
from efvs_fusion.calibration.rig_alignment import compute_rig_alignment
from efvs_fusion.calibration.tf_extrinsics import TfExtrinsics
from efvs_fusion.calibration.validation import CameraCalibrationResult, RigCalibrationResult
from efvs_fusion.config import CalibrationConfig, validate_model
from efvs_fusion.errors import InputError
from efvs_fusion.faults import Fault, FaultCode, Level
from efvs_fusion.geometry.alignment import Alignment
from efvs_fusion.geometry.camera import Camera
from efvs_fusion.geometry.geodesy import ENU_FROM_NED
from efvs_fusion.geometry.homography import Size
from efvs_fusion.geometry.transform_tree import StaticTransform
from efvs_fusion.sensors.rate_limiter import RateLimiter
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame, ImuSample, StreamState

log = logging.getLogger(__name__)

SELF_CALIBRATED_KEYS = {"rotation_camera_imu", "time_offset_s", "gyro_bias", "thermal_time_offset_s"}
SOLVE_RATE_HZ = 0.3
FINAL_INTERVAL_COUNT = 150  # A trusted result is refined until about 15 s of motion have been tracked.
VERTICAL_ACCEL_SMOOTHING = 0.002  # The weight of each sample in an exponential moving average.


class Calibrator:
    """Provides the intrinsics, extrinsics and time offsets that the other stages use.

    Each value of `rig` is from the first source that has it: the rig file, a trusted calibration from
    motion, /tf_static, or the default.

    `solve_calibration` is slow, and may run on a second thread, one call at a time. The other methods
    are fast.
    """

    def __init__(self, config: CalibrationConfig, rig: Rig | None = None) -> None:
        """`rig` replaces the config's rig file."""
        self.rig = rig or Rig.from_parameter(config.rig)
        if not (rig or config.rig):
            log.info("no rig file: assuming that the cameras and any IMU face forward, until calibrated")
        self._rig_file_values = self.rig.dump_explicit_values()
        self._thermal_orientation = config.thermal_orientation
        self._rig_lock = Lock()
        self.tf_extrinsics = TfExtrinsics()
        self._applied_tf_values = self.tf_extrinsics.rig_values
        self.is_done = not config.self_calibrate or self._rig_file_values.keys() >= SELF_CALIBRATED_KEYS
        self._motion_calibrator = MotionCalibrator(self.get_camera)
        self._solve_limiter = RateLimiter(SOLVE_RATE_HZ)
        self._result: RigCalibrationResult | None = None  # The best trusted result, or else the latest.
        self._reported_cameras: dict[str, Camera | None] = {}  # From CameraInfo.
        self.latest_frames: dict[str, Frame] = {}  # Their crop and rectification select the intrinsics.
        self._attitude_filter = AttitudeFilter()
        self._is_imu_frd = False
        self._applied_gyro_bias = (0.0, 0.0, 0.0)
        self._mean_vertical_accel = 0.0  # Along the z axis of the IMU's own world: negative if that is NED.

    @property
    def camera_from_imu(self) -> np.ndarray:
        return self._get_camera_from_imu(self.rig)

    @property
    def has_imu_extrinsics(self) -> bool:
        """False while `camera_from_imu` is only the default."""
        return "rotation_camera_imu" in self.rig.model_fields_set

    @property
    def thermal_time_offset_ns(self) -> int:
        return round(self.rig.thermal_time_offset_s * NANOSECONDS_PER_SECOND)

    @property
    def status_message(self) -> str:
        """The state of self-calibration and, if a result was rejected, the reason."""
        result = self._result
        if result is None:
            return "off: using the rig's values" if self.is_done else "waiting for motion"
        if not result.visible.trusted:
            return f"not trusted: {result.visible.rejection_reason}"
        message = f"trusted, to {result.get_standard_errors()['rotation_deg']:.2f} degrees"
        if not result.thermal.trusted:
            message += f"; no thermal time offset: {result.thermal.rejection_reason}"
        return message

    def list_faults(self) -> list[Fault]:
        """Return a fault for each camera that has frames but no intrinsics, then any TF mismatch."""
        faults = []
        for name, frame in self.latest_frames.items():
            if self.get_camera(name, frame.size) is None:
                message = f"the {name} camera is uncalibrated: no CameraInfo matches its image size"
                faults.append(Fault(Level.WARN, FaultCode.UNCALIBRATED_CAMERA, message))
        return faults + self.tf_extrinsics.list_faults(self._result)

    def set_camera(self, name: str, camera: Camera | None) -> None:
        """Store the intrinsics from the CameraInfo of the `visible` or `thermal` camera."""
        self._reported_cameras[name] = camera

    def add_static_transforms(self, transforms: list[StaticTransform]) -> None:
        self.tf_extrinsics.add_transforms(transforms)
        self._apply_tf_values()

    def get_camera(self, name: str, size: Size) -> Camera | None:
        """Return the intrinsics for images of this size, from the rig file or else from CameraInfo."""
        intrinsics = self.rig.thermal if name == "thermal" else self.rig.visible
        rig_camera = intrinsics.to_camera() if intrinsics else None
        candidates = [rig_camera, self._reported_cameras.get(name)]
        frame = self.latest_frames.get(name)
        if frame and frame.is_rectified and rig_camera and rig_camera.is_distorted:
            # The rig file describes the raw images, and only CameraInfo has the rectified focal length.
            candidates = [candidates[1], Camera(rig_camera.size, rig_camera.matrix)]
        return select_camera(name, candidates, size, frame.crop if frame else None)

    def compute_prior_alignment(self, thermal_size: Size, visible_size: Size) -> Alignment:
        """Return the alignment that the rig's values give."""
        cameras = self.get_camera("thermal", thermal_size), self.get_camera("visible", visible_size)
        rotation = np.array(self.rig.rotation_visible_thermal, float)
        return compute_rig_alignment(
            (thermal_size, visible_size), cameras, rotation, self._thermal_orientation
        )

    def add_imu_sample(self, sample: ImuSample) -> ImuSample | None:
        """Return the sample in the visible camera's axes and on its clock, or None if it is not finite.

        The gyro bias is removed, and `world_from_sensor` has world z up, or is None while it is unknown.
        """
        if not np.isfinite([sample.gyro, sample.accel]).all():
            return None
        if not self.is_done:
            self._motion_calibrator.add_imu_sample(sample)
        self.tf_extrinsics.add_imu_sample(sample)
        self._apply_tf_values()
        rig = self.rig  # The solver's thread may replace it.
        self._is_imu_frd = sample.frame_id.endswith("_frd")
        camera_from_imu = self._get_camera_from_imu(rig)
        unbiased_gyro = sample.gyro - rig.gyro_bias
        if sample.world_from_sensor is None:
            # The filter subtracts its own estimate of the whole bias, so it needs the raw sample.
            if rig.gyro_bias != self._applied_gyro_bias:
                self._applied_gyro_bias = rig.gyro_bias
                self._attitude_filter.set_gyro_bias(np.array(rig.gyro_bias, float))
            world_from_imu = self._attitude_filter.update_attitude(sample)
        else:
            world_from_imu = self._convert_to_z_up(sample.world_from_sensor, sample.accel)
        stamp_ns = sample.stamp_ns - round(rig.time_offset_s * NANOSECONDS_PER_SECOND)
        return ImuSample(
            stamp_ns,
            camera_from_imu @ unbiased_gyro,
            camera_from_imu @ sample.accel,
            None if world_from_imu is None else world_from_imu @ camera_from_imu.T,
            axes_assumed="rotation_camera_imu" not in rig.model_fields_set,
            tilt_std_rad=sample.tilt_std_rad,
            heading_std_rad=np.pi if sample.world_from_sensor is None else sample.heading_std_rad,
        )

    def add_frame(self, name: str, frame: Frame) -> None:
        """Queue a `visible` or `thermal` frame, stamped on its own clock, for `solve_calibration`."""
        self.latest_frames[name] = frame
        self.tf_extrinsics.set_frame_id(name, frame.frame_id)
        self._apply_tf_values()
        if not self.is_done and not frame.repeat_duration_ns and frame.state is not StreamState.FROZEN:
            self._motion_calibrator.add_frame(name, frame)

    def try_schedule_solve(self, stamp_ns: int) -> bool:
        """Return whether `solve_calibration` is due at this visible frame's stamp."""
        return not self.is_done and self._solve_limiter.try_acquire(stamp_ns)

    def solve_calibration(self) -> None:
        """Fit the motion so far. A trusted result sets the values of `rig` that the rig file omits."""
        if self.is_done:
            return
        try:
            result = self._motion_calibrator.estimate_calibration(skip_if_unexcited=True)
        except InputError as error:  # CameraInfo names an unsupported distortion model.
            result = RigCalibrationResult(CameraCalibrationResult(rejection_reason=str(error)))

        best = self._result
        if best is None or not best.visible.trusted or result.get_sort_key() > best.get_sort_key():
            self._result = best = result
            self._update_rig()
        if best.visible.trusted and self._motion_calibrator.visible_interval_count >= FINAL_INTERVAL_COUNT:
            self.is_done = True
            self._motion_calibrator = MotionCalibrator(self.get_camera)  # Frees the buffered data.
            log.info("calibrated from motion: %s", self.status_message)

    def build_full_rig(self) -> Rig:
        """Return the rig, with intrinsics from CameraInfo for each camera that the rig file omits."""
        reported_intrinsics = {
            name: CameraIntrinsics.from_camera(camera)
            for name, camera in self._reported_cameras.copy().items()
            if camera and all(camera.size)
        }
        return self.rig.copy_with_values(**(reported_intrinsics | self.rig.dump_explicit_values()))

    def save_rig(self, path: Path) -> None:
        """Write the full rig to `path`, replacing any file. Raise InputError without IMU extrinsics."""
        if not self.has_imu_extrinsics:
            raise InputError(
                f"{path} was not written: rotation_camera_imu is unknown ({self.status_message})"
            )
        self.build_full_rig().save(path)

    def _get_camera_from_imu(self, rig: Rig) -> np.ndarray:
        is_frd_default = self._is_imu_frd and "rotation_camera_imu" not in rig.model_fields_set
        return np.array(OPTICAL_FROM_FRD if is_frd_default else rig.rotation_camera_imu, float)

    def _apply_tf_values(self) -> None:
        if self.tf_extrinsics.rig_values is not self._applied_tf_values:
            self._applied_tf_values = self.tf_extrinsics.rig_values
            self._update_rig()

    def _update_rig(self) -> None:
        with self._rig_lock:
            motion_values = self._result.get_rig_values() if self._result else {}
            self.rig = validate_model(Rig, self._applied_tf_values | motion_values | self._rig_file_values)

    def _convert_to_z_up(self, world_from_imu: np.ndarray, accel: np.ndarray) -> np.ndarray:
        """Return an IMU's own orientation with world z up, which the mean specific force identifies."""
        vertical_accel = (world_from_imu @ accel)[2]
        self._mean_vertical_accel += VERTICAL_ACCEL_SMOOTHING * (vertical_accel - self._mean_vertical_accel)
        return ENU_FROM_NED @ world_from_imu if self._mean_vertical_accel < 0 else world_from_imu

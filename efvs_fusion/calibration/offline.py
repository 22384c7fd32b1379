"""Calibration from the motion in a recording."""

import logging
from collections.abc import Iterable

from efvs_fusion.calibration.calibrator import Calibrator
from efvs_fusion.calibration.motion_calibration import MAX_INTERVALS, MotionCalibrator
from efvs_fusion.calibration.tf_extrinsics import TfExtrinsics
from efvs_fusion.calibration.validation import RigCalibrationResult
from efvs_fusion.errors import InputError
from efvs_fusion.faults import FaultCode
from efvs_fusion.geometry.camera import Camera
from efvs_fusion.geometry.homography import Size
from efvs_fusion.geometry.transform_tree import StaticTransform
from efvs_fusion.sensors.frontend import SensorFrontend
from efvs_fusion.sensors.types import Frame, ImuSample, Reading

log = logging.getLogger(__name__)


class _OfflineCalibration:
    """A SensorCalibration that always collects motion, whatever the rig file and `self_calibrate` say."""

    thermal_time_offset_ns = 0  # Unused, because no pairs are formed.

    def __init__(self, calibrator: Calibrator, motion_calibrator: MotionCalibrator) -> None:
        self.tf_extrinsics = TfExtrinsics()
        self._calibrator = calibrator
        self._motion_calibrator = motion_calibrator

    def get_camera(self, name: str, size: Size) -> Camera | None:
        return self._calibrator.get_camera(name, size)

    def set_camera(self, name: str, camera: Camera | None) -> None:
        self._calibrator.set_camera(name, camera)

    def add_static_transforms(self, transforms: list[StaticTransform]) -> None:
        self.tf_extrinsics.add_transforms(transforms)

    def add_frame(self, name: str, frame: Frame) -> None:
        self._calibrator.latest_frames[name] = frame
        self.tf_extrinsics.set_frame_id(name, frame.frame_id)
        self._motion_calibrator.add_frame(name, frame)
        self._motion_calibrator.track_queued_frames()  # The queue is shorter than the time between fits.

    def add_imu_sample(self, sample: ImuSample) -> None:
        self.tf_extrinsics.add_imu_sample(sample)
        self._motion_calibrator.add_imu_sample(sample)


def calibrate_from_readings(calibrator: Calibrator, readings: Iterable[Reading]) -> RigCalibrationResult:
    """Return the result of the first segment of about 30 s that is trusted, or else of the best one.

    `calibrator` supplies the intrinsics and receives the recording's CameraInfo. Its rig is not changed.
    """
    motion_calibrator = MotionCalibrator(calibrator.get_camera)
    calibration = _OfflineCalibration(calibrator, motion_calibrator)
    result = _fit_best_segment(SensorFrontend(calibration), motion_calibrator, readings)
    for fault in calibration.tf_extrinsics.list_faults(result):
        log.warning(fault.message)
    return result


def _fit_best_segment(
    frontend: SensorFrontend, motion_calibrator: MotionCalibrator, readings: Iterable[Reading]
) -> RigCalibrationResult:
    rejected_results = []
    fitted_interval_count = 0
    for reading in readings:
        frontend.add_reading(reading)
        for fault in frontend.list_faults():
            if fault.code is FaultCode.IMU_OUT_OF_ORDER:
                raise InputError(fault.message)
        if motion_calibrator.visible_interval_count >= fitted_interval_count + MAX_INTERVALS:
            fitted_interval_count = motion_calibrator.visible_interval_count
            result = motion_calibrator.estimate_calibration()
            if result.visible.trusted:
                return result
            rejected_results.append(result)
    final_result = motion_calibrator.estimate_calibration()
    return max([final_result, *rejected_results], key=RigCalibrationResult.get_sort_key)

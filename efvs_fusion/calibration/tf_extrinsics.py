"""The rig's extrinsics according to the robot's /tf_static."""

import logging
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from efvs_fusion.calibration.rig import OPTICAL_FROM_BODY
from efvs_fusion.calibration.validation import RigCalibrationResult
from efvs_fusion.faults import Fault, FaultCode, Level
from efvs_fusion.geometry.transform_tree import StaticTransform, TransformTree
from efvs_fusion.sensors.types import ImuSample

log = logging.getLogger(__name__)

MAX_MISMATCH_DEG = 2.0  # Or MISMATCH_STANDARD_ERRORS of the estimate, if that is more.
MISMATCH_STANDARD_ERRORS = 3
MIN_PARALLEL_COSINE = 0.5  # Two axes within 60 degrees point in a similar direction.


class TfExtrinsics:
    """Looks up the transforms between the frames that the sensors' headers name."""

    def __init__(self) -> None:
        self.tree = TransformTree()
        self.rig_values: dict[str, Any] = {}  # By their keys in the rig file. Replaced on each change.
        self._frame_ids: dict[str, str] = {}  # By sensor.
        self._accel = np.zeros(3)
        self._has_warned = False

    def add_transforms(self, transforms: list[StaticTransform]) -> None:
        self.tree.add_transforms(transforms)
        self._update_rig_values()

    def add_imu_sample(self, sample: ImuSample) -> None:
        self._accel = sample.accel
        self.set_frame_id("imu", sample.frame_id)

    def set_frame_id(self, sensor: str, frame_id: str) -> None:
        if self._frame_ids.get(sensor) != frame_id:
            self._frame_ids[sensor] = frame_id
            self._update_rig_values()

    def list_faults(self, result: RigCalibrationResult | None) -> list[Fault]:
        """Return a fault if a trusted calibration from motion contradicts the camera-IMU rotation."""
        tf_rotation = self.rig_values.get("rotation_camera_imu")
        if tf_rotation is None or result is None or not result.visible.trusted:
            return []
        difference = np.transpose(tf_rotation) @ result.get_rig_values()["rotation_camera_imu"]
        angle_deg = np.degrees(Rotation.from_matrix(difference).magnitude())
        standard_error_deg = result.get_standard_errors()["rotation_deg"]
        if angle_deg <= max(MAX_MISMATCH_DEG, MISMATCH_STANDARD_ERRORS * standard_error_deg):
            return []
        message = (
            f"/tf_static disagrees with calibration from motion by {angle_deg:.0f} degrees, "
            f"from '{self._frame_ids['imu']}' to '{self._frame_ids['visible']}'"
        )
        return [Fault(Level.WARN, FaultCode.TF_MISMATCH, message)]

    def _update_rig_values(self) -> None:
        visible_id = self._find_optical_frame("visible")
        camera_from_imu = self.tree.lookup_transform(visible_id, self._frame_ids.get("imu", ""))
        visible_from_thermal = self.tree.lookup_transform(visible_id, self._find_optical_frame("thermal"))

        values = {}
        if camera_from_imu is not None:
            if self._is_body_frame(visible_id, camera_from_imu):
                self._warn_once(f"the z axis of '{visible_id}' points up")
                self.rig_values = {}
                return
            values["rotation_camera_imu"] = camera_from_imu[:3, :3].round(9).tolist()
            values["translation_camera_imu"] = camera_from_imu[:3, 3].round(9).tolist()
        if visible_from_thermal is not None:
            if visible_from_thermal[2, 2] > MIN_PARALLEL_COSINE:
                values["rotation_visible_thermal"] = visible_from_thermal[:3, :3].round(9).tolist()
            else:
                self._warn_once(f"the z axes of '{visible_id}' and '{self._frame_ids['thermal']}' diverge")
        self.rig_values = values

    def _find_optical_frame(self, camera: str) -> str:
        """Return the images' frame or, if their driver names the camera's body frame, its optical child."""
        frame_id = self._frame_ids.get(camera, "")
        optical_ids = [
            transform.child_frame_id
            for transform in self.tree.list_children(frame_id)
            if "optical" in transform.child_frame_id
            and np.allclose(transform.parent_from_child[:3, :3].T, OPTICAL_FROM_BODY, atol=0.01)
        ]
        return optical_ids[0] if optical_ids and "optical" not in frame_id else frame_id

    def _is_body_frame(self, frame_id: str, camera_from_imu: np.ndarray) -> bool:
        """Return whether the frame's z axis is up, as in REP 103's body axes, and not the optical axis."""
        accel_along_z = camera_from_imu[2, :3] @ self._accel
        return "optical" not in frame_id and accel_along_z > MIN_PARALLEL_COSINE * np.linalg.norm(self._accel)

    def _warn_once(self, reason: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            log.warning("ignoring /tf_static: %s; an image's frame_id must be an optical frame", reason)

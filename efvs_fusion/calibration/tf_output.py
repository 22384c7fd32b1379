"""The transform that `publish_tf` adds to the robot's TF tree."""

import numpy as np

from efvs_fusion.calibration.rig import Rig
from efvs_fusion.errors import InputError
from efvs_fusion.geometry.transform_tree import StaticTransform, TransformTree


def make_camera_transform(
    rig: Rig, robot_tree: TransformTree, imu_frame_id: str, camera_frame_id: str
) -> StaticTransform:
    """Return the camera as the IMU's child, because the IMU's frame is often `base_link`.

    Raise InputError if the transform would break `robot_tree`, or if a part of it is only assumed, which
    TF cannot express.
    """
    if not imu_frame_id or not camera_frame_id or imu_frame_id == camera_frame_id:
        raise InputError("the IMU and the visible camera need distinct frame_id values")
    is_connected = robot_tree.lookup_transform(imu_frame_id, camera_frame_id) is not None
    if is_connected or robot_tree.has_parent(camera_frame_id):
        raise InputError(f"'{camera_frame_id}' is already in the TF tree")
    for key in ("translation_camera_imu", "rotation_camera_imu"):
        if key not in rig.model_fields_set:
            raise InputError(f"{key} is unknown")
    camera_from_imu = np.eye(4)
    camera_from_imu[:3] = np.column_stack([rig.rotation_camera_imu, rig.translation_camera_imu])
    return StaticTransform(imu_frame_id, camera_frame_id, np.linalg.inv(camera_from_imu))

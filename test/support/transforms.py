"""The static transforms of a robot whose IMU is in `base_link`, with both cameras on one mount."""

import numpy as np
from scipy.spatial.transform import Rotation

from efvs_fusion.calibration.rig import OPTICAL_FROM_BODY
from efvs_fusion.geometry.transform_tree import StaticTransform


def make_transform(parent_frame_id, child_frame_id, rotation=None, translation=(0, 0, 0)):
    parent_from_child = np.eye(4)
    parent_from_child[:3] = np.column_stack([np.eye(3) if rotation is None else rotation, translation])
    return StaticTransform(parent_frame_id, child_frame_id, parent_from_child)


BODY_FROM_OPTICAL = np.transpose(OPTICAL_FROM_BODY)
BASE_FROM_MOUNT = Rotation.from_euler("y", 30, degrees=True).as_matrix()
VISIBLE_FROM_THERMAL = Rotation.from_euler("y", 3, degrees=True).as_matrix()
CAMERA_FROM_IMU = (BASE_FROM_MOUNT @ BODY_FROM_OPTICAL).T
CAMERA_POSITION = np.array([0.5, 0, -0.1])  # In `base_link`.
ROBOT_TRANSFORMS = [
    make_transform("base_link", "mount", BASE_FROM_MOUNT, CAMERA_POSITION),
    make_transform("mount", "visible", BODY_FROM_OPTICAL),
    make_transform("mount", "thermal", BODY_FROM_OPTICAL @ VISIBLE_FROM_THERMAL, (0, 0.05, 0)),
]

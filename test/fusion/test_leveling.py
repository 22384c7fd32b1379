"""The rotation that levels the horizon."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from efvs_fusion.calibration.rig import OPTICAL_FROM_BODY
from efvs_fusion.fusion.leveling import compute_level_from_camera
from efvs_fusion.geometry.camera import Camera
from efvs_fusion.geometry.homography import transform_points

CAMERA_MATRIX = Camera.from_field_of_view((400, 300), 55).matrix


@given(st.floats(-180, 180), st.floats(-40, 40), st.floats(-179, 179))
def test_leveled_horizon_is_horizontal_with_the_sky_above(yaw_deg, pitch_deg, roll_deg):
    world_from_body = Rotation.from_euler("ZYX", [yaw_deg, pitch_deg, roll_deg], degrees=True)
    world_from_heading = Rotation.from_euler("ZYX", [yaw_deg, 0, 0], degrees=True)
    world_from_camera = world_from_body.as_matrix() @ np.transpose(OPTICAL_FROM_BODY)
    directions = world_from_heading.apply([[1, 0.2, 0], [1, -0.2, 0], [1, 0, 0.1]])
    pixels = directions @ world_from_camera @ CAMERA_MATRIX.T

    homography = CAMERA_MATRIX @ compute_level_from_camera(world_from_camera) @ np.linalg.inv(CAMERA_MATRIX)
    left, right, sky = transform_points(homography, pixels[:, :2] / pixels[:, 2:])
    assert left[1] == pytest.approx(right[1], abs=1e-6)
    assert left[0] < right[0]
    assert sky[1] < left[1]


def test_nadir_view_is_not_leveled():
    world_from_camera = Rotation.from_euler("xy", [178, 1], degrees=True).as_matrix()
    assert compute_level_from_camera(world_from_camera) == pytest.approx(np.eye(3))

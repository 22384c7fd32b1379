from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.geolocation import compute_offset, make_pose

from efvs_fusion.geolocation.projection import project_box

CENTER_BOX = (319.5, 239.5, 319.5, 239.5)


@pytest.mark.parametrize(
    ("heading_deg", "depression_deg", "expected_m"),
    [(0, 45, (0, 40)), (90, 45, (40, 0)), (210, 30, (-34.641, -60)), (77, 90, (0, 0))],
)
def test_optical_axis_meets_the_ground_where_trigonometry_says(heading_deg, depression_deg, expected_m):
    observation, relative = project_box(CENTER_BOX, make_pose(0, heading_deg, depression_deg), 0)
    assert compute_offset(observation.point) == pytest.approx(expected_m, abs=0.01)
    assert relative.position_m == pytest.approx([0, 0, np.hypot(40, np.hypot(*expected_m))], abs=0.01)


@pytest.mark.parametrize("depression_deg", [9, 0, -30])
def test_ray_near_or_above_the_horizon_has_no_position(depression_deg):
    assert project_box(CENTER_BOX, make_pose(depression_deg=depression_deg), 0) is None


def test_covariance_matches_monte_carlo():
    rng = np.random.default_rng(0)
    pose = make_pose(heading_deg=50, depression_deg=25)
    offsets_m = []
    for _ in range(1500):
        error = Rotation.from_rotvec(
            rng.normal(0, [pose.tilt_std_rad, pose.tilt_std_rad, pose.heading_std_rad])
        )
        height_m = rng.normal(pose.height_m, np.hypot(pose.height_std_m, 0.3))
        perturbed = replace(
            pose, world_from_camera=error.as_matrix() @ pose.world_from_camera, height_m=height_m
        )
        offsets_m.append(project_box(CENTER_BOX, perturbed, 0)[0].offset_m + rng.normal(0, 0.3, 2))
    expected = np.cov(np.transpose(offsets_m))
    assert project_box(CENTER_BOX, pose, 0)[0].covariance == pytest.approx(
        expected, abs=0.08 * expected.max()
    )

import numpy as np
import pytest
from support.horizon import CAMERAS, make_attitude, project_elevation_circle

from efvs_fusion.visualization.pitch_ladder import project_pitch_ladder


@pytest.mark.parametrize("camera", CAMERAS)
@pytest.mark.parametrize(("pitch_down_deg", "roll_deg"), [(3, 0), (40, 100), (-70, 180), (90, 0)])
def test_each_line_lies_at_its_elevation(camera, pitch_down_deg, roll_deg):
    world_from_camera = make_attitude(pitch_down_deg, roll_deg).world_from_sensor
    lines = project_pitch_ladder(camera, world_from_camera)
    assert len(lines) >= 2
    for line in lines:
        expected_points = project_elevation_circle(camera, world_from_camera, line.elevation_deg)
        distances_px = np.linalg.norm(line.points[:, None] - expected_points, axis=2).min(axis=1)
        assert distances_px.max() < 0.5

"""The prior alignment of a thermal camera that is not upright."""

import numpy as np
import pytest

from efvs_fusion.calibration.rig_alignment import compute_rig_alignment
from efvs_fusion.geometry.camera import Camera

SIZE = (640, 480)
UPSIDE_DOWN = np.diag([-1.0, -1, 1])


@pytest.mark.parametrize("camera", [None, Camera.from_field_of_view(SIZE, 30)])
@pytest.mark.parametrize(
    ("rotation", "orientation", "expected_point"),
    [
        (UPSIDE_DOWN, "auto", (639, 479)),
        (UPSIDE_DOWN, "rotate_180", (639, 479)),
        (np.eye(3), "rotate_180", (639, 479)),
        (np.eye(3), "mirror", (639, 0)),
        (np.eye(3), "rotate_90", (559, -80)),
    ],
)
def test_top_left_pixel_follows_the_rig_or_the_parameter(camera, rotation, orientation, expected_point):
    alignment = compute_rig_alignment((SIZE, SIZE), (camera, camera), rotation, orientation)
    assert alignment.transform_points(np.zeros((1, 2)))[0] == pytest.approx(expected_point)

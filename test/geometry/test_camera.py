"""The camera model, against OpenCV's."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from efvs_fusion.errors import InputError
from efvs_fusion.geometry.camera import Camera

PINHOLE = Camera((640, 480), np.array([[440.0, 0, 325], [0, 438, 236], [0, 0, 1]]))
DISTORTIONS = [
    ("plumb_bob", (-0.28, 0.074, 0.002, -0.001)),
    ("plumb_bob", (0.14, -0.16, 0.001, -0.0004, 0.08)),
    ("rational_polynomial", (0.6, 0.1, 0.001, 0.002, 0.01, 0.9, 0.05, 0.01)),
    ("equidistant", (-0.125, -0.016, 0.0055, 0.0019)),
    ("equidistant", (0, 0, 0, 0)),
]
GRID = np.stack(np.meshgrid(np.linspace(0, 639, 17), np.linspace(0, 479, 13)), -1).reshape(-1, 2)


def make_camera(model, coefficients):
    return replace(PINHOLE, distortion_model=model, distortion=coefficients)


@pytest.mark.parametrize(("model", "coefficients"), DISTORTIONS)
def test_distortion_models_agree_with_opencv(model, coefficients):
    camera = make_camera(model, coefficients)
    project = cv2.fisheye.projectPoints if model == "equidistant" else cv2.projectPoints

    def project_with_opencv(rays):
        pixels, _ = project(
            rays[None], np.zeros(3), np.zeros(3), camera.matrix, np.array(coefficients, float)
        )
        return pixels.reshape(-1, 2)

    assert camera.is_distorted
    assert camera.distort_points(GRID) == pytest.approx(
        project_with_opencv(PINHOLE.compute_bearings(GRID)), abs=1e-6
    )
    assert project_with_opencv(camera.compute_bearings(GRID)) == pytest.approx(GRID, abs=1e-3)


@given(st.floats(-0.2, 0.3), st.floats(0, 0.1), st.floats(-0.003, 0.003), st.floats(-0.003, 0.003))
def test_undistortion_inverts_distortion(k1, k2, p1, p2):
    camera = make_camera("plumb_bob", (k1, k2, p1, p2, 0))
    assert camera.undistort_points(camera.distort_points(GRID)) == pytest.approx(GRID, abs=1e-3)


def test_points_outside_the_view_do_not_map_into_it():
    outward = np.column_stack([np.linspace(325, 3000, 200), np.full(200, 236)])
    assert (np.diff(make_camera("plumb_bob", (-0.3, 0, 0, 0)).distort_points(outward)[:, 0]) > 0).all()


@pytest.mark.parametrize("distortion", [("plumb_bob", (0.0,) * 5), ("", ()), ("none", (0, 0))])
def test_no_coefficients_means_no_distortion(distortion):
    camera = make_camera(*distortion)
    camera.validate_distortion()
    assert not camera.is_distorted
    assert (camera.undistort_points(GRID) == GRID).all()


@pytest.mark.parametrize(
    ("distortion", "message"),
    [(("fov", (0.9,)), "'fov' is not one of plumb_bob"), (("equidistant", (0.1,) * 5), "up to 4")],
)
def test_unsupported_distortion_is_rejected(distortion, message):
    with pytest.raises(InputError, match=message):
        make_camera(*distortion).distort_points(GRID)


def test_cameras_compare_by_value():
    copy = replace(PINHOLE, matrix=PINHOLE.matrix.copy())
    assert copy == PINHOLE
    assert len({copy, PINHOLE, make_camera(*DISTORTIONS[0]), replace(PINHOLE, size=(320, 240))}) == 3

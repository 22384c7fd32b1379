"""Cold starts: any orientation and zoom, and no trust without one clear answer."""

import cv2
import numpy as np
import pytest
from support.registration import GRID_POINTS, SIZE, compute_point_errors, make_scene, register_pair

from efvs_fusion.geometry.homography import make_centered_homography, transform_points, warp_image
from efvs_fusion.geometry.orientation import ORIENTATIONS, find_orientation
from efvs_fusion.io.images import read_image


@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_each_orientation_is_found_and_named(orientation):
    thermal, visible = make_scene()
    # NumPy undoes what the name says: the clockwise rotation first, then the mirror.
    angle_deg = int(orientation.rpartition("rotate_")[2]) if "rotate" in orientation else 0
    pixels = np.dstack([thermal, *np.indices(thermal.shape)[::-1]])
    pixels = np.rot90(pixels, angle_deg // 90)[:, :: -1 if "mirror" in orientation else 1]

    alignment = register_pair(pixels[..., 0].astype(np.uint8), visible)

    assert alignment.trusted
    assert find_orientation(alignment.visible_from_thermal) == orientation
    points = np.array([[100, 100], [400, 150], [200, 400]])
    assert compute_point_errors(alignment, points, pixels[points[:, 1], points[:, 0], 1:]).max() < 2


def test_visible_zoom_of_five_is_found():
    thermal, visible = make_scene(size=(1280, 960))
    visible_from_scene = make_centered_homography((1280, 960), (960, 540), width_ratio=5, roll_degrees=3)
    alignment = register_pair(cv2.pyrDown(thermal), warp_image(visible, visible_from_scene, (960, 540)))
    thermal_points = transform_points(np.linalg.inv(visible_from_scene), GRID_POINTS) / 2
    assert alignment.trusted
    assert compute_point_errors(alignment, thermal_points, GRID_POINTS).mean() < 7.5  # One thermal pixel.


@pytest.mark.parametrize("period_px", [(48, 48), (150, 120), (64, 480)], ids=["grid", "solar farm", "rows"])
def test_repetitive_scene_is_not_trusted(period_px):
    width, height = period_px
    thermal, visible = (
        np.pad(image[:height, :width], [(0, 480), (0, 800), (0, 0)][: image.ndim], "wrap")
        for image in make_scene()
    )
    shift_px = width + 5  # The nearest hypothesis to the prior is one period off.
    assert not register_pair(
        thermal[:480, shift_px : shift_px + 640].copy(), visible[:480, :640].copy()
    ).trusted


@pytest.mark.parametrize(("shift_px", "axis"), [(25, 0), (25, 1), (70, 1)])
def test_pair_with_a_shifted_lower_half_is_not_trusted(shift_px, axis):
    thermal, visible = make_scene()
    shifted = np.vstack([thermal[:240], np.roll(thermal, shift_px, axis)[240:]])
    assert not register_pair(shifted, visible).trusted


def test_field_corrects_uncalibrated_distortion_and_the_error_is_estimated():
    thermal, visible = make_scene()
    center = np.array(SIZE) / 2

    def undistort_points(points):
        return center + (points - center) * (
            1 + 0.09 * np.square((points - center) / center[0]).sum(-1, keepdims=True)
        )

    pixels = np.dstack(np.indices(thermal.shape)[::-1])
    distorted = cv2.remap(
        thermal, undistort_points(pixels).astype(np.float32), None, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT
    )
    alignment = register_pair(distorted, visible)

    expected = undistort_points(GRID_POINTS)
    error_px = compute_point_errors(alignment, GRID_POINTS, expected).mean()
    homography_errors = transform_points(alignment.visible_from_thermal, GRID_POINTS) - expected
    assert alignment.trusted
    assert error_px < np.linalg.norm(homography_errors, axis=1).mean() / 3
    assert error_px < alignment.error_px < 3


def test_real_lamp_post_at_a_distorted_edge_is_not_doubled(data):
    directory = data / "cases" / "metu_edge_ghost"
    alignment = register_pair(
        *(read_image(directory / f"{name}.jpg", name) for name in ("thermal", "visible"))
    )
    assert alignment.trusted
    # The top of the post in each image. A homography alone is 75 px off.
    assert compute_point_errors(alignment, np.array([(18, 257)]), [(693, 1124)]) < 20

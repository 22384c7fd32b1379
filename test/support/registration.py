"""Inputs for the registration tests. Rendering and compiling are slow, so they are cached."""

from functools import cache

import cv2
import numpy as np

from efvs_fusion.config import RegistrationConfig
from efvs_fusion.geometry.alignment import Alignment
from efvs_fusion.geometry.homography import get_image_size
from efvs_fusion.registration.estimator import AlignmentEstimator

SIZE = (640, 480)
GRID_POINTS = np.mgrid[60:600:65, 60:440:60].reshape(2, -1).T.astype(float)


@cache
def get_estimator():
    return AlignmentEstimator(RegistrationConfig())


def register_pair(thermal, visible):
    prior = Alignment.from_same_view(get_image_size(thermal), get_image_size(visible))
    return get_estimator().register_images([(thermal, visible)], prior)


@cache
def make_scene(seed=0, size=SIZE):
    """Return an aligned (thermal, visible) pair, whose shapes have unrelated brightness in the two."""
    rng = np.random.default_rng(seed)
    thermal, visible = np.full((2, *size[::-1]), 128, np.uint8)
    for _ in range(size[0] * size[1] // 600):
        box = rng.uniform(0, size).tolist(), rng.uniform(8, 60, 2).tolist(), rng.uniform(0, 180)
        for image in (thermal, visible):
            cv2.fillConvexPoly(image, cv2.boxPoints(box).astype(int), int(rng.integers(30, 225)), cv2.LINE_AA)
    return thermal, cv2.cvtColor(visible, cv2.COLOR_GRAY2BGR)


def compute_point_errors(alignment, thermal_points, visible_points):
    return np.linalg.norm(alignment.transform_points(thermal_points) - visible_points, axis=1)


def compute_position_px(time_s):
    """Return where the camera looks. Its path does not repeat within the offsets searched."""
    return (
        np.array([160, 120])
        + [70, 50] * np.sin([0.9 * time_s, 1.3 * time_s])
        + 14 * np.sin([3.7 * time_s, 2.9 * time_s])
    )


def render_moving_view(camera, time_s):
    center = compute_position_px(time_s) + np.array([159.5, 119.5])
    return cv2.getRectSubPix(make_scene()[camera == "visible"], (320, 240), center.tolist())

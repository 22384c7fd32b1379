"""The leveled view, in which the ground and not the aircraft is the reference."""

import cv2
import numpy as np

from efvs_fusion.geometry.camera import Camera
from efvs_fusion.geometry.homography import PointMapping, transform_points
from efvs_fusion.geometry.remap import undistort_image

# Roll compensation fades in over this range of the sine of the optical axis's angle from the vertical.
LEVELING_FADE_RANGE = (0.1, 0.3)


def compute_level_from_camera(world_from_camera: np.ndarray) -> np.ndarray:
    """Return the (3, 3) rotation about the optical axis that makes the horizon level.

    Pitch is not compensated, because that could move the runway out of the image.
    """
    up_x, up_y, _ = world_from_camera[2]  # The world's z axis in the optical frame.
    # At nadir roll is undefined, and the smallest attitude change would spin the image.
    compensated_fraction = np.interp(np.hypot(up_x, up_y), LEVELING_FADE_RANGE, [0, 1])
    roll_rad = np.arctan2(up_x, -up_y)
    return cv2.Rodrigues(np.array([0, 0, -compensated_fraction * roll_rad]))[0]


def level_image(
    image: np.ndarray, camera: Camera, world_from_camera: np.ndarray
) -> tuple[np.ndarray, Camera]:
    """Return the undistorted image with its roll removed, and its pinhole camera. Unseen pixels are black."""
    homography = _compute_level_homography(camera, world_from_camera)
    undistorted = undistort_image(image, camera if camera.is_distorted else None)
    return cv2.warpPerspective(undistorted, homography, camera.size), Camera(camera.size, camera.matrix)


def make_level_mapping(camera: Camera, world_from_camera: np.ndarray) -> PointMapping:
    """Return the mapping from the camera's raw pixels to those of `level_image`."""
    homography = _compute_level_homography(camera, world_from_camera)
    return lambda points: transform_points(homography, camera.undistort_points(points))


def _compute_level_homography(camera: Camera, world_from_camera: np.ndarray) -> np.ndarray:
    return camera.matrix @ compute_level_from_camera(world_from_camera) @ np.linalg.inv(camera.matrix)

"""Cameras, attitudes and a reference projection for tests of the horizon and the pitch ladder."""

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from efvs_fusion.calibration.rig import OPTICAL_FROM_BODY
from efvs_fusion.geometry.camera import Camera
from efvs_fusion.sensors.types import ImuSample

IMAGE_SIZE = (720, 576)
WIDE_ANGLE_MATRIX = Camera.from_field_of_view(IMAGE_SIZE, 80).matrix
PINHOLE_CAMERA = Camera.from_field_of_view(IMAGE_SIZE, 36)
PLUMB_BOB_CAMERA = Camera(IMAGE_SIZE, WIDE_ANGLE_MATRIX, "plumb_bob", (-0.28, 0.07, 2e-3, -1e-3, 0))
FISHEYE_CAMERA = Camera(IMAGE_SIZE, WIDE_ANGLE_MATRIX, "equidistant", (0.02, -0.01, 0, 0))
CAMERAS = [PINHOLE_CAMERA, PLUMB_BOB_CAMERA, FISHEYE_CAMERA]


def make_attitude(pitch_down_deg=0.0, roll_deg=0.0, yaw_deg=30.0):
    """Return the orientation of a forward-looking camera's optical frame."""
    world_from_body = Rotation.from_euler("ZYX", [yaw_deg, pitch_down_deg, roll_deg], degrees=True)
    return ImuSample(
        0, np.zeros(3), np.zeros(3), world_from_body.as_matrix() @ np.transpose(OPTICAL_FROM_BODY)
    )


def project_elevation_circle(camera, world_from_camera, elevation_deg=0.0):
    """Return the (N, 2) pixels to which OpenCV projects the directions of this elevation."""
    azimuths_rad = np.radians(np.arange(0, 360, 0.02))
    heights = np.full_like(azimuths_rad, np.tan(np.radians(elevation_deg)))
    rays = np.column_stack([np.cos(azimuths_rad), np.sin(azimuths_rad), heights]) @ world_from_camera
    forward_rays = rays[rays[:, 2] > 0.1][:, None]
    project = cv2.fisheye.projectPoints if camera.distortion_model == "equidistant" else cv2.projectPoints
    pixels, _ = project(forward_rays, np.zeros(3), np.zeros(3), camera.matrix, np.array(camera.distortion))
    return pixels[:, 0]

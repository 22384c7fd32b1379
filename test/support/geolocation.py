"""A camera over flat ground, with positions from a formula that is independent of the package's."""

import math

import numpy as np
from scipy.spatial.transform import Rotation

from efvs_fusion.geolocation.camera_pose import find_camera_pose
from efvs_fusion.geometry.camera import Camera
from efvs_fusion.geometry.geodesy import GeoPoint
from efvs_fusion.sensors.navigation import NavigationState
from efvs_fusion.sensors.types import Frame, GnssFix, HeightSample, ImuSample

CAMERA = Camera.from_field_of_view((640, 480), 60)
IMAGE = np.zeros((480, 640, 3), np.uint8)
HEIGHT_M = 40.7
# At 45 degrees of latitude on WGS 84, from the published tables of the length of a degree.
METERS_PER_DEGREE = np.array([78_846.8, 111_131.8])


def make_point(east_m, north_m):
    longitude_deg, latitude_deg = (7, 45) + np.array([east_m, north_m]) / METERS_PER_DEGREE
    return GeoPoint(latitude_deg, longitude_deg)


def compute_offset(point):
    """Return the inverse of `make_point`."""
    return (point.longitude_deg - 7, point.latitude_deg - 45) * METERS_PER_DEGREE


def make_attitude(heading_deg, depression_deg, **fields):
    """`heading_deg` is clockwise from north."""
    rotation = Rotation.from_euler("ZX", [-heading_deg, -90 - depression_deg], degrees=True)
    return ImuSample(0, np.zeros(3), np.zeros(3), rotation.as_matrix(), **fields)


def make_pose(north_m=0, heading_deg=0, depression_deg=45):
    fix = GnssFix(0, make_point(0, north_m), math.nan, horizontal_std_m=0.3)
    navigation = NavigationState(fix, HeightSample(0, HEIGHT_M, 0.3))
    return find_camera_pose(
        Frame(0, IMAGE), CAMERA, make_attitude(heading_deg, depression_deg), navigation, None
    )


def make_box(east_m, north_m, camera_north_m=0):
    """Return the box of a person, for `make_pose` with its default angles."""
    ray = (
        np.array([east_m, north_m - camera_north_m, 0.7 - HEIGHT_M]) @ make_attitude(0, 45).world_from_sensor
    )
    x, y, _ = CAMERA.matrix @ ray / ray[2]
    return x - 3, y - 7, x + 3, y + 7

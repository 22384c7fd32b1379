"""The camera's pose over the ground at one exposure, or the reason why it is unknown."""

import math
from dataclasses import dataclass
from enum import Enum

import numpy as np

from efvs_fusion.geometry.camera import Camera
from efvs_fusion.geometry.geodesy import GeoPoint
from efvs_fusion.sensors.navigation import NavigationState
from efvs_fusion.sensors.types import Frame, HeightSample, ImuSample

MIN_HEIGHT_M = 2.0
MAX_HEADING_STD_RAD = math.radians(15)

# The errors of an autopilot's attitude, with those of the extrinsics. An Imu message may state larger ones.
TILT_STD_RAD = math.radians(0.3)
HEADING_STD_RAD = math.radians(1.0)
# A photo's gimbal angles are less accurate, and its focal length is nominal.
PHOTO_TILT_STD_RAD = math.radians(1.0)
PHOTO_HEADING_STD_RAD = math.radians(3.0)


class NoPositionReason(str, Enum):
    """The values are public: they are the `no_position_reason` of a GeoJSON feature."""

    NO_GNSS = "no GNSS fix"
    STALE_GNSS = "the GNSS fix is stale, or on another clock"
    NO_HEIGHT = "no height above ground"
    STALE_HEIGHT = "the height is stale, or on another clock"
    TOO_LOW = "the camera is less than 2 m above the ground"
    NO_INTRINSICS = "no camera intrinsics"
    NO_ATTITUDE = "no attitude, or no camera-IMU extrinsics"
    NO_HEADING = "unknown heading"
    WRONG_HEADING = "the heading disagrees with the GNSS track"
    NEAR_HORIZON = "too near the horizon"


@dataclass(frozen=True)
class CameraPose:
    camera: Camera
    world_from_camera: np.ndarray  # (3, 3), from the optical frame to east-north-up.
    point: GeoPoint
    height_m: float
    # Standard deviations.
    horizontal_std_m: float
    height_std_m: float
    tilt_std_rad: float
    heading_std_rad: float


def find_camera_pose(
    frame: Frame,
    camera: Camera | None,
    attitude: ImuSample | None,
    navigation: NavigationState,
    ground_altitude_m: float | None,
) -> CameraPose | NoPositionReason:
    """Return the pose from the frame's own metadata if it has any, and otherwise from the sensors."""
    world_from_camera = attitude.world_from_sensor if attitude else None
    tilt_std_rad = max(attitude.tilt_std_rad if attitude else 0, TILT_STD_RAD)
    heading_std_rad = max(attitude.heading_std_rad if attitude else 0, HEADING_STD_RAD)
    fallback_height = None
    if photo := frame.photo_pose:
        camera = camera or photo.camera
        navigation = NavigationState(photo.fix, photo.laser_height)
        fallback_height = photo.takeoff_height
        world_from_camera = photo.world_from_camera
        tilt_std_rad = PHOTO_TILT_STD_RAD
        heading_std_rad = PHOTO_HEADING_STD_RAD

    fix = navigation.fix
    if fix is None or fix.point is None:
        is_stale = fix is None and navigation.has_received_fix
        return NoPositionReason.STALE_GNSS if is_stale else NoPositionReason.NO_GNSS
    if ground_altitude_m is not None:
        fallback_height = HeightSample(fix.stamp_ns, fix.altitude_m - ground_altitude_m, fix.vertical_std_m)
    heights = (navigation.height, fallback_height)
    height = next((height for height in heights if height and math.isfinite(height.height_m)), None)
    if height is None:
        is_stale = navigation.height is None and navigation.has_received_height
        return NoPositionReason.STALE_HEIGHT if is_stale else NoPositionReason.NO_HEIGHT
    if height.height_m < MIN_HEIGHT_M:
        return NoPositionReason.TOO_LOW
    if camera is None or camera.size != frame.size:
        return NoPositionReason.NO_INTRINSICS
    if world_from_camera is None:
        return NoPositionReason.NO_ATTITUDE
    if heading_std_rad > MAX_HEADING_STD_RAD:
        return NoPositionReason.NO_HEADING
    return CameraPose(
        camera,
        world_from_camera,
        fix.point,
        height.height_m,
        fix.horizontal_std_m,
        height.std_m,
        tilt_std_rad,
        heading_std_rad,
    )

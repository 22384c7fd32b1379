"""The camera's pose and focal length in the XMP and EXIF metadata of a DJI photo."""

import math
import re

import numpy as np
from PIL import ExifTags, Image
from scipy.spatial.transform import Rotation

from efvs_fusion.geometry.camera import Camera
from efvs_fusion.geometry.geodesy import ENU_FROM_NED, GeoPoint
from efvs_fusion.geometry.homography import Size
from efvs_fusion.sensors.types import GnssFix, HeightSample, PhotoPose

# A property is an attribute, or an element after some editors have rewritten the file.
XMP_NUMBER_PATTERN = re.compile(rb"""drone-dji:(\w+)(?:=["']|>)([-+]?\d{1,9}(?:\.\d+)?)["'<]""")
FRD_FROM_OPTICAL = np.eye(3)[[2, 0, 1]]
FULL_FRAME_DIAGONAL_MM = math.hypot(36, 24)
MIN_CROPPED_ASPECT_RATIO = 1.6  # A wider photo is a crop of a 4:3 sensor.
MIN_LASER_DEPRESSION_DEG = 20.0  # At a shallower angle, the laser often hits a wall or a tree.
LASER_HEIGHT_STD_M = 1.0
BAROMETRIC_HEIGHT_STD_M = 2.0


def read_dji_pose(jpeg: Image.Image, size: Size, name: str) -> PhotoPose | None:
    """Return the pose of a photo whose pixels were read at `size`, or None if it has no gimbal angles."""
    metadata = b"".join(data for segment, data in getattr(jpeg, "applist", []) if segment == "APP1")
    values = {key.decode(): float(value) for key, value in XMP_NUMBER_PATTERN.findall(metadata)}
    angles_deg = [values.get(f"Gimbal{axis}Degree", math.nan) for axis in ("Yaw", "Pitch", "Roll")]
    if any(map(math.isnan, angles_deg)):
        return None
    ned_from_gimbal = Rotation.from_euler("ZYX", angles_deg, degrees=True).as_matrix()
    world_from_camera = ENU_FROM_NED @ ned_from_gimbal @ FRD_FROM_OPTICAL

    longitude_deg = values.get("GpsLongitude", values.get("GpsLongtitude", math.nan))  # Older firmware's.
    point = GeoPoint(values.get("GpsLatitude", math.nan), longitude_deg)
    fix = GnssFix(0, point if point.is_valid else None, values.get("AbsoluteAltitude", math.nan))

    takeoff_height_m = values.get("RelativeAltitude", math.nan)
    has_laser_height = values.get("LRFTargetDistance") and angles_deg[1] <= -MIN_LASER_DEPRESSION_DEG
    laser_height_m = takeoff_height_m - values.get("LRFTargetAlt", math.nan) if has_laser_height else math.nan
    return PhotoPose(
        name,
        _read_camera(jpeg.getexif(), size),
        world_from_camera,
        fix,
        HeightSample(0, laser_height_m, LASER_HEIGHT_STD_M),
        HeightSample(0, takeoff_height_m, BAROMETRIC_HEIGHT_STD_M),
    )


def _read_camera(exif: Image.Exif, size: Size) -> Camera | None:
    """Return None after digital zoom, which only some models include in the focal length, or a rotation."""
    tags = exif.get_ifd(ExifTags.IFD.Exif)
    focal_length_mm = tags.get(ExifTags.Base.FocalLengthIn35mmFilm)
    is_zoomed = tags.get(ExifTags.Base.DigitalZoomRatio, 1) > 1
    if not focal_length_mm or is_zoomed or exif.get(ExifTags.Base.Orientation, 1) > 1:
        return None
    width, height = size
    sensor_height = 0.75 * width if width > MIN_CROPPED_ASPECT_RATIO * height else height
    focal_px = focal_length_mm / FULL_FRAME_DIAGONAL_MM * math.hypot(width, sensor_height)
    return Camera.from_field_of_view(size, math.degrees(2 * math.atan(width / 2 / focal_px)))

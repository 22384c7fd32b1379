"""The sensor data that flows through the pipeline. Stamps are integer nanoseconds on the sensor's clock."""

import math
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from efvs_fusion.geometry.camera import Camera
from efvs_fusion.geometry.crop import Crop
from efvs_fusion.geometry.geodesy import GeoPoint
from efvs_fusion.geometry.homography import Size, get_image_size

NANOSECONDS_PER_SECOND = 1_000_000_000


class StreamState(str, Enum):
    """The state of one camera. The values are public: they are in `fused/status`."""

    SHOWN = "shown"
    LOST = "lost"  # No frame within `max_age_s`.
    FROZEN = "frozen"  # The camera repeats one image.
    BLANK = "blank"  # No contrast: the camera is covered, or sees only darkness or fog.
    SATURATED = "saturated"  # Nearly all pixels are at the maximum value.
    HIDDEN = "hidden"  # Live, but `view` selects the other camera.

    @property
    def is_usable(self) -> bool:
        """Whether to fuse the image. One without contrast is, so that a faint target is never removed."""
        return self in (StreamState.SHOWN, StreamState.BLANK, StreamState.SATURATED)


class ImuFault(str, Enum):
    """Why the IMU's samples are not used. The values are public: they are in `fused/status`."""

    FROZEN = "frozen"
    CLOCK_GAP = "clock_gap"


@dataclass(frozen=True)
class GnssFix:
    stamp_ns: int
    point: GeoPoint | None  # None while the receiver has no fix.
    altitude_m: float = math.nan
    horizontal_std_m: float = 2.5  # The defaults are those of a receiver without corrections.
    vertical_std_m: float = 5.0


@dataclass(frozen=True)
class HeightSample:
    stamp_ns: int
    height_m: float  # Above the ground. NaN if the altimeter is out of range.
    std_m: float


@dataclass(frozen=True)
class PhotoPose:
    """What a photo's metadata says about its camera."""

    name: str  # Of the file.
    camera: Camera | None
    world_from_camera: np.ndarray  # (3, 3), from the optical frame to east-north-up.
    fix: GnssFix
    laser_height: HeightSample  # Above the point that the laser rangefinder measured.
    takeoff_height: HeightSample


@dataclass(frozen=True)
class Frame:
    """One exposure: (H, W, 3) uint8 BGR if visible or fused, and (H, W) of any dtype if thermal."""

    stamp_ns: int
    image: np.ndarray
    frame_id: str = ""
    repeat_duration_ns: int = 0  # The time since the camera first sent this same image.
    state: StreamState = StreamState.SHOWN  # From the content of this image and the preceding ones.
    is_late: bool = False  # It arrived too long after its stamp to show the present.
    crop: Crop | None = None  # For thermal: the region of the camera's own frame that `image` is.
    is_photo: bool = False  # Its scene and its zoom are unrelated to those of the adjacent frames.
    photo_pose: PhotoPose | None = None
    is_rectified: bool = False  # The driver has already removed the lens distortion.
    temperatures_c: np.ndarray | None = None  # For thermal: (H, W) float32, if its file has a calibration.
    clock_shift_ns: int = 0  # Added to the camera's own stamp, to put it on the visible camera's clock.

    @property
    def exposure_stamp_ns(self) -> int:
        return self.stamp_ns - self.repeat_duration_ns

    @property
    def size(self) -> Size:
        return get_image_size(self.image)

    def shift_stamp(self, offset_ns: int) -> "Frame":
        """Return the same exposure with its stamp on another clock."""
        return replace(self, stamp_ns=self.stamp_ns + offset_ns)


@dataclass(frozen=True)
class ImuSample:
    """Angular velocity (rad/s) and specific force (m/s², pointing up at rest) in the sensor's axes."""

    stamp_ns: int
    gyro: np.ndarray
    accel: np.ndarray
    world_from_sensor: np.ndarray | None = None  # (3, 3), with world z up. Many IMUs give no orientation.
    frame_id: str = ""
    axes_assumed: bool = False  # Rotated into the camera's axes by default extrinsics, not measured ones.
    is_frozen: bool = False  # The IMU repeats one sample, so the other fields are not measurements.
    tilt_std_rad: float = 0.0  # Of `world_from_sensor`; 0 if the IMU does not state it.
    heading_std_rad: float = 0.0  # Likewise, relative to east. Pi if the yaw is arbitrary.


class Reading(NamedTuple):
    """One message of any sensor."""

    arrival_ns: int  # When it was received or recorded, which may differ from the sensor's own stamp.
    sensor: str  # A key of topics.INPUT_TOPICS, or TF_STATIC_SENSOR.
    # A Frame, ImuSample, GnssFix, HeightSample, Camera (None if uncalibrated), or list of StaticTransform.
    value: Any

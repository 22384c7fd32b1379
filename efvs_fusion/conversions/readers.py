"""Reading the core's types from ROS messages."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from efvs_fusion.errors import InputError
from efvs_fusion.fusion.status import FusionStatus, HottestPoint, StreamState
from efvs_fusion.geometry.alignment import Alignment, AlignmentState
from efvs_fusion.geometry.camera import Camera
from efvs_fusion.geometry.displacement import DisplacementField
from efvs_fusion.geometry.homography import Size, make_resize_homography, make_translation_homography
from efvs_fusion.geometry.transform_tree import StaticTransform
from efvs_fusion.sensors.encodings import convert_for_camera, decode_image_message
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame, ImuFault, ImuSample

DISPLACEMENT_ENCODING = "32FC2"
UNKNOWN_ORIENTATION_VARIANCE = np.pi**2  # Marks an attitude that depends on assumed extrinsics.
# A first element of -1 means that there is no estimate. In all three, it marks a frozen IMU.
IMU_COVARIANCE_FIELDS = (
    "orientation_covariance",
    "angular_velocity_covariance",
    "linear_acceleration_covariance",
)


def convert_time_to_ns(time: Any) -> int:
    return int(time.sec * NANOSECONDS_PER_SECOND + time.nanosec)


def read_stamp(message: Any) -> int:
    """Return the header's stamp in nanoseconds."""
    return convert_time_to_ns(message.header.stamp)


def read_frame(message: Any, camera: str) -> Frame:
    """Decode one Image or CompressedImage as `visible` or `thermal`. Camera topics need a `CameraReader`."""
    image = convert_for_camera(camera, decode_image_message(message, camera))
    return Frame(read_stamp(message), image, message.header.frame_id)


def read_size(message: Any) -> Size:
    return message.width, message.height


def read_camera(message: Any, rectified: bool = False) -> Camera | None:
    """Return the camera of a CameraInfo, or None if it is uncalibrated, for which drivers send zeros.

    As REP 104 specifies, the region of interest and the binning apply, and `rectified` images follow P.
    """
    k, d, p = (getattr(message, name) for name in ("kdp" if hasattr(message, "k") else "KDP"))  # ROS 2, ROS 1
    raw_matrix = np.array(k, float).reshape(3, 3)
    rectified_matrix = np.array(p, float).reshape(3, 4)[:, :3]
    matrix = rectified_matrix if rectified and _is_camera_matrix(rectified_matrix) else raw_matrix
    if not _is_camera_matrix(matrix):
        return None
    camera = Camera(read_size(message), matrix)
    if not rectified:
        camera = replace(camera, distortion_model=message.distortion_model, distortion=tuple(map(float, d)))
    return _apply_readout(camera, message)


def read_thermal_camera(message: Any) -> Camera | None:
    """Return the camera of a `thermal_info` message, or None if it is uncalibrated."""
    return None if np.array_equal(message.k, np.eye(3).ravel()) else read_camera(message)


def read_homography(message: Any) -> np.ndarray:
    """Return P·R·K⁻¹ of a `thermal_info` message, which is `visible_from_thermal`."""
    projection = np.reshape(message.p, (3, 4))[:, :3]
    return projection @ np.reshape(message.r, (3, 3)) @ np.linalg.inv(np.reshape(message.k, (3, 3)))


def read_imu(message: Any) -> ImuSample:
    orientation = message.orientation
    quaternion = orientation.x, orientation.y, orientation.z, orientation.w
    variances = message.orientation_covariance[::4].tolist()
    variance = variances[0]
    # A driver with no orientation sets the variance to -1, or leaves the quaternion zero or the identity.
    has_orientation = variance >= 0 and any(quaternion[:3]) and math.isfinite(sum(quaternion))
    stds_rad = [math.sqrt(value) if value > 0 else 0.0 for value in variances]
    return ImuSample(
        stamp_ns=read_stamp(message),
        gyro=_read_vector(message.angular_velocity),
        accel=_read_vector(message.linear_acceleration),
        world_from_sensor=Rotation.from_quat(quaternion).as_matrix() if has_orientation else None,
        frame_id=message.header.frame_id,
        axes_assumed=variance >= UNKNOWN_ORIENTATION_VARIANCE,
        is_frozen=all(getattr(message, field)[0] < 0 for field in IMU_COVARIANCE_FIELDS),
        tilt_std_rad=max(stds_rad[:2]),
        heading_std_rad=stds_rad[2],
    )


def read_static_transforms(message: Any) -> list[StaticTransform]:
    """Return the transforms of a TFMessage, without the invalid ones, which tf2 also ignores."""
    transforms = []
    for stamped in message.transforms:
        rotation = stamped.transform.rotation
        quaternion = np.array([rotation.x, rotation.y, rotation.z, rotation.w])
        parent_from_child = np.eye(4)
        parent_from_child[:3, 3] = _read_vector(stamped.transform.translation)
        if np.isclose(quaternion @ quaternion, 1, atol=0.01) and np.isfinite(parent_from_child).all():
            parent_from_child[:3, :3] = Rotation.from_quat(quaternion).as_matrix()
            frame_ids = stamped.header.frame_id, stamped.child_frame_id
            transforms.append(StaticTransform(*frame_ids, parent_from_child))
    return transforms


def read_diagnostic_values(message: Any) -> dict[str, str]:
    """Return the keys and values of a DiagnosticArray's first status."""
    return {pair.key: pair.value for pair in message.status[0].values}


def read_fusion_status(message: Any) -> FusionStatus:
    """Parse a `fused/status` message."""
    values = read_diagnostic_values(message)
    hottest_values = [float(values[key]) for key in ("hottest_c", "hottest_x", "hottest_y") if key in values]
    return FusionStatus(
        visible=StreamState(values["visible"]),
        thermal=StreamState(values["thermal"]),
        alignment=AlignmentState(values["alignment"]),
        alignment_error_px=float(values["alignment_error_px"]) if "alignment_error_px" in values else None,
        thermal_age_s=float(values["thermal_age_s"]) if "thermal_age_s" in values else None,
        clock_gap_s=float(values["clock_gap_s"]) if "clock_gap_s" in values else None,
        network_failed=values["network_failed"] == "true",
        levelled=values["levelled"] == "true" if "levelled" in values else None,
        hottest_point=HottestPoint(*hottest_values) if hottest_values else None,
        rendered=values.get("rendered") == "true",
        late=values["late"] == "true",
        imu_fault=ImuFault(values["imu"]) if "imu" in values else None,
    )


def read_alignment(thermal_info: Any, status: Any, displacement: np.ndarray | None) -> Alignment:
    """Combine registration's `thermal_info` and `status` messages with the values of its `displacement`."""
    values = read_diagnostic_values(status)
    visible_size = int(values["visible_width"]), int(values["visible_height"])
    offset_s = values.get("thermal_time_offset_s")
    return Alignment(
        read_homography(thermal_info),
        (read_size(thermal_info), visible_size),
        AlignmentState(values["alignment"]),
        read_stamp(thermal_info),
        displacement=None if displacement is None else DisplacementField(displacement, visible_size),
        time_offset_ns=None if offset_s is None else round(float(offset_s) * NANOSECONDS_PER_SECOND),
        error_px=float(values["error_px"]) if "error_px" in values else None,
        motion_error_px=float(values.get("motion_error_px", 0)),
    )


def read_displacement(message: Any) -> np.ndarray:
    """Return the (rows, columns, 2) values of a `registration/displacement` Image."""
    data = np.frombuffer(message.data, np.uint8)
    if message.encoding == DISPLACEMENT_ENCODING and 0 < len(data) == 8 * message.width * message.height:
        values = data.view(np.float32).reshape(message.height, message.width, 2)
        if np.isfinite(values).all():
            return values.copy()
    raise InputError(f"a displacement field must be finite, unpadded {DISPLACEMENT_ENCODING}")


def _is_camera_matrix(matrix: np.ndarray) -> bool:
    return bool(np.isfinite(matrix).all() and (np.diag(matrix) > 0).all())


def _apply_readout(camera: Camera, message: Any) -> Camera:
    """Return the camera for a CameraInfo's region of interest and binning. Zeros mean the whole sensor."""
    roi = message.roi
    binning_x, binning_y = max(message.binning_x, 1), max(message.binning_y, 1)
    roi_width, roi_height = (roi.width, roi.height) if roi.width and roi.height else camera.size
    size = roi_width // binning_x, roi_height // binning_y
    if size == camera.size:
        return camera
    binned_from_roi = make_resize_homography((binning_x, binning_y), (1, 1))
    roi_from_sensor = make_translation_homography(-roi.x_offset, -roi.y_offset)
    return replace(camera.transform_pixels(binned_from_roi @ roi_from_sensor, size), full_sensor=camera)


def _read_vector(vector: Any) -> np.ndarray:
    return np.array([vector.x, vector.y, vector.z])

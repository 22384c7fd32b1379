"""Building ROS messages from the core's types."""

import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import cv2
import numpy as np

from efvs_fusion.conversions.navigation_reader import (
    COVARIANCE_TYPE_DIAGONAL_KNOWN,
    STATUS_FIX,
    STATUS_NO_FIX,
)
from efvs_fusion.conversions.readers import (
    DISPLACEMENT_ENCODING,
    IMU_COVARIANCE_FIELDS,
    UNKNOWN_ORIENTATION_VARIANCE,
)
from efvs_fusion.detection.boxes import Detection
from efvs_fusion.faults import Level, get_max_level
from efvs_fusion.fusion.status import FusionStatus
from efvs_fusion.geolocation.projection import RelativePosition
from efvs_fusion.geometry.alignment import Alignment, AlignmentState
from efvs_fusion.geometry.camera import Camera
from efvs_fusion.geometry.homography import Size
from efvs_fusion.geometry.orientation import find_orientation
from efvs_fusion.geometry.transform_tree import StaticTransform
from efvs_fusion.sensors.encodings import compress_image
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, GnssFix, HeightSample, ImuSample

MONO_ENCODINGS = {"uint8": "mono8", "uint16": "mono16", "int16": "16SC1"}
MARKER_LINE_LIST = 2  # visualization_msgs/ImageMarker.LINE_LIST
MAX_RANGE_M = 10_000.0
MARKER_RGBA = (0.35, 1, 0.35, 1)


class MessageBuilder:
    """Builds messages with `make_message(type_name, **fields)`, which gives other fields their defaults."""

    def __init__(self, make_message: Callable[..., Any]) -> None:
        self.make_message = make_message

    def make_header(self, stamp_ns: int, frame_id: str = "") -> Any:
        seconds, nanoseconds = divmod(stamp_ns, NANOSECONDS_PER_SECOND)
        stamp = self.make_message("builtin_interfaces/Time", sec=seconds, nanosec=nanoseconds)
        return self.make_message("std_msgs/Header", stamp=stamp, frame_id=frame_id)

    def make_image(self, header: Any, image: np.ndarray) -> Any:
        """Return an Image of (H, W, 3) uint8 BGR, or of (H, W) in any dtype."""
        if image.dtype.name not in MONO_ENCODINGS:
            image = image.astype(np.float32)
        encoding = "bgr8" if image.ndim == 3 else MONO_ENCODINGS.get(image.dtype.name, "32FC1")
        return self._make_encoded_image(header, image, encoding)

    def make_displacement_image(self, header: Any, alignment: Alignment) -> Any:
        """Return the displacement field as a 32FC2 Image, which is one zero pixel if there is none."""
        values = alignment.displacement.values if alignment.displacement else np.zeros((1, 1, 2), np.float32)
        return self._make_encoded_image(header, values, DISPLACEMENT_ENCODING)

    def _make_encoded_image(self, header: Any, image: np.ndarray, encoding: str) -> Any:
        height, width = image.shape[:2]
        data = image.ravel().view(np.uint8)
        return self.make_message(
            "sensor_msgs/Image",
            header=header,
            encoding=encoding,
            height=height,
            width=width,
            step=len(data) // height,
            data=data,
        )

    def make_bgr_image(self, header: Any, image: np.ndarray) -> Any:
        """Return an Image of the pipeline's own BGR output. The nodes override this to use cv_bridge."""
        return self.make_image(header, image)

    def make_compressed_image(self, header: Any, image: np.ndarray, **options: int) -> Any:
        """`options` are those of `compress_image`."""
        image_format, data = compress_image(image, **options)
        return self.make_message(
            "sensor_msgs/CompressedImage", header=header, format=image_format, data=data.ravel()
        )

    def make_camera_info(self, header: Any, camera: Camera, homography: np.ndarray | None = None) -> Any:
        projection = camera.matrix if homography is None else homography @ camera.matrix
        return self.make_message(
            "sensor_msgs/CameraInfo",
            header=header,
            width=camera.size[0],
            height=camera.size[1],
            distortion_model=camera.distortion_model,
            d=np.array(camera.distortion, float),
            k=camera.matrix.ravel(),
            r=np.eye(3).ravel(),
            p=np.column_stack([projection, np.zeros(3)]).ravel(),
        )

    def make_visible_info(self, header: Any, size: Size, camera: Camera | None) -> Any:
        """Return a CameraInfo, whose K is zero if the camera is uncalibrated, as a driver's is."""
        return self.make_camera_info(header, camera or Camera(size, np.zeros((3, 3))))

    def make_thermal_info(self, header: Any, alignment: Alignment) -> Any:
        """Return a CameraInfo whose P·R·K⁻¹ is the homography. K is the identity if it is unknown."""
        camera = alignment.cameras[0] or Camera(alignment.sizes[0], np.eye(3))
        return self.make_camera_info(header, camera, alignment.visible_from_thermal)

    def make_imu(self, sample: ImuSample) -> Any:
        unknown_fields = IMU_COVARIANCE_FIELDS if sample.is_frozen else ("orientation_covariance",)
        optional_fields = {field: np.array([-1.0] + [0.0] * 8) for field in unknown_fields}
        if sample.world_from_sensor is not None:
            variances = np.square([sample.tilt_std_rad, sample.tilt_std_rad, sample.heading_std_rad])
            if sample.axes_assumed:
                variances = np.full(3, UNKNOWN_ORIENTATION_VARIANCE)
            optional_fields = {
                "orientation": self._make_quaternion(sample.world_from_sensor),
                "orientation_covariance": np.diag(variances).ravel(),
            }
        return self.make_message(
            "sensor_msgs/Imu",
            header=self.make_header(sample.stamp_ns, sample.frame_id),
            angular_velocity=self._make_floats("geometry_msgs/Vector3", "xyz", sample.gyro),
            linear_acceleration=self._make_floats("geometry_msgs/Vector3", "xyz", sample.accel),
            **optional_fields,
        )

    def make_navigation_message(self, sample: GnssFix | HeightSample) -> Any:
        """Return a NavSatFix or a Range."""
        header = self.make_header(sample.stamp_ns)
        if isinstance(sample, HeightSample):
            height_m = float(sample.height_m)
            return self.make_message(
                "sensor_msgs/Range", header=header, max_range=MAX_RANGE_M, range=height_m
            )
        latitude_deg, longitude_deg = sample.point or (math.nan, math.nan)
        status = STATUS_FIX if sample.point else STATUS_NO_FIX
        stds_m = [sample.horizontal_std_m, sample.horizontal_std_m, sample.vertical_std_m]
        return self.make_message(
            "sensor_msgs/NavSatFix",
            header=header,
            status=self.make_message("sensor_msgs/NavSatStatus", status=status),
            latitude=latitude_deg,
            longitude=longitude_deg,
            altitude=float(sample.altitude_m),
            position_covariance=np.diag(np.square(stds_m)).ravel(),
            position_covariance_type=COVARIANCE_TYPE_DIAGONAL_KNOWN,
        )

    def make_json_string(self, value: object) -> Any:
        return self.make_message("std_msgs/String", data=json.dumps(value, separators=(",", ":")))

    def make_transform(
        self, header: Any, child_frame_id: str, rotation: np.ndarray, translation: Sequence[float]
    ) -> Any:
        """Return a TransformStamped from the child's frame to the header's; `translation` is in meters."""
        transform = self.make_message(
            "geometry_msgs/Transform",
            translation=self._make_floats("geometry_msgs/Vector3", "xyz", translation),
            rotation=self._make_quaternion(rotation),
        )
        return self.make_message(
            "geometry_msgs/TransformStamped",
            header=header,
            child_frame_id=child_frame_id,
            transform=transform,
        )

    def make_tf_message(self, stamp_ns: int, transforms: Iterable[StaticTransform]) -> Any:
        messages = [
            self.make_transform(
                self.make_header(stamp_ns, transform.parent_frame_id),
                transform.child_frame_id,
                transform.parent_from_child[:3, :3],
                transform.parent_from_child[:3, 3].tolist(),
            )
            for transform in transforms
        ]
        return self.make_message("tf2_msgs/TFMessage", transforms=messages)

    def make_diagnostics(
        self, header: Any, name: str, level: int, message: str, values: Mapping[str, object]
    ) -> Any:
        """Return a DiagnosticArray with one status. Values that are None are omitted."""
        key_values = [
            self.make_message("diagnostic_msgs/KeyValue", key=key, value=_format_value(value))
            for key, value in values.items()
            if value is not None
        ]
        status = self.make_message(
            "diagnostic_msgs/DiagnosticStatus",
            level=int(level),
            name=name,
            message=message,
            values=key_values,
        )
        return self.make_message("diagnostic_msgs/DiagnosticArray", header=header, status=[status])

    def make_fusion_status(self, header: Any, status: FusionStatus) -> Any:
        values = {
            "visible": status.visible.value,
            "thermal": status.thermal.value,
            "alignment": status.alignment.value,
            "alignment_error_px": status.alignment_error_px and round(status.alignment_error_px, 2),
            "thermal_age_s": status.thermal_age_s,
            "clock_gap_s": status.clock_gap_s,
            "network_failed": status.network_failed,
            "levelled": status.levelled,
            "late": status.late,
            "rendered": status.rendered,
            "imu": status.imu_fault.value if status.imu_fault else None,
            "trusted": status.alignment is AlignmentState.TRACKING,
        }
        if point := status.hottest_point:
            values |= {
                "hottest_c": round(point.temperature_c, 2),
                "hottest_x": round(point.x, 1),
                "hottest_y": round(point.y, 1),
            }
        faults = status.list_faults()
        message = ", ".join(fault.message for fault in faults) or "ok"
        return self.make_diagnostics(header, "fused", get_max_level(faults), message, values)

    def make_alignment_status(self, header: Any, alignment: Alignment) -> Any:
        width, height = alignment.sizes[1]
        offset_ns = alignment.time_offset_ns
        values = {
            "alignment": alignment.state.value,
            "visible_width": width,
            "visible_height": height,
            "error_px": alignment.error_px and round(alignment.error_px, 2),
            "motion_error_px": round(alignment.motion_error_px, 2),
            "thermal_time_offset_s": None if offset_ns is None else offset_ns / NANOSECONDS_PER_SECOND,
            "thermal_orientation": find_orientation(alignment.visible_from_thermal),
        }
        return self.make_diagnostics(
            header, "registration", Level.OK if alignment.trusted else Level.WARN, "", values
        )

    def make_detections(
        self, header: Any, detections: Sequence[Detection], positions: Mapping[str, RelativePosition]
    ) -> Any:
        messages = [
            self._make_detection(header, detection, positions.get(detection.id)) for detection in detections
        ]
        return self.make_message("vision_msgs/Detection2DArray", header=header, detections=messages)

    def make_detection_temperatures(self, header: Any, detections: Sequence[Detection]) -> Any:
        """Return degrees Celsius by track ID, for which Detection2D has no field."""
        values = {
            detection.id: round(detection.temperature_c, 2)
            for detection in detections
            if detection.temperature_c is not None
        }
        return self.make_diagnostics(header, "temperatures", Level.OK, "degrees Celsius by track ID", values)

    def make_markers(self, header: Any, detections: Sequence[Detection]) -> Any:
        """Return one ImageMarker that outlines every box."""
        endpoints = []
        for x0, y0, x1, y1 in (detection.box for detection in detections):
            endpoints += [(x0, y0), (x1, y0), (x1, y0), (x1, y1), (x1, y1), (x0, y1), (x0, y1), (x0, y0)]
        return self.make_message(
            "visualization_msgs/ImageMarker",
            header=header,
            ns="detections",
            type=MARKER_LINE_LIST,
            scale=2.0,
            outline_color=self._make_floats("std_msgs/ColorRGBA", "rgba", MARKER_RGBA),
            points=[self._make_floats("geometry_msgs/Point", "xy", point) for point in endpoints],
        )

    def _make_detection(self, header: Any, detection: Detection, relative: RelativePosition | None) -> Any:
        x0, y0, x1, y1 = map(float, detection.box)
        position = self.make_message("vision_msgs/Point2D", x=(x0 + x1) / 2, y=(y0 + y1) / 2)
        center = self.make_message("vision_msgs/Pose2D", position=position)
        box = self.make_message("vision_msgs/BoundingBox2D", center=center, size_x=x1 - x0, size_y=y1 - y0)
        hypothesis = self.make_message(
            "vision_msgs/ObjectHypothesis", class_id=detection.label, score=detection.score
        )
        result = self.make_message(
            "vision_msgs/ObjectHypothesisWithPose", hypothesis=hypothesis, pose=self._make_pose(relative)
        )
        return self.make_message(
            "vision_msgs/Detection2D", header=header, results=[result], bbox=box, id=detection.id
        )

    def _make_pose(self, relative: RelativePosition | None) -> Any:
        """Return a PoseWithCovariance. As in an Imu, a first variance of -1 means that it is unknown."""
        covariance = np.diag([-1, 0, 0, *[UNKNOWN_ORIENTATION_VARIANCE] * 3])
        if relative:
            covariance[:3, :3] = relative.covariance
        point = self._make_floats(
            "geometry_msgs/Point", "xyz", relative.position_m if relative else (0, 0, 0)
        )
        pose = self.make_message("geometry_msgs/Pose", position=point)
        return self.make_message("geometry_msgs/PoseWithCovariance", pose=pose, covariance=covariance.ravel())

    def _make_quaternion(self, rotation: np.ndarray) -> Any:
        # SciPy's Rotation.from_matrix takes ten times as long, and this runs for every IMU sample.
        vector = cv2.Rodrigues(np.asarray(rotation, float))[0].ravel()
        angle = math.hypot(*vector)
        scale = math.sin(angle / 2) / angle if angle else 0.5
        return self._make_floats("geometry_msgs/Quaternion", "xyzw", [*scale * vector, math.cos(angle / 2)])

    def _make_floats(self, type_name: str, field_names: str, values: Iterable[float]) -> Any:
        """Return a message whose fields, one for each letter of `field_names`, are floats."""
        fields = {name: float(value) for name, value in zip(field_names, values, strict=True)}
        return self.make_message(type_name, **fields)


def _format_value(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)

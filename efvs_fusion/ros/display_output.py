"""The pilot's display, `detections/image`, and the topics from which it is rendered."""

import time
from collections import deque
from collections.abc import Callable
from functools import partial

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, Imu

from efvs_fusion.conversions.readers import read_camera, read_fusion_status, read_imu, read_stamp
from efvs_fusion.detection.boxes import Detection
from efvs_fusion.detection.network_input import resize_image
from efvs_fusion.faults import Fault, Level
from efvs_fusion.fusion.leveling import make_level_mapping
from efvs_fusion.geometry.camera import Camera
from efvs_fusion.geometry.homography import PointMapping, get_image_size
from efvs_fusion.ros.base_node import StageNode
from efvs_fusion.ros.compat import message_builder
from efvs_fusion.ros.qos import IMU_QUEUE_DEPTH
from efvs_fusion.ros.status_synchronizer import FramesWithStatus, StatusSynchronizer
from efvs_fusion.sensors.imu_buffer import ImuBuffer
from efvs_fusion.sensors.types import Frame, ImuSample
from efvs_fusion.topics import COMPRESSED_DISPLAY_TOPIC, DISPLAY_TOPIC
from efvs_fusion.visualization.hud import HudRenderer, render_failure_screen

STATUS_QUEUE_DEPTH = 30
# The compressed display crosses a radio link. A full-quality 1920x1080 JPEG of a forest is 1 MB.
MAX_COMPRESSED_SIDE_PX = 1280
JPEG_QUALITY = 75

StampedDetections = tuple[int, list[Detection]]  # With their frame's stamp in nanoseconds.


class DisplayOutput:
    """Draws each fused frame with its status, the attitude and the latest detections."""

    def __init__(self, node: StageNode, process_unrendered_frame: Callable[[Frame], None]) -> None:
        """`process_unrendered_frame` gets each frame that `view`, `palette` and `level` have not changed."""
        self._process_unrendered_frame = process_unrendered_frame
        self._outputs = node.outputs
        self._hud = HudRenderer()
        self._status_synchronizer = StatusSynchronizer()
        self._attitudes = ImuBuffer()
        self._camera: Camera | None = None
        self.visible_camera: Camera | None = None  # With its distortion, unlike a leveled image.
        self._is_leveled = False
        self._new_detections: deque[StampedDetections] = deque(maxlen=1)
        self._is_detecting = False
        self._latest_faults: list[Fault] = []

        node.outputs.advertise(Image, DISPLAY_TOPIC, lazy=True)
        node.outputs.advertise(CompressedImage, COMPRESSED_DISPLAY_TOPIC, lazy=True)
        subscribe = node.inputs.subscribe
        subscribe(Imu, "calibration/attitude", self._on_attitude, IMU_QUEUE_DEPTH, polled=True)
        self._status_subscription = subscribe(
            DiagnosticArray, "fused/status", self._on_fused_status, STATUS_QUEUE_DEPTH, polled=True
        )
        subscribe(CameraInfo, "fused/camera_info", self._on_fused_camera_info, polled=True)
        subscribe(CameraInfo, "calibration/visible_info", self._on_visible_info, latched=True)

    def add_frame(self, frame: Frame, is_detecting: bool) -> None:
        """Publish the frame as soon as its status has arrived."""
        self._is_detecting = is_detecting
        self._render_frames(self._status_synchronizer.add_frame(frame))

    def add_detections(self, stamp_ns: int, detections: list[Detection]) -> None:
        """Replace the boxes, from the frame with this stamp on. Safe to call from another thread."""
        self._new_detections.append((stamp_ns, detections))

    def predict_attitude(self, stamp_ns: int) -> ImuSample | None:
        return self._attitudes.predict_attitude(stamp_ns)

    def get_display_mapping(self, stamp_ns: int) -> PointMapping | None:
        """Return the mapping from unrendered to displayed pixels at this stamp; None is the identity."""
        attitude = self._attitudes.predict_attitude(stamp_ns) if self._is_leveled else None
        if attitude is None or attitude.world_from_sensor is None or self.visible_camera is None:
            return None
        return make_level_mapping(self.visible_camera, attitude.world_from_sensor)

    def publish_failure_screen(self, last_frame: Frame | None) -> None:
        """Publish the cross, with the header of `last_frame`, or a zero stamp if there has been none."""
        self._status_synchronizer.discard_pending_frame()
        self._latest_faults = []
        self._status_subscription.poll()  # It continues without images if both cameras are frozen.
        if self._has_subscribers():
            causes = [fault for fault in self._latest_faults if fault.level is Level.ERROR]
            image = render_failure_screen(last_frame.size if last_frame else None, time.time_ns(), causes)
            self._publish_image(last_frame or Frame(0, image), image)

    def _has_subscribers(self) -> bool:
        return any(map(self._outputs.has_subscribers, (DISPLAY_TOPIC, COMPRESSED_DISPLAY_TOPIC)))

    def _on_attitude(self, message: Imu) -> None:
        self._attitudes.add_sample(read_imu(message))

    def _on_fused_status(self, message: DiagnosticArray) -> None:
        status = read_fusion_status(message)
        self._latest_faults = status.list_faults()
        self._is_leveled = bool(status.levelled)
        self._render_frames(self._status_synchronizer.add_status(read_stamp(message), status))

    def _on_fused_camera_info(self, message: CameraInfo) -> None:
        self._camera = read_camera(message)

    def _on_visible_info(self, message: CameraInfo) -> None:
        self.visible_camera = read_camera(message)

    def _render_frames(self, frames: FramesWithStatus) -> None:
        for frame, status in frames:
            if not (status and status.rendered):
                self._process_unrendered_frame(frame)
        if not self._has_subscribers():
            return
        for frame, status in frames:
            detections = self._pop_detections(frame.stamp_ns)
            attitude = self._attitudes.predict_attitude(frame.stamp_ns)
            image = self._hud.render_frame(
                frame, status, self._camera, attitude, detections, self._is_detecting, time.time_ns()
            )
            self._publish_image(frame, image)

    def _pop_detections(self, stamp_ns: int) -> StampedDetections | None:
        """Return the new detections, unless they belong to a frame after `stamp_ns`."""
        if not self._new_detections:
            return None
        detection_stamp_ns, _ = self._new_detections[0]
        return self._new_detections.popleft() if detection_stamp_ns <= stamp_ns else None

    def _publish_image(self, frame: Frame, image: np.ndarray) -> None:
        header = message_builder.make_header(frame.stamp_ns, frame.frame_id)
        self._outputs.publish_messages(
            {
                DISPLAY_TOPIC: partial(message_builder.make_bgr_image, header, image),
                COMPRESSED_DISPLAY_TOPIC: lambda: message_builder.make_compressed_image(
                    header, _limit_size(image), quality=JPEG_QUALITY
                ),
            }
        )


def _limit_size(image: np.ndarray) -> np.ndarray:
    width, height = get_image_size(image)
    scale = MAX_COMPRESSED_SIDE_PX / max(width, height)
    return resize_image(image, (round(scale * width), round(scale * height))) if scale < 1 else image

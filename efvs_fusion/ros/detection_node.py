"""The detection node: detects objects in the fused image, locates them, and renders the pilot's display."""

import time
from functools import partial

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.context import Context
from rclpy.lifecycle import LifecycleState, TransitionCallbackReturn
from sensor_msgs.msg import Image
from std_msgs.msg import String
from visualization_msgs.msg import ImageMarker

from efvs_fusion.config import DetectionConfig
from efvs_fusion.conversions.readers import read_frame, read_stamp
from efvs_fusion.conversions.stage_outputs import list_detection_outputs
from efvs_fusion.detection.boxes import Detection, attach_temperatures, transform_detections
from efvs_fusion.detection.detector import Detector
from efvs_fusion.faults import Fault
from efvs_fusion.geolocation.camera_pose import CameraPose, NoPositionReason, find_camera_pose
from efvs_fusion.geolocation.object_map import ObjectMap, ObjectMapUpdate
from efvs_fusion.geometry.homography import PointMapping
from efvs_fusion.ros.adaptive_subscription import ImageMessage
from efvs_fusion.ros.base_node import StageNode
from efvs_fusion.ros.compat import Detection2DArray, message_builder
from efvs_fusion.ros.detector_loader import DetectorLoader
from efvs_fusion.ros.diagnostics import DiagnosticValues
from efvs_fusion.ros.display_output import DisplayOutput
from efvs_fusion.ros.navigation_input import subscribe_navigation
from efvs_fusion.ros.overload import DISPLAY_INPUT_LIMIT, MAX_BACKGROUND_DROP_FRACTION, DropLimit
from efvs_fusion.ros.temperature_input import TemperatureInput
from efvs_fusion.ros.thermal_synchronizer import ThermalSynchronizer
from efvs_fusion.sensors.encodings import decode_image_message
from efvs_fusion.sensors.rate_limiter import RateLimiter
from efvs_fusion.sensors.stream_monitor import StampRepairer
from efvs_fusion.sensors.types import Frame
from efvs_fusion.visualization.hud import IMAGE_TIMEOUT_S

MAX_OBJECT_COUNT = 500  # Each holds a thumbnail, and a node may run for days.


class DetectionNode(StageNode[DetectionConfig]):
    input_drop_limit = DISPLAY_INPUT_LIMIT
    job_drop_limit = DropLimit(
        MAX_BACKGROUND_DROP_FRACTION, "the detector runs at less than a third of detection_hz"
    )

    def __init__(self, context: Context | None = None) -> None:
        super().__init__("detection", DetectionConfig, context)

    def configure_stage(self) -> None:
        self._rate_limiter = RateLimiter(self.config.detection_hz)
        self._stamp_repairer = StampRepairer("visible")
        self._last_frame: Frame | None = None
        self._last_frame_time_s = time.monotonic()
        self._last_detected_frame: Frame | None = None  # None once its detections have been cleared.
        self._has_inference_failed = False
        self._object_map = ObjectMap(MAX_OBJECT_COUNT)
        self._published_thumbnail_urls: dict[str, str] | None = None
        self._no_position_reason: NoPositionReason | None = None

        self.outputs.advertise(Detection2DArray, "detections")
        self.outputs.advertise(ImageMarker, "detections/markers")
        self.outputs.advertise(DiagnosticArray, "detections/temperatures")
        self.outputs.advertise_latched(String, "detections/geojson")
        self.outputs.advertise_latched(String, "detections/thumbnails")
        self._navigation = subscribe_navigation(self)
        self._temperatures = TemperatureInput(self.inputs)
        self._synchronizer = ThermalSynchronizer(self._schedule_detection)
        self._display = DisplayOutput(self, self._synchronizer.add_frame)
        if self.config.model:
            self.inputs.subscribe(Image, "fused/thermal_image", self._on_thermal_image)
        self.inputs.subscribe(Image, "fused/unrendered_image", self._on_unrendered_image)
        self.inputs.subscribe_images("fused/image", self._on_fused_image)
        self._detector_loader = DetectorLoader(self.config, self.create_worker("detector_loader"))

    def apply_config(self, config: DetectionConfig) -> None:
        self._detector_loader.apply_config(config)

    def handle_timeouts(self) -> None:
        """Replace the outputs if `fused/image` has stopped, as a viewer would keep showing the last ones."""
        if self._has_input_timed_out():
            self._display.publish_failure_screen(self._last_frame)
            if self._last_detected_frame:
                self.submit_job(self._clear_detections)  # On the worker, to follow a running detection.

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.submit_job(self._clear_detections)
        return super().on_deactivate(state)

    def list_stage_faults(self) -> list[Fault]:
        stamp_faults = [] if self._has_input_timed_out() else self._stamp_repairer.list_faults()
        return self._detector_loader.list_faults() + stamp_faults

    def get_diagnostic_values(self) -> DiagnosticValues:
        values = self._detector_loader.get_diagnostic_values()
        if self._last_frame and not self._has_input_timed_out():
            values |= self._navigation.predict_state(self._last_frame.stamp_ns).describe_sensors()
        if self._last_detected_frame:
            values["geolocation"] = self._no_position_reason.value if self._no_position_reason else "ok"
        return values

    def _has_input_timed_out(self) -> bool:
        return time.monotonic() - self._last_frame_time_s > IMAGE_TIMEOUT_S

    def _on_fused_image(self, message: ImageMessage) -> None:
        frame = self._stamp_repairer.repair_stamp(read_frame(message, "visible"), self.get_time_ns())
        self._last_frame = frame
        self._last_frame_time_s = time.monotonic()
        is_detecting = self._detector_loader.detector is not None and not self._has_inference_failed
        self._display.add_frame(frame, is_detecting)

    def _on_unrendered_image(self, message: Image) -> None:
        self._synchronizer.add_frame(read_frame(message, "visible"))

    def _on_thermal_image(self, message: Image) -> None:
        self._synchronizer.add_thermal(Frame(read_stamp(message), decode_image_message(message)))

    def _schedule_detection(self, frame: Frame, aligned_thermal: np.ndarray | None) -> None:
        detector = self._detector_loader.detector
        if detector and self._rate_limiter.try_acquire(frame.stamp_ns):
            display_mapping = self._display.get_display_mapping(frame.stamp_ns)
            pose = find_camera_pose(
                frame,
                self._display.visible_camera,
                self._display.predict_attitude(frame.stamp_ns),
                self._navigation.predict_state(frame.stamp_ns),
                self.config.get_ground_altitude_m(),
            )
            self.submit_job(self._detect_objects, detector, frame, aligned_thermal, display_mapping, pose)

    def _detect_objects(
        self,
        detector: Detector,
        frame: Frame,
        aligned_thermal: np.ndarray | None,
        display_mapping: PointMapping | None,
        pose: CameraPose | NoPositionReason,
    ) -> None:
        try:
            detections = detector.detect_objects(frame, aligned_thermal)
        except Exception:
            self._has_inference_failed = True
            self._clear_detections()
            raise
        self._has_inference_failed = False
        self._last_detected_frame = frame
        detections = attach_temperatures(
            detections, self._temperatures.find_temperatures(frame.stamp_ns), frame.size
        )
        objects = self._object_map.add_detections(frame, detections, pose)
        self._no_position_reason = objects.no_position_reason
        if objects.thumbnail_urls != self._published_thumbnail_urls:
            self._published_thumbnail_urls = objects.thumbnail_urls
            make_thumbnails = partial(message_builder.make_json_string, objects.thumbnail_urls)
            self.outputs.publish_message("detections/thumbnails", make_thumbnails)
        self._publish_detections(
            frame, detections, transform_detections(detections, display_mapping), objects
        )

    def _clear_detections(self) -> None:
        if frame := self._last_detected_frame:
            self._last_detected_frame = None
            self._publish_detections(frame, [], [])

    def _publish_detections(
        self,
        frame: Frame,
        detections: list[Detection],
        displayed: list[Detection],
        objects: ObjectMapUpdate | None = None,
    ) -> None:
        self._display.add_detections(frame.stamp_ns, displayed)
        messages = list_detection_outputs(
            message_builder, frame.stamp_ns, frame.frame_id, detections, displayed, objects
        )
        self.outputs.publish_messages(messages)

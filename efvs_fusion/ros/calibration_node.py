"""The calibration node: publishes the rig's intrinsics, extrinsics and time offset, and the attitude."""

import os
import time
from collections import deque
from dataclasses import replace
from functools import partial
from pathlib import Path

from geometry_msgs.msg import TransformStamped
from rclpy.context import Context
from sensor_msgs.msg import CameraInfo, Imu
from std_msgs.msg import Float64
from std_srvs.srv import Trigger

from efvs_fusion.calibration.calibrator import Calibrator
from efvs_fusion.calibration.tf_output import make_camera_transform
from efvs_fusion.config import CalibrationConfig
from efvs_fusion.conversions.readers import read_camera, read_static_transforms
from efvs_fusion.conversions.stage_outputs import OutputMessages
from efvs_fusion.errors import InputError
from efvs_fusion.faults import Fault, FaultCode, Level
from efvs_fusion.ros.base_node import StageNode
from efvs_fusion.ros.compat import HAS_TF_MESSAGES, TFMessage, message_builder
from efvs_fusion.ros.diagnostics import DiagnosticValues
from efvs_fusion.ros.imu_input import subscribe_imu
from efvs_fusion.sensors.frontend import SensorFrontend
from efvs_fusion.sensors.rate_limiter import FrameDecimator
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame, ImuSample, Reading
from efvs_fusion.topics import (
    CAMERA_NAMES,
    INPUT_TOPICS,
    TF_STATIC_SENSOR,
    TF_STATIC_TOPIC,
    is_rectified_topic,
)

ATTITUDE_QUEUE_DEPTH = 50
TF_QUEUE_DEPTH = 100  # As in tf2: each publisher's latched message arrives at once.
DEFAULT_IMU_FRAME_ID = "imu"


class CalibrationNode(StageNode[CalibrationConfig]):
    def __init__(self, context: Context | None = None) -> None:
        super().__init__("calibration", CalibrationConfig, context)

    def configure_stage(self) -> None:
        self._calibrator = Calibrator(self.config)
        self._frontend = SensorFrontend(self._calibrator)
        self._imu_frame_id: str | None = None  # None until the first IMU message.
        self._tf_faults: list[Fault] = []
        self._own_tf_messages: deque[TFMessage] = deque(maxlen=TF_QUEUE_DEPTH)  # They are received too.
        self._published_state: object = None

        self.outputs.advertise_latched(TransformStamped, "calibration/camera_imu")
        if self.config.publish_tf:
            self.outputs.advertise_latched(TFMessage, TF_STATIC_TOPIC)
        self.outputs.advertise_latched(CameraInfo, "calibration/thermal_info")
        self.outputs.advertise_latched(CameraInfo, "calibration/visible_info")
        self.outputs.advertise_latched(Float64, "calibration/thermal_time_offset")
        self.outputs.advertise(Imu, "calibration/attitude", ATTITUDE_QUEUE_DEPTH)

        for camera in CAMERA_NAMES:
            images = self.inputs.subscribe_frames(
                camera, partial(self._on_frame, camera), FrameDecimator().select_frame
            )
            sensor = f"{camera}_info"
            on_camera_info = partial(self._on_camera_info, sensor, is_rectified_topic(images.topic))
            self.inputs.subscribe(CameraInfo, INPUT_TOPICS[sensor], on_camera_info, polled=True)
        self._imu_subscription = subscribe_imu(self.inputs, self._on_imu_sample)
        if HAS_TF_MESSAGES:
            self.inputs.subscribe(
                TFMessage, TF_STATIC_TOPIC, self._on_tf_static, TF_QUEUE_DEPTH, latched=True
            )
        self.create_stage_service(Trigger, "calibration/save_rig", self._on_save_rig)

    def list_stage_faults(self) -> list[Fault]:
        faults = self._calibrator.list_faults() + self._frontend.list_faults() + self._tf_faults
        if self.is_dropping_frames:  # Images that this node takes late resemble IMU stamps that are ahead.
            faults = [fault for fault in faults if fault.code is not FaultCode.CLOCK_GAP]
        # The IMU is optional, so its timeout is a fault only if it has a publisher.
        timeout_reason = self._imu_subscription.timeout_reason
        if timeout_reason and self.count_publishers(self._imu_subscription.topic):
            faults.append(Fault(Level.WARN, FaultCode.INPUT_TIMEOUT, timeout_reason))
        return faults

    def get_diagnostic_values(self) -> DiagnosticValues:
        return {
            "imu": self._imu_subscription.timeout_reason or "ok",
            "calibration": self._calibrator.status_message,
        }

    def _on_camera_info(self, sensor: str, rectified: bool, message: CameraInfo) -> None:
        self._frontend.add_reading(Reading(self.get_time_ns(), sensor, read_camera(message, rectified)))

    def _on_frame(self, camera: str, frame: Frame) -> None:
        self._frontend.add_reading(Reading(self.get_time_ns(), camera, frame))
        if camera == "visible" and self._imu_subscription.received_count:
            repaired_stamp_ns = self._frontend.latest_frames[camera].stamp_ns
            if self._calibrator.try_schedule_solve(repaired_stamp_ns):
                self.submit_job(self._calibrator.solve_calibration)
        self._publish_calibration_if_changed()

    def _on_imu_sample(self, sample: ImuSample) -> None:
        self._imu_frame_id = sample.frame_id
        self._frontend.add_reading(Reading(self.get_time_ns(), "imu", sample))
        if attitude := self._frontend.latest_attitude:
            visible = self._frontend.latest_frames.get("visible")
            attitude = replace(attitude, frame_id=visible.frame_id if visible else "")
            self.outputs.publish_message("calibration/attitude", partial(message_builder.make_imu, attitude))

    def _on_tf_static(self, message: TFMessage) -> None:
        if message not in self._own_tf_messages:
            transforms = read_static_transforms(message)
            self._frontend.add_reading(Reading(self.get_time_ns(), TF_STATIC_SENSOR, transforms))
            self._published_state = None

    def _on_save_rig(self, request: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        path = Path(self.config.save_to or _make_default_rig_path()).expanduser()
        try:
            self._calibrator.save_rig(path)
        except InputError as error:
            return Trigger.Response(success=False, message=str(error))
        return Trigger.Response(success=True, message=str(path))

    def _publish_calibration_if_changed(self) -> None:
        cameras = {
            name: (frame.size, self._calibrator.get_camera(name, frame.size))
            for name, frame in self._frontend.latest_frames.items()
        }
        state = cameras, self._calibrator.rig, self._imu_frame_id
        if state != self._published_state:
            self._published_state = state
            self.outputs.publish_messages(self._list_calibration_outputs())

    def _list_calibration_outputs(self) -> OutputMessages:
        """Return the latched messages that the sensors received so far determine."""
        time_offset_s = self._calibrator.thermal_time_offset_ns / NANOSECONDS_PER_SECOND
        messages: OutputMessages = {"calibration/thermal_time_offset": partial(Float64, data=time_offset_s)}
        visible = self._frontend.latest_frames.get("visible")
        if visible is None:
            return messages

        header = message_builder.make_header(visible.stamp_ns, visible.frame_id)
        camera = self._calibrator.get_camera("visible", visible.size)
        messages["calibration/visible_info"] = partial(
            message_builder.make_visible_info, header, visible.size, camera
        )
        if thermal := self._frontend.latest_frames.get("thermal"):
            prior = self._calibrator.compute_prior_alignment(thermal.size, visible.size)
            messages["calibration/thermal_info"] = partial(message_builder.make_thermal_info, header, prior)
        if self._imu_frame_id is not None:
            messages["calibration/camera_imu"] = partial(
                message_builder.make_transform,
                header,
                self._imu_frame_id or DEFAULT_IMU_FRAME_ID,
                self._calibrator.camera_from_imu,
                self._calibrator.rig.translation_camera_imu,
            )
            if self.config.publish_tf and HAS_TF_MESSAGES:
                messages |= self._list_tf_outputs(self._imu_frame_id, visible)
        return messages

    def _list_tf_outputs(self, imu_frame_id: str, visible: Frame) -> OutputMessages:
        robot_tree = self._calibrator.tf_extrinsics.tree
        try:
            transform = make_camera_transform(
                self._calibrator.rig, robot_tree, imu_frame_id, visible.frame_id
            )
        except InputError as error:
            self._tf_faults = [Fault(Level.WARN, FaultCode.TF_NOT_PUBLISHED, f"publish_tf: {error}")]
            return {}
        self._tf_faults = []
        message = message_builder.make_tf_message(visible.stamp_ns, [transform])
        self._own_tf_messages.append(message)
        return {TF_STATIC_TOPIC: lambda: message}


def _make_default_rig_path() -> str:
    ros_home = os.environ.get("ROS_HOME") or "~/.ros"
    return f"{ros_home}/efvs_rig_{time.strftime('%Y%m%d_%H%M%S')}.yaml"

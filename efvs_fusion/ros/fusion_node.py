"""The fusion node: publishes a fused image and its status for each visible frame."""

import time
from dataclasses import replace
from functools import partial

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.context import Context
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from efvs_fusion.config import FusionConfig
from efvs_fusion.conversions.stage_outputs import list_fusion_outputs
from efvs_fusion.faults import Fault, FaultCode, Level
from efvs_fusion.fusion.fuser import Fuser
from efvs_fusion.fusion.status import FusionStatus, assess_pair
from efvs_fusion.geometry.alignment import Alignment, select_alignment
from efvs_fusion.geometry.homography import Size
from efvs_fusion.ros.adaptive_subscription import INPUT_TIMEOUT_S
from efvs_fusion.ros.base_node import StageNode
from efvs_fusion.ros.camera_pair_input import CameraPairInput
from efvs_fusion.ros.compat import message_builder
from efvs_fusion.ros.diagnostics import DiagnosticValues
from efvs_fusion.ros.model_switcher import ModelSwitcher
from efvs_fusion.ros.overload import DISPLAY_INPUT_LIMIT, MAX_FRAME_DROP_FRACTION, DropLimit
from efvs_fusion.ros.registration_input import RegistrationInput
from efvs_fusion.sensors.synchronizer import FramePair, FrameSynchronizer
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND

MAX_LATENCY_S = 0.5  # From arrival to publication. A slower frame's status has `late` set.


class FusionNode(StageNode[FusionConfig]):
    input_drop_limit = DISPLAY_INPUT_LIMIT
    job_drop_limit = DropLimit(
        MAX_FRAME_DROP_FRACTION,
        "frames arrive faster than they are fused; reduce their size, or change method",
    )

    def __init__(self, context: Context | None = None) -> None:
        super().__init__("fusion", FusionConfig, context, low_priority=False)

    def configure_stage(self) -> None:
        self._fuser = Fuser(self.config, live=True)
        self._model_switcher = ModelSwitcher(self._fuser, self.create_worker("model_loader"))
        self._thermal_worker = self.create_worker("thermal_image", low_priority=False)
        self._sizes: tuple[Size, Size] | None = None  # Thermal and visible, of the last complete pair.
        self._latest_status: FusionStatus | None = None
        self._last_pair_time_s = 0.0

        self.outputs.advertise(DiagnosticArray, "fused/status")
        self.outputs.advertise(CameraInfo, "fused/camera_info", lazy=True)
        self.outputs.advertise(Image, "fused/image", lazy=True)
        self.outputs.advertise(Image, "fused/unrendered_image", lazy=True)
        self.outputs.advertise(Image, "fused/thermal_image", lazy=True)
        self.outputs.advertise(Image, "fused/temperature", lazy=True)
        self.outputs.advertise(CompressedImage, "fused/image/compressed", lazy=True)
        self._registration = RegistrationInput(self.inputs)
        self._cameras = CameraPairInput(self, FrameSynchronizer(self._fuser.max_age_ns), self._process_pair)

    def apply_config(self, config: FusionConfig) -> None:
        self._fuser.config = config
        self._model_switcher.request_model(config)

    def handle_timeouts(self) -> None:
        if time.monotonic() - self._last_pair_time_s > INPUT_TIMEOUT_S:
            self._latest_status = None

    def list_stage_faults(self) -> list[Fault]:
        status = self._latest_status
        faults = status.list_faults() if status else [Fault.from_code(Level.WARN, FaultCode.NO_IMAGE)]
        faults += self._cameras.list_faults()
        if status:  # An inference's failure is stale once a frame needs none.
            faults += [
                fault
                for fault in self._fuser.list_faults()
                if status.network_failed or fault.code is not FaultCode.INFERENCE_FAILED
            ]
        faults += self._model_switcher.list_faults()
        # A lost camera is an error of the image, on `fused/status`. The node itself is only degraded.
        return [replace(fault, level=Level.WARN) for fault in faults]

    def get_diagnostic_values(self) -> DiagnosticValues:
        return {
            "method": self._fuser.model.name,
            "pending_method": self._model_switcher.pending_method,
            "compiling": self._fuser.model.engine.is_compiling,
        }

    def _process_pair(self, pair: FramePair) -> None:
        self._last_pair_time_s = time.monotonic()
        if pair.thermal and pair.visible:
            self._sizes = pair.thermal.size, pair.visible.size
            self._registration.set_visible_size(pair.visible.size)
        alignment = None
        if self._sizes:
            alignment = select_alignment(self._sizes, self._registration.alignment, self._cameras.prior)
        frontend = self._cameras.frontend
        if registered := self._registration.alignment:
            frontend.measured_time_offset_ns = registered.time_offset_ns
        arrival_time_s = self._last_pair_time_s - frontend.visible_delay_ns / NANOSECONDS_PER_SECOND
        self.submit_job(self._fuse_pair, pair, alignment, arrival_time_s)

    def _fuse_pair(self, pair: FramePair, alignment: Alignment | None, arrival_time_s: float) -> None:
        fused = self._fuser.fuse_pair(pair, alignment)
        if fused is None:
            self._publish_status_without_image(pair, alignment)
            return
        is_late = fused.status.late or time.monotonic() - arrival_time_s > MAX_LATENCY_S
        status = self._latest_status = replace(fused.status, late=is_late)
        messages = list_fusion_outputs(message_builder, replace(fused, status=status))
        make_thermal_image = messages.pop("fused/thermal_image", None)
        self.outputs.publish_messages(messages)
        if make_thermal_image:  # The detector needs few of these, so the next frame must not wait for one.
            self._thermal_worker.submit(
                self.outputs.publish_message, "fused/thermal_image", make_thermal_image
            )

    def _publish_status_without_image(self, pair: FramePair, alignment: Alignment | None) -> None:
        """Report why neither camera is usable, or subscribers would keep the last image's status."""
        status = self._latest_status = assess_pair(pair, alignment, self._fuser.max_age_ns)
        if frame := pair.visible or pair.thermal:
            header = message_builder.make_header(frame.stamp_ns, frame.frame_id)
            make_status = partial(message_builder.make_fusion_status, header, status)
            self.outputs.publish_message("fused/status", make_status)

"""The registration node: estimates and publishes the alignment of the thermal camera with the visible one."""

import time
from functools import partial

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.context import Context
from sensor_msgs.msg import CameraInfo, Image

from efvs_fusion.config import RegistrationConfig
from efvs_fusion.conversions.stage_outputs import list_registration_outputs
from efvs_fusion.faults import Fault, FaultCode, Level
from efvs_fusion.fusion.status import ALIGNMENT_TIMEOUT_NS
from efvs_fusion.fusion.warping import warp_thermal
from efvs_fusion.geometry.alignment import Alignment, select_alignment
from efvs_fusion.registration.estimator import AlignmentEstimator
from efvs_fusion.ros.base_node import StageNode
from efvs_fusion.ros.camera_pair_input import CameraPairInput
from efvs_fusion.ros.compat import create_pair_synchronizer, message_builder
from efvs_fusion.ros.diagnostics import DiagnosticValues
from efvs_fusion.ros.overload import MAX_BACKGROUND_DROP_FRACTION, DropLimit
from efvs_fusion.sensors.agc import ThermalAgc
from efvs_fusion.sensors.image_motion import RigMotion
from efvs_fusion.sensors.rate_limiter import MAX_DECIMATED_RATE_HZ, FrameDecimator
from efvs_fusion.sensors.synchronizer import FramePair
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame
from efvs_fusion.topics import CAMERA_NAMES
from efvs_fusion.utils.process import trim_heap

MAX_THERMAL_AGE_NS = NANOSECONDS_PER_SECOND // 6


class RegistrationNode(StageNode[RegistrationConfig]):
    job_drop_limit = DropLimit(
        MAX_BACKGROUND_DROP_FRACTION, "the alignment is updated at less than a third of registration_hz"
    )

    def __init__(self, context: Context | None = None) -> None:
        super().__init__("registration", RegistrationConfig, context)

    def configure_stage(self) -> None:
        self._estimator = AlignmentEstimator(self.config, live=True)
        self._agc = ThermalAgc()
        self._decimator = FrameDecimator()
        self._published_alignment: Alignment | None = None
        self._frame_id = ""
        self._last_usable_pair_time_ns = time.monotonic_ns()

        self.outputs.advertise_latched(Image, "registration/displacement")
        self.outputs.advertise_latched(CameraInfo, "registration/thermal_info")
        self.outputs.advertise_latched(DiagnosticArray, "registration/status")
        self.outputs.advertise(Image, "registration/image", depth=2, lazy=True)
        synchronizer = create_pair_synchronizer(MAX_THERMAL_AGE_NS)
        self._cameras = CameraPairInput(
            self,
            synchronizer,
            self._process_pair,
            self._estimator.measures_time_offset,
            self._is_frame_needed,
        )

    def apply_config(self, config: RegistrationConfig) -> None:
        self._estimator.config = config

    def handle_timeouts(self) -> None:
        frames = self._cameras.frontend.latest_frames
        if self._has_input_timed_out() and len(frames) == len(CAMERA_NAMES):
            prior = select_alignment(
                (frames["thermal"].size, frames["visible"].size), prior=self._cameras.prior
            )
            # On the worker, so that it follows a running update.
            self.submit_job(self._hold_alignment, self._cameras.frontend.get_rig_motion(), prior)

    def list_stage_faults(self) -> list[Fault]:
        alignment = self._published_alignment
        if self._has_input_timed_out():
            message = "no usable image pair confirms the alignment"
        elif alignment is None or not alignment.trusted:
            message = "the latest images do not confirm the alignment"
        else:
            return self._cameras.list_faults()
        return [Fault(Level.WARN, FaultCode.ALIGNMENT_UNCONFIRMED, message), *self._cameras.list_faults()]

    def get_diagnostic_values(self) -> DiagnosticValues:
        alignment = self._published_alignment
        return {
            "alignment": alignment.state.value if alignment else None,
            "compiling": self._estimator.is_compiling,
        }

    def _has_input_timed_out(self) -> bool:
        return time.monotonic_ns() - self._last_usable_pair_time_ns > ALIGNMENT_TIMEOUT_NS

    def _is_frame_needed(self, stamp_ns: int) -> bool:
        needs_every_frame = (
            self.config.registration_hz > MAX_DECIMATED_RATE_HZ / 2
            or self.outputs.has_subscribers("registration/image")
        )
        return self._decimator.select_frame(stamp_ns) or needs_every_frame

    def _process_pair(self, pair: FramePair) -> None:
        if not (pair.thermal and pair.visible):
            return
        sizes = pair.thermal.size, pair.visible.size
        prior = select_alignment(sizes, prior=self._cameras.prior)
        self._frame_id = pair.visible.frame_id
        if pair.has_new_images:
            self._last_usable_pair_time_ns = time.monotonic_ns()
            if self._estimator.try_schedule_update(pair):
                self.submit_job(self._update_alignment, pair, self._cameras.frontend.get_rig_motion(), prior)

        if self.outputs.has_subscribers("registration/image"):
            alignment = select_alignment(sizes, self._estimator.alignment, prior)
            alignment = alignment.compensate_motion(pair.motion, pair.visible.stamp_ns)
            self._publish_warped_thermal(pair.thermal, pair.visible, alignment)

    def _update_alignment(self, pair: FramePair, motion: RigMotion, prior: Alignment) -> None:
        was_trusted = self._published_alignment and self._published_alignment.trusted
        alignment = self._estimator.update_alignment(pair, prior)
        self._publish_alignment(alignment)
        if alignment.trusted and not was_trusted:
            trim_heap()  # The search has left tens of megabytes free.
        self._update_time_offset(motion, prior)

    def _hold_alignment(self, motion: RigMotion, prior: Alignment) -> None:
        alignment = self._published_alignment
        if alignment and alignment.trusted:
            self._publish_alignment(alignment.mark_unconfirmed())
        self._update_time_offset(motion, prior)  # A large offset may be why no pair forms.

    def _update_time_offset(self, motion: RigMotion, prior: Alignment) -> None:
        if alignment := self._estimator.update_time_offset(motion, prior):
            self._publish_alignment(alignment)

    def _publish_alignment(self, alignment: Alignment) -> None:
        self._published_alignment = alignment
        self._cameras.frontend.measured_time_offset_ns = alignment.time_offset_ns
        messages = list_registration_outputs(message_builder, alignment.stamp_ns, self._frame_id, alignment)
        self.outputs.publish_messages(messages)

    def _publish_warped_thermal(self, thermal: Frame, visible: Frame, alignment: Alignment) -> None:
        image = warp_thermal(self._agc.process_frame(thermal), alignment)
        header = message_builder.make_header(visible.stamp_ns, visible.frame_id)
        self.outputs.publish_message("registration/image", partial(message_builder.make_image, header, image))

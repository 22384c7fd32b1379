"""What a fused frame shows: the state of each camera and of the alignment."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from efvs_fusion.faults import Fault, FaultCode, Level, get_max_level
from efvs_fusion.geometry.alignment import Alignment, AlignmentState, select_alignment
from efvs_fusion.sensors.synchronizer import FramePair
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame, ImuFault
from efvs_fusion.sensors.types import StreamState as StreamState

# A tracking alignment that registration has not confirmed for this long is reported as held.
ALIGNMENT_TIMEOUT_NS = 2 * NANOSECONDS_PER_SECOND


_ALIGNMENT_FAULT_CODES = {
    AlignmentState.ASSUMED: FaultCode.ALIGNMENT_UNCONFIRMED,
    AlignmentState.HELD: FaultCode.ALIGNMENT_HELD,
}
_IMU_FAULT_CODES = {ImuFault.FROZEN: FaultCode.IMU_FROZEN, ImuFault.CLOCK_GAP: FaultCode.IMU_CLOCK_GAP}
_STREAM_FAULTS = {
    ("visible", StreamState.LOST): (Level.ERROR, FaultCode.VISIBLE_LOST),
    ("visible", StreamState.FROZEN): (Level.ERROR, FaultCode.VISIBLE_FROZEN),
    # Night and dense fog look the same as these two, and are normal operation.
    ("visible", StreamState.BLANK): (Level.WARN, FaultCode.VISIBLE_BLANK),
    ("visible", StreamState.SATURATED): (Level.WARN, FaultCode.VISIBLE_SATURATED),
    ("thermal", StreamState.LOST): (Level.ERROR, FaultCode.THERMAL_LOST),
    ("thermal", StreamState.FROZEN): (Level.ERROR, FaultCode.THERMAL_FROZEN),
    ("thermal", StreamState.BLANK): (Level.ERROR, FaultCode.THERMAL_BLANK),
    ("thermal", StreamState.SATURATED): (Level.ERROR, FaultCode.THERMAL_SATURATED),
}


class HottestPoint(NamedTuple):
    temperature_c: float
    x: float  # In the pixels of the rendered image.
    y: float


@dataclass(frozen=True)
class FusionStatus:
    visible: StreamState
    thermal: StreamState
    alignment: AlignmentState = AlignmentState.ASSUMED
    thermal_age_s: float | None = None  # The visible stamp minus the nearest thermal stamp.
    clock_gap_s: float | None = None  # Set if the thermal stamps are on another clock.
    network_failed: bool = False  # The image is the mean of the two cameras'.
    levelled: bool | None = None  # False if `level` is set but the attitude or intrinsics are unknown.
    hottest_point: HottestPoint | None = None  # None unless the thermal camera is calibrated.
    rendered: bool = False  # `view`, `palette` or `level` has changed the image.
    late: bool = False  # The latency is too high for the image to show the present.
    imu_fault: ImuFault | None = None
    alignment_error_px: float | None = None  # An estimate for this frame, if images have measured it.

    def apply_view(self, view: str) -> "FusionStatus":
        """Return the status with the camera that `view` excludes hidden, provided that both are live."""
        if view not in ("visible", "thermal") or not (self.visible.is_usable and self.thermal.is_usable):
            return self
        if view == "visible":
            return replace(self, thermal=StreamState.HIDDEN)
        return replace(self, visible=StreamState.HIDDEN)

    def list_faults(self) -> list[Fault]:
        """Return the errors, then the warnings."""
        warning_codes = []
        if self.thermal is StreamState.HIDDEN:
            warning_codes.append(FaultCode.VISIBLE_ONLY)
        elif self._has_alignment_fault():
            warning_codes.append(_ALIGNMENT_FAULT_CODES[self.alignment])
        if self.network_failed:
            warning_codes.append(FaultCode.PLAIN_BLEND)
        if self.levelled is False:
            warning_codes.append(FaultCode.NOT_LEVELLED)
        if self.late:
            warning_codes.append(FaultCode.IMAGE_LATE)
        if self.imu_fault:
            warning_codes.append(_IMU_FAULT_CODES[self.imu_fault])

        faults = self._list_stream_faults() + [Fault.from_code(Level.WARN, code) for code in warning_codes]
        if self.clock_gap_s:
            faults.append(Fault(Level.WARN, FaultCode.CLOCK_GAP, f"clock gap {self.clock_gap_s:+} s"))
        return faults

    def _list_stream_faults(self) -> list[Fault]:
        streams = ("visible", self.visible), ("thermal", self.thermal)
        faults = [Fault.from_code(*_STREAM_FAULTS[stream]) for stream in streams if stream in _STREAM_FAULTS]
        return sorted(faults, key=lambda fault: -fault.level)

    def _has_alignment_fault(self) -> bool:
        """A camera's fault replaces the warning that it causes. An unconfirmed blend always needs one."""
        stream_faults = self._list_stream_faults()
        if self.alignment is AlignmentState.HELD:
            return not stream_faults
        return self.alignment is AlignmentState.ASSUMED and get_max_level(stream_faults) < Level.ERROR


def assess_pair(pair: FramePair, alignment: Alignment | None, max_age_ns: int) -> FusionStatus:
    """Return the status of a pair's two streams and of its alignment, before any `view` is applied."""
    visible_state = _get_stream_state(pair.visible, max_age_ns)
    thermal_state = _get_stream_state(pair.thermal, max_age_ns)
    alignment = _assess_alignment(pair, alignment)
    if alignment and not (visible_state.is_usable and thermal_state.is_usable):
        alignment = alignment.mark_unconfirmed()
    reference_frame = pair.visible or pair.thermal
    return FusionStatus(
        visible=visible_state,
        thermal=thermal_state,
        alignment=alignment.state if alignment else AlignmentState.ASSUMED,
        alignment_error_px=alignment.error_px if alignment else None,
        thermal_age_s=None if pair.thermal_age_ns is None else pair.thermal_age_ns / NANOSECONDS_PER_SECOND,
        clock_gap_s=pair.clock_gap_s,
        late=reference_frame is not None and reference_frame.is_late,
        imu_fault=pair.imu_fault,
    )


def _get_stream_state(frame: Frame | None, max_age_ns: int) -> StreamState:
    if frame is None:
        return StreamState.LOST
    # A blank or saturated image can be clipped, and then repeats although the camera is live.
    is_repeated = frame.state is StreamState.SHOWN and frame.repeat_duration_ns > max_age_ns
    return StreamState.FROZEN if is_repeated else frame.state


def _assess_alignment(pair: FramePair, alignment: Alignment | None) -> Alignment | None:
    """Return the alignment with the state and the error that it has for this pair."""
    reference_frame = pair.visible or pair.thermal
    if alignment is None or reference_frame is None:
        return None
    thermal_size = pair.thermal.size if pair.thermal else alignment.sizes[0]
    visible_size = pair.visible.size if pair.visible else alignment.sizes[1]
    alignment = select_alignment((thermal_size, visible_size), alignment)
    if abs(reference_frame.stamp_ns - alignment.stamp_ns) > ALIGNMENT_TIMEOUT_NS:
        return alignment.mark_unconfirmed()
    return alignment.compensate_motion(pair.motion, reference_frame.stamp_ns)

"""Synchronized camera pairs from topics, for the fusion and registration nodes."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from sensor_msgs.msg import Imu

from efvs_fusion.conversions.readers import read_imu
from efvs_fusion.faults import Fault, FaultCode
from efvs_fusion.geometry.alignment import Alignment
from efvs_fusion.ros.base_node import StageNode
from efvs_fusion.ros.calibration_input import CalibrationInput
from efvs_fusion.ros.qos import IMU_QUEUE_DEPTH
from efvs_fusion.sensors.frontend import SensorFrontend
from efvs_fusion.sensors.synchronizer import FramePair, Synchronizer
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame, ImuFault, Reading

# Applies even if no calibration node is in the graph yet, as DDS discovery can take this long.
PRIOR_TIMEOUT_S = 1.0
# A node that drops frames takes its sensors' messages up to this far apart, which resembles a clock gap.
MAX_OVERLOAD_SKEW_S = 3.0
# If a smaller gap were real, the display, which lags fusion, would draw the horizon from the wrong sample.
MIN_ATTITUDE_DELAY_S = 0.6


class CameraPairInput:
    """Feeds the cameras and the attitude to a `SensorFrontend`, and passes each pair to `process_pair`."""

    def __init__(
        self,
        node: StageNode,
        synchronizer: Synchronizer,
        process_pair: Callable[[FramePair], None],
        track_thermal_motion: bool = False,
        is_visible_frame_needed: Callable[[int], bool] = lambda _: True,
    ) -> None:
        self._node = node
        self._process_pair = process_pair
        self._is_streaming = False
        self._prior_deadline_s: float | None = None
        self._is_clock_gap_spurious = False

        node.inputs.subscribe(Imu, "calibration/attitude", self._on_attitude, IMU_QUEUE_DEPTH, polled=True)
        self._calibration = CalibrationInput(node.inputs)
        self.frontend = SensorFrontend(self._calibration, synchronizer, track_thermal_motion)
        self._subscriptions = [
            node.inputs.subscribe_frames("thermal", partial(self._on_frame, "thermal")),
            node.inputs.subscribe_frames(
                "visible", partial(self._on_frame, "visible"), is_visible_frame_needed
            ),
        ]

    @property
    def prior(self) -> Alignment | None:
        """The calibration node's latest alignment."""
        return self._calibration.prior

    def list_faults(self) -> list[Fault]:
        """Return the front end's faults, except those measured on a camera that has since stopped."""
        timeout_reasons = [subscription.timeout_reason for subscription in self._subscriptions]
        if all(timeout_reasons):
            return []
        faults = self.frontend.list_faults()
        if any(timeout_reasons) or self._is_clock_gap_spurious:
            return [fault for fault in faults if fault.code is not FaultCode.CLOCK_GAP]
        return faults

    def _on_attitude(self, message: Imu) -> None:
        self.frontend.add_reading(Reading(self._node.get_time_ns(), "imu", read_imu(message)))

    def _on_frame(self, camera: str, frame: Frame) -> None:
        for pair in self.frontend.add_reading(Reading(self._node.get_time_ns(), camera, frame)):
            # Only the start may be delayed: a stream that has begun never pauses.
            if self._is_streaming or not self._should_wait_for_prior(pair):
                self._is_streaming = True
                self._process_pair(self._discard_spurious_clock_gap(pair))

    def _discard_spurious_clock_gap(self, pair: FramePair) -> FramePair:
        is_gap_small = abs(pair.clock_gap_s or 0) <= MAX_OVERLOAD_SKEW_S
        self._is_clock_gap_spurious = is_gap_small and self._node.is_dropping_frames
        if not self._is_clock_gap_spurious:
            return pair
        imu_fault = None if self._is_attitude_delayed(pair) else pair.imu_fault
        return replace(pair, clock_gap_s=None, imu_fault=imu_fault)

    def _is_attitude_delayed(self, pair: FramePair) -> bool:
        """A starved calibration node relays samples late. They are then too old to give a horizon anyway."""
        attitude = self.frontend.latest_attitude
        if pair.imu_fault is not ImuFault.CLOCK_GAP or attitude is None or pair.visible is None:
            return False
        age_s = (pair.visible.stamp_ns - attitude.stamp_ns) / NANOSECONDS_PER_SECOND
        return MIN_ATTITUDE_DELAY_S <= age_s <= MAX_OVERLOAD_SKEW_S

    def _should_wait_for_prior(self, pair: FramePair) -> bool:
        """The default alignment can be far off, and calibration publishes soon after its first frames."""
        if self.prior or not (pair.thermal and pair.visible):
            return False
        if self._prior_deadline_s is None:
            self._prior_deadline_s = time.monotonic() + PRIOR_TIMEOUT_S
        return time.monotonic() < self._prior_deadline_s

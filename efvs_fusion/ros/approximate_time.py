"""message_filters' approximate time policy as a `Synchronizer`. Import it only through `compat`."""

from typing import NamedTuple

from builtin_interfaces.msg import Time
from message_filters import ApproximateTimeSynchronizer, SimpleFilter
from rclpy.duration import Duration
from std_msgs.msg import Header

from efvs_fusion.faults import Fault
from efvs_fusion.sensors.synchronizer import FramePair
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame

VISIBLE_INDEX = 0
THERMAL_INDEX = 1
QUEUE_SIZE = 16
# The policy takes the first frame within the slop, not the nearest, so a wider slop would mismatch frames.
SLOP_PERIOD_FRACTION = 0.55


class _StampedFrame(NamedTuple):
    header: Header
    frame: Frame


class ApproximateTimeAdapter:
    """Emits only complete pairs, at the slower camera's rate."""

    def __init__(self, max_age_ns: int) -> None:
        self._max_age_ns = max_age_ns
        self._filters = [SimpleFilter(), SimpleFilter()]
        self._last_stamps_ns = [0, 0]
        self._periods_ns = [max_age_ns, max_age_ns]
        self._completed_pairs: list[FramePair] = []
        self._policy = ApproximateTimeSynchronizer(self._filters, queue_size=QUEUE_SIZE, slop=0)
        self._policy.registerCallback(self._on_match)

    def add_visible_frame(self, frame: Frame) -> list[FramePair]:
        return self._add_frame(VISIBLE_INDEX, frame)

    def add_thermal_frame(self, frame: Frame) -> list[FramePair]:
        return self._add_frame(THERMAL_INDEX, frame)

    def flush(self) -> list[FramePair]:
        pairs = self._completed_pairs
        self._completed_pairs = []
        return pairs

    def list_faults(self) -> list[Fault]:
        return []

    def _add_frame(self, camera_index: int, frame: Frame) -> list[FramePair]:
        elapsed_ns = frame.stamp_ns - self._last_stamps_ns[camera_index]
        self._last_stamps_ns[camera_index] = frame.stamp_ns
        if elapsed_ns < 0:  # After a bag loops, the queue would evict the new frames as the oldest.
            self._policy.queues[camera_index].clear()
        elif elapsed_ns > 0:
            self._periods_ns[camera_index] = min(elapsed_ns, self._max_age_ns)
        self._policy.slop = Duration(nanoseconds=round(SLOP_PERIOD_FRACTION * min(self._periods_ns)))

        seconds, nanoseconds = divmod(frame.stamp_ns, NANOSECONDS_PER_SECOND)
        header = Header(stamp=Time(sec=seconds, nanosec=nanoseconds))
        self._filters[camera_index].signalMessage(_StampedFrame(header, frame))
        return self.flush()

    def _on_match(self, visible: _StampedFrame, thermal: _StampedFrame) -> None:
        # Only collect the pair: an exception in this callback would leave the policy's lock held.
        thermal_age_ns = visible.frame.stamp_ns - thermal.frame.stamp_ns
        self._completed_pairs.append(FramePair(visible.frame, thermal.frame, thermal_age_ns))

"""The intervals in which each fault was displayed."""

from efvs_fusion.faults import Fault, FaultCode, Level
from efvs_fusion.replay.timeline import FaultTimeline
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND


def test_faults_with_one_code_and_different_messages_form_one_interval():
    timeline = FaultTimeline()
    for index in range(5):
        timeline.advance_time(index * NANOSECONDS_PER_SECOND // 4)
        timeline.active_faults = [Fault(Level.WARN, FaultCode.CLOCK_GAP, f"clock gap +{index} s")]
    assert timeline.intervals_by_fault.keys() == {(Level.WARN, FaultCode.CLOCK_GAP)}
    assert timeline.intervals_by_fault[Level.WARN, FaultCode.CLOCK_GAP].intervals == [[0.0, 1.0]]

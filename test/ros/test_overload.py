"""The measurement of dropped frames, and the overload fault."""

import pytest

pytest.importorskip("rclpy")

from efvs_fusion.faults import FaultCode
from efvs_fusion.ros.adaptive_subscription import count_overwritten_messages
from efvs_fusion.ros.overload import BACKGROUND_INPUT_LIMIT, DISPLAY_INPUT_LIMIT, WINDOW_LENGTH, DropMonitor

FRAMES_PER_REPORT = 15
PERIOD_NS = 33_000_000


def list_overload_flags(limit, dropped_counts):
    """Return whether each report has the fault, given the number of frames dropped since the one before."""
    monitor = DropMonitor(limit)
    flags = []
    for report_count in range(1, len(dropped_counts) + 1):
        dropped_count = sum(dropped_counts[:report_count])
        monitor.add_totals(report_count * FRAMES_PER_REPORT - dropped_count, dropped_count)
        flags.append([fault.code for fault in monitor.list_faults()] == [FaultCode.OVERLOADED])
    return flags


def make_message_info(sequence_number):
    time_ns = sequence_number * PERIOD_NS
    return {
        "publication_sequence_number": sequence_number,
        "source_timestamp": time_ns,
        "received_timestamp": time_ns,
    }


def test_sustained_drops_are_an_overload_until_they_end():
    flags = list_overload_flags(DISPLAY_INPUT_LIMIT, [0] * 10 + [8] * 10 + [0] * 10)
    assert flags == [False] * 12 + [True] * 11 + [False] * 7


@pytest.mark.parametrize(
    ("limit", "dropped_counts"),
    [
        (DISPLAY_INPUT_LIMIT, [0] * WINDOW_LENGTH + [FRAMES_PER_REPORT] + [0] * WINDOW_LENGTH),
        (DISPLAY_INPUT_LIMIT, [2] * 20),
        (BACKGROUND_INPUT_LIMIT, [8] * 20),
        (None, [FRAMES_PER_REPORT] * 20),
    ],
)
def test_drops_within_the_limit_are_no_overload(limit, dropped_counts):
    assert not any(list_overload_flags(limit, dropped_counts))


@pytest.mark.parametrize(
    ("sequence_number", "wait_ns", "expected_count"),
    [(11, PERIOD_NS, 0), (15, PERIOD_NS, 4), (15, PERIOD_NS // 10, 0), (1, PERIOD_NS, 0)],
    ids=["consecutive", "full queue", "lost in transport", "restarted publisher"],
)
def test_only_messages_displaced_from_the_queue_count_as_overwritten(
    sequence_number, wait_ns, expected_count
):
    current = make_message_info(sequence_number)
    now_ns = current["received_timestamp"] + wait_ns
    assert count_overwritten_messages(make_message_info(10), current, now_ns) == expected_count

"""Approximate-time synchronization of the two cameras."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.timing import NANOSECONDS_PER_MILLISECOND, make_stamps

from efvs_fusion.config import FusionConfig
from efvs_fusion.sensors.synchronizer import FrameSynchronizer
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame

MAX_AGE_NS = round(FusionConfig().max_age_s * NANOSECONDS_PER_SECOND)
IMAGE = np.zeros((2, 2), np.uint8)


def add_frame(synchronizer, is_thermal, stamp_ns):
    add = synchronizer.add_thermal_frame if is_thermal else synchronizer.add_visible_frame
    return add(Frame(stamp_ns, IMAGE))


def synchronize_frames(visible_arrivals_ns, thermal_arrivals_ns, thermal_offset_ns=0, synchronizer=None):
    synchronizer = synchronizer or FrameSynchronizer(MAX_AGE_NS)
    arrivals = [(arrival_ns, False) for arrival_ns in visible_arrivals_ns]
    arrivals += [(arrival_ns, True) for arrival_ns in thermal_arrivals_ns]
    pairs = []
    for arrival_ns, is_thermal in sorted(arrivals):
        pairs += add_frame(synchronizer, is_thermal, arrival_ns + (thermal_offset_ns if is_thermal else 0))
    return pairs + synchronizer.flush()


@given(st.floats(4, 60), st.floats(8.5, 60), st.floats(0, 0.02), st.integers(0, 99))
def test_every_visible_frame_is_paired_once_and_in_order(visible_hz, thermal_hz, phase_s, seed):
    visible = make_stamps(visible_hz, phase_s)
    thermal = make_stamps(thermal_hz, end_s=3.999 + phase_s, jitter_ms=200 / thermal_hz, seed=seed)
    pairs = synchronize_frames(visible, thermal)
    pairs = [pair for pair in pairs if pair.visible or pair.thermal.stamp_ns > visible[1]]
    assert [pair.visible and pair.visible.stamp_ns for pair in pairs] == visible
    for pair in pairs:
        latest_ns = max((stamp for stamp in thermal if stamp <= pair.visible.stamp_ns), default=thermal[0])
        assert abs(pair.thermal_age_ns) <= abs(pair.visible.stamp_ns - latest_ns)
        assert pair.thermal
        assert pair.clock_gap_s is None


@given(
    st.lists(
        st.tuples(st.booleans(), st.integers(-2 * NANOSECONDS_PER_SECOND, NANOSECONDS_PER_SECOND)),
        max_size=60,
    )
)
def test_stale_thermal_frame_is_never_paired_for_any_stamp_sequence(events):
    synchronizer = FrameSynchronizer(MAX_AGE_NS)
    stamp_ns = 1000 * NANOSECONDS_PER_SECOND
    pairs = []
    for is_thermal, step_ns in events:
        stamp_ns += step_ns
        pairs += add_frame(synchronizer, is_thermal, stamp_ns)
    pairs += synchronizer.flush()
    assert sum(bool(pair.visible) for pair in pairs) == sum(not is_thermal for is_thermal, _ in events)
    complete_pairs = [pair for pair in pairs if pair.visible and pair.thermal]
    assert all(abs(pair.visible.stamp_ns - pair.thermal.stamp_ns) <= MAX_AGE_NS for pair in complete_pairs)


@given(st.sampled_from([9, 30, 60]), st.floats(1, 2))
def test_thermal_is_emitted_alone_within_200_ms_of_the_first_missing_visible_frame(thermal_hz, end_s):
    visible = make_stamps(30, end_s=end_s)
    pairs = synchronize_frames(visible, make_stamps(thermal_hz))
    first_thermal_only = next(pair for pair in pairs if pair.visible is None)
    first_missing_ns = visible[-1] + NANOSECONDS_PER_SECOND // 30
    assert 0 < first_thermal_only.thermal.stamp_ns - first_missing_ns <= 200 * NANOSECONDS_PER_MILLISECOND


def test_shutter_is_neither_a_clock_gap_nor_a_lost_visible_camera():
    pairs = synchronize_frames(make_stamps(30), make_stamps(60, end_s=1) + make_stamps(60, start_s=3))
    assert all(pair.visible and pair.clock_gap_s is None for pair in pairs)
    assert [bool(pairs[index].thermal) for index in (15, 60, 91)] == [True, False, True]


@pytest.mark.parametrize("offset_s", [0.4, -0.4, 10, -37, -99])
@pytest.mark.parametrize("thermal_hz", [9, 30])
def test_clock_gap_is_measured_within_two_seconds(offset_s, thermal_hz):
    synchronizer = FrameSynchronizer(MAX_AGE_NS)
    offset_ns = round(offset_s * NANOSECONDS_PER_SECOND)
    pairs = synchronize_frames(
        make_stamps(30, end_s=2), make_stamps(thermal_hz, end_s=2), offset_ns, synchronizer
    )
    assert pairs[-1].clock_gap_s == pytest.approx(offset_s, abs=0.051)
    (fault,) = synchronizer.list_faults()
    assert f"{abs(offset_s):.1f} s {'ahead of' if offset_s > 0 else 'behind'}" in fault.message


def test_looping_bag_gives_the_same_pairs_on_each_pass():
    synchronizer = FrameSynchronizer(MAX_AGE_NS)
    passes = [synchronize_frames(make_stamps(30, 0.01), make_stamps(9), 0, synchronizer) for _ in range(2)]
    assert [pair.thermal_age_ns for pair in passes[0]] == [pair.thermal_age_ns for pair in passes[1]]


@pytest.mark.parametrize("rate_hz", [0.5, 1, 2, 5, 6])
@pytest.mark.parametrize("thermal_delays_ms", [[5], [-5], [5, -5], [9, 2]])
def test_slow_synchronized_cameras_are_always_paired(rate_hz, thermal_delays_ms):
    visible = make_stamps(rate_hz, 1, end_s=20)
    delays_ns = np.resize(thermal_delays_ms, len(visible)) * NANOSECONDS_PER_MILLISECOND
    pairs = synchronize_frames(visible, (visible + delays_ns).tolist())
    assert [pair.thermal_age_ns for pair in pairs] == (-delays_ns).tolist()
    assert all(pair.visible and pair.thermal and pair.clock_gap_s is None for pair in pairs)


def test_clock_gap_expires_when_thermal_stops():
    pairs = synchronize_frames(make_stamps(30), make_stamps(30, end_s=2), 10 * NANOSECONDS_PER_SECOND)
    assert [pairs[index].clock_gap_s for index in (59, -1)] == [10, None]

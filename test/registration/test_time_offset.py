"""Unsynchronized cameras with no IMU, through calibration and registration."""

import numpy as np
import pytest
from support.registration import compute_point_errors, compute_position_px, render_moving_view

from efvs_fusion.config import Config
from efvs_fusion.evaluation.registration_flights import evaluate_low_flight, evaluate_search_flight
from efvs_fusion.faults import FaultCode
from efvs_fusion.geometry.alignment import Alignment
from efvs_fusion.io.factory import open_recording
from efvs_fusion.pipeline.sequence import SequencePipeline
from efvs_fusion.registration.time_offset import search_time_offset
from efvs_fusion.sensors.image_motion import MotionHistory, RigMotion
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame, Reading
from efvs_fusion.simulation.low_flight import LowFlightScenario

CONFIG = Config.load(model="", accelerate=False)
POINTS = np.mgrid[40:300:60, 40:220:50].reshape(2, -1).T.astype(float)


def list_readings(offset_s, duration_s, rate_hz=10):
    """The cameras stamp and deliver frames together, but the thermal one shows `offset_s` earlier."""
    readings = []
    for index in range(round(duration_s * rate_hz)):
        stamp_ns = (100 * rate_hz + index) * NANOSECONDS_PER_SECOND // rate_hz
        for camera, delay_s in ("thermal", offset_s), ("visible", 0):
            image = render_moving_view(camera, stamp_ns / NANOSECONDS_PER_SECOND - delay_s)
            readings.append(Reading(stamp_ns, camera, Frame(stamp_ns, image)))
    return readings


def compute_error_px(registered, offset_s):
    pair = registered.pair
    thermal_s = (pair.thermal.stamp_ns + pair.time_offset_ns) / NANOSECONDS_PER_SECOND - offset_s
    shift_px = compute_position_px(thermal_s) - compute_position_px(
        pair.visible.stamp_ns / NANOSECONDS_PER_SECOND
    )
    alignment = registered.alignment.compensate_motion(pair.motion, pair.visible.stamp_ns)
    return compute_point_errors(alignment, POINTS, POINTS + shift_px).mean()


@pytest.mark.parametrize("offset_s", [-1.93, 0.04, 1.27])
def test_lag_is_measured_and_not_absorbed_into_the_homography(offset_s):
    pipeline = SequencePipeline(
        Config.load(model="", accelerate=False, registration_hz=2.5, thermal_orientation="upright")
    )
    results = list(pipeline.register_pairs(list_readings(offset_s, duration_s=6 + abs(offset_s))))
    last_results = [result for result in results if result.pair.thermal and result.pair.visible][-10:-2]

    alignment = last_results[-1].alignment
    assert alignment.trusted
    assert alignment.time_offset_ns / NANOSECONDS_PER_SECOND == pytest.approx(offset_s, abs=0.01)
    assert compute_point_errors(alignment, POINTS, POINTS).mean() < 1
    assert max(compute_error_px(result, offset_s) for result in last_results) < 1.5
    assert all(abs(result.pair.thermal_age_ns) <= NANOSECONDS_PER_SECOND // 10 for result in last_results)
    assert not any(result.pair.clock_gap_s for result in last_results)


@pytest.mark.parametrize("seed", range(12))
def test_vibration_with_dropped_frames_gives_no_offset(seed):
    rng = np.random.default_rng(seed)
    histories = {camera: MotionHistory() for camera in ("thermal", "visible")}
    alignment = Alignment.from_same_view((320, 240), (320, 240))
    for index in range(96):
        for camera, history in histories.items():
            if rng.random() > 0.1:
                image = render_moving_view(camera, time_s=index % 2 / 24)
                history.add_frame(Frame(index * NANOSECONDS_PER_SECOND // 24, image))
        if index % 12 == 11:
            motion = RigMotion(*(history.list_steps() for history in histories.values()), 0, 0)
            assert search_time_offset(motion, alignment) is None


@pytest.mark.parametrize("rig_name", ["", "rig.yaml"])
def test_real_video_that_starts_late_is_synchronized_from_its_first_frame(data, rig_name):
    directory = data / "cases" / "late_thermal_video"
    pipeline = SequencePipeline(
        Config.load(model="", accelerate=False, rig=rig_name and str(directory / rig_name))
    )
    recording = open_recording(directory / "videos", {})

    pipeline.measure_time_offset(recording.read_readings())
    pairs = [result.pair for result in pipeline.register_pairs(recording.read_readings())]

    offsets_s = [pair.time_offset_ns / NANOSECONDS_PER_SECOND for pair in pairs if pair.thermal]
    assert offsets_s == pytest.approx([-1] * len(offsets_s), abs=0.016)  # Half a frame.
    assert sum(bool(pair.thermal and pair.visible) for pair in pairs) >= 15
    assert FaultCode.CLOCK_GAP not in [fault.code for fault in pipeline.logged_faults]


def test_real_search_flight_is_aligned_at_its_people(data):
    median_px, high_px, trusted_fraction, outlier_fraction = evaluate_search_flight(data, CONFIG).values()
    assert median_px <= 6
    assert high_px <= 15
    assert trusted_fraction >= 0.85
    assert outlier_fraction <= 0.02


def test_field_reduces_the_error_over_buildings():
    scenario = LowFlightScenario(seed=1, duration_s=1.2, frame_rate_hz=10)
    error_px, homography_error_px = evaluate_low_flight(CONFIG, scenario).values()
    assert error_px < 0.6 * homography_error_px

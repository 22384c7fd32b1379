"""The files that a run writes when cameras fail, and when the run itself does."""

import json
from dataclasses import replace
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
from support.replay import (
    generate_readings,
    make_runner,
    read_bag_images,
    read_junit_failures,
    read_report_data,
    read_video_frames,
)

from efvs_fusion.errors import InputError
from efvs_fusion.io.video import VideoWriter
from efvs_fusion.replay.expectations import Expectations
from efvs_fusion.replay.output_writer import OutputWriter
from efvs_fusion.utils.prefetch import PREFETCH_COUNT


def has_red_border(image):
    blue, green, red = image[-2].mean(axis=0)
    return red > 200 and max(blue, green) < 60


def test_faults_appear_in_the_video_and_the_timeline_but_not_in_the_bag_images(tmp_path):
    readings = generate_readings(
        50, dropped_thermal=[*range(10, 20), *range(30, 40)], dropped_visible=range(30, 40)
    )
    expectations = Expectations(min_fused_frame_count=40, no_faults=True)
    summary = make_runner(readings, expectations).write_outputs(tmp_path)

    # 30 frames have a simultaneous thermal frame, and one more reuses the last, which is within max_age_s.
    assert (summary["frames_in"], summary["frames_out"], summary["frames_fused"]) == (40, 40, 31)
    timeline = read_report_data(tmp_path)["timeline"]
    intervals = {row["name"]: row["spans"] for row in timeline if row["level"] == "faults"}
    assert np.ravel(intervals["thermal lost"]) == pytest.approx([1.1, 2.0])
    assert np.ravel(intervals["no picture"]) == pytest.approx([3.0, 4.0])
    assert summary["faults_s"] == pytest.approx({"thermal lost": 0.9, "no picture": 1.0})
    assert summary["frames_flagged"]["thermal lost"] == 9

    video_frames = read_video_frames(tmp_path)
    fault_times_s = [round(time_s, 1) for time_s, image in video_frames if has_red_border(image)]
    assert fault_times_s[-1] == 3.0
    assert fault_times_s[:-1] == pytest.approx(np.arange(*intervals["thermal lost"][0], 0.1)[:9])
    assert not any(map(has_red_border, read_bag_images(tmp_path)))
    assert read_junit_failures(tmp_path).keys() == {"frames fused", "no faults"}


def test_cameras_frozen_until_the_end_are_a_fault(tmp_path):
    readings = list(generate_readings(30))
    live_readings = readings[:10]
    last_images = {reading.sensor: reading.value.image for reading in live_readings}
    frozen_readings = [
        reading._replace(value=replace(reading.value, image=last_images[reading.sensor]))
        for reading in readings[10:]
    ]
    make_runner(live_readings + frozen_readings, Expectations(no_faults=True)).write_outputs(tmp_path)
    assert "no picture" in read_junit_failures(tmp_path)["no faults"]
    _, last_video_image = read_video_frames(tmp_path)[-1]
    assert has_red_border(last_video_image)


@pytest.mark.parametrize("error", [KeyboardInterrupt(), InputError("bad frame"), ZeroDivisionError()])
def test_run_that_stops_early_leaves_every_file_readable(tmp_path, error):
    def generate_readings_then_raise():
        yield from generate_readings(15)
        raise error

    runner = make_runner(generate_readings_then_raise(), Expectations(min_fused_frame_count=1))
    with pytest.raises(type(error)):
        runner.write_outputs(tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["frames_out"] == len(read_video_frames(tmp_path)) == len(read_bag_images(tmp_path)) == 15
    assert read_report_data(tmp_path)["summary"]["stopped"] == summary["stopped"]
    assert read_junit_failures(tmp_path) == {"runs to the end": summary["stopped"]}


def test_run_stops_before_the_disk_is_full(tmp_path, monkeypatch):
    disk_usage = SimpleNamespace(total=2**30, free=2**30)
    add_frame = OutputWriter.add_frame
    frame_indices = count()

    def fill_disk_and_add_frame(writer, result):
        if next(frame_indices) >= 12:
            disk_usage.free = 10 * 2**20
        add_frame(writer, result)

    runner = make_runner(generate_readings(30))
    monkeypatch.setattr(OutputWriter, "add_frame", fill_disk_and_add_frame)
    monkeypatch.setattr("shutil.disk_usage", lambda _: disk_usage)
    with pytest.raises(InputError, match="nearly full"):
        runner.write_outputs(tmp_path)
    summary = read_report_data(tmp_path)["summary"]
    assert summary["frames_out"] == len(read_video_frames(tmp_path)) == len(read_bag_images(tmp_path)) == 12


def test_write_failure_ends_the_run(tmp_path, monkeypatch):
    def raise_write_error(*_):
        raise InputError("write failed")

    monkeypatch.setattr(VideoWriter, "write_frame", raise_write_error)
    with pytest.raises(InputError, match="write failed"):
        make_runner(generate_readings(100)).write_outputs(tmp_path)
    summary = read_report_data(tmp_path)["summary"]
    assert summary["frames_out"] == 0
    assert summary["frames_in"] < 20 + 2 * PREFETCH_COUNT  # Registration and fusion each prefetch.


@pytest.mark.parametrize(
    "expectations",
    [Expectations(max_alignment_error_px=3), Expectations(min_frame_counts_by_label={"car": 1})],
)
def test_expectation_that_cannot_be_checked_is_rejected(expectations):
    with pytest.raises(InputError, match="needs a"):
        make_runner([], expectations)

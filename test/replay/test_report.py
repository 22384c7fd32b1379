"""The HTML report: its data, its escaping, and its rendering in a browser."""

import json
import os
import re
import shutil
import subprocess
from dataclasses import replace
from itertools import islice
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from support.replay import (
    generate_readings,
    make_fast_pipeline,
    make_runner,
    read_junit_failures,
    read_report_data,
)

from efvs_fusion.detection.boxes import Detection
from efvs_fusion.replay.expectations import Expectations
from efvs_fusion.replay.report import write_html_report
from efvs_fusion.replay.runner import ReplayRunner
from efvs_fusion.replay.source import ReplaySource
from efvs_fusion.replay.statistics import MAX_SNAPSHOT_COUNT
from efvs_fusion.utils.files import find_sample_bag

MARKUP = '</script><img src=x id="injected"><!-- $data &amp; \x01'


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    """The output of a run of 60 frames, with MARKUP as the recording's name, its topic and a label."""
    directory = tmp_path_factory.mktemp("markup")
    expectations = Expectations(min_frame_counts_by_label={MARKUP: 2, "car": 1}, no_faults=True)
    detections = [Detection(MARKUP, 0.9, (10, 10, 50, 50), "1")]
    detector = SimpleNamespace(detect_objects=lambda *_: detections)
    make_runner(generate_readings(60), expectations, MARKUP, detector).write_outputs(directory)
    return directory


def dump_browser_dom(page_path, profile_directory):
    """Return the page's HTML after its scripts have run in a headless browser with no network access."""
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if not browser:
        pytest.skip("no Chromium")
    command = [browser, "--headless", f"--user-data-dir={profile_directory}", "--dump-dom"]
    command += [
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--no-proxy-server",
    ]
    if os.geteuid() == 0:  # Chromium's sandbox does not start as root.
        command.append("--no-sandbox")
    command.append(page_path.as_uri())
    return subprocess.run(command, capture_output=True, text=True, timeout=120, env={}).stdout


def test_user_text_is_escaped_and_the_page_is_self_contained(output_directory):
    page = (output_directory / "report.html").read_text()
    assert "<img src=x" not in page
    assert read_report_data(output_directory)["name"] == MARKUP
    assert not re.search(r"""(src|href)=["']|url\(""", page)
    assert read_junit_failures(output_directory).keys() == {"detects car"}


def test_browser_renders_every_section(output_directory, tmp_path):
    dom = dump_browser_dom(output_directory / "report.html", tmp_path)
    body = dom[dom.index("<body>") : dom.index('<script id="data"')]
    assert body.count('class="comparison"') == 2
    assert body.count("<svg") == 5
    assert "fusion.method" in body
    assert "&lt;/script&gt;&lt;img" in body
    assert "<img src=x" not in body
    assert '<img src="x"' not in body


def test_track_of_many_boxes_is_one_object_in_every_output(output_directory):
    (feature,) = json.loads((output_directory / "objects.geojson").read_text())["features"]
    assert (feature["geometry"], feature["properties"]["label"]) == (None, MARKUP)
    data = read_report_data(output_directory)
    assert data["summary"]["detections"][MARKUP] > 20
    assert data["summary"]["objects"] == {MARKUP: 1}
    assert data["objects"][0]["thumbnail"].startswith("data:image/jpeg")


def test_browser_lists_an_object_and_draws_it_north_of_an_eastward_track(output_directory, tmp_path):
    data = read_report_data(output_directory) | {"track": [[0, 0], [100, 0]]}
    (feature,) = data["objects"]
    feature |= {"geometry": {"type": "Point", "coordinates": [7.5, 45.25]}, "offset": [0, 30]}
    feature["properties"]["uncertainty_m"] = 2.0
    write_html_report(tmp_path / "report.html", data)
    dom = dump_browser_dom(tmp_path / "report.html", tmp_path)
    assert dom.index("45.250000, 7.500000") < dom.index('id="tiles"')
    start, center = (re.search(f'class="{name}" cx="(.*?)" cy="(.*?)"', dom) for name in ("start", "object"))
    assert start[1] == center[1]
    assert float(center[2]) < float(start[2])


def test_snapshots_are_bounded_and_cover_a_recording_of_unknown_length(output_directory):
    frame_indices = [snapshot["frame"] for snapshot in read_report_data(output_directory)["moments"]]
    assert MAX_SNAPSHOT_COUNT // 2 <= len(frame_indices) <= MAX_SNAPSHOT_COUNT
    assert frame_indices[0] == 0
    assert frame_indices[-1] > 50


def test_report_measures_the_sample_against_its_ground_truth(tmp_path, sample):
    source = ReplaySource.open(find_sample_bag(), {})
    short_recording = replace(source.recording, read_readings=lambda: islice(sample.readings, 60))
    pipeline = make_fast_pipeline()
    ReplayRunner(pipeline, replace(source, recording=short_recording)).write_report(tmp_path, "remark")
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]

    thermal_points = np.random.default_rng(0).uniform((30, 25), (290, 230), (1, 2000, 2))
    estimated_homography = pipeline.registration.alignment.visible_from_thermal
    true_homography = sample.homographies[sample.visible[3].stamp_ns]
    estimated_points = cv2.perspectiveTransform(thermal_points, estimated_homography)
    true_points = cv2.perspectiveTransform(thermal_points, true_homography)
    expected_error_px = np.linalg.norm(estimated_points - true_points, axis=2).mean()
    error = read_report_data(tmp_path)["summary"]["alignment_error"]
    assert error["median_px"] == pytest.approx(expected_error_px, rel=0.25)


def test_axis_label_of_a_slow_stage_is_abbreviated(output_directory, tmp_path):
    data = read_report_data(output_directory)
    data["plots"]["stages"][0]["points"][0] = [0, 12_000, 12_000]
    write_html_report(tmp_path / "report.html", data)
    labels = re.findall(r'text-anchor="end">([^<]*)<', dump_browser_dom(tmp_path / "report.html", tmp_path))
    assert " 1 100 10K 1M " in f" {' '.join(labels)} "

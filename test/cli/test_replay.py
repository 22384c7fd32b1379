"""`efvs run`: its expectation flags and exit codes."""

import json

import cv2
import pytest
from rosbags.highlevel import AnyReader
from support.replay import generate_readings, read_junit_failures
from support.synthetic_bags import FRAME_COUNT, overwrite_middle_bytes, write_bag

from efvs_fusion.cli.main import build_parser, main
from efvs_fusion.conversions.readers import read_alignment
from efvs_fusion.geometry.homography import get_image_corners

FAST_FLAGS = ["--model", "", "--no-accelerate", "--threads", "1", "--registration-hz", "0.01"]


def write_image_directories(directory, frame_count):
    for index, (_, camera, frame) in enumerate(generate_readings(frame_count)):
        (directory / camera).mkdir(exist_ok=True)
        cv2.imwrite(str(directory / camera / f"{index // 2}.png"), frame.image)


def run_failing_replay(input_path, output_directory, *flags):
    with pytest.raises(SystemExit, match="1"):
        main(["run", str(input_path), "-o", str(output_directory), *FAST_FLAGS, *flags])
    return json.loads((output_directory / "summary.json").read_text())


def test_run_exits_with_1_when_an_expectation_fails(tmp_path, capsys):
    write_image_directories(tmp_path, 4)
    output_directory = tmp_path / "out"
    command = ["run", str(tmp_path), "-o", str(output_directory), "--overwrite", "--json"]
    command += FAST_FLAGS

    with pytest.raises(SystemExit, match="1"):
        main([*command, "--expect-frames", "5", "--expect-no-faults"])
    expected_failures = {"frames fused": "4 frames fused from both cameras; expected at least 5"}
    assert read_junit_failures(output_directory) == expected_failures
    assert json.loads(capsys.readouterr().out)["frames_out"] == 4

    assert main([*command, "--expect-frames", "4"]) == 0
    assert not read_junit_failures(output_directory)

    assert main(command) == 0
    assert not (output_directory / "junit.xml").exists()


@pytest.mark.parametrize(("value", "expected_message"), [("car=0", "at least 1"), ("car=x", "LABEL=N")])
def test_invalid_detection_count_is_rejected(capsys, value, expected_message):
    with pytest.raises(SystemExit, match="2"):
        build_parser().parse_args(["run", "demo", "-o", "out", "--expect-detection", value])
    assert expected_message in capsys.readouterr().err


def test_bag_that_is_corrupt_in_the_middle_fails(tmp_path):
    overwrite_middle_bytes(write_bag(tmp_path / "bag", "mcap"))
    summary = run_failing_replay(tmp_path / "bag", tmp_path / "out", "--expect-frames", "1")
    assert summary["frames_out"] < summary["frames_in"] == FRAME_COUNT
    assert read_junit_failures(tmp_path / "out") == {"runs to the end": "; ".join(summary["data_loss"])}


def test_skipped_image_fails(tmp_path):
    write_image_directories(tmp_path, 4)
    (tmp_path / "thermal/2.png").write_text("corrupt")
    run_failing_replay(tmp_path, tmp_path / "out", "--expect-no-faults")
    assert "2.png: not an image" in read_junit_failures(tmp_path / "out")["runs to the end"]


@pytest.mark.parametrize("missing_indices", [range(2, 17), range(5, 20)])
def test_missing_thermal_images_are_reported_as_thermal_lost(tmp_path, missing_indices):
    write_image_directories(tmp_path, 20)
    for index in missing_indices:
        (tmp_path / f"thermal/{index}.png").unlink()
    summary = run_failing_replay(tmp_path, tmp_path / "out", "--frame-rate", "10", "--expect-no-faults")
    assert summary["frames_out"] == 20
    assert summary["faults_s"] == pytest.approx({"thermal lost": 1.35}, abs=0.06)


def test_run_that_fuses_no_frame_exits_with_2_and_names_the_cause(tmp_path, capsys):
    for stamp_ns, camera, frame in generate_readings(10):
        (tmp_path / camera).mkdir(exist_ok=True)
        delay_ns = 10**10 if camera == "thermal" else 0
        cv2.imwrite(str(tmp_path / camera / f"{stamp_ns + delay_ns}.png"), frame.image)
    assert main(["run", str(tmp_path), "-o", str(tmp_path / "out"), *FAST_FLAGS]) == 2
    assert "no frame was fused: thermal lost" in capsys.readouterr().err


def test_view_of_one_camera_is_not_a_failure_to_fuse(tmp_path):
    write_image_directories(tmp_path, 2)
    assert main(["run", str(tmp_path), "-o", str(tmp_path / "out"), "--view", "visible", *FAST_FLAGS]) == 0


@pytest.mark.parametrize(("camera", "lost_camera"), [("thermal", "visible"), ("visible", "thermal")])
def test_every_frame_of_a_single_camera_is_shown_and_flagged(tmp_path, capsys, camera, lost_camera):
    bag = write_bag(tmp_path / "bag", "mcap", range(3), [camera])
    assert main(["run", str(bag), "-o", str(tmp_path / "out"), "--json", *FAST_FLAGS]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (
        summary["frames_in"] == summary["frames_out"] == summary["frames_flagged"][f"{lost_camera} lost"] == 3
    )


def test_aligned_input_is_only_resized(tmp_path):
    write_image_directories(tmp_path, 2)
    assert main(["run", str(tmp_path), "-o", str(tmp_path / "out"), "--aligned", *FAST_FLAGS]) == 0
    with AnyReader([tmp_path / "out" / "bag"]) as bag:
        messages = {link.topic: bag.deserialize(data, link.msgtype) for link, _, data in bag.messages()}
    alignment = read_alignment(
        messages["/efvs/registration/thermal_info"], messages["/efvs/registration/status"], None
    )
    thermal_corners, visible_corners = map(get_image_corners, alignment.sizes)
    assert alignment.trusted
    assert alignment.transform_points(thermal_corners) == pytest.approx(visible_corners)

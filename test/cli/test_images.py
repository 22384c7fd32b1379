"""`efvs fuse`, `efvs register` and `efvs detect`."""

import json

import cv2
import numpy as np
import pytest
from support.alignment import compute_corner_error

from efvs_fusion.cli.main import main
from efvs_fusion.geometry.homography import make_translation_homography
from efvs_fusion.visualization.drawing import GREEN


def test_fuse_writes_an_image_for_each_pair(working_directory):
    assert main(["fuse", "thermal", "visible", "-o", "out", "--method", "lite"]) == 0
    shapes = {path.name: cv2.imread(str(path)).shape for path in (working_directory / "out").iterdir()}
    assert shapes == {"70.png": (576, 720, 3), "90.png": (576, 720, 3)}


def test_fuse_accepts_a_directory_with_a_video_suffix(working_directory):
    (working_directory / "visible").rename("frames.mp4")
    assert main(["fuse", "thermal", "frames.mp4", "-o", "out", "--aligned"]) == 0
    assert sorted(path.name for path in (working_directory / "out").iterdir()) == ["70.png", "90.png"]


@pytest.mark.usefixtures("working_directory")
def test_register_same_rig_estimates_one_homography_without_a_prior(sample, capsys):
    assert main(["register", "thermal", "visible", "--same-rig", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["trusted"]
    expected_homography = sample.homographies[sample.visible[80].stamp_ns]
    assert compute_corner_error(np.array(result["homography"]), expected_homography, (720, 576)) < 5


@pytest.mark.usefixtures("working_directory")
def test_detect_draws_boxes():
    assert main(["fuse", "thermal/90.png", "visible/90.png", "-o", "fused"]) == 0
    assert main(["detect", "fused", "-o", "boxes"]) == 0
    assert (cv2.imread("boxes/90.png") == GREEN).all(axis=2).sum() > 500


def test_register_refers_to_the_pixels_of_a_padded_thermal_image(working_directory, sample, capsys):
    cv2.imwrite("padded.png", np.pad(sample.thermal[90].image, ((0, 0), (100, 100))))
    assert main(["register", "padded.png", "visible/90.png", "--json"]) == 0
    padded_from_thermal = make_translation_homography(100, 0)
    homography = json.loads(capsys.readouterr().out)["homography"] @ padded_from_thermal
    assert compute_corner_error(homography, sample.homographies[sample.visible[90].stamp_ns], (720, 576)) < 5


def test_register_writes_pairs_that_need_no_further_alignment(working_directory, sample, capsys):
    cv2.imwrite("thermal/70.png", sample.thermal[70].image[::-1, ::-1])
    cv2.imwrite("thermal/90.png", np.random.default_rng(0).integers(7000, 8000, (256, 320), np.uint16))
    assert main(["register", "thermal", "visible", "-o", "pairs", "--json"]) == 0
    results = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert (results[0]["thermal_orientation"], results[1]["trusted"]) == ("rotate_180", False)
    assert sorted(path.name for path in (working_directory / "pairs").glob("*/*")) == ["70.png", "70.png"]

    thermal = cv2.imread("pairs/thermal/70.png", cv2.IMREAD_UNCHANGED)
    homography = sample.homographies[sample.visible[70].stamp_ns]
    expected = cv2.warpPerspective(sample.thermal[70].image, homography, (720, 576))
    assert (thermal.dtype, thermal.shape) == (np.uint16, cv2.imread("pairs/visible/70.png").shape[:2])
    assert (
        cv2.matchTemplate(expected.astype(np.float32), thermal.astype(np.float32), cv2.TM_CCOEFF_NORMED).max()
        > 0.97
    )

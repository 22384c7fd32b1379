"""The alignment error against ground truth and against the rig file."""

from dataclasses import replace

import numpy as np
import pytest

from efvs_fusion.calibration.rig import Rig
from efvs_fusion.geometry.alignment import Alignment, AlignmentState
from efvs_fusion.geometry.camera import Camera
from efvs_fusion.geometry.homography import make_translation_homography
from efvs_fusion.replay.expectations import Expectations
from efvs_fusion.replay.reference import AlignmentErrorHistogram, select_reference


def test_error_is_in_visible_pixels_against_the_ground_truth_at_each_stamp():
    alignment = Alignment.from_same_view((320, 256), (640, 512))
    ground_truth = []
    for stamp_ns in range(1, 101):
        drift = make_translation_homography(3 * stamp_ns / 100, 4 * stamp_ns / 100)
        ground_truth.append((stamp_ns, drift @ alignment.visible_from_thermal))
    histogram = AlignmentErrorHistogram(select_reference(ground_truth, Rig(version=1)))

    errors_px = [histogram.add_alignment(stamp_ns, alignment, alignment) for stamp_ns in range(101)]
    assert errors_px[::50] == pytest.approx([None, 2.5, 5])
    assert histogram.build_summary() == {
        "against": "truth",
        "frames": 100,
        "median_px": 2.5,
        "p95_px": 4.75,
        "max_px": 5,
    }


def test_assumed_alignment_is_not_measured_against_the_rig():
    camera = Camera.from_field_of_view((320, 256), 40)
    prior = Alignment(np.eye(3), (camera.size, camera.size), cameras=(camera, camera))
    rig = Rig(version=1, rotation_visible_thermal=np.eye(3).tolist())
    histogram = AlignmentErrorHistogram(select_reference(None, rig))

    assert histogram.add_alignment(0, prior, prior) is None
    summary = {"alignment_error": histogram.build_summary(), "stopped": None, "data_loss": []}
    assert not Expectations(max_alignment_error_px=100).check_summary(summary)[0].passed

    registered = replace(
        prior, visible_from_thermal=make_translation_homography(0, 2), state=AlignmentState.TRACKING
    )
    assert histogram.add_alignment(1, registered, prior) == pytest.approx(2)

"""The registration stage, against the simulator's ground truth in the sample recording."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from support.alignment import compute_corner_error

from efvs_fusion.config import RegistrationConfig
from efvs_fusion.evaluation.alignment_error import compute_alignment_error
from efvs_fusion.geometry.alignment import Alignment, AlignmentState
from efvs_fusion.geometry.camera import Camera
from efvs_fusion.geometry.homography import warp_image
from efvs_fusion.registration.estimator import AlignmentEstimator
from efvs_fusion.sensors.synchronizer import FramePair
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame

THERMAL_SIZE = (320, 256)
VISIBLE_SIZE = (720, 576)
THERMAL_CAMERA = Camera.from_field_of_view(THERMAL_SIZE, 42)
VISIBLE_CAMERA = Camera.from_field_of_view(VISIBLE_SIZE, 36)
PRIOR = Alignment(
    VISIBLE_CAMERA.matrix @ np.linalg.inv(THERMAL_CAMERA.matrix),
    (THERMAL_SIZE, VISIBLE_SIZE),
    cameras=(THERMAL_CAMERA, VISIBLE_CAMERA),
)
FRAME_INDICES = range(0, 96, 6)


def track_frames(estimator, sample, frame_indices, shifted_from_thermal=None):
    """Return the alignment after these frames. The homography, if any, simulates a shift of the mount."""
    for index in frame_indices:
        thermal = sample.thermal[index]
        if shifted_from_thermal is not None:
            thermal = replace(thermal, image=warp_image(thermal.image, shifted_from_thermal, THERMAL_SIZE))
        alignment = estimator.update_alignment(FramePair(sample.visible[index], thermal), PRIOR)
    return alignment


def compute_error_px(alignment, sample):
    expected = sample.homographies[alignment.stamp_ns]
    return compute_corner_error(alignment.visible_from_thermal, expected, VISIBLE_SIZE)


def test_mean_error_on_the_sample_is_small(sample):
    estimator = AlignmentEstimator(RegistrationConfig())
    alignments = [track_frames(estimator, sample, [index]) for index in FRAME_INDICES]
    assert np.mean([compute_error_px(alignment, sample) for alignment in alignments]) < 1.5


@pytest.mark.parametrize(("method", "tolerance_px"), [("matcher", 1.5), ("window", 10)])
def test_final_error_on_the_sample_is_small(sample, method, tolerance_px):
    estimator = AlignmentEstimator(RegistrationConfig(registration=method))
    alignment = track_frames(estimator, sample, FRAME_INDICES)
    assert alignment.trusted
    assert compute_error_px(alignment, sample) < tolerance_px


def test_featureless_image_holds_the_last_alignment(sample):
    estimator = AlignmentEstimator(RegistrationConfig())
    tracked = track_frames(estimator, sample, [60, 66])
    fog_image = np.random.default_rng(0).normal(180, 2, (576, 720, 3)).astype(np.uint8)
    fog_frame = Frame(tracked.stamp_ns + NANOSECONDS_PER_SECOND, fog_image)

    held = estimator.update_alignment(FramePair(fog_frame, sample.thermal[70]), PRIOR)

    assert held.state is AlignmentState.HELD
    assert np.array_equal(held.visible_from_thermal, tracked.visible_from_thermal)


@pytest.mark.parametrize(("rotation_deg", "zoom"), [((0.8, 1.9, 0), 1), ((-3, 5, 4), 1), ((0, 0, 0), 1.6)])
def test_tracker_recovers_within_a_second_of_a_mount_shift_or_a_zoom(sample, rotation_deg, zoom):
    rotation = cv2.Rodrigues(np.radians(rotation_deg))[0] @ np.diag([zoom, zoom, 1])
    shifted_from_thermal = THERMAL_CAMERA.matrix @ rotation @ np.linalg.inv(THERMAL_CAMERA.matrix)
    estimator = AlignmentEstimator(RegistrationConfig(accelerate=False))
    track_frames(estimator, sample, range(42, 72, 6))

    alignments = [
        track_frames(estimator, sample, [index], shifted_from_thermal) for index in range(72, 96, 6)
    ]

    assert alignments[-1].trusted
    for alignment in filter(lambda alignment: alignment.trusted, alignments):
        expected = sample.homographies[alignment.stamp_ns] @ np.linalg.inv(shifted_from_thermal)
        assert compute_alignment_error(alignment, expected) < 3


def test_window_lambda_can_be_reconfigured(sample):
    def track_with_lambda(initial_lambda, final_lambda):
        config = RegistrationConfig(registration="window", window_lambda=initial_lambda, accelerate=False)
        estimator = AlignmentEstimator(config)
        estimator.config = config.model_copy(update={"window_lambda": final_lambda})
        return track_frames(estimator, sample, [60]).visible_from_thermal

    reconfigured = track_with_lambda(50.0, 20.0)
    assert np.array_equal(reconfigured, track_with_lambda(20.0, 20.0))
    assert not np.array_equal(reconfigured, track_with_lambda(50.0, 50.0))


def test_image_that_contradicts_thermal_orientation_is_not_trusted(sample):
    flipped_thermal = np.ascontiguousarray(sample.thermal[60].image[::-1])
    estimator = AlignmentEstimator(RegistrationConfig(thermal_orientation="upright"))
    assert not estimator.register_images([(flipped_thermal, sample.visible[60].image)], PRIOR).trusted

"""The displacement field does nothing without evidence."""

import cv2
import numpy as np
from support.registration import SIZE, make_scene, register_pair

from efvs_fusion.registration.displacement_field import DisplacementEstimator
from efvs_fusion.registration.matches import Matches


def make_matches(points, residual, information):
    return Matches(points, points + residual, np.tile(information, (len(points), 1, 1)), np.ones(len(points)))


def test_person_that_only_thermal_sees_in_fog_is_not_displaced():
    thermal, visible = (image.copy() for image in make_scene())
    visible[:, 400:] = np.random.default_rng(0).normal(190, 1.5, (480, 240, 1))
    cv2.ellipse(thermal, (540, 240), (10, 30), 0, 0, 360, 255, cv2.FILLED)

    alignment = register_pair(thermal, visible)

    assert alignment.trusted
    person_points = np.mgrid[520:561:10, 200:281:10].reshape(2, -1).T
    assert np.abs(alignment.displacement.sample_points(person_points)).max() < 0.5


def test_straight_edge_is_moved_only_along_its_normal_and_the_field_decays_in_fog():
    points = np.column_stack([np.full(100, 320.0), np.linspace(0, 479, 100)])
    matches = make_matches(points, [2, 5], np.diag([1.0, 0]))
    estimator = DisplacementEstimator((SIZE, SIZE))

    estimator.update_field(matches, matches, np.eye(3), 0.2)
    assert np.allclose(estimator.field.sample_points(points), [2, 0], atol=0.1)
    assert not estimator.field.sample_points(points - [310, 0]).any()

    for _ in range(150):
        estimator.decay_field(0.2)
    assert np.abs(estimator.field.values).max() < 0.01

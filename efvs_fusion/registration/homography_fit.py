"""Robust fitting of the homography from thermal pixels to visible pixels, under a Gaussian prior.

The error state is the first eight elements of a near-identity homography, applied after the estimate. It
acts on normalized visible coordinates, in which the image is centered on the origin and two units wide.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from efvs_fusion.geometry.alignment import Alignment
from efvs_fusion.geometry.camera import Camera
from efvs_fusion.geometry.homography import (
    Size,
    get_quartile_points,
    make_normalizing_homography,
    transform_points,
)
from efvs_fusion.registration.matches import Matches

STATE_DIMENSION = 8


def _make_subspace_covariance(*directions: list[int]) -> np.ndarray:
    """Return the covariance of independent unit-variance motions along these error-state directions."""
    return np.transpose(directions) @ directions


# Covariances of the error state.
UNIT_TRANSLATION = _make_subspace_covariance([0, 0, 1, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0, 1, 0, 0])
UNIT_ROLL = _make_subspace_covariance([0, -1, 0, 1, 0, 0, 0, 0])
UNIT_SCALE = _make_subspace_covariance([1, 0, 0, 0, 1, 0, 0, 0])
UNIT_ISOTROPIC = np.eye(STATE_DIMENSION)

# The priors of three motion models: a general homography, a rotation and a similarity.
UNCONSTRAINED_COVARIANCE = 0.05**2 * UNIT_ISOTROPIC
ROTATION_COVARIANCE = 0.05**2 * (UNIT_TRANSLATION + UNIT_ROLL) + 0.0003**2 * UNIT_ISOTROPIC
SIMILARITY_COVARIANCE = 0.05**2 * (UNIT_TRANSLATION + UNIT_ROLL + UNIT_SCALE) + 0.002**2 * UNIT_ISOTROPIC

INFORMATION_REDUNDANCY = 16  # Adjacent matches share most of their pixels, and so their errors.
# The scale of the Geman-McClure kernel in each iteration, in standard deviations of a match.
ROBUST_KERNEL_SCALES = (4.0, 2.5, 1.5, 1.0, 1.0)


@dataclass(frozen=True)
class HomographyState:
    visible_from_thermal: np.ndarray  # (3, 3)
    covariance: np.ndarray  # (8, 8), of the error state.


def fit_homography(
    prior: HomographyState, matches: Matches, initial_guess: np.ndarray, visible_size: Size
) -> HomographyState:
    """Return the posterior, by iteratively reweighted Gauss-Newton from the homography `initial_guess`.

    With no matches, the result is the prior.
    """
    normalized_from_visible = make_normalizing_homography(visible_size)
    visible_from_normalized = np.linalg.inv(normalized_from_visible)
    pixels_per_unit = visible_from_normalized[0, 0]
    prior_thermal_from_normalized = np.linalg.inv(normalized_from_visible @ prior.visible_from_thermal)
    prior_information = np.linalg.inv(prior.covariance)

    # The points move too little for the Jacobian to change between iterations.
    initial_points = transform_points(normalized_from_visible @ initial_guess, matches.thermal_points)
    jacobian = compute_jacobian(initial_points) * pixels_per_unit
    information_jacobian = matches.information @ jacobian / INFORMATION_REDUNDANCY

    visible_from_thermal = initial_guess
    for kernel_scale in ROBUST_KERNEL_SCALES:
        residuals = matches.compute_residuals(visible_from_thermal)
        weights = matches.compute_robust_weights(residuals, kernel_scale)
        weighted_jacobian = (weights[:, None, None] * information_jacobian).reshape(-1, STATE_DIMENSION)

        current_from_prior = normalized_from_visible @ visible_from_thermal @ prior_thermal_from_normalized
        prior_residual = convert_to_error_state(current_from_prior)

        measurement_information = weighted_jacobian.T @ jacobian.reshape(-1, STATE_DIMENSION)
        covariance = np.linalg.inv(prior_information + measurement_information)
        step = covariance @ (weighted_jacobian.T @ residuals.ravel() - prior_information @ prior_residual)
        homography_increment = convert_to_homography(step)
        visible_from_thermal = (
            visible_from_normalized @ homography_increment @ normalized_from_visible @ visible_from_thermal
        )
    return HomographyState(visible_from_thermal / visible_from_thermal[2, 2], covariance)


def project_to_rigid_model(visible_from_thermal: np.ndarray, alignment: Alignment) -> HomographyState:
    """Return the closest homography that two adjacent cameras can produce, with that model's covariance.

    The model is a rotation if `alignment` has the intrinsics of both cameras, and otherwise a similarity.
    """
    thermal_size, _ = alignment.sizes
    thermal_points = get_quartile_points(thermal_size)
    visible_points = transform_points(visible_from_thermal, thermal_points)
    mirror = np.diag([np.sign(np.linalg.det(visible_from_thermal[:2, :2])), 1, 1])  # Or the identity.

    thermal_camera, visible_camera = alignment.cameras
    if thermal_camera is None or visible_camera is None:
        similarity = _fit_similarity(transform_points(mirror, thermal_points), visible_points)
        return HomographyState(similarity @ mirror, SIMILARITY_COVARIANCE)
    thermal_bearings = _compute_bearings(thermal_points, thermal_camera) @ mirror
    rotation = Rotation.align_vectors(_compute_bearings(visible_points, visible_camera), thermal_bearings)[0]
    homography = visible_camera.matrix @ rotation.as_matrix() @ mirror @ np.linalg.inv(thermal_camera.matrix)
    return HomographyState(homography, ROTATION_COVARIANCE)


def _fit_similarity(source_points: np.ndarray, target_points: np.ndarray) -> np.ndarray:
    # With points as complex numbers, a similarity is a polynomial of degree one.
    scaled_rotation, translation = np.polyfit(source_points @ [1, 1j], target_points @ [1, 1j], 1)
    return np.array(
        [
            [scaled_rotation.real, -scaled_rotation.imag, translation.real],
            [scaled_rotation.imag, scaled_rotation.real, translation.imag],
            [0, 0, 1],
        ]
    )


def _compute_bearings(undistorted_points: np.ndarray, camera: Camera) -> np.ndarray:
    return camera.compute_bearings(camera.distort_points(undistorted_points))


def convert_to_error_state(homography: np.ndarray) -> np.ndarray:
    return (homography / homography[2, 2] - np.eye(3)).ravel()[:STATE_DIMENSION]


def convert_to_homography(error_state: np.ndarray) -> np.ndarray:
    return np.eye(3) + np.append(error_state, 0).reshape(3, 3)


def compute_jacobian(points: np.ndarray) -> np.ndarray:
    """Return the (N, 2, 8) Jacobian of (N, 2) transformed points with respect to the error state."""
    x, y = points.T
    ones = np.ones_like(x)
    zeros = np.zeros_like(x)
    rows = [
        [x, y, ones, zeros, zeros, zeros, -x * x, -x * y],
        [zeros, zeros, zeros, x, y, ones, -x * y, -y * y],
    ]
    return np.ascontiguousarray(np.moveaxis(np.array(rows), 2, 0))

"""Epipolar residuals of a rotation, for any direction of translation and any scene depth.

If the rotation is correct, a corner's two bearings and the translation are coplanar. With the rotation
supplied by the gyro, that constraint holds for planar scenes and for points at infinity, where estimating
an essential matrix is degenerate.

`start` and `end` are (S, N, 3) unit bearings of N corners over S intervals, both in the camera's axes at
the start of the interval. Rows of zeros pad the intervals that have fewer corners.
"""

import numpy as np

CANDIDATE_DIRECTION_COUNT = 24
DIRECTION_ITERATIONS = 3
TRANSLATION_DAMPING = 1e-3  # Keeps the update at zero where translation has no effect.


def _sample_hemisphere(count: int) -> np.ndarray:
    """Return (count, 3) unit vectors with z > 0, on a Fibonacci lattice."""
    z = (np.arange(count) + 0.5) / count
    azimuths_rad = np.arange(count) * np.pi * (3 - 5**0.5)
    radii = np.sqrt(1 - z**2)
    return np.column_stack([radii * np.cos(azimuths_rad), radii * np.sin(azimuths_rad), z])


# A hemisphere is enough: the sign of the translation does not affect the cost.
CANDIDATE_DIRECTIONS = _sample_hemisphere(CANDIDATE_DIRECTION_COUNT)


def compute_sampson_distances(start: np.ndarray, end: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Return (S, N, K) signed Sampson distances, in radians, for (S, K, 3) directions of translation."""
    return np.cross(start, end) @ directions.swapaxes(1, 2) / _compute_gradient_norms(start, end, directions)


def linearize_residuals(
    start: np.ndarray, end: np.ndarray, direction: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the (S, N, 1) Sampson distances for an (S, 1, 3) direction of translation, and two Jacobians.

    Both are (S, N, 3): with respect to a rotation of `end`, and to `direction` in its tangent plane.
    """
    direction_column = direction.swapaxes(1, 2)
    gradient_norms = _compute_gradient_norms(start, end, direction)
    plane_normals = np.cross(start, end)
    residuals = plane_normals @ direction_column / gradient_norms

    # These two factors come from differentiating the denominator of the Sampson distance.
    start_factor = residuals / gradient_norms * (start @ direction_column)
    end_factor = residuals / gradient_norms * (end @ direction_column)
    rotation_jacobian = np.cross(end, np.cross(direction, start) + end_factor * direction) / gradient_norms
    translation_jacobian = (plane_normals + start_factor * start + end_factor * end) / gradient_norms
    tangent_jacobian = translation_jacobian - (translation_jacobian @ direction_column) * direction
    return residuals, rotation_jacobian, tangent_jacobian


def estimate_translation_direction(
    start: np.ndarray, end: np.ndarray, initial_direction: np.ndarray, residual_std_rad: float
) -> np.ndarray:
    """Return the (S, 1, 3) unit direction of translation that minimizes each interval's robust cost.

    The cost has local minima, so Gauss-Newton starts from the best of the (S, 1, 3) `initial_direction`
    and CANDIDATE_DIRECTIONS.
    """
    interval_count = len(initial_direction)
    fixed_candidates = np.tile(CANDIDATE_DIRECTIONS, (interval_count, 1, 1))
    candidates = np.concatenate([initial_direction, fixed_candidates], axis=1)
    distances = compute_sampson_distances(start, end, candidates)
    costs = -np.log(compute_cauchy_weights(distances, residual_std_rad)).sum(axis=1)
    direction = np.take_along_axis(candidates, costs.argmin(axis=1)[:, None, None], axis=1)

    for _ in range(DIRECTION_ITERATIONS):
        residuals, _, jacobian = linearize_residuals(start, end, direction)
        weights = compute_cauchy_weights(residuals, residual_std_rad)
        update = solve_translation_update(jacobian * weights, residuals * weights)
        direction = normalize_vectors(direction - update.swapaxes(1, 2))
    return direction


def solve_translation_update(jacobian: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the (S, 3, K) damped least-squares solution x of (S, N, 3) jacobian @ x = (S, N, K) targets."""
    transposed = jacobian.swapaxes(1, 2)
    return np.linalg.solve(transposed @ jacobian + TRANSLATION_DAMPING * np.eye(3), transposed @ targets)


def compute_cauchy_weights(residuals: np.ndarray, residual_std_rad: float) -> np.ndarray:
    """Return the row weights of the Cauchy loss, which suppress tracking errors and moving objects."""
    return 1 / np.sqrt(residual_std_rad**2 + residuals**2)


def normalize_vectors(vectors: np.ndarray) -> np.ndarray:
    """Return unit vectors along the last axis. Zero vectors stay zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def _compute_gradient_norms(start: np.ndarray, end: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Return the (S, N, K) denominators of the Sampson distances, which stay positive at the epipole."""
    columns = directions.swapaxes(1, 2)
    return np.sqrt(2 + 1e-6 - (start @ columns) ** 2 - (end @ columns) ** 2)

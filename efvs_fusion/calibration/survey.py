"""The flight paper's ground procedure: rigid transforms from points surveyed in two or three frames.

Its equation 1 is `imu_from_world` (P_s, A_s) and `camera_from_imu` (P_c, A_c). Equation 2 is their
product, `camera_from_world` (P, A).
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from efvs_fusion.calibration.survey_file import SurveyPoints
from efvs_fusion.errors import InputError
from efvs_fusion.utils.files import prefix_errors

# Of the points' second singular value to their first. Below it, noise sets the rotation about their line.
MIN_SINGULAR_VALUE_RATIO = 0.02


@dataclass(frozen=True)
class RigidTransform:
    """target = rotation @ source + translation"""

    rotation: np.ndarray  # (3, 3)
    translation: np.ndarray  # (3,), in meters.
    residuals: list[tuple[str, float]]  # The name and distance in meters of each point known in both frames.


def solve_survey(points: SurveyPoints) -> dict[str, RigidTransform]:
    """Return the transform between each pair of surveyed frames, by names such as `camera_from_imu`."""
    if len(points.coordinates) < 2:
        raise InputError("the points need coordinates in at least two of the frames world, imu and camera")
    source, *targets = points.coordinates
    transforms = {}
    for target in targets:
        with prefix_errors(f"{source} to {target}"):
            rotation, translation = _align_points(points.coordinates[target], points.coordinates[source])
        residuals = _compute_residuals(points, target, source, rotation, translation)
        transforms[f"{target}_from_{source}"] = RigidTransform(rotation, translation, residuals)

    # Composed, not fitted, so that equation 2 holds exactly and the two frames need no common point.
    if len(targets) == 2:
        imu_from_world = transforms["imu_from_world"]
        camera_from_world = transforms["camera_from_world"]
        rotation = camera_from_world.rotation @ imu_from_world.rotation.T
        translation = camera_from_world.translation - rotation @ imu_from_world.translation
        residuals = _compute_residuals(points, "camera", "imu", rotation, translation)
        transforms["camera_from_imu"] = RigidTransform(rotation, translation, residuals)
    return transforms


def _align_points(target: np.ndarray, source: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the least-squares rotation and translation from (N, 3) `source` to `target`, ignoring NaN."""
    is_common = np.isfinite(target + source).all(axis=1)
    if is_common.sum() < 3:
        raise InputError(f"three points must be known in both frames, and there are {is_common.sum()}")
    target_centroid = target[is_common].mean(axis=0)
    source_centroid = source[is_common].mean(axis=0)
    centered_target = target[is_common] - target_centroid
    centered_source = source[is_common] - source_centroid
    if _are_collinear(centered_target) or _are_collinear(centered_source):
        raise InputError(
            "the points are collinear, so the rotation about their line is undetermined; "
            "add a point far from that line"
        )
    rotation = Rotation.align_vectors(centered_target, centered_source)[0].as_matrix()
    return rotation, target_centroid - rotation @ source_centroid


def _are_collinear(centered_points: np.ndarray) -> bool:
    largest, second_largest, _ = np.linalg.svd(centered_points, compute_uv=False)
    return bool(second_largest <= MIN_SINGULAR_VALUE_RATIO * largest + 1e-9)


def _compute_residuals(
    points: SurveyPoints, target: str, source: str, rotation: np.ndarray, translation: np.ndarray
) -> list[tuple[str, float]]:
    predicted = points.coordinates[source] @ rotation.T + translation
    distances_m = np.linalg.norm(predicted - points.coordinates[target], axis=1).tolist()
    residuals = zip(points.names, distances_m, strict=True)
    return [(name, distance_m) for name, distance_m in residuals if not np.isnan(distance_m)]

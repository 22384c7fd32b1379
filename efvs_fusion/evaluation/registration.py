"""Registration benchmarks on single pairs. Each returns its metrics by name, in visible pixels."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from efvs_fusion.evaluation.alignment_error import compute_grid_error
from efvs_fusion.geometry.alignment import Alignment, AlignmentState
from efvs_fusion.geometry.homography import (
    get_image_corners,
    get_image_size,
    make_centered_homography,
    make_translation_homography,
    transform_points,
    warp_image,
)
from efvs_fusion.io.images import list_image_pairs, read_image
from efvs_fusion.sensors.encodings import compute_luminance

ImagePair = tuple[np.ndarray, np.ndarray]  # Thermal and visible.
# Estimates the one alignment that all the pairs have in common, from a prior.
RegistrationMethod = Callable[[Sequence[ImagePair], Alignment], Alignment]

LOWE_RATIO = 0.8
RANSAC_THRESHOLD_PX = 3
MIN_MATCH_COUNT = 4
MIN_TRUSTED_INLIER_COUNT = 15
MAX_CONDITION_NUMBER = 1e12

IMAGE_SIZE = (640, 480)  # RoadScene is resized to this.
MAX_CORNER_OFFSET_PX = 32
POOLED_PAIR_COUNT = 10

FOV_RATIO_RANGE = (1 / 3, 2)  # The width of the thermal field of view over that of the visible one.
MAX_SHIFT_FRACTION = 0.3  # Of the difference in size between the two fields of view.
MAX_ROLL_DEG = 10
SUCCESS_THRESHOLD_PX = 8


def register_with_sift(pairs: Sequence[ImagePair], prior: Alignment) -> Alignment:
    """Return the classical baseline's alignment (SIFT, Lowe's ratio test, RANSAC), or `prior` on failure."""
    sift = cv2.SIFT.create()
    thermal_points = []
    visible_points = []
    for thermal, visible in pairs:
        thermal_keypoints, thermal_descriptors = sift.detectAndCompute(compute_luminance(thermal), None)
        visible_keypoints, visible_descriptors = sift.detectAndCompute(compute_luminance(visible), None)
        for best, second_best in cv2.BFMatcher().knnMatch(thermal_descriptors, visible_descriptors, k=2):
            if best.distance < LOWE_RATIO * second_best.distance:
                thermal_points.append(thermal_keypoints[best.queryIdx].pt)
                visible_points.append(visible_keypoints[best.trainIdx].pt)
    if len(thermal_points) < MIN_MATCH_COUNT:
        return prior

    visible_from_thermal, inlier_mask = cv2.findHomography(
        np.array(thermal_points), np.array(visible_points), cv2.RANSAC, RANSAC_THRESHOLD_PX
    )
    if visible_from_thermal is None or np.linalg.cond(visible_from_thermal) > MAX_CONDITION_NUMBER:
        return prior
    is_trusted = inlier_mask.sum() >= MIN_TRUSTED_INLIER_COUNT
    state = AlignmentState.TRACKING if is_trusted else AlignmentState.ASSUMED
    return replace(prior, visible_from_thermal=visible_from_thermal, state=state)


def evaluate_corner_perturbation(data_directory: Path, method: RegistrationMethod) -> dict[str, float]:
    """Return median errors and acceptance rates on RoadScene, with the thermal corners moved up to 32 px."""
    pairs = _read_roadscene(data_directory)
    rng = np.random.default_rng(0)

    single_trials = [_run_perturbation_trial(method, [pair], rng) for pair in pairs]
    single_errors_px, is_accepted = zip(*single_trials, strict=True)

    pooled_errors_px = []
    for start in range(0, len(pairs) - POOLED_PAIR_COUNT + 1, POOLED_PAIR_COUNT // 2):
        error_px, _ = _run_perturbation_trial(method, pairs[start : start + POOLED_PAIR_COUNT], rng)
        pooled_errors_px.append(error_px)

    is_falsely_accepted = []
    for index, (_, visible) in enumerate(pairs):
        unrelated_thermal, _ = pairs[index - len(pairs) // 2]
        is_falsely_accepted.append(_register_pairs(method, [(unrelated_thermal, visible)]).trusted)

    return {
        "RoadScene, one pair": float(np.median(single_errors_px)),
        "RoadScene, ten pooled": float(np.median(pooled_errors_px)),
        "trusted, true pairs": float(np.mean(is_accepted)),
        "trusted, unrelated pairs": float(np.mean(is_falsely_accepted)),
    }


def evaluate_initialization(data_directory: Path, method: RegistrationMethod) -> dict[str, float]:
    """Return the success and false acceptance rates on RoadScene, with unknown zoom, shift and roll."""
    pairs = _read_roadscene(data_directory)
    rng = np.random.default_rng(0)
    is_successful = []
    is_falsely_accepted = []
    for pair, fov_ratio in zip(pairs, np.geomspace(*FOV_RATIO_RANGE, len(pairs)), strict=True):
        error_px, is_trusted = _run_initialization_trial(method, pair, fov_ratio, rng)
        is_accurate = error_px < SUCCESS_THRESHOLD_PX
        is_successful.append(is_accurate)
        is_falsely_accepted.append(is_trusted and not is_accurate)
    return {
        "cold start, within 8 px": float(np.mean(is_successful)),
        "cold start, trusted and wrong": float(np.mean(is_falsely_accepted)),
    }


def evaluate_landmarks(data_directory: Path, method: RegistrationMethod) -> dict[str, float]:
    """Return the median over unaligned pairs of the mean transfer error of their labeled landmarks."""
    directory = data_directory / "unaligned" / "landmarks"
    errors_px = []
    for name, pair in _read_pairs(directory).items():
        landmarks = np.loadtxt(directory / "points" / f"{name}.csv", delimiter=",", skiprows=1)
        thermal_points, visible_points = landmarks[:, :2], landmarks[:, 2:]
        alignment = _register_pairs(method, [pair])
        residuals_px = transform_points(alignment.visible_from_thermal, thermal_points) - visible_points
        errors_px.append(np.linalg.norm(residuals_px, axis=1).mean())
    return {"landmarks": float(np.median(errors_px))}


def _run_perturbation_trial(
    method: RegistrationMethod, pairs: Sequence[ImagePair], rng: np.random.Generator
) -> tuple[float, bool]:
    """Warp all thermal images by one random homography. Return the error and whether it is trusted."""
    corners = get_image_corners(IMAGE_SIZE).astype(np.float32)
    offsets_px = rng.uniform(-MAX_CORNER_OFFSET_PX, MAX_CORNER_OFFSET_PX, (4, 2)).astype(np.float32)
    thermal_from_visible = cv2.getPerspectiveTransform(corners, corners + offsets_px)
    warped_pairs = [
        (warp_image(thermal, thermal_from_visible, IMAGE_SIZE), visible) for thermal, visible in pairs
    ]
    alignment = _register_pairs(method, warped_pairs)
    error_px = compute_grid_error(
        alignment.visible_from_thermal, np.linalg.inv(thermal_from_visible), IMAGE_SIZE
    )
    return error_px, alignment.trusted


def _run_initialization_trial(
    method: RegistrationMethod, pair: ImagePair, fov_ratio: float, rng: np.random.Generator
) -> tuple[float, bool]:
    """Zoom in on one image of the pair. Return the error and whether the alignment is trusted.

    The error is measured over the narrower view, in the pixels of the original image.
    """
    zoom = max(fov_ratio, 1 / fov_ratio)
    shift_px = rng.uniform(-MAX_SHIFT_FRACTION, MAX_SHIFT_FRACTION, 2) * IMAGE_SIZE * (zoom - 1)
    roll_deg = rng.uniform(-MAX_ROLL_DEG, MAX_ROLL_DEG)
    centered_from_wide = make_centered_homography(IMAGE_SIZE, IMAGE_SIZE, zoom, roll_deg)
    narrow_from_wide = make_translation_homography(*shift_px) @ centered_from_wide

    thermal, visible = pair
    if fov_ratio < 1:
        alignment = _register_pairs(method, [(warp_image(thermal, narrow_from_wide, IMAGE_SIZE), visible)])
        estimated_narrow_from_wide = np.linalg.inv(alignment.visible_from_thermal)
    else:
        alignment = _register_pairs(method, [(thermal, warp_image(visible, narrow_from_wide, IMAGE_SIZE))])
        estimated_narrow_from_wide = alignment.visible_from_thermal
    error_px = compute_grid_error(estimated_narrow_from_wide, narrow_from_wide, IMAGE_SIZE) / zoom
    return error_px, alignment.trusted


def _register_pairs(method: RegistrationMethod, pairs: Sequence[ImagePair]) -> Alignment:
    """Run `method` with the default alignment as its prior."""
    thermal, visible = pairs[0]
    return method(pairs, Alignment.from_same_view(get_image_size(thermal), get_image_size(visible)))


def _read_roadscene(data_directory: Path) -> list[ImagePair]:
    pairs = _read_pairs(data_directory / "eval" / "roadscene").values()
    return [(cv2.resize(thermal, IMAGE_SIZE), cv2.resize(visible, IMAGE_SIZE)) for thermal, visible in pairs]


def _read_pairs(directory: Path) -> dict[str, ImagePair]:
    image_files = list_image_pairs(directory / "thermal", directory / "visible")
    return {
        name: (read_image(thermal_file, "thermal"), read_image(visible_file, "visible"))
        for name, (thermal_file, visible_file) in image_files.items()
    }

"""A search for the time offset between the two cameras, from their images alone.

An offset is the thermal stamp minus the visible stamp of the same instant. The result is accurate to about
a frame interval, and the alignment filter refines it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from efvs_fusion.geometry.alignment import Alignment
from efvs_fusion.geometry.homography import (
    get_image_size,
    make_normalizing_homography,
    make_resize_homography,
    warp_image,
)
from efvs_fusion.sensors.image_motion import MotionStep, RigMotion
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND

SEARCH_RADIUS_S = 2.1
SEARCH_STEP_S = 0.01
PEAK_RADIUS_S = 0.3  # Offsets further than this from the best one are its rivals.
MAX_SIDE_PEAK_HEIGHT = 0.45  # In units of evidence.
MIN_CORRECTION_NS = NANOSECONDS_PER_SECOND // 25  # The filter makes smaller ones.

MIN_MOTION_OVERLAP_S = 1.5
MIN_MOTION_STEP_COUNT = 12
MOTION_NOISE_FRACTION = 0.01  # Of the variance. Fits that are better than this are equally good.
ROLL_LEVER_ARM = 0.5  # The typical radius of a pixel, in half widths.

MIN_DIFFERENCE_STEP_COUNT = 8
DIFFERENCE_MAP_SIZE = (40, 30)


class _Thresholds(NamedTuple):
    """For evidence, which is the negative logarithm of the fraction of variance left unexplained."""

    min_evidence: float
    min_margin: float  # Over the offset in force, and over every rival.


MOTION_THRESHOLDS = _Thresholds(min_evidence=1.9, min_margin=0.9)
DIFFERENCE_THRESHOLDS = _Thresholds(min_evidence=0.3, min_margin=0.15)


def search_time_offset(motion: RigMotion, alignment: Alignment) -> int | None:
    """Return an offset near the nominal one that the images clearly prefer to the current one, or None.

    The rig's own motion needs no alignment. Objects that move in a static view do. Both
    cameras must have steps.
    """
    origin_ns = motion.visible_steps[0].start_ns
    thermal_times_s = _get_step_times_s(motion.thermal_steps, origin_ns + motion.nominal_offset_ns)
    visible_times_s = _get_step_times_s(motion.visible_steps, origin_ns)
    offsets_s = np.arange(-SEARCH_RADIUS_S, SEARCH_RADIUS_S, SEARCH_STEP_S)
    shifted_times_s = thermal_times_s - offsets_s[:, None, None]  # (offsets, thermal steps, 2)
    current_offset_s = (motion.current_offset_ns - motion.nominal_offset_ns) / NANOSECONDS_PER_SECOND

    evidence = _compare_rig_motion(motion, shifted_times_s, visible_times_s)
    offset_s = _select_offset(offsets_s, evidence, current_offset_s, MOTION_THRESHOLDS)
    if evidence.max() < MOTION_THRESHOLDS.min_evidence:
        evidence = _compare_differences(motion, shifted_times_s, visible_times_s, alignment)
        offset_s = _select_offset(offsets_s, evidence, current_offset_s, DIFFERENCE_THRESHOLDS)
    return None if offset_s is None else motion.nominal_offset_ns + round(offset_s * NANOSECONDS_PER_SECOND)


def _select_offset(
    offsets_s: np.ndarray, evidence: np.ndarray, current_offset_s: float, thresholds: _Thresholds
) -> float | None:
    best_index = evidence.argmax()
    best_offset_s = float(offsets_s[best_index])
    rival_evidence = evidence[abs(offsets_s - best_offset_s) > PEAK_RADIUS_S].max()
    current_evidence = np.interp(current_offset_s, offsets_s, evidence)
    min_evidence = max(thresholds.min_evidence, max(rival_evidence, current_evidence) + thresholds.min_margin)
    # An offset with too little overlap has no score: it may be the current one, or hide the true maximum.
    neighbors = np.pad(evidence, 1)[[best_index, best_index + 2]]
    if evidence[best_index] < min_evidence or not (neighbors.all() and current_evidence):
        return None
    # Vibration gives a comb of peaks, among which dropped frames pick the highest by chance.
    if _measure_side_peak_height(evidence, best_index) > MAX_SIDE_PEAK_HEIGHT:
        return None
    correction_ns = abs(best_offset_s - current_offset_s) * NANOSECONDS_PER_SECOND
    return best_offset_s if correction_ns >= MIN_CORRECTION_NS else None


def _measure_side_peak_height(evidence: np.ndarray, peak_index: np.intp) -> float:
    """Return the largest rise of the evidence on the way down from a peak, within PEAK_RADIUS_S."""
    sample_count = round(PEAK_RADIUS_S / SEARCH_STEP_S)
    slopes = evidence[peak_index::-1][:sample_count], evidence[peak_index:][:sample_count]
    return max((slope - np.minimum.accumulate(slope)).max() for slope in slopes)


def _compare_rig_motion(
    motion: RigMotion, shifted_times_s: np.ndarray, visible_times_s: np.ndarray
) -> np.ndarray:
    """Return, for each offset, how well one linear map predicts the visible velocity from the thermal one."""
    thermal_motions, is_thermal_measured = _list_motions(motion.thermal_steps)
    visible_motions, is_visible_measured = _list_motions(motion.visible_steps)
    durations_s = np.diff(shifted_times_s[0])[:, 0]
    visible_durations_s = np.diff(visible_times_s)[:, 0]

    # Integrate the visible camera's motion, and its measured time, over each shifted thermal step.
    increments = np.column_stack([visible_motions, visible_durations_s * is_visible_measured])
    totals = increments.cumsum(axis=0)
    knots = np.stack([totals - increments, totals], axis=1).reshape(-1, increments.shape[1])
    integrals = [np.diff(np.interp(shifted_times_s, visible_times_s.ravel(), values)) for values in knots.T]
    rates = np.concatenate(integrals, axis=2) / durations_s[:, None]
    is_valid = is_thermal_measured & np.isclose(rates[..., -1], 1, atol=0.01)

    thermal_rates = np.broadcast_to(thermal_motions / durations_s[:, None], rates[..., :-1].shape)
    inputs, targets = (_center_samples(values, is_valid) for values in (thermal_rates, rates[..., :-1]))
    transposed_inputs = inputs.swapaxes(1, 2)
    coefficients = np.linalg.pinv(transposed_inputs @ inputs, hermitian=True) @ (transposed_inputs @ targets)
    unexplained = np.square(targets - inputs @ coefficients).sum(axis=(1, 2))
    variance = np.square(targets).sum(axis=(1, 2))

    has_overlap = (is_valid @ durations_s >= MIN_MOTION_OVERLAP_S) & (
        is_valid.sum(1) >= MIN_MOTION_STEP_COUNT
    )
    fractions = np.divide(unexplained, variance, out=np.ones_like(variance), where=variance > 0)
    return -np.log(fractions + MOTION_NOISE_FRACTION) * has_overlap


def _compare_differences(
    motion: RigMotion, shifted_times_s: np.ndarray, visible_times_s: np.ndarray, alignment: Alignment
) -> np.ndarray:
    """Return, for each offset, how well the regions that change in one camera match those in the other."""
    map_from_visible = make_resize_homography(alignment.sizes[1], DIFFERENCE_MAP_SIZE)
    thermal_maps = _list_difference_maps(
        motion.thermal_steps, map_from_visible @ alignment.visible_from_thermal
    )
    visible_maps = _list_difference_maps(motion.visible_steps, map_from_visible)
    correlations = thermal_maps @ visible_maps.T

    visible_midpoints_s = visible_times_s.mean(axis=1)
    shifted_midpoints_s = shifted_times_s.mean(axis=2)
    samples = np.transpose(
        [
            np.interp(times_s, visible_midpoints_s, row, left=np.nan, right=np.nan)
            for times_s, row in zip(shifted_midpoints_s.T, correlations, strict=True)
        ]
    )
    sample_counts = np.isfinite(samples).sum(axis=1)
    mean_correlations = np.nansum(samples, axis=1) / sample_counts.clip(min=1)
    return -np.log1p(-mean_correlations.clip(max=0.99)) * (sample_counts >= MIN_DIFFERENCE_STEP_COUNT)


def _get_step_times_s(steps: Sequence[MotionStep], origin_ns: int) -> np.ndarray:
    """Return the (N, 2) start and end of each step."""
    return (
        np.array([(step.start_ns - origin_ns, step.end_ns - origin_ns) for step in steps])
        / NANOSECONDS_PER_SECOND
    )


def _list_motions(steps: Sequence[MotionStep]) -> tuple[np.ndarray, np.ndarray]:
    """Return the (N, 3) translation and roll in half widths, and an (N,) mask of the measured steps."""
    normalized_from_frame = make_normalizing_homography(steps[0].frame_size)
    is_measured = np.array([step.homography is not None for step in steps])
    homographies = np.array([np.eye(3) if step.homography is None else step.homography for step in steps])
    motions = normalized_from_frame @ homographies @ np.linalg.inv(normalized_from_frame)
    motions /= motions[:, 2:, 2:]
    rolls = (motions[:, 1, 0] - motions[:, 0, 1]) / 2
    return np.column_stack([motions[:, :2, 2], ROLL_LEVER_ARM * rolls]), is_measured


def _center_samples(values: np.ndarray, is_valid: np.ndarray) -> np.ndarray:
    """Return (offsets, N, 3) values minus the mean of the valid ones, with zeros for the others."""
    weights = is_valid[..., None]
    means = (values * weights).sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True).clip(min=1)
    return (values - means) * weights


def _list_difference_maps(steps: Sequence[MotionStep], map_from_frame: np.ndarray) -> np.ndarray:
    """Return (N, cells) unit vectors, without the pattern that all steps share."""
    differences = [step.compute_difference() for step in steps]
    frame_from_thumbnail = make_resize_homography(get_image_size(differences[0]), steps[0].frame_size)
    map_from_thumbnail = map_from_frame @ frame_from_thumbnail
    maps = np.array(
        [
            warp_image(difference.astype(np.float32), map_from_thumbnail, DIFFERENCE_MAP_SIZE).ravel()
            for difference in differences
        ]
    )
    maps -= maps.mean(axis=1, keepdims=True)
    maps -= np.median(maps, axis=0)  # With the mean, one outlier would leave its pattern in every step.
    return maps / np.linalg.norm(maps, axis=1, keepdims=True).clip(min=1e-6)

"""Exhaustive search over orientation, zoom, roll and translation, by cross-correlation of dense features.

The image with the narrower field of view is the template, and the other one is the reference.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy import fft
from scipy.ndimage import maximum_filter

from efvs_fusion.geometry.homography import (
    Size,
    get_image_size,
    make_centered_homography,
    make_resize_homography,
    make_translation_homography,
)
from efvs_fusion.geometry.orientation import ORIENTATIONS, find_orientation, make_oriented_homography
from efvs_fusion.geometry.pyramid import ImagePyramid
from efvs_fusion.inference.engine import InferenceEngine
from efvs_fusion.models.matcher_spec import FEATURE_STRIDE
from efvs_fusion.registration.matching import GrayImagePair, convert_features

# A zoom level is the logarithm of the thermal field of view over the visible one, as square roots of areas.
ZOOM_LEVEL_BASE = 1.105
ZOOM_LEVELS_PER_EXTRACTION = 3  # Features tolerate a scale error of one level, so they are resized instead.
ROLL_ANGLES_DEG = (-7.0, 0.0, 7.0)

TEMPLATE_AREA_PX = 176 * 132
MIN_CANVAS_SIDE_PX = 32
FEATURE_DOWNSAMPLING = 1.6  # Reduces the cost of the correlation. At 2, some candidates are lost.
LOCAL_MEAN_WINDOW = (7, 7)  # In feature cells.
FEATURE_NORM_FLOOR = 0.15
MIN_OVERLAP_FRACTION = 0.6  # Of the template.
MIN_RIVAL_DISTANCE_CELLS = 4
PEAK_WINDOW = 3
PEAKS_PER_ZOOM_LEVEL = 8


class Candidate(NamedTuple):
    score: float
    visible_from_thermal: np.ndarray  # (3, 3), accurate to a few percent of the width.


class _FeatureMap(NamedTuple):
    values: np.ndarray  # (rows, columns, channels)
    cell_from_image: np.ndarray  # (3, 3)

    def resize(self, scale: float) -> "_FeatureMap":
        size = get_image_size(self.values)
        resized_size = max(round(size[0] * scale), 2), max(round(size[1] * scale), 2)
        resized_from_cell = make_resize_homography(size, resized_size)
        return _FeatureMap(cv2.resize(self.values, resized_size), resized_from_cell @ self.cell_from_image)

    def rotate(self, roll_deg: float) -> "_FeatureMap":
        size = get_image_size(self.values)
        rotated_from_cell = make_centered_homography(size, size, roll_degrees=roll_deg)
        values = cv2.warpAffine(self.values, rotated_from_cell[:2], size, borderMode=cv2.BORDER_CONSTANT)
        return _FeatureMap(values, rotated_from_cell @ self.cell_from_image)


def search_homographies(
    feature_extractor: InferenceEngine,
    images: GrayImagePair,
    zoom_levels: range,
    orientations: Sequence[str],
) -> list[Candidate]:
    """Return the correlation peaks of every combination of a zoom level and an orientation, unsorted."""
    candidates = []
    if levels := [-level for level in reversed(zoom_levels) if level < 0]:
        candidates += _locate_template(
            feature_extractor, images.thermal, images.visible, levels, orientations
        )
    if levels := [level for level in zoom_levels if level >= 0]:
        inverse_orientations = [find_orientation(ORIENTATIONS[name].T) for name in orientations]
        peaks = _locate_template(
            feature_extractor, images.visible, images.thermal, levels, inverse_orientations
        )
        candidates += [Candidate(score, np.linalg.inv(homography)) for score, homography in peaks]
    return candidates


def measure_rival_ratio(thermal_features: np.ndarray, visible_features: np.ndarray) -> float:
    """Return the mean correlation of aligned feature maps at the best other translation, over that at none.

    It is about 1 for a repetitive scene, whose rivals the coarse search can miss.
    """
    shape = np.array(thermal_features.shape[:2])
    margins = shape // 2
    fft_shape = [fft.next_fast_len(int(length), real=True) for length in shape + margins]
    thermal, visible = (
        fft.rfft2(_normalize_features(features), fft_shape, axes=(0, 1))
        for features in (thermal_features, visible_features)
    )
    correlation = np.roll(fft.irfft2((visible * thermal.conj()).sum(axis=2), fft_shape), margins, axis=(0, 1))
    (overlaps,) = _compute_overlaps(shape[None], get_image_size(visible_features), margins, fft_shape)
    scores = correlation / overlaps.clip(min=1) * (overlaps >= MIN_OVERLAP_FRACTION * overlaps.max())

    is_near = np.hypot(*(np.indices(fft_shape) - margins[:, None, None])) < MIN_RIVAL_DISTANCE_CELLS
    return float(scores[~is_near].max() / max(scores[is_near].max(), np.finfo(np.float32).eps))


def _locate_template(
    feature_extractor: InferenceEngine,
    template: ImagePyramid,
    reference: ImagePyramid,
    zoom_levels: Sequence[int],
    orientations: Sequence[str],
) -> list[Candidate]:
    """Return peaks whose homography is `reference_from_template`. `zoom_levels` ascend from 0 or more."""
    templates = []
    for orientation in orientations:
        features = _extract_features(feature_extractor, template, TEMPLATE_AREA_PX, orientation)
        templates += [features.rotate(roll).resize(1 / FEATURE_DOWNSAMPLING) for roll in ROLL_ANGLES_DEG]

    candidates: list[Candidate] = []
    for start in range(0, len(zoom_levels), ZOOM_LEVELS_PER_EXTRACTION):
        zooms = ZOOM_LEVEL_BASE ** np.array(zoom_levels[start : start + ZOOM_LEVELS_PER_EXTRACTION])
        extracted_zoom = float(np.median(zooms))
        features = _extract_features(feature_extractor, reference, TEMPLATE_AREA_PX * extracted_zoom**2)
        references = [features.resize(zoom / extracted_zoom / FEATURE_DOWNSAMPLING) for zoom in zooms]
        candidates += _correlate_feature_maps(templates, references)
    return candidates


def _extract_features(
    feature_extractor: InferenceEngine, image: ImagePyramid, area_px: float, orientation: str = "upright"
) -> _FeatureMap:
    oriented_size = np.abs(ORIENTATIONS[orientation]) @ image.size
    scale = np.sqrt(area_px / oriented_size.prod())
    # The limits bound the cost of an image that is a few pixels high.
    width, height = (oriented_size * scale).clip(MIN_CANVAS_SIDE_PX, area_px / MIN_CANVAS_SIDE_PX).astype(int)
    canvas_size = int(width), int(height)
    canvas_from_image = make_oriented_homography(image.size, canvas_size, orientation, scale)
    features = convert_features(feature_extractor.run_once(image.warp_image(canvas_from_image, canvas_size)))
    cell_from_canvas = np.diag([1 / FEATURE_STRIDE, 1 / FEATURE_STRIDE, 1])
    return _FeatureMap(_normalize_features(features), cell_from_canvas @ canvas_from_image)


def _normalize_features(features: np.ndarray) -> np.ndarray:
    """Subtract the local mean, or uniform regions such as sky and road would dominate the correlation."""
    detail = features - cv2.blur(features, LOCAL_MEAN_WINDOW)
    return detail / (np.linalg.norm(detail, axis=2, keepdims=True) + FEATURE_NORM_FLOOR)


def _correlate_feature_maps(
    templates: Sequence[_FeatureMap], references: Sequence[_FeatureMap]
) -> Iterator[Candidate]:
    """Yield the highest peaks of each reference. The templates' spectra are computed once for all."""
    template_shapes = np.array([template.values.shape[:2] for template in templates])
    margins = template_shapes.max(axis=0) // 2  # By which a template may extend past an edge.
    padded_lengths = np.maximum(references[-1].values.shape[:2], template_shapes.max(axis=0)) + margins
    fft_shape = [fft.next_fast_len(int(length), real=True) for length in padded_lengths]

    template_spectra = _compute_spectra(templates, fft_shape).conj()
    cross_spectra = _compute_spectra(references, fft_shape) @ template_spectra.swapaxes(2, 3)
    correlations = fft.irfft2(np.moveaxis(cross_spectra, (2, 3), (0, 1)), fft_shape)
    correlations = np.roll(correlations, margins, axis=(2, 3))  # Negative translations are at the end.

    for reference, correlation in zip(references, correlations, strict=True):
        overlaps = _compute_overlaps(template_shapes, get_image_size(reference.values), margins, fft_shape)
        has_overlap = overlaps >= MIN_OVERLAP_FRACTION * overlaps.max(axis=(1, 2), keepdims=True)
        scores = correlation * has_overlap / np.sqrt(overlaps.clip(min=1))
        scores *= scores == maximum_filter(scores, (1, PEAK_WINDOW, PEAK_WINDOW))
        peak_indices = np.argpartition(-scores.ravel(), PEAKS_PER_ZOOM_LEVEL)[:PEAKS_PER_ZOOM_LEVEL]
        for index, row, column in zip(*np.unravel_index(peak_indices, scores.shape), strict=True):
            translation = make_translation_homography(column - margins[1], row - margins[0])
            image_from_cell = np.linalg.inv(reference.cell_from_image)
            homography = image_from_cell @ translation @ templates[index].cell_from_image
            yield Candidate(float(scores[index, row, column]), homography)


def _compute_spectra(feature_maps: Sequence[_FeatureMap], fft_shape: list[int]) -> np.ndarray:
    """Return (rows, columns, maps, channels) spectra."""
    return np.stack([fft.rfft2(features.values, fft_shape, axes=(0, 1)) for features in feature_maps], axis=2)


def _compute_overlaps(
    template_shapes: np.ndarray, reference_size: Size, margins: np.ndarray, fft_shape: list[int]
) -> np.ndarray:
    """Return the (templates, rows, columns) number of cells that overlap at each translation."""
    overlap_lengths = []
    for axis, reference_length in enumerate(reference_size[::-1]):
        starts = np.arange(fft_shape[axis]) - margins[axis]
        ends = starts + template_shapes[:, axis, None]
        overlap_lengths.append(ends.clip(0, reference_length) - starts.clip(0, reference_length))
    heights, widths = overlap_lengths
    return (heights[:, :, None] * widths[:, None]).astype(np.float32)

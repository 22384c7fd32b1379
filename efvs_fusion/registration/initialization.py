"""Initialization of the homography, with no reliable prior on its orientation, zoom, roll or translation."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from efvs_fusion.geometry.alignment import Alignment
from efvs_fusion.geometry.homography import (
    compute_overlap_box,
    compute_scale,
    get_quartile_points,
    transform_points,
)
from efvs_fusion.geometry.orientation import find_orientation
from efvs_fusion.inference.engine import InferenceEngine
from efvs_fusion.registration.global_search import ZOOM_LEVEL_BASE, measure_rival_ratio, search_homographies
from efvs_fusion.registration.homography_fit import (
    SIMILARITY_COVARIANCE,
    UNCONSTRAINED_COVARIANCE,
    UNIT_ISOTROPIC,
    HomographyState,
    project_to_rigid_model,
)
from efvs_fusion.registration.matching import (
    MIN_SUPPORT,
    GrayImagePair,
)
from efvs_fusion.registration.pair_fit import PairFit

# From a thermal field of view of a third of the visible one, to a visible zoom of 5x on a 16:9 sensor.
COMMON_ZOOM_LEVELS = range(-6, 6)
ALL_ZOOM_LEVELS = range(-12, 19)
CONCLUSIVE_SUPPORT = 0.45  # With this much at a common zoom level, the others are not searched.
UNBEATABLE_SUPPORT = 0.7  # With this much at the prior, only repetition is checked for.

MAX_SEARCH_PAIR_COUNT = 3  # The global search uses this many image pairs. The final fit uses all of them.
GLOBAL_CANDIDATE_COUNT = 6
LOCAL_CANDIDATE_COUNT = 2
MIN_CANDIDATE_SCORE_RATIO = 0.6  # Of the best score. A weaker peak is neither the solution nor its rival.
MIN_CANDIDATE_DISTANCE = 0.04  # Between distinct hypotheses, as a fraction of the overlap's width.
# Almost a similarity, because a free homography bends toward the outliers around a rough guess.
CANDIDATE_COVARIANCE = SIMILARITY_COVARIANCE + 0.01**2 * UNIT_ISOTROPIC
FINALIST_SUPPORT_RATIO = 0.7
MAX_RIVAL_RATIO = 0.8  # Of the second-best hypothesis to the best, in support or in correlation.
# Most cameras are mounted as the prior says, and many scenes are almost symmetric.
OTHER_ORIENTATION_PENALTY = 0.8

MAX_FINAL_ITERATION_COUNT = 6
MIN_SUPPORT_GAIN = 0.005
RIGID_ITERATION_COUNT = 2
# The rigid model is selected if it keeps this fraction of the unconstrained fit's support. The rotation
# model (known intrinsics) is exact, whereas the similarity is an approximation.
MIN_ROTATION_SUPPORT_RATIO = 0.85
MIN_SIMILARITY_SUPPORT_RATIO = 0.97
# Otherwise a similarity only holds what no match constrains.
NONRIGID_COVARIANCE = SIMILARITY_COVARIANCE + 0.03**2 * UNIT_ISOTROPIC


class HomographyInitializer:
    """Searches for the homography that `image_pairs` have in common. `prior` is the first hypothesis."""

    def __init__(
        self, feature_extractor: InferenceEngine, image_pairs: Sequence[GrayImagePair], prior: Alignment
    ) -> None:
        self._feature_extractor = feature_extractor
        self._image_pairs = image_pairs
        self._search_pairs = image_pairs[:: math.ceil(len(image_pairs) / MAX_SEARCH_PAIR_COUNT)]
        self._prior = prior
        self._prior_orientation = find_orientation(prior.visible_from_thermal)

    def search_globally(self, orientations: Sequence[str]) -> PairFit:
        """Return the best fit at any zoom level or, if none stands out, the best near the prior."""
        if self._prior_fit.support >= UNBEATABLE_SUPPORT:
            return self._finish_fit(self._prior_fit)
        fits = [self._prior_fit, *self._fit_candidates([COMMON_ZOOM_LEVELS], orientations)]
        best_fit = self._select_fit(fits)
        if best_fit.support < CONCLUSIVE_SUPPORT:
            wide_levels = range(ALL_ZOOM_LEVELS.start, COMMON_ZOOM_LEVELS.start)
            zoomed_levels = range(COMMON_ZOOM_LEVELS.stop, ALL_ZOOM_LEVELS.stop)
            best_fit = self._select_fit(
                fits + self._fit_candidates([wide_levels, zoomed_levels], orientations)
            )
        return self._finish_fit(best_fit)

    def search_locally(self) -> PairFit:
        """Like `search_globally`, but only at the prior's orientation and near its zoom level."""
        thermal_size, visible_size = self._prior.sizes
        scale = compute_scale(thermal_size, self._prior.visible_from_thermal)
        zoom = scale * math.sqrt(math.prod(thermal_size) / math.prod(visible_size))
        level = round(math.log(zoom, ZOOM_LEVEL_BASE))
        fits = self._fit_candidates(
            [range(level - 1, level + 2)], [self._prior_orientation], LOCAL_CANDIDATE_COUNT
        )
        return self._finish_fit(self._select_fit([self._prior_fit, *fits]))

    @cached_property
    def _prior_fit(self) -> PairFit:
        return self._fit_unconstrained_model(self._prior.visible_from_thermal, self._search_pairs)

    def _fit_candidates(
        self,
        zoom_ranges: Sequence[range],
        orientations: Sequence[str],
        max_count: int = GLOBAL_CANDIDATE_COUNT,
    ) -> list[PairFit]:
        """Return a fit for each of the highest correlation peaks that are distinct."""
        candidates = [
            (score * self._weigh_orientation(homography), homography)
            for images in self._search_pairs
            for zoom_levels in zoom_ranges
            for score, homography in search_homographies(
                self._feature_extractor, images, zoom_levels, orientations
            )
        ]
        candidates.sort(key=lambda candidate: -candidate[0])
        examined = [self._prior_fit.visible_from_thermal]
        fits: list[PairFit] = []
        for score, homography in candidates:
            if len(fits) == max_count or score <= MIN_CANDIDATE_SCORE_RATIO * candidates[0][0]:
                break
            if all(self._are_distinct(homography, other) for other in examined):
                prior = HomographyState(homography, CANDIDATE_COVARIANCE)
                fits.append(
                    PairFit.from_images(self._feature_extractor, self._search_pairs, prior, homography)
                )
                examined += [homography, fits[-1].visible_from_thermal]
        return fits

    def _select_fit(self, fits: Sequence[PairFit]) -> PairFit:
        """Refine the strongest fits, and return the best one, compared with the second-best hypothesis."""
        min_score = FINALIST_SUPPORT_RATIO * max(MIN_SUPPORT, *map(self._score_fit, fits))
        finalists = [
            self._fit_unconstrained_model(fit.visible_from_thermal, self._search_pairs)
            for fit in fits
            if self._score_fit(fit) >= min_score
        ]
        best_fit, *other_fits = sorted(finalists or fits, key=self._score_fit, reverse=True)
        is_ambiguous = any(
            self._score_fit(fit) > MAX_RIVAL_RATIO * best_fit.support
            and self._are_distinct(fit.visible_from_thermal, best_fit.visible_from_thermal)
            for fit in other_fits
        )
        return replace(best_fit, is_ambiguous=is_ambiguous)

    def _score_fit(self, fit: PairFit) -> float:
        return fit.support * self._weigh_orientation(fit.visible_from_thermal)

    def _weigh_orientation(self, homography: np.ndarray) -> float:
        return 1.0 if find_orientation(homography) == self._prior_orientation else OTHER_ORIENTATION_PENALTY

    def _finish_fit(self, best_fit: PairFit) -> PairFit:
        """Fit all image pairs, with the motion model of fewest degrees of freedom that explains them."""
        if best_fit.is_ambiguous or best_fit.support < FINALIST_SUPPORT_RATIO * MIN_SUPPORT:
            return replace(self._prior_fit, is_ambiguous=True)
        fit = best_fit
        for _ in range(MAX_FINAL_ITERATION_COUNT):
            previous_support = fit.support
            fit = self._fit_unconstrained_model(fit.visible_from_thermal, self._image_pairs)
            if fit.support < previous_support + MIN_SUPPORT_GAIN:
                break
        if self._is_repetitive(fit):
            return replace(self._prior_fit, is_ambiguous=True)
        if not fit.is_confirmed:  # But it has no rival, so it is a better guess than the prior.
            return fit

        # Sky and fog give no matches. The rigid model has fewer degrees of freedom, so it extrapolates there.
        rigid_fit = fit
        for _ in range(RIGID_ITERATION_COUNT):
            rigid_state = project_to_rigid_model(rigid_fit.visible_from_thermal, self._prior)
            rigid_fit = fit.apply_prior(rigid_state)
        min_ratio = MIN_ROTATION_SUPPORT_RATIO if all(self._prior.cameras) else MIN_SIMILARITY_SUPPORT_RATIO
        if rigid_fit.support >= max(min_ratio * fit.support, MIN_SUPPORT):
            return rigid_fit
        # Without the intrinsics, which the images have just contradicted.
        similarity = project_to_rigid_model(
            fit.visible_from_thermal, replace(self._prior, cameras=(None, None))
        )
        regularized_fit = fit.apply_prior(replace(similarity, covariance=NONRIGID_COVARIANCE))
        return regularized_fit if regularized_fit.support >= MIN_ROTATION_SUPPORT_RATIO * fit.support else fit

    def _is_repetitive(self, fit: PairFit) -> bool:
        """One image pair without a rival is enough to identify the homography of all."""
        ratios = (
            measure_rival_ratio(*canvas.extract_features(self._feature_extractor)) for canvas in fit.canvases
        )
        return all(ratio > MAX_RIVAL_RATIO for ratio in ratios)

    def _fit_unconstrained_model(
        self, initial_guess: np.ndarray, image_pairs: Sequence[GrayImagePair]
    ) -> PairFit:
        prior = HomographyState(initial_guess, UNCONSTRAINED_COVARIANCE)
        return PairFit.from_images(self._feature_extractor, image_pairs, prior, initial_guess)

    def _are_distinct(self, first: np.ndarray, second: np.ndarray) -> bool:
        thermal_size, visible_size = self._prior.sizes
        top_left, overlap_size = compute_overlap_box(thermal_size, first, visible_size)
        points = top_left + get_quartile_points(tuple(overlap_size))
        distances = np.linalg.norm(transform_points(second @ np.linalg.inv(first), points) - points, axis=1)
        return bool(distances.mean() > MIN_CANDIDATE_DISTANCE * overlap_size[0])

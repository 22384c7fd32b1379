"""The `matcher` method: initialization by global search, then a Kalman filter on each pair's matches."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from efvs_fusion.config import RegistrationConfig
from efvs_fusion.geometry.alignment import Alignment, AlignmentState
from efvs_fusion.geometry.homography import transform_points
from efvs_fusion.geometry.orientation import ORIENTATIONS, find_orientation
from efvs_fusion.registration.agreement import measure_agreement
from efvs_fusion.registration.alignment_filter import AlignmentFilter
from efvs_fusion.registration.displacement_field import DisplacementEstimator
from efvs_fusion.registration.homography_fit import HomographyState
from efvs_fusion.registration.initialization import HomographyInitializer
from efvs_fusion.registration.matches import Matches
from efvs_fusion.registration.matching import (
    MIN_SUPPORT,
    GrayImagePair,
    load_feature_extractor,
)
from efvs_fusion.registration.pair_fit import PairFit
from efvs_fusion.registration.search_schedule import SearchSchedule
from efvs_fusion.sensors.synchronizer import FramePair
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND

STILL_IMAGE_CANVAS_SIZE = (480, 360)  # A single pair has no later ones to average with.
# Lower than MIN_SUPPORT, because the prediction has already excluded other hypotheses.
MIN_TRACKING_SUPPORT = 0.8 * MIN_SUPPORT
SEARCH_SUPPORT_RATIO = 0.7  # Below this fraction of the mean support, the alignment may be lost.
REINITIALIZATION_SUPPORT_RATIO = 0.85  # Below this fraction of a search's support, it was.
SUPPORT_SMOOTHING_FACTOR = 0.1  # Of the exponential moving average.
REMATCH_SUPPORT_RATIO = 0.6  # A prediction with less of the fit's support left matches outside their radius.
MOTION_ERROR_SMOOTHING_FACTOR = 0.3


class MatcherTracker:
    """An `AlignmentTracker` that needs no prior, and recovers if the alignment is lost."""

    def __init__(self, config: RegistrationConfig, live: bool = False) -> None:
        self._feature_extractor = load_feature_extractor(config, live)
        self.engines = [self._feature_extractor]
        is_known = config.thermal_orientation != "auto"
        self._orientations = [config.thermal_orientation] if is_known else list(ORIENTATIONS)
        self.reset_state()

    def reset_state(self) -> None:
        self._filter: AlignmentFilter | None = None
        self._displacement: DisplacementEstimator | None = None
        self._schedule = SearchSchedule()
        self._mean_support = 0.0
        self._motion_variance = 0.0

    def track_alignment(
        self, images: GrayImagePair, pair: FramePair, previous: Alignment, config: RegistrationConfig
    ) -> Alignment:
        assert pair.visible
        stamp_ns = pair.visible.stamp_ns
        elapsed_s = max(stamp_ns - previous.stamp_ns, 0) / NANOSECONDS_PER_SECOND
        fit = self._fit_prediction(images, pair, elapsed_s)
        support = fit.support if fit else 0.0

        if support < max(MIN_TRACKING_SUPPORT, SEARCH_SUPPORT_RATIO * self._mean_support):
            search_fit = self._search_homography(images, pair, previous, support)
            if (
                search_fit
                and search_fit.is_confirmed
                and REINITIALIZATION_SUPPORT_RATIO * search_fit.support > support
            ):
                fit = self._reinitialize_filter(search_fit, pair, previous)
                self._mean_support = fit.support

        if fit and fit.support >= MIN_TRACKING_SUPPORT:
            self._mean_support += SUPPORT_SMOOTHING_FACTOR * (fit.support - self._mean_support)
            return self._update_alignment(fit.refine_on_edges(), pair, previous, elapsed_s)
        if self._displacement is None:
            return previous.mark_unconfirmed()
        self._displacement.decay_field(elapsed_s)
        return replace(previous.mark_unconfirmed(), displacement=self._displacement.field)

    def estimate_alignment(self, image_pairs: Sequence[GrayImagePair], prior: Alignment) -> Alignment:
        initializer = HomographyInitializer(self._feature_extractor, image_pairs, prior)
        coarse_fit = initializer.search_globally(self._orientations)
        if not coarse_fit.is_confirmed:
            return replace(prior, visible_from_thermal=coarse_fit.visible_from_thermal)
        fit = PairFit.from_images(
            self._feature_extractor,
            image_pairs,
            coarse_fit.prior,
            coarse_fit.visible_from_thermal,
            STILL_IMAGE_CANVAS_SIZE,
        ).refine_on_edges()

        displacement = DisplacementEstimator(prior.sizes)
        # The coarse matches have the larger search radius.
        matches = Matches.from_concatenation([coarse_fit.matches, fit.matches])
        displacement.update_field(matches, fit.edge_matches, fit.visible_from_thermal, math.inf)
        agreement = measure_agreement(replace(coarse_fit, posterior=fit.posterior), displacement.field)
        alignment = replace(
            prior,
            visible_from_thermal=fit.visible_from_thermal,
            displacement=displacement.field,
            error_px=agreement.error_px,
        )
        is_aligned = agreement.is_consistent and agreement.error_px <= alignment.max_error_px
        return replace(alignment, state=AlignmentState.TRACKING if is_aligned else AlignmentState.ASSUMED)

    def _fit_prediction(self, images: GrayImagePair, pair: FramePair, elapsed_s: float) -> PairFit | None:
        """Advance the state to this pair, and fit its matches near the prediction. None without a state."""
        if self._filter is None or self._displacement is None:
            return None
        self._filter.add_process_noise(elapsed_s)
        self._displacement.move_scene(np.eye(3) + pair.motion.velocity * min(elapsed_s, 1))
        prediction = self._filter.predict_measurement(pair.motion, pair.time_offset_ns)

        fit = PairFit.from_images(
            self._feature_extractor, [images], prediction, prediction.visible_from_thermal
        )
        if fit.matches.compute_support(prediction.visible_from_thermal) < REMATCH_SUPPORT_RATIO * fit.support:
            return PairFit.from_images(
                self._feature_extractor, [images], prediction, fit.visible_from_thermal
            )
        return fit

    def _search_homography(
        self, images: GrayImagePair, pair: FramePair, previous: Alignment, support: float
    ) -> PairFit | None:
        """Search near the last homography, and everywhere if that fails and a global search is due."""
        assert pair.visible
        if not self._schedule.has_detail(pair):
            return None
        prior = replace(previous, visible_from_thermal=pair.motion.homography @ previous.visible_from_thermal)
        initializer = HomographyInitializer(self._feature_extractor, [images], prior)
        was_confirmed = previous.state is not AlignmentState.ASSUMED
        fit = initializer.search_locally() if was_confirmed else None
        if not (fit and fit.is_confirmed) and support < MIN_TRACKING_SUPPORT:
            if not self._schedule.try_schedule_search(pair.visible.stamp_ns):
                return None
            # A lens can zoom in flight. The orientation is doubted only after a long loss.
            is_orientation_known = was_confirmed and not self._schedule.is_backed_off
            orientations = (
                [find_orientation(prior.visible_from_thermal)] if is_orientation_known else self._orientations
            )
            fit = initializer.search_globally(orientations)
        self._mean_support = support  # The scene has changed, if this fit is no better.
        return fit

    def _reinitialize_filter(self, fit: PairFit, pair: FramePair, previous: Alignment) -> PairFit:
        """Restart from a search's result, and return that with the filter's prediction as its prior."""
        visible_size = previous.sizes[1]
        if self._filter is None:
            time_offset_ns = (
                pair.time_offset_ns if previous.time_offset_ns is None else previous.time_offset_ns
            )
            self._filter = AlignmentFilter(fit.prior, visible_size, time_offset_ns)
        motion = self._filter.predict_motion(pair.motion, pair.time_offset_ns)
        homography = np.linalg.inv(motion) @ fit.prior.visible_from_thermal
        self._filter.reset_homography(HomographyState(homography, fit.prior.covariance))
        self._displacement = DisplacementEstimator(previous.sizes)

        return fit.apply_prior(self._filter.predict_measurement(pair.motion, pair.time_offset_ns))

    def _update_alignment(
        self, fit: PairFit, pair: FramePair, previous: Alignment, elapsed_s: float
    ) -> Alignment:
        assert self._filter
        assert self._displacement
        self._filter.update_state(fit.prior, fit.posterior, pair.motion)
        self._displacement.update_field(fit.matches, fit.edge_matches, fit.visible_from_thermal, elapsed_s)
        agreement = measure_agreement(fit, self._displacement.field)

        # What the state does not explain in this pair is the error to expect in unregistered pairs.
        homography = self._filter.visible_from_thermal
        modeled = self._filter.predict_motion(pair.motion, pair.time_offset_ns) @ homography
        points = fit.matches.thermal_points
        errors = transform_points(fit.visible_from_thermal, points) - transform_points(modeled, points)
        variance = np.square(errors).sum(axis=1).mean()
        self._motion_variance += MOTION_ERROR_SMOOTHING_FACTOR * (variance - self._motion_variance)

        alignment = replace(
            previous,
            visible_from_thermal=homography,
            displacement=self._displacement.field,
            time_offset_ns=self._filter.time_offset_ns,
            measured_motion=fit.visible_from_thermal @ np.linalg.inv(homography),
            error_px=agreement.error_px,
            motion_error_px=math.sqrt(self._motion_variance),
        )
        if not agreement.is_consistent or agreement.error_px > alignment.max_error_px:
            return replace(alignment, state=previous.mark_unconfirmed().state)
        self._schedule.shorten_interval()
        return replace(alignment, state=AlignmentState.TRACKING)

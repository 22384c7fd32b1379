"""Fitting a homography to image pairs: by learned features first, and then precisely by edges."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from efvs_fusion.geometry.homography import Size
from efvs_fusion.inference.engine import InferenceEngine
from efvs_fusion.registration.homography_fit import HomographyState, fit_homography
from efvs_fusion.registration.matches import Matches
from efvs_fusion.registration.matching import MATCHING_CANVAS_SIZE, MIN_SUPPORT, GrayImagePair, MatchingCanvas


@dataclass(frozen=True)
class PairFit:
    prior: HomographyState
    posterior: HomographyState
    support: float  # Of the feature matches.
    visible_size: Size
    canvases: Sequence[MatchingCanvas]  # One for each image pair, as are the feature matches.
    feature_match_sets: Sequence[Matches]
    edge_match_sets: Sequence[Matches] = ()
    is_ambiguous: bool = False  # Another homography fits almost as well, as in a repetitive scene.

    @classmethod
    def from_images(
        cls,
        feature_extractor: InferenceEngine,
        image_pairs: Sequence[GrayImagePair],
        prior: HomographyState,
        initial_guess: np.ndarray,
        canvas_size: Size = MATCHING_CANVAS_SIZE,
    ) -> "PairFit":
        """Match features around the homography `initial_guess`, and fit one to all of them."""
        canvases = [MatchingCanvas(images, initial_guess, canvas_size) for images in image_pairs]
        match_sets = [canvas.match_features(feature_extractor) for canvas in canvases]
        guess = HomographyState(initial_guess, prior.covariance)
        return cls(prior, guess, 0.0, image_pairs[0].visible.size, canvases, match_sets).apply_prior(prior)

    @property
    def visible_from_thermal(self) -> np.ndarray:
        return self.posterior.visible_from_thermal

    @property
    def is_confirmed(self) -> bool:
        return self.support >= MIN_SUPPORT and not self.is_ambiguous

    @property
    def feature_matches(self) -> Matches:
        return Matches.from_concatenation(self.feature_match_sets)

    @property
    def edge_matches(self) -> Matches:
        return Matches.from_concatenation(self.edge_match_sets)

    @property
    def matches(self) -> Matches:
        return Matches.from_concatenation([*self.feature_match_sets, *self.edge_match_sets])

    def apply_prior(self, prior: HomographyState) -> "PairFit":
        """Return the fit of the same matches under another prior."""
        posterior = fit_homography(prior, self.matches, self.visible_from_thermal, self.visible_size)
        support = self.feature_matches.compute_support(posterior.visible_from_thermal)
        return replace(self, prior=prior, posterior=posterior, support=support)

    def refine_on_edges(self) -> "PairFit":
        match_sets = list(map(MatchingCanvas.match_edges, self.canvases, self.feature_match_sets))
        return replace(
            replace(self, edge_match_sets=match_sets).apply_prior(self.prior), support=self.support
        )

"""The `window` method, from the flight paper, whose equation numbers the comments cite.

A network regresses a homography on the window of highest entropy, and the estimates are smoothed over time.
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from scipy.special import entr

from efvs_fusion.config import RegistrationConfig
from efvs_fusion.geometry.alignment import Alignment, AlignmentState
from efvs_fusion.geometry.homography import (
    Size,
    compute_coverage_mask,
    get_image_corners,
    make_resize_homography,
    make_translation_homography,
    transform_points,
)
from efvs_fusion.geometry.pyramid import ImagePyramid
from efvs_fusion.inference.engine import InferenceEngine, load_engine
from efvs_fusion.models.matcher_spec import WINDOW_SIZE
from efvs_fusion.models.network_id import NetworkId
from efvs_fusion.registration.homography_fit import project_to_rigid_model
from efvs_fusion.registration.matching import (
    MIN_SUPPORT,
    GrayImagePair,
    MatchingCanvas,
    load_feature_extractor,
)
from efvs_fusion.sensors.synchronizer import FramePair

WINDOW_CANVAS_SIZE = (480, 384)
WINDOW_STRIDE_PX = 8  # Divides WINDOW_SIZE, so that a window's histogram is a sum of cell histograms.
GRAY_LEVEL_COUNT = 256

HISTORY_LENGTH = 10
# A half-normal distribution, with the newest estimate first.
HISTORY_WEIGHTS = np.exp(-0.5 * (np.arange(HISTORY_LENGTH) / (HISTORY_LENGTH / 2)) ** 2)
REFERENCE_UPDATE_RATE = 0.05


class WindowTracker:
    """An `AlignmentTracker` that corrects small errors in the prior, and so needs a rig file."""

    def __init__(self, config: RegistrationConfig, live: bool = False) -> None:
        self._feature_extractor = load_feature_extractor(config, live)
        self._regressor = load_engine(NetworkId("window", config.weights), config, live)
        self.engines = [self._feature_extractor, self._regressor]
        self._smoother: HomographySmoother | None = None

    def reset_state(self) -> None:
        self._smoother = None

    def track_alignment(
        self, images: GrayImagePair, pair: FramePair, previous: Alignment, config: RegistrationConfig
    ) -> Alignment:
        self._smoother = self._smoother or HomographySmoother(
            previous.visible_from_thermal, previous.sizes[0]
        )
        # Warp the visible image to the thermal exposure, or the aircraft's motion would bias the homography.
        visible = images.visible.warp_image(np.linalg.inv(pair.motion.homography), images.visible.size)
        images = GrayImagePair(images.thermal, ImagePyramid(visible))

        estimate = self._correct_homography(images, self._smoother.reference_homography, previous)
        if self._is_confirmed(images, estimate):
            smoothed = self._smoother.add_estimate(estimate, config.window_lambda)
            if self._is_confirmed(images, smoothed):  # Again, because a wrong reference h(0) biases the mean.
                return replace(previous, visible_from_thermal=smoothed, state=AlignmentState.TRACKING)
        return previous.mark_unconfirmed()

    def estimate_alignment(self, image_pairs: Sequence[GrayImagePair], prior: Alignment) -> Alignment:
        estimates = [
            self._correct_homography(images, prior.visible_from_thermal, prior) for images in image_pairs
        ]
        homography = np.median([estimate / estimate[2, 2] for estimate in estimates], axis=0)
        is_confirmed = all(self._is_confirmed(images, homography) for images in image_pairs)
        state = AlignmentState.TRACKING if is_confirmed else AlignmentState.ASSUMED
        return replace(prior, visible_from_thermal=homography, state=state)

    def _correct_homography(
        self, images: GrayImagePair, initial_guess: np.ndarray, alignment: Alignment
    ) -> np.ndarray:
        estimate = regress_homography(self._regressor, images, initial_guess)
        if not all(alignment.cameras):
            return estimate
        # A small window constrains scale and perspective poorly, but the intrinsics determine both.
        return project_to_rigid_model(estimate, alignment).visible_from_thermal

    def _is_confirmed(self, images: GrayImagePair, visible_from_thermal: np.ndarray) -> bool:
        """Verify by feature matching, because the regressor returns a result even for featureless fog."""
        matches = MatchingCanvas(images, visible_from_thermal).match_features(self._feature_extractor)
        return matches.compute_support(visible_from_thermal) >= MIN_SUPPORT


class HomographySmoother:
    """A weighted mean of the reference h(0) and the latest estimates, in the four-corner parameterization.

    The paper keeps h(0) constant, which retains part of its error permanently. Here h(0) converges slowly
    to the mean.
    """

    def __init__(self, reference_homography: np.ndarray, thermal_size: Size) -> None:
        self._thermal_corners = get_image_corners(thermal_size)
        self._reference_corners = transform_points(reference_homography, self._thermal_corners)
        self._corner_history: deque[np.ndarray] = deque(maxlen=HISTORY_LENGTH)

    @property
    def reference_homography(self) -> np.ndarray:
        return self._compute_homography(self._reference_corners)

    def add_estimate(self, visible_from_thermal: np.ndarray, estimate_weight: float) -> np.ndarray:
        """Return the smoothed homography. `estimate_weight` is the paper's λ, and h(0) has weight 1."""
        self._corner_history.appendleft(transform_points(visible_from_thermal, self._thermal_corners))
        history_weights = estimate_weight * HISTORY_WEIGHTS[: len(self._corner_history)]
        mean_corners = np.average(
            [self._reference_corners, *self._corner_history], axis=0, weights=[1, *history_weights]
        )
        self._reference_corners += REFERENCE_UPDATE_RATE * (mean_corners - self._reference_corners)
        return self._compute_homography(mean_corners)

    def _compute_homography(self, visible_corners: np.ndarray) -> np.ndarray:
        return cv2.getPerspectiveTransform(
            self._thermal_corners.astype(np.float32), visible_corners.astype(np.float32)
        )


def regress_homography(
    regressor: InferenceEngine, images: GrayImagePair, initial_guess: np.ndarray
) -> np.ndarray:
    """Return `initial_guess` of `visible_from_thermal`, corrected on the window of highest entropy."""
    canvas_from_visible = make_resize_homography(images.visible.size, WINDOW_CANVAS_SIZE)
    canvas_from_thermal = canvas_from_visible @ initial_guess
    thermal_canvas = images.thermal.warp_image(canvas_from_thermal, WINDOW_CANVAS_SIZE)
    visible_canvas = images.visible.warp_image(canvas_from_visible, WINDOW_CANVAS_SIZE)
    coverage = compute_coverage_mask(images.thermal.size, canvas_from_thermal, WINDOW_CANVAS_SIZE)

    left, top = _select_window(thermal_canvas, visible_canvas, coverage)
    window = np.s_[top : top + WINDOW_SIZE, left : left + WINDOW_SIZE]
    corner_offsets = regressor.run_inference(thermal_canvas[window], visible_canvas[window])

    corners = get_image_corners((WINDOW_SIZE, WINDOW_SIZE)).astype(np.float32)
    correction = cv2.getPerspectiveTransform(corners, corners + corner_offsets)  # The paper's DLT.
    window_from_visible = make_translation_homography(-left, -top) @ canvas_from_visible
    return np.linalg.inv(window_from_visible) @ correction @ window_from_visible @ initial_guess


def compute_window_entropies(image: np.ndarray) -> np.ndarray:
    """Return the entropy in bits (equation 7) of a uint8 image's window at every WINDOW_STRIDE_PX."""
    cell_rows, cell_columns = np.indices(image.shape) // WINDOW_STRIDE_PX
    row_count = int(cell_rows.max()) + 1
    column_count = int(cell_columns.max()) + 1
    histogram_shape = (row_count, column_count, GRAY_LEVEL_COUNT)
    bin_indices = (cell_rows * column_count + cell_columns) * GRAY_LEVEL_COUNT + image
    cell_histograms = np.bincount(bin_indices.ravel(), minlength=math.prod(histogram_shape))
    window_histograms = _sum_over_windows(cell_histograms.reshape(histogram_shape))

    pixel_count = WINDOW_SIZE**2
    entropy_by_bin_count = entr(np.arange(pixel_count + 1) / pixel_count) / np.log(2)
    return entropy_by_bin_count[window_histograms].sum(-1)


def _select_window(
    thermal_canvas: np.ndarray, visible_canvas: np.ndarray, thermal_coverage: np.ndarray
) -> tuple[int, int]:
    """Return (left, top) of the highest-entropy window (equation 6) among those with the most coverage."""
    covered_cell_counts = _sum_over_windows(thermal_coverage[::WINDOW_STRIDE_PX, ::WINDOW_STRIDE_PX] > 0)
    entropies = compute_window_entropies(thermal_canvas) + compute_window_entropies(visible_canvas)
    scores = np.where(covered_cell_counts == covered_cell_counts.max(), entropies, -1)
    row, column = np.unravel_index(scores.argmax(), scores.shape)
    return WINDOW_STRIDE_PX * int(column), WINDOW_STRIDE_PX * int(row)


def _sum_over_windows(cell_values: np.ndarray) -> np.ndarray:
    """Return the sum over each window of (rows, columns, ...) `cell_values`, as a separable box filter."""
    window_length = WINDOW_SIZE // WINDOW_STRIDE_PX
    sums = cell_values
    for _ in range(2):  # Each pass filters the first axis, and then swaps the two axes.
        cumulative = sums.cumsum(0, dtype=np.int32)
        first_sum = cumulative[window_length - 1 : window_length]
        remaining_sums = cumulative[window_length:] - cumulative[:-window_length]
        sums = np.concatenate([first_sum, remaining_sums]).swapaxes(0, 1)
    return sums

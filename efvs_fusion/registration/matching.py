"""Dense matching between a thermal and a visible image, around an approximate homography."""

from typing import NamedTuple

import cv2
import numpy as np

from efvs_fusion.config import RegistrationConfig
from efvs_fusion.geometry.homography import (
    Size,
    compute_coverage_mask,
    compute_overlap_box,
    get_image_size,
    make_resize_homography,
    make_translation_homography,
    transform_points,
)
from efvs_fusion.geometry.pyramid import ImagePyramid
from efvs_fusion.inference.engine import InferenceEngine, load_engine
from efvs_fusion.models.matcher_spec import FEATURE_STRIDE, INVERSE_TEMPERATURE, QUERY_STRIDE, SEARCH_RADIUS
from efvs_fusion.models.network_id import NetworkId
from efvs_fusion.registration.correlation import Peaks, correlate_windows, fit_peaks
from efvs_fusion.registration.matches import Matches
from efvs_fusion.sensors.thumbnail import Thumbnail
from efvs_fusion.sensors.types import Frame

MATCHING_CANVAS_SIZE = (320, 240)
CANVAS_MARGIN_FRACTION = 0.04
QUERY_SPACING_PX = FEATURE_STRIDE * QUERY_STRIDE  # On the canvas.
MIN_SUPPORT = 0.3  # The support that confirms a homography. Unrelated scenes reach about 0.15.

EDGE_BLUR_STD_PX = 0.7
EDGE_CONTRAST_WINDOW = (9, 9)
EDGE_POWER_FLOOR = 16.0
EDGE_WINDOW_RADIUS_PX = 7
EDGE_SEARCH_RADIUS_PX = 3
EDGE_INVERSE_TEMPERATURE = 12.0


class GrayImagePair(NamedTuple):
    """Undistorted uint8 images. Their sizes may differ."""

    thermal: ImagePyramid
    visible: ImagePyramid


def load_feature_extractor(config: RegistrationConfig, live: bool) -> InferenceEngine:
    return load_engine(NetworkId("matcher", config.weights), config, live)


def convert_features(features: np.ndarray) -> np.ndarray:
    """Return the extractor's output as a contiguous (rows, columns, channels) float32 array."""
    return np.ascontiguousarray(features.transpose(1, 2, 0))


class MatchingCanvas:
    """The two images' overlap, resampled to one size with an approximate `visible_from_thermal`."""

    def __init__(
        self, images: GrayImagePair, visible_from_thermal: np.ndarray, size: Size = MATCHING_CANVAS_SIZE
    ) -> None:
        top_left, overlap_size = compute_overlap_box(
            images.thermal.size, visible_from_thermal, images.visible.size
        )
        # Distortion can move a match beyond the thermal image's edge.
        margin = CANVAS_MARGIN_FRACTION * overlap_size
        bottom_right = np.minimum(top_left + overlap_size + margin, images.visible.size)
        top_left = (top_left - margin).clip(min=0)
        canvas_from_overlap = make_resize_homography(tuple((bottom_right - top_left).clip(min=1)), size)
        self._canvas_from_visible = canvas_from_overlap @ make_translation_homography(*-top_left)
        self._canvas_from_thermal = self._canvas_from_visible @ visible_from_thermal
        self._thermal = images.thermal.warp_image(self._canvas_from_thermal, size)
        self._visible = images.visible.warp_image(self._canvas_from_visible, size)
        self._features: list[np.ndarray] = []
        self._query_points = _list_query_points(images.thermal.size, self._canvas_from_thermal, size)

    def extract_features(self, feature_extractor: InferenceEngine) -> list[np.ndarray]:
        """Return the thermal and the visible feature map, which are computed only once."""
        if not self._features:
            images = self._thermal, self._visible
            self._features = [convert_features(feature_extractor.run_inference(image)) for image in images]
        return self._features

    def match_features(self, feature_extractor: InferenceEngine) -> Matches:
        """Match a grid of thermal points by learned features, each within SEARCH_RADIUS cells."""
        thermal, visible = self.extract_features(feature_extractor)
        cells = self._query_points // FEATURE_STRIDE
        scores = correlate_windows(
            thermal, visible, cells, cells, window_radius=0, search_radius=SEARCH_RADIUS
        )
        return self._make_matches(self._query_points, fit_peaks(INVERSE_TEMPERATURE * scores), FEATURE_STRIDE)

    def match_edges(self, feature_matches: Matches) -> Matches:
        """Refine the result of `match_features` on the edges that both images show.

        Learned features are robust, but whatever only one camera sees biases them by a pixel or two.
        """
        centers = (
            transform_points(self._canvas_from_visible, feature_matches.visible_points).round().astype(int)
        )
        thermal, visible = map(_compute_edge_features, (self._thermal, self._visible))
        scores = correlate_windows(
            thermal, visible, self._query_points, centers, EDGE_WINDOW_RADIUS_PX, EDGE_SEARCH_RADIUS_PX
        )
        peaks = fit_peaks(EDGE_INVERSE_TEMPERATURE * scores)
        return self._make_matches(centers, peaks._replace(masses=peaks.masses * feature_matches.weights), 1)

    def find_textured_matches(self) -> np.ndarray:
        """Return an (N,) mask of the matches around which both images have texture."""
        thermal, visible = (
            Thumbnail(Frame(0, image)).is_textured for image in (self._thermal, self._visible)
        )
        cells = self._query_points * get_image_size(thermal) // get_image_size(self._thermal)
        return (thermal & visible)[cells[:, 1], cells[:, 0]]

    def _make_matches(self, centers: np.ndarray, peaks: Peaks, stride_px: int) -> Matches:
        cells_per_visible_pixel = np.diag(self._canvas_from_visible)[:2] / stride_px
        return Matches(
            thermal_points=transform_points(np.linalg.inv(self._canvas_from_thermal), self._query_points),
            visible_points=transform_points(
                np.linalg.inv(self._canvas_from_visible), centers + stride_px * peaks.means
            ),
            information=peaks.information * np.outer(cells_per_visible_pixel, cells_per_visible_pixel),
            weights=peaks.masses,
        )


def _list_query_points(thermal_size: Size, canvas_from_thermal: np.ndarray, canvas_size: Size) -> np.ndarray:
    """Return the (N, 2) points of the query grid whose whole grid cell the thermal image covers."""
    coverage = compute_coverage_mask(thermal_size, canvas_from_thermal, canvas_size)
    kernel = np.ones((QUERY_SPACING_PX + 1, QUERY_SPACING_PX + 1))
    interior = cv2.erode(coverage, kernel, borderValue=(0,))
    return QUERY_SPACING_PX * np.argwhere(interior[::QUERY_SPACING_PX, ::QUERY_SPACING_PX])[:, ::-1]


def _compute_edge_features(image: np.ndarray) -> np.ndarray:
    """Return (H, W, 2) gradients with their angle doubled, so that an edge's polarity has no effect."""
    blurred = cv2.GaussianBlur(image.astype(np.float32), (0, 0), EDGE_BLUR_STD_PX)
    x, y = cv2.Sobel(blurred, -1, 1, 0), cv2.Sobel(blurred, -1, 0, 1)
    power = x * x + y * y
    features = cv2.merge([x * x - y * y, 2 * x * y])
    return features / (power + cv2.blur(power, EDGE_CONTRAST_WINDOW) + EDGE_POWER_FLOOR)[..., None]

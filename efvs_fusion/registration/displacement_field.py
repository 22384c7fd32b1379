"""Estimation of what no homography explains: parallax, lens distortion and rolling shutter.

Each layer is a normalized convolution: the matches' residuals, weighted by their information matrices and
averaged over space and time. A prior holds it at zero where there is no evidence, and along an edge.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from efvs_fusion.geometry.displacement import DisplacementField
from efvs_fusion.geometry.homography import (
    Size,
    compute_overlap_box,
    get_quartile_points,
    make_resize_homography,
    transform_points,
)
from efvs_fusion.registration.matches import Matches

MOMENT_COUNT = 5  # The information matrix's xx, xy and yy, then the information vector.
GRID_CELL_COUNT = 64 * 48
ROBUST_KERNEL_SCALES = (8.0, 4.0, 2.0)  # In each iteration, in standard deviations of a match.
# Standard deviations of the local mean match, as fractions of the overlap's width.
PRIOR_STD = 0.06
CHANCE_MATCH_STD = 0.012
TIME_CONSTANT_S = 2.0
# Parallax changes only as the scene moves. This much motion, as a fraction of the width, makes it outdated.
PARALLAX_LIFETIME = 0.04


class _Layer(NamedTuple):
    """Lengths are fractions of the width of the two images' overlap."""

    smoothing_std: float
    noise_std: float  # A displacement much smaller than this is suppressed.
    moves_with_scene: bool


LAYERS = (
    _Layer(smoothing_std=0.06, noise_std=0.004, moves_with_scene=False),
    _Layer(smoothing_std=0.04, noise_std=0.0004, moves_with_scene=True),
)


class DisplacementEstimator:
    def __init__(self, sizes: tuple[Size, Size]) -> None:
        self._thermal_size, self._visible_size = sizes
        width, height = self._visible_size
        column_count = int(np.clip(math.sqrt(GRID_CELL_COUNT * width / height), 2, GRID_CELL_COUNT // 2))
        row_count = GRID_CELL_COUNT // column_count
        self._grid_size = column_count, row_count
        self._grid_from_visible = make_resize_homography(self._visible_size, self._grid_size)
        # For each layer and cell: a decaying sum of moments.
        self._moments: list[np.ndarray] = [
            np.zeros((row_count, column_count, MOMENT_COUNT), np.float32) for _ in LAYERS
        ]
        self._total_weights = np.zeros(len(LAYERS))  # Of the pairs in each of those sums.
        self._overlap_size = np.array(self._visible_size, float)
        self.field = DisplacementField(np.zeros((row_count, column_count, 2), np.float32), self._visible_size)

    def move_scene(self, motion: np.ndarray) -> None:
        """Apply the visible image's (3, 3) motion since the last update to the layers that follow it."""
        grid_motion = self._grid_from_visible @ motion @ np.linalg.inv(self._grid_from_visible)
        points = get_quartile_points(self._grid_size)
        shift = (
            np.linalg.norm(transform_points(grid_motion, points) - points, axis=1).mean() / self._grid_size[0]
        )
        retention = math.exp(-shift / PARALLAX_LIFETIME)
        for index, layer in enumerate(LAYERS):
            if layer.moves_with_scene:
                moved = cv2.warpPerspective(self._moments[index], grid_motion, self._grid_size)
                self._moments[index] = retention * moved
                self._total_weights[index] *= retention

    def update_field(
        self, matches: Matches, edge_matches: Matches, visible_from_thermal: np.ndarray, elapsed_s: float
    ) -> None:
        """Blend in one pair. The coarse layer takes all `matches`, and the fine one only `edge_matches`."""
        _, self._overlap_size = compute_overlap_box(
            self._thermal_size, visible_from_thermal, self._visible_size
        )
        self._decay_moments(elapsed_s)
        history = self._moments.copy()

        for kernel_scale in ROBUST_KERNEL_SCALES:
            previous_field = self.field
            self._solve_field(layer_count=0)
            for index, layer_matches in enumerate([matches, edge_matches]):
                points = layer_matches.visible_points
                residuals = layer_matches.compute_residuals(visible_from_thermal)
                errors = residuals - previous_field.sample_points(points)
                weights = layer_matches.compute_robust_weights(errors, kernel_scale)
                information = weights[:, None, None] * layer_matches.information
                unexplained = residuals - self.field.sample_points(points)
                moments = self._smooth_moments(points, unexplained, information, LAYERS[index])
                self._moments[index] = history[index] + moments
                self._solve_field(layer_count=index + 1)

    def decay_field(self, elapsed_s: float) -> None:
        """Relax the field toward zero, for a pair that gives no evidence."""
        self._decay_moments(elapsed_s)
        self._solve_field(len(LAYERS))

    def _decay_moments(self, elapsed_s: float) -> None:
        retention = math.exp(-elapsed_s / TIME_CONSTANT_S)
        self._moments = [retention * moments for moments in self._moments]
        self._total_weights = retention * self._total_weights + 1

    def _solve_field(self, layer_count: int) -> None:
        """Set `field` to the sum of the first `layer_count` layers."""
        values = np.zeros_like(self.field.values)
        for index, layer in enumerate(LAYERS[:layer_count]):
            values += _solve_layer(
                self._moments[index] / self._total_weights[index], layer, float(self._overlap_size[0])
            )
        self.field = DisplacementField(values, self._visible_size)

    def _smooth_moments(
        self, points: np.ndarray, residuals: np.ndarray, information: np.ndarray, layer: _Layer
    ) -> np.ndarray:
        """Return the (rows, columns, 5) local mean of the matches' information matrices and vectors."""
        column_count, row_count = self._grid_size
        cells = transform_points(self._grid_from_visible, points).round().astype(int)
        cell_indices = np.ravel_multi_index(
            (cells[:, 1], cells[:, 0]), (row_count, column_count), mode="clip"
        )
        (xx, xy), (_, yy) = information.T
        x, y = residuals.T
        moments = [xx, xy, yy, xx * x + xy * y, xy * x + yy * y]
        sums = np.dstack([np.bincount(cell_indices, values, row_count * column_count) for values in moments])

        overlap_cells = self._overlap_size * np.diag(self._grid_from_visible)[:2]
        means = (
            sums.reshape(row_count, column_count, MOMENT_COUNT) * overlap_cells.prod() / max(len(points), 1)
        )
        return cv2.GaussianBlur(means.astype(np.float32), (0, 0), layer.smoothing_std * overlap_cells[0])


def _solve_layer(moments: np.ndarray, layer: _Layer, overlap_width_px: float) -> np.ndarray:
    """Return the (rows, columns, 2) posterior mean of each cell's displacement."""
    xx, xy, yy, weighted_x, weighted_y = np.moveaxis(moments, 2, 0)
    # The second term suppresses the matches that noise gives by chance, which are weak but many.
    chance_information = (CHANCE_MATCH_STD * overlap_width_px) ** -2
    prior_information = (PRIOR_STD * overlap_width_px) ** -2
    prior_information += chance_information**2 / (xx + yy + prior_information)
    xx = xx + prior_information
    yy = yy + prior_information
    determinant = xx * yy - xy**2
    displacements = np.dstack([yy * weighted_x - xy * weighted_y, xx * weighted_y - xy * weighted_x])
    displacements /= determinant[..., None]

    power = np.square(displacements).sum(axis=2, keepdims=True)
    return displacements * power / (power + (layer.noise_std * overlap_width_px) ** 2)

"""Point correspondences between the thermal and the visible image."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from efvs_fusion.geometry.homography import transform_points


@dataclass(frozen=True)
class Matches:
    thermal_points: np.ndarray  # (N, 2), in pixels.
    visible_points: np.ndarray  # (N, 2), in pixels.
    information: np.ndarray  # (N, 2, 2) inverse covariance of each visible point; zero along an edge.
    weights: np.ndarray  # (N,) probability that each match is correct.

    @classmethod
    def from_concatenation(cls, match_sets: Sequence["Matches"]) -> "Matches":
        return cls(
            np.concatenate([matches.thermal_points for matches in match_sets]),
            np.concatenate([matches.visible_points for matches in match_sets]),
            np.concatenate([matches.information for matches in match_sets]),
            np.concatenate([matches.weights for matches in match_sets]),
        )

    def select(self, index: np.ndarray) -> "Matches":
        """Return the matches that an integer or boolean array selects."""
        return Matches(
            self.thermal_points[index],
            self.visible_points[index],
            self.information[index],
            self.weights[index],
        )

    def compute_residuals(self, visible_from_thermal: np.ndarray) -> np.ndarray:
        """Return the (N, 2) visible points minus the transformed thermal points."""
        return self.visible_points - transform_points(visible_from_thermal, self.thermal_points)

    def compute_robust_weights(self, residuals: np.ndarray, kernel_scale: float) -> np.ndarray:
        """Return the (N,) weights times a Geman-McClure kernel, whose scale is in standard deviations."""
        return self.weights / (1 + compute_squared_errors(residuals, self.information) / kernel_scale**2) ** 2

    def compute_support(self, visible_from_thermal: np.ndarray) -> float:
        """Return the homography's support: the weighted inlier fraction, in [0, 1], with a soft threshold."""
        if len(self.weights) == 0:
            return 0.0
        squared_errors = compute_squared_errors(
            self.compute_residuals(visible_from_thermal), self.information
        )
        return float((self.weights * np.exp(-squared_errors / 2)).mean())


def compute_squared_errors(residuals: np.ndarray, information: np.ndarray) -> np.ndarray:
    """Return the squared Mahalanobis norms of (..., N, 2) residuals, given (N, 2, 2) information."""
    x, y = residuals[..., 0], residuals[..., 1]
    (xx, xy), (_, yy) = information.T
    return xx * x * x + 2 * xy * x * y + yy * y * y

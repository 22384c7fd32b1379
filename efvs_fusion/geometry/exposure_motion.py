"""How the visible image moves between the thermal exposure and its own."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class ExposureMotion:
    """Both matrices are (3, 3), and act on undistorted visible pixels. The default is no motion."""

    homography: np.ndarray = field(default_factory=lambda: np.eye(3))
    velocity: np.ndarray = field(default_factory=lambda: np.zeros((3, 3)))  # The derivative, per second.
    timing_std_s: float = 0.0  # The uncertainty of `homography`, as a duration at `velocity`.

    def extend_interval(self, duration_s: float) -> np.ndarray:
        """Return the homography if the thermal exposure was `duration_s` earlier than assumed."""
        return self.homography @ (np.eye(3) + self.velocity * duration_s)

"""The primitives that the renderer draws above the ground: textured quads and point lights."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike

from efvs_fusion.simulation.canvas import ALPHA_CHANNEL, Canvas, Material

# In world axes, as the approaching aircraft sees them.
UP = np.array([0.0, 0, 1])
RIGHT = np.array([0.0, -1, 0])

CORNER_UVS = np.array([[0, 1, 1, 0], [0, 0, 1, 1]])  # The u, then the v, of a quad's four corners.


@dataclass(frozen=True)
class Quad:
    """A textured parallelogram, in world coordinates."""

    origin: np.ndarray  # The outer corner of the first texel.
    u_edge: np.ndarray  # Along a row of texels.
    v_edge: np.ndarray  # Along a column of texels.
    texels: np.ndarray  # As `Canvas.texels`.

    @classmethod
    def from_canvas(cls, canvas: Canvas, position_m: ArrayLike, x_axis: np.ndarray = RIGHT) -> "Quad":
        """Return a vertical quad with the canvas's origin on the ground at `position_m` (x, y)."""
        u_edge = x_axis * (canvas.x_m[1] - canvas.x_m[0]) * len(canvas.x_m)
        v_edge = UP * (canvas.y_m[0] + canvas.y_m[-1])
        return cls(np.append(position_m, 0) - u_edge / 2, u_edge, v_edge, canvas.texels)

    @property
    def center(self) -> np.ndarray:
        return self.origin + (self.u_edge + self.v_edge) / 2

    def compute_world_points(self, u: np.ndarray, v: np.ndarray) -> np.ndarray:
        """Return the (..., 3) points at the texture coordinates `u` and `v`, each in [0, 1]."""
        return self.origin + u[..., None] * self.u_edge + v[..., None] * self.v_edge

    def compute_opaque_corners(self) -> np.ndarray:
        """Return the (4, 3) world corners of the bounding rectangle of the opaque texels."""
        row_count, column_count = self.texels.shape[:2]
        left, top, width, height = cv2.boundingRect((self.texels[..., ALPHA_CHANNEL] > 0.5).astype(np.uint8))
        u = (left + width * CORNER_UVS[0]) / column_count
        v = (top + height * CORNER_UVS[1]) / row_count
        return self.compute_world_points(u, v)


@dataclass(frozen=True)
class PointLight:
    position_m: tuple[float, float, float]
    intensity: Material

"""Procedural textures: 2D drawing in meters, in the visible and thermal bands at once."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

# Blue, green and red reflectance, then thermal radiance from 0 (clear sky) to 1 (an engine).
Material = tuple[float, float, float, float]
Opacity = float | np.ndarray  # A constant, or one value for each texel of the canvas.

ALPHA_CHANNEL = 4  # In a texel, after the material.
EDGE_SEGMENT_COUNT = 12
ELLIPSE_VERTEX_COUNT = 16
SUBPIXEL_BITS = 4


def generate_fractal_noise(rng: np.random.Generator, size: int, roughness: float) -> np.ndarray:
    """Return (size, size) tileable noise of unit variance. At `roughness` 1 all octaves have equal power."""
    frequency = np.hypot(np.fft.fftfreq(size)[:, None], np.fft.rfftfreq(size))
    frequency[0, 0] = np.inf  # Removes the mean.
    white_spectrum = np.fft.rfft2(rng.normal(size=(size, size)))
    noise = np.fft.irfft2(white_spectrum * frequency ** (roughness - 2))
    return (noise / noise.std()).astype(np.float32)


def sample_tiled_texture(tile: np.ndarray, u: np.ndarray, v: np.ndarray) -> np.ndarray:
    """Sample a repeating square `tile` bilinearly. `u` and `v` broadcast, and are in units of one tile."""
    columns = (u % 1 * len(tile)).astype(np.float32)
    rows = (v % 1 * len(tile)).astype(np.float32)
    columns, rows = np.broadcast_arrays(columns, rows)
    return cv2.remap(tile, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)


class Canvas:
    """A texture whose columns lie at the ascending coordinates `x_m`, and whose rows lie at `y_m`.

    `texels` is (rows, columns, 5) float32: a premultiplied material, then alpha.
    """

    def __init__(self, x_m: np.ndarray, y_m: np.ndarray) -> None:
        self.x_m = x_m
        self.y_m = y_m
        self.texels = np.zeros((len(y_m), len(x_m), 5), np.float32)

    @classmethod
    def from_size(cls, width_m: float, height_m: float, texel_size_m: float) -> "Canvas":
        """Return a transparent canvas with uniform texels and its origin at the bottom center."""
        u = get_cell_centers(round(width_m / texel_size_m))
        v = get_cell_centers(round(height_m / texel_size_m))
        return cls((u - 0.5) * width_m, v * height_m)

    def fill_polygon(self, vertices_m: ArrayLike, material: ArrayLike, opacity: Opacity = 1.0) -> None:
        """Composite an antialiased polygon with (N, 2) vertices over the canvas."""
        # The edges are subdivided, because a straight edge is curved in a nonuniform texel grid.
        starts = np.asarray(vertices_m, float)
        ends = np.roll(starts, -1, axis=0)
        outline = np.linspace(starts, ends, EDGE_SEGMENT_COUNT, endpoint=False, axis=1).reshape(-1, 2)
        columns = np.interp(outline[:, 0], self.x_m, np.arange(len(self.x_m)))
        rows = np.interp(outline[:, 1], self.y_m, np.arange(len(self.y_m)))

        left = int(columns.min())
        top = int(rows.min())
        roi = np.s_[top : int(rows.max()) + 2, left : int(columns.max()) + 2]
        texels = self.texels[roi]
        mask = np.zeros(texels.shape[:2], np.uint8)
        points = np.stack([columns - left, rows - top], axis=1)
        fixed_points = (2**SUBPIXEL_BITS * points).round().astype(np.int32)
        cv2.fillPoly(mask, [fixed_points], (255,), cv2.LINE_AA, shift=SUBPIXEL_BITS)

        alpha = mask * np.float32(1 / 255) * (opacity[roi] if isinstance(opacity, np.ndarray) else opacity)
        texels += alpha[..., None] * (np.append(material, 1).astype(np.float32) - texels)

    def draw_polyline(
        self, points_m: ArrayLike, width_m: ArrayLike, material: ArrayLike, opacity: Opacity = 1.0
    ) -> None:
        """Draw a line with miter joins through (N, 2) points. `width_m` is a scalar or (N,)."""
        points = np.asarray(points_m, float) @ [1, 1j]  # As complex numbers.
        directions = np.diff(points) / abs(np.diff(points))
        incoming = np.r_[directions[0], directions]
        outgoing = np.r_[directions, directions[-1]]
        miters = 2j / np.conj(incoming + outgoing)
        offsets = miters * np.asarray(width_m) / 2
        outline = np.r_[points + offsets, (points - offsets)[::-1]]
        self.fill_polygon(np.c_[outline.real, outline.imag], material, opacity)

    def fill_ellipse(
        self, center_m: ArrayLike, radii_m: ArrayLike, material: ArrayLike, opacity: Opacity = 1.0
    ) -> None:
        angles = np.linspace(0, 2 * np.pi, ELLIPSE_VERTEX_COUNT, endpoint=False)
        self.fill_polygon(np.c_[np.cos(angles), np.sin(angles)] * radii_m + center_m, material, opacity)

    def modulate_channels(self, noise: np.ndarray, gains: Material) -> None:
        """Multiply each material channel by `1 + gain * noise`."""
        for channel, gain in enumerate(gains):
            self.texels[..., channel] *= 1 + gain * noise


def get_cell_centers(cell_count: int) -> np.ndarray:
    """Return the centers of `cell_count` equal divisions of [0, 1]."""
    return (np.arange(cell_count) + 0.5) / cell_count

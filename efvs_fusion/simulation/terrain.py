"""The ground texture of an airfield and its farmland, with anisotropic filtering. Lengths are in meters."""

from itertools import pairwise, product

import cv2
import numpy as np

from efvs_fusion.simulation.canvas import ALPHA_CHANNEL, Canvas, generate_fractal_noise, sample_tiled_texture

RUNWAY_HALF_WIDTH_M = 11.5
RUNWAY_LENGTH_M = 800.0

GRASS = (0.045, 0.125, 0.075, 0.33)
MOWN_GRASS = (0.06, 0.16, 0.11, 0.35)
SOIL = (0.075, 0.11, 0.15, 0.39)
HEDGE = (0.03, 0.10, 0.045, 0.29)
FIELD_MATERIALS = [GRASS, SOIL, (0.10, 0.22, 0.26, 0.36), HEDGE, (0.06, 0.17, 0.13, 0.32)]
GRAVEL = (0.19, 0.215, 0.22, 0.385)
CONCRETE = (0.23, 0.23, 0.225, 0.37)
ASPHALT = (0.105, 0.10, 0.097, 0.42)  # Retains the day's heat.
TAR = (0.03, 0.03, 0.03, 0.49)
WATER = (0.27, 0.24, 0.22, 0.25)  # Reflects the sky, so it is bright in visible and cold in thermal.
WHITE_PAINT = (0.78, 0.80, 0.80, 0.36)
YELLOW_PAINT = (0.06, 0.48, 0.66, 0.375)

# The polylines of the runway designator "27", as distances to the pilot's right and ahead.
DIGIT_TWO = [
    (0.4, 7),
    (0.4, 8.0),
    (0.9, 8.6),
    (2.1, 8.6),
    (2.6, 8.0),
    (2.6, 6),
    (0.4, 2.2),
    (0.4, 0.4),
    (3, 0.4),
]
DIGIT_SEVEN = [(0, 8.6), (2.7, 8.6), (0.9, 0)]

TEXTURE_SIZE = 2048
MIP_LEVEL_COUNT = 7
MIP_MARGIN_TEXELS = 2 ** (MIP_LEVEL_COUNT - 2)  # Keeps interpolation from reading the adjacent level.


class TextureAxis:
    """A ground axis with sinh spacing: texels are smallest at `center_m`, where the camera is nearest."""

    def __init__(self, center_m: float, scale_m: float, min_m: float, max_m: float) -> None:
        self._center_m = center_m
        self._scale_m = scale_m
        self._start = float(np.arcsinh((min_m - center_m) / scale_m))
        stop = float(np.arcsinh((max_m - center_m) / scale_m))
        self._step = (stop - self._start) / TEXTURE_SIZE
        texel_centers = self._start + (np.arange(TEXTURE_SIZE) + 0.5) * self._step
        self.coordinates_m = center_m + scale_m * np.sinh(texel_centers)

    def compute_mip_lookup(self, coordinates_m: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return where to sample the ripmap along this axis, for an (H, W) image of ground coordinates.

        The results are the coordinates in the two levels nearest each pixel's footprint, the finer level
        first, and the weight of the coarser level.
        """
        texel = (np.arcsinh((coordinates_m - self._center_m) / self._scale_m) - self._start) / self._step
        gradient_x = cv2.Sobel(texel, -1, 1, 0, ksize=1, scale=0.5)
        gradient_y = cv2.Sobel(texel, -1, 0, 1, ksize=1, scale=0.5)
        squared_footprint = np.clip(gradient_x**2 + gradient_y**2, 1, 4 ** (MIP_LEVEL_COUNT - 1.01))
        level = np.log2(squared_footprint) / 2
        fine_level = np.floor(level)

        # The levels are concatenated, so each one halves the distance to `atlas_end`.
        atlas_end = 2 * TEXTURE_SIZE
        texel = np.clip(texel, MIP_MARGIN_TEXELS, TEXTURE_SIZE - MIP_MARGIN_TEXELS)
        offset = (texel - atlas_end) * np.exp2(-fine_level)
        return atlas_end - 0.5 + offset, atlas_end - 0.5 + offset / 2, level - fine_level


X_AXIS = TextureAxis(center_m=-10, scale_m=50, min_m=-900, max_m=2000)
Y_AXIS = TextureAxis(center_m=0, scale_m=9, min_m=-1200, max_m=1200)


class Terrain:
    """The ground plane, drawn once and stored as a ripmap."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._ripmap = _build_ripmap(_draw_ground(rng))

    def sample_materials(self, x_m: np.ndarray, y_m: np.ndarray, channels: list[int]) -> np.ndarray:
        """Return the (H, W, channels) materials at each pixel's ground point, given as (H, W) float32."""
        fine_columns, coarse_columns, x_weight = X_AXIS.compute_mip_lookup(x_m)
        fine_rows, coarse_rows, y_weight = Y_AXIS.compute_mip_lookup(y_m)

        def sample_rows(rows: np.ndarray) -> np.ndarray:
            fine = cv2.remap(self._ripmap, fine_columns, rows, cv2.INTER_LINEAR)
            coarse = cv2.remap(self._ripmap, coarse_columns, rows, cv2.INTER_LINEAR)
            return cv2.blendLinear(fine, coarse, 1 - x_weight, x_weight)

        materials = cv2.blendLinear(sample_rows(fine_rows), sample_rows(coarse_rows), 1 - y_weight, y_weight)
        return materials.take(channels, 2) * np.float32(1 / 255)


def _build_ripmap(canvas: Canvas) -> np.ndarray:
    """Return uint8 mip levels that are reduced along each axis separately, as a grazing view requires."""
    ripmap = cv2.convertScaleAbs(np.ascontiguousarray(canvas.texels[..., :ALPHA_CHANNEL]), alpha=255)
    for axis, (x_scale, y_scale) in enumerate([(1, 0.5), (0.5, 1)]):
        levels = [ripmap]
        while len(levels) < MIP_LEVEL_COUNT:
            levels.append(cv2.resize(levels[-1], None, fx=x_scale, fy=y_scale))
        ripmap = np.concatenate(levels, axis)
    return ripmap


def _draw_ground(rng: np.random.Generator) -> Canvas:
    ground = Canvas(X_AXIS.coordinates_m, Y_AXIS.coordinates_m)
    x = ground.x_m
    y = ground.y_m[:, None]
    smooth_tile = generate_fractal_noise(rng, 512, roughness=0.7)
    rough_tile = generate_fractal_noise(rng, 512, roughness=1.25)
    coarse_noise = sample_tiled_texture(smooth_tile, x / 170, y / 130)
    fine_noise = sample_tiled_texture(rough_tile, x / 90, y / 41)
    streak_noise = sample_tiled_texture(rough_tile, x / 400, y / 29)

    _draw_unpaved_ground(ground, rng)
    ground.modulate_channels(coarse_noise, (0.08, 0.11, 0.20, 0.035))
    ground.modulate_channels(fine_noise, (0.13, 0.15, 0.16, 0.025))

    _draw_pavement(ground, rng)
    _draw_markings(ground, paint_opacity=np.clip(0.88 - 0.13 * (fine_noise + streak_noise), 0.3, 1))
    _draw_tire_marks(ground, rng)
    is_runway = (abs(y) < RUNWAY_HALF_WIDTH_M) & (x > -30)
    ground.modulate_channels(streak_noise * is_runway, (0.07, 0.07, 0.07, -0.012))
    ground.modulate_channels(fine_noise + coarse_noise[::-1], (0.075, 0.075, 0.075, -0.012))
    ground.modulate_channels(fine_noise[::-1, ::-1], (0, 0, 0, 0.01))  # Moisture, which only thermal shows.
    return ground


def _draw_unpaved_ground(ground: Canvas, rng: np.random.Generator) -> None:
    ground.texels[:] = (*GRASS, 1)
    x_edges = [-900, -600, -420, -300, -215, -150, -95, 40, 200, 450, 900, 2000]
    y_edges = [-1200, -500, -220, -95, -38, 6, 44, 110, 240, 520, 1200]
    for (x0, x1), (y0, y1) in product(pairwise(x_edges), pairwise(y_edges)):
        is_outside_airfield = x0 < -95 or min(abs(y0), abs(y1)) > 90
        if is_outside_airfield:
            material = FIELD_MATERIALS[rng.integers(len(FIELD_MATERIALS))]
            ground.fill_polygon([(x0, y0), (x1, y0), (x1, y1), (x0, y1)], material)
            ground.draw_polyline([(x0, y0), (x1, y0), (x1, y1)], 1.6, HEDGE)
            for y in np.linspace(y0, y1, 14)[1:-1]:  # Tractor tracks.
                ground.draw_polyline([(x0 + 3, y), (x1 - 3, y)], 0.4, SOIL, opacity=0.5)

    for y in range(-60, 61, 8):
        ground.draw_polyline([(-88, y), (RUNWAY_LENGTH_M, y)], 4, MOWN_GRASS, opacity=0.45)
    for _ in range(90):  # Patches of bare soil.
        center = rng.uniform((-95, -45), (120, 45))
        ground.fill_ellipse(center, rng.uniform(0.2, (1.8, 0.8)), SOIL, opacity=0.6)
    for y in (3.0, 4.6):  # The service track to the approach lights.
        ground.draw_polyline(
            [(-92, y + 2), (-70, y + 0.3), (-50, y), (-30, y + 0.8)], 0.45, GRAVEL, opacity=0.6
        )
    shoulder_width = 2 * RUNWAY_HALF_WIDTH_M + 2.4
    ground.draw_polyline([(-32, 0), (RUNWAY_LENGTH_M, 0)], shoulder_width, GRAVEL, opacity=0.8)


def _draw_pavement(ground: Canvas, rng: np.random.Generator) -> None:
    road = [(-60, -400), (-90, -60), (-93, 0), (-90, 60), (-60, 400)]
    apron = [(105, -56), (200, -56)]
    taxiway = [(14, -8), (14, -24), (17, -32), (24, -38), (34, -41), (300, -41)]
    runway = [(-30, 0), (RUNWAY_LENGTH_M, 0)]
    ground.draw_polyline(road, 4, GRAVEL)
    ground.draw_polyline(apron, 36, CONCRETE)
    ground.draw_polyline(taxiway, 9, ASPHALT)
    ground.draw_polyline(taxiway, 0.25, YELLOW_PAINT)
    ground.draw_polyline(runway, 2 * RUNWAY_HALF_WIDTH_M, ASPHALT)

    for _ in range(36):  # Repairs, darker or lighter than the surrounding surface.
        x, y, length, width = rng.uniform((-28, -9, 2, 1), (200, 9, 9, 3.5))
        material = (TAR, CONCRETE)[rng.integers(2)]
        ground.draw_polyline([(x, y), (x + length, y)], width, material, opacity=0.22)
    for y in np.linspace(-RUNWAY_HALF_WIDTH_M, RUNWAY_HALF_WIDTH_M, 6)[1:-1]:  # Paving joints.
        ground.draw_polyline([(-30, y), (RUNWAY_LENGTH_M, y)], 0.04, TAR, opacity=0.5)
    for _ in range(50):  # Sealed cracks.
        steps = rng.normal((0, 0.6), (0.35, 0.2), (7, 2))
        start = rng.uniform((-28, -11), (160, 6))
        ground.draw_polyline(start + steps.cumsum(axis=0), 0.04, TAR, opacity=0.55)
    for _ in range(14):  # Puddles, on either shoulder.
        center = rng.uniform((-30, 11.5), (90, 13)) * (1, int(rng.choice([-1, 1])))
        for offset in rng.normal(0, (0.8, 0.2), (3, 2)):
            ground.fill_ellipse(center + offset, rng.uniform(0.2, (1.4, 0.5)), WATER, opacity=0.6)


def _draw_markings(ground: Canvas, paint_opacity: np.ndarray) -> None:
    # Each stripe is its start x, end x, y and width.
    centerline = [(x, x + 18.0, 0.0, 0.45) for x in range(40, int(RUNWAY_LENGTH_M), 30)]
    stripes: list[tuple[float, ...]] = [*centerline]
    for side in (-1, 1):
        stripes += [(4, 20, side * y, 1.3) for y in (1.9, 4.4, 6.9, 9.4)]  # Threshold markings.
        stripes.append((0, RUNWAY_LENGTH_M, side * 11, 0.45))  # Edge line.
        stripes.append((110, 140, side * 5.5, 3))  # Aiming point.
        stripes.append((200, 220, side * 5.5, 1.8))  # Touchdown zone.
    stripes.append((0, 1.2, 0, 22))  # Threshold bar.
    for start_x, end_x, y, width in stripes:
        ground.draw_polyline([(start_x, y), (end_x, y)], width, WHITE_PAINT, paint_opacity)

    for digit, left_y in ((DIGIT_TWO, 3.8), (DIGIT_SEVEN, -0.8)):
        points = [(24 + ahead, left_y - right) for right, ahead in digit]
        ground.draw_polyline(points, 0.8, WHITE_PAINT, paint_opacity)
    for x in (-3, -11, -19):  # Blast pad chevrons.
        ground.draw_polyline([(x - 10, -10), (x, 0), (x - 10, 10)], 0.6, YELLOW_PAINT, paint_opacity)


def _draw_tire_marks(ground: Canvas, rng: np.random.Generator) -> None:
    for _ in range(70):
        x = rng.uniform(12, 150)
        y = rng.normal(rng.choice([-1.6, 1.6]), 0.8)
        length = rng.uniform(8, 35)
        points = np.linspace((x, y), (x + length, y + rng.normal(0, 0.15)), 3)
        ground.draw_polyline(points, [0.08, 0.22, 0.02], TAR, opacity=rng.uniform(0.1, 0.4))

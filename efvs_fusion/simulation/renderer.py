"""The renderer of both spectral bands: sky, ground, quads from far to near, then lights, all through fog."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from efvs_fusion.geometry.camera import Camera
from efvs_fusion.simulation.canvas import (
    ALPHA_CHANNEL,
    generate_fractal_noise,
    get_cell_centers,
    sample_tiled_texture,
)
from efvs_fusion.simulation.fog import FOG_LAYER_HEIGHT_M, MAX_SQUARED_MAHALANOBIS_DISTANCE, Fog
from efvs_fusion.simulation.primitives import CORNER_UVS, PointLight, Quad
from efvs_fusion.simulation.scene_objects import SceneObjects
from efvs_fusion.simulation.terrain import Terrain

NEAR_PLANE_M = 1.0
FAR_PLANE_M = 8000.0

# Sky, fog and illumination are smooth, so they are computed on coarse grids.
SKY_GRID_COLUMN_COUNT = 160
ILLUMINATION_STRIDE_PX = 16
QUAD_FOG_GRID_SIZE = 8

SUPERSAMPLING_FACTOR = 3
MAX_SUPERSAMPLED_AREA_PX = 2500
MAX_TEXTURE_SIDE = 1024

LIGHT_RADIUS_M = 0.055
PSF_STD_PX = 0.6  # A light is no sharper than this, and is dimmed to conserve its energy.


@dataclass(frozen=True)
class SpectralBand:
    """The properties that differ between the two cameras' bands. Radiances have one entry per channel."""

    channels: list[int]  # Indices into a Material.
    relative_extinction: float  # 1 for visible light.
    airlight_radiance: tuple[float, ...]
    zenith_radiance: tuple[float, ...]
    cloud_radiance: tuple[float, ...]
    light_radiance: float  # Of a PointLight of unit intensity.
    scattering: float  # Fog scatters visible light, but only absorbs and emits thermal radiation.


VISIBLE_BAND = SpectralBand(
    channels=[0, 1, 2],
    relative_extinction=1.0,
    airlight_radiance=(0.70, 0.61, 0.54),
    zenith_radiance=(0.95, 0.6, 0.36),
    cloud_radiance=(1.0, 0.97, 0.95),
    light_radiance=40,
    scattering=1,
)
THERMAL_BAND = SpectralBand(
    channels=[3],
    relative_extinction=0.09,
    airlight_radiance=(0.33,),
    zenith_radiance=(0.02,),
    cloud_radiance=(0.24,),
    light_radiance=1.1,
    scattering=0,
)


@dataclass(frozen=True)
class CameraView:
    """A camera and its pose at one instant."""

    camera: Camera
    world_from_camera: np.ndarray  # (3, 3) rotation.
    position_m: np.ndarray
    scene_time_s: float  # Zero at the end of the flight, and negative before it.

    @property
    def pixel_from_world(self) -> np.ndarray:
        """The (3, 3) projection of world directions, and of points relative to `position_m`."""
        return self.camera.matrix @ self.world_from_camera.T

    def project_points(self, points: np.ndarray) -> np.ndarray | None:
        """Return the (N, 2) pixels of (N, 3) world points, or None if any is behind the near plane."""
        homogeneous = (points - self.position_m) @ self.pixel_from_world.T
        depths_m = homogeneous[:, 2:]
        return homogeneous[:, :2] / depths_m if depths_m.min() > NEAR_PLANE_M else None

    def compute_rays(self, stride_px: int = 1) -> np.ndarray:
        """Return (3, H, W) world directions of unit depth, through the center of each block of pixels."""
        width, height = self.camera.size
        x = np.arange(0, width, stride_px, dtype=np.float32) + (stride_px - 1) / 2
        y = np.arange(0, height, stride_px, dtype=np.float32) + (stride_px - 1) / 2
        world_from_pixel = np.linalg.inv(self.pixel_from_world).astype(np.float32)
        return np.stack([row[0] * x + (row[1] * y[:, None] + row[2]) for row in world_from_pixel])

    def compute_roi(self, top_left_px: np.ndarray, bottom_right_px: np.ndarray) -> tuple[slice, slice] | None:
        """Return the rows and columns that cover a box, or None if it is outside the image."""
        corners = np.clip([top_left_px, bottom_right_px + 2], 0, self.camera.size)
        (left, top), (right, bottom) = corners.astype(int)
        return np.s_[top:bottom, left:right] if left < right and top < bottom else None


class SceneRenderer:
    """A randomly generated airfield in fog, which can be rendered from any view in either band."""

    def __init__(
        self, rng: np.random.Generator, visibility_m: float, standing_positions_m: np.ndarray
    ) -> None:
        self._terrain = Terrain(rng)
        self.objects = SceneObjects(rng, standing_positions_m)
        self._fog = Fog(rng, visibility_m)
        self._cloud_noise = generate_fractal_noise(rng, 256, roughness=0.35)

    def render_radiance(self, view: CameraView, band: SpectralBand, illumination: float = 1.0) -> np.ndarray:
        """Return (H, W, channels) float32 radiance. `illumination` scales everything but the lights."""
        image = self._render_background(view, band)

        actor_quads = [quad for _, quads in self.objects.list_actors(view.scene_time_s) for quad in quads]
        quads = self.objects.static_quads + actor_quads
        for quad in sorted(quads, key=lambda quad: -np.linalg.norm(quad.center - view.position_m)):
            self._draw_quad(image, quad, view, band)
        image *= illumination * self._compute_shading(view, band)

        lights = self.objects.lights
        transmissions = self._compute_transmission(
            np.array([light.position_m for light in lights]), view, band
        )
        for light, transmission in zip(lights, transmissions, strict=True):
            _draw_light(image, light, float(transmission), view, band)
        return image

    def _compute_transmission(self, points: np.ndarray, view: CameraView, band: SpectralBand) -> np.ndarray:
        optical_depth = self._fog.compute_optical_depth(view.position_m, points, view.scene_time_s)
        return np.exp(-band.relative_extinction * optical_depth)

    def _compute_shading(self, view: CameraView, band: SpectralBand) -> np.ndarray:
        """Return the relative daylight at each pixel, which fog makes uneven and dims near the ground."""
        x, y, z = view.compute_rays(ILLUMINATION_STRIDE_PX)
        azimuth = np.arctan2(y, x)
        noise = sample_tiled_texture(
            self._cloud_noise, azimuth * 3 / np.pi, 2.5 * z + view.scene_time_s / 200
        )
        shading = 1 + band.scattering * (0.045 * noise + 0.2 * np.tanh(4 * z))
        return np.atleast_3d(cv2.resize(np.dstack([shading] * len(band.channels)), view.camera.size))

    def _render_background(self, view: CameraView, band: SpectralBand) -> np.ndarray:
        """Return the ground and the sky, seen through the fog."""
        size = view.camera.size
        width, height = size
        x_m, y_m, altitude_m = view.position_m.tolist()
        ray_x, ray_y, ray_z = view.compute_rays()
        depth_m = altitude_m / np.maximum(-ray_z, altitude_m / FAR_PLANE_M)
        ground = self._terrain.sample_materials(x_m + depth_m * ray_x, y_m + depth_m * ray_y, band.channels)

        # Each coarse ray ends at the ground or at the top of the fog layer.
        coarse_rays = view.compute_rays(width // SKY_GRID_COLUMN_COUNT)
        vertical_path_m = np.where(coarse_rays[2] < 0, altitude_m, max(FOG_LAYER_HEIGHT_M - altitude_m, 1))
        fog_depth_m = np.minimum(vertical_path_m / np.maximum(abs(coarse_rays[2]), 1e-6), FAR_PLANE_M)
        endpoints = view.position_m + np.moveaxis(coarse_rays * fog_depth_m, 0, -1)
        transmission = cv2.resize(self._compute_transmission(endpoints, view, band), size)
        sky = cv2.resize(self._render_sky(coarse_rays, band), size)

        # The ramp antialiases the horizon.
        ground_coverage = np.clip(0.5 - ray_z * float(view.camera.matrix[1, 1]), 0, 1)
        radiance = cv2.blendLinear(ground, sky, ground_coverage, 1 - ground_coverage)
        airlight = np.tile(np.array([band.airlight_radiance] * width, np.float32), (height, 1, 1))
        return np.atleast_3d(cv2.blendLinear(radiance, airlight, transmission, 1 - transmission))

    def _render_sky(self, rays: np.ndarray, band: SpectralBand) -> np.ndarray:
        x, y, z = rays / np.linalg.norm(rays, axis=0)
        z = np.maximum(z, 0)
        noise = sample_tiled_texture(self._cloud_noise, 0.17 * x / (z + 0.12), 0.17 * y / (z + 0.12))
        cloud_cover = 0.5 + 0.5 * np.tanh(noise)
        cloud_contrast = np.subtract(band.cloud_radiance, band.zenith_radiance)
        sky = band.zenith_radiance + cloud_cover[..., None] * cloud_contrast
        horizon_haze = np.exp(-z / 0.06)
        return (sky + horizon_haze[..., None] * (band.airlight_radiance - sky)).astype(np.float32)

    def _draw_quad(self, image: np.ndarray, quad: Quad, view: CameraView, band: SpectralBand) -> None:
        corners_px = view.project_points(quad.compute_world_points(*CORNER_UVS))
        if corners_px is None:
            return
        roi = view.compute_roi(corners_px.min(axis=0), corners_px.max(axis=0))
        if roi is None:
            return
        background = image[roi]
        height, width = background.shape[:2]
        supersampling = SUPERSAMPLING_FACTOR if height * width < MAX_SUPERSAMPLED_AREA_PX else 1

        # The texture is resized to its size in the image, so that it cannot alias.
        edge_lengths_px = supersampling * np.linalg.norm(corners_px[[1, 3]] - corners_px[0], axis=1)
        texture_size = np.ceil(edge_lengths_px).clip(1, MAX_TEXTURE_SIDE).astype(int).tolist()
        texture = self._render_fogged_texture(quad, texture_size, view, band)

        rows, columns = roi
        source = CORNER_UVS.T * texture_size - 0.5
        target = (corners_px - (columns.start, rows.start) + 0.5) * supersampling - 0.5
        roi_from_texture = cv2.getPerspectiveTransform(source.astype(np.float32), target.astype(np.float32))
        layer = cv2.warpPerspective(
            texture, roi_from_texture, (supersampling * width, supersampling * height)
        )
        layer = cv2.resize(layer, (width, height), interpolation=cv2.INTER_AREA)
        background += layer[..., :-1] - layer[..., -1:] * background  # Premultiplied alpha compositing.

    def _render_fogged_texture(
        self, quad: Quad, size: list[int], view: CameraView, band: SpectralBand
    ) -> np.ndarray:
        """Return the band's channels and the alpha of a quad at `size`, blended with the airlight."""
        texels = quad.texels.take([*band.channels, ALPHA_CHANNEL], 2)
        texture = cv2.resize(texels, size, interpolation=cv2.INTER_AREA)
        grid = get_cell_centers(QUAD_FOG_GRID_SIZE)
        grid_points = quad.compute_world_points(grid, grid[:, None])
        transmission = cv2.resize(self._compute_transmission(grid_points, view, band), size)
        airlight = texture[..., -1:] * np.array([*band.airlight_radiance, 1], np.float32)
        return cv2.blendLinear(texture, airlight, transmission, 1 - transmission)


def _draw_light(
    image: np.ndarray, light: PointLight, transmission: float, view: CameraView, band: SpectralBand
) -> None:
    """Add a Gaussian core of transmitted light, and a halo of the light that the fog scatters."""
    pixels = view.project_points(np.array([light.position_m]))
    if pixels is None:
        return
    center_px = pixels[0]
    pixels_per_m = float(view.camera.matrix[0, 0] / np.linalg.norm(light.position_m - view.position_m))
    source_radius_px = LIGHT_RADIUS_M * pixels_per_m
    core_radius_px = math.hypot(source_radius_px, PSF_STD_PX)
    halo_radius_px = (0.6 - 0.3 * transmission) * pixels_per_m
    cutoff_radius_px = 4 * core_radius_px + 5 * halo_radius_px * band.scattering
    roi = view.compute_roi(center_px - cutoff_radius_px, center_px + cutoff_radius_px)
    if roi is None:
        return

    rows, columns = roi
    x_offsets_px = np.arange(columns.start, columns.stop) - center_px[0]
    y_offsets_px = np.arange(rows.start, rows.stop) - center_px[1]
    squared_radius = np.add.outer(y_offsets_px**2, x_offsets_px**2, dtype=np.float32)
    core_peak = band.light_radiance * transmission * (source_radius_px / core_radius_px) ** 2
    core = core_peak * np.exp(
        -np.minimum(squared_radius / core_radius_px**2, MAX_SQUARED_MAHALANOBIS_DISTANCE) / 2
    )
    halo_peak = band.scattering * 1.7 * (1 - transmission) * transmission**0.3
    halo = halo_peak * (1 + squared_radius / halo_radius_px**2) ** -1.5
    glow = (core + halo) * np.maximum(1 - squared_radius / cutoff_radius_px**2, 0)
    image[roi] += np.dstack([glow * light.intensity[channel] for channel in band.channels])

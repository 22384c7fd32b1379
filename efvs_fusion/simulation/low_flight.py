"""A low flight over buildings, looking down: parallax, a rolling shutter and unsynchronized cameras."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from efvs_fusion.geometry.camera import Camera
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame, Reading
from efvs_fusion.simulation.canvas import generate_fractal_noise
from efvs_fusion.simulation.simulator import EPOCH_NS, convert_to_time_s
from efvs_fusion.simulation.trajectory import SinusoidalPerturbation

MAP_SIDE_TEXELS = 2048  # The map wraps around.
TEXEL_SIZE_M = 0.03
BUILDING_SPACING_M = 7.5
BUILDING_SIDE_RANGE_M = (3.5, 6.0)
ROOF_HEIGHTS_M = (8.0, 6.0, 4.0)
OBJECT_COUNT = 9000
OBJECT_SIDE_RANGE_M = (0.15, 1.2)
MODALITY_SPECIFIC_FRACTION = 0.3  # Of the objects, which have no contrast in one of the cameras.

WORLD_FROM_NADIR_CAMERA = np.diag([1.0, -1, -1])
SWAY_AMPLITUDE_DEG = np.array([4.0, 4.0, 6.0])
SWAY_FREQUENCIES_HZ = [0.15, 0.4, 0.9]
BORESIGHT_STD_DEG = 0.7
VISIBLE_NOISE_STD = 1.5
THERMAL_NOISE_STD_COUNTS = 3.0
THERMAL_OFFSET_COUNTS = 7000
THERMAL_COUNTS_PER_LEVEL = 4


@dataclass(frozen=True)
class LowFlightScenario:
    seed: int = 0
    duration_s: float = 4.0
    altitude_m: float = 15.0
    speed_mps: float = 3.0
    frame_rate_hz: float = 30.0
    baseline_m: float = 0.1  # The thermal camera's position along the visible camera's x axis.
    readout_s: float = 0.025  # Of the visible camera's rolling shutter, from the top row to the bottom one.
    thermal_time_offset_s: float = 0.0  # t_thermal = t_visible + offset. The frames also arrive that late.
    stamp_jitter_s: float = 0.0  # The standard deviation of the thermal exposures around their stamps.


class LowFlightSimulator:
    """Two cameras with no IMU and no CameraInfo, as on most consumer drones."""

    def __init__(self, scenario: LowFlightScenario) -> None:
        self.scenario = scenario
        self.visible_camera = Camera.from_field_of_view((640, 480), 50.0)
        self.thermal_camera = Camera.from_field_of_view((400, 320), 54.0)
        rng = np.random.default_rng(scenario.seed)
        self._heights_m = _generate_buildings(rng)
        self._visible_map, self._thermal_map = _generate_textures(rng, self._heights_m)
        self._sway = SinusoidalPerturbation(rng, np.radians(SWAY_AMPLITUDE_DEG), SWAY_FREQUENCIES_HZ)
        self._visible_from_thermal = Rotation.from_rotvec(rng.normal(0, BORESIGHT_STD_DEG, 3), degrees=True)
        heading_rad = rng.uniform(0, 2 * np.pi)
        self._velocity_mps = scenario.speed_mps * np.array([np.cos(heading_rad), np.sin(heading_rad), 0])

    def generate_readings(self) -> Iterator[Reading]:
        """Yield both cameras' frames in order of arrival."""
        times_s = np.arange(0, self.scenario.duration_s, 1 / self.scenario.frame_rate_hz)
        stamps_ns = [EPOCH_NS + round(time_s * NANOSECONDS_PER_SECOND) for time_s in times_s]
        schedule = heapq.merge(
            *([(stamp_ns, name) for stamp_ns in stamps_ns] for name in ("thermal", "visible"))
        )
        for stamp_ns, name in schedule:
            rng = np.random.default_rng([self.scenario.seed, stamp_ns, len(name)])
            render = self._render_thermal if name == "thermal" else self._render_visible
            yield Reading(stamp_ns, name, Frame(stamp_ns, render(stamp_ns, rng)))

    def find_thermal_points(self, visible_points: np.ndarray, visible_ns: int, thermal_ns: int) -> np.ndarray:
        """Return the thermal pixels that show the same surface as (N, 2) visible ones."""
        surface_points = self._intersect_surface(*self._cast_visible_rays(visible_points, visible_ns))
        position, world_from_thermal = self._get_thermal_pose(thermal_ns)
        homogeneous = (surface_points - position) @ world_from_thermal @ self.thermal_camera.matrix.T
        return homogeneous[:, :2] / homogeneous[:, 2:]

    def _render_visible(self, stamp_ns: int, rng: np.random.Generator) -> np.ndarray:
        size = self.visible_camera.size
        surface_points = self._intersect_surface(*self._cast_visible_rays(_list_pixels(size), stamp_ns))
        gray = _sample_map(self._visible_map, surface_points.reshape(*size[::-1], 3))
        gray += VISIBLE_NOISE_STD * rng.standard_normal(gray.shape, np.float32)
        return cv2.cvtColor(gray.clip(0, 255).astype(np.uint8), cv2.COLOR_GRAY2BGR)

    def _render_thermal(self, stamp_ns: int, rng: np.random.Generator) -> np.ndarray:
        size = self.thermal_camera.size
        position, world_from_thermal = self._get_thermal_pose(stamp_ns)
        rays = _compute_rays(self.thermal_camera, _list_pixels(size)) @ world_from_thermal.T
        surface_points = self._intersect_surface(position, rays).reshape(*size[::-1], 3)
        counts = THERMAL_COUNTS_PER_LEVEL * _sample_map(self._thermal_map, surface_points)
        counts += THERMAL_NOISE_STD_COUNTS * rng.standard_normal(counts.shape, np.float32)
        return (THERMAL_OFFSET_COUNTS + counts).astype(np.uint16)

    def _get_pose(self, time_s: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the visible camera's position and its (3, 3) `world_from_camera`."""
        position = self._velocity_mps * time_s + (0, 0, self.scenario.altitude_m)
        return position, Rotation.from_rotvec(
            self._sway.compute_offset(time_s)
        ).as_matrix() @ WORLD_FROM_NADIR_CAMERA

    def _get_thermal_pose(self, stamp_ns: int) -> tuple[np.ndarray, np.ndarray]:
        scenario = self.scenario
        jitter_s = np.random.default_rng([scenario.seed, stamp_ns]).normal(0, scenario.stamp_jitter_s)
        time_s = convert_to_time_s(stamp_ns) - scenario.thermal_time_offset_s + jitter_s
        position, world_from_visible = self._get_pose(time_s)
        position = position + scenario.baseline_m * world_from_visible[:, 0]
        return position, world_from_visible @ self._visible_from_thermal.as_matrix()

    def _cast_visible_rays(self, pixels: np.ndarray, stamp_ns: int) -> tuple[np.ndarray, np.ndarray]:
        """Return (N, 3) origins and directions. The pose is interpolated between the first and last rows."""
        time_s = convert_to_time_s(stamp_ns)
        first_position, first_rotation = self._get_pose(time_s - self.scenario.readout_s / 2)
        last_position, last_rotation = self._get_pose(time_s + self.scenario.readout_s / 2)
        fractions = pixels[:, 1:] / self.visible_camera.size[1]
        rays = _compute_rays(self.visible_camera, pixels)
        directions = rays @ first_rotation.T + fractions * (rays @ (last_rotation - first_rotation).T)
        return first_position + fractions * (last_position - first_position), directions

    def _intersect_surface(self, origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Return where (N, 3) rays first meet a roof or the ground. Buildings have no walls."""
        origins, directions = origins.astype(np.float32), directions.astype(np.float32)
        slopes = directions / directions[:, 2:]
        ground_points = origins - origins[..., 2:] * slopes
        heights_m = np.zeros(len(directions), np.float32)
        for height_m in sorted(ROOF_HEIGHTS_M):
            texels = np.rint((ground_points[:, :2] + height_m * slopes[:, :2]) / TEXEL_SIZE_M).astype(int)
            columns, rows = (texels % MAP_SIDE_TEXELS).T
            heights_m[self._heights_m[rows, columns] == height_m] = height_m
        return ground_points + heights_m[:, None] * slopes


def _generate_buildings(rng: np.random.Generator) -> np.ndarray:
    heights_m = np.zeros((MAP_SIDE_TEXELS, MAP_SIDE_TEXELS), np.float32)
    spacing = round(BUILDING_SPACING_M / TEXEL_SIZE_M)
    for lot in np.ndindex(MAP_SIDE_TEXELS // spacing, MAP_SIDE_TEXELS // spacing):
        size = (rng.uniform(*BUILDING_SIDE_RANGE_M, 2) / TEXEL_SIZE_M).astype(int)
        top, left = spacing * np.array(lot) + rng.integers(spacing - size)
        heights_m[top : top + size[0], left : left + size[1]] = rng.choice(ROOF_HEIGHTS_M)
    return heights_m


def _generate_textures(rng: np.random.Generator, heights_m: np.ndarray) -> list[np.ndarray]:
    """Return the visible and the thermal map, whose objects have the same shapes and unrelated brightness."""
    maps = [128 + contrast * heights_m for contrast in (6, -5)]
    for _ in range(OBJECT_COUNT):
        size = rng.uniform(*OBJECT_SIDE_RANGE_M, 2) / TEXEL_SIZE_M
        corners = cv2.boxPoints(
            (rng.uniform(0, MAP_SIDE_TEXELS, 2).tolist(), size.tolist(), rng.uniform(0, 180))
        ).astype(int)
        for texture in maps:
            if rng.random() > MODALITY_SPECIFIC_FRACTION / 2:
                cv2.fillConvexPoly(texture, corners, rng.uniform(30, 225))
    for texture in maps:
        texture += 6 * cv2.resize(generate_fractal_noise(rng, 512, roughness=0.5), texture.shape)
    return [cv2.GaussianBlur(texture, (0, 0), 0.6) for texture in maps]


def _sample_map(texture: np.ndarray, points: np.ndarray) -> np.ndarray:
    texels = points[..., :2] / np.float32(TEXEL_SIZE_M)
    return cv2.remap(texture, texels, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)


def _list_pixels(size: tuple[int, int]) -> np.ndarray:
    return np.indices(size[::-1])[::-1].reshape(2, -1).T


def _compute_rays(camera: Camera, pixels: np.ndarray) -> np.ndarray:
    return np.column_stack([pixels, np.ones(len(pixels))]) @ np.linalg.inv(camera.matrix).T

"""The objects on the airfield: vegetation, buildings, lights, a vehicle and people. Lengths are in meters."""

from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from efvs_fusion.simulation.canvas import Canvas, Material, generate_fractal_noise, sample_tiled_texture
from efvs_fusion.simulation.primitives import RIGHT, UP, PointLight, Quad
from efvs_fusion.simulation.terrain import RUNWAY_HALF_WIDTH_M, RUNWAY_LENGTH_M

LEAVES = (0.02, 0.05, 0.03, 0.40)
BARK = (0.03, 0.035, 0.04, 0.44)

CLADDING = (0.30, 0.29, 0.27, 0.44)
WALL = (0.17, 0.16, 0.15, 0.41)
ROOF = (0.36, 0.33, 0.31, 0.27)
DOOR = (0.09, 0.07, 0.05, 0.52)
WINDSOCK_RED = (0.03, 0.14, 0.8, 0.43)
WINDSOCK_WHITE = (0.7, 0.7, 0.7, 0.40)

BODY = (0.2, 0.25, 0.24, 0.66)
GLASS = (0.05, 0.04, 0.03, 0.42)
ENGINE = (0.2, 0.25, 0.24, 1.0)
TIRE = (0.02, 0.02, 0.02, 0.95)
HUB = (0.2, 0.2, 0.2, 0.68)
CHASSIS = (0.05, 0.05, 0.05, 0.52)

SKIN = (0.16, 0.2, 0.28, 1.0)
JACKET = (0.11, 0.2, 0.2, 0.82)
TROUSERS = (0.1, 0.06, 0.04, 0.88)

WHITE_LIGHT = (0.55, 0.82, 1.0, 0.8)
GREEN_LIGHT = (0.3, 1.0, 0.06, 0.6)
RED_LIGHT = (0.05, 0.08, 1.6, 0.8)
BLUE_LIGHT = (0.7, 0.15, 0.03, 0.3)

PERSON_POSITIONS_M = np.array([(48, 6.6), (51, 3.9), (49, 1.2), (49, -8.8)])
GAIT_ANGULAR_FREQUENCY = 5.2  # In rad/s.
TREE_TEXTURE_COUNT = 5


class SceneObjects:
    """Everything above the ground. The actors are the objects that have ground-truth labels."""

    def __init__(self, rng: np.random.Generator, standing_positions_m: np.ndarray) -> None:
        """`standing_positions_m` is (N, 2): the people who stand still, besides those who walk."""
        self._standing_people = [
            ("person", [Quad.from_canvas(_draw_person(gait_phase=index), position_m)])
            for index, position_m in enumerate(standing_positions_m)
        ]
        self.lights = _make_airfield_lights()
        self.static_quads = [
            *_make_trees(rng),
            *_make_hangar((135, -58)),
            *_make_hangar((190, -63)),
            _make_windsock((22, 19)),
        ]
        car_position_m = rng.uniform((50, -3.4), (52, -2.8))
        self._car_quads = _make_car(car_position_m, yaw_rad=rng.uniform(0.3, 0.5))
        self._person_positions_m = PERSON_POSITIONS_M + rng.uniform(-0.4, 0.4, PERSON_POSITIONS_M.shape)
        self._gait_phases = rng.uniform(0, 2 * np.pi, len(PERSON_POSITIONS_M))

    def list_actors(self, scene_time_s: float) -> list[tuple[str, list[Quad]]]:
        """Return the label and the quads of the vehicle and of each person."""
        actors = [("car", self._car_quads)]
        # People walk on closed loops, so they stay near the vehicle in a flight of any duration.
        loop_angle = scene_time_s / 4
        for (x, y), phase in zip(self._person_positions_m, self._gait_phases, strict=True):
            position_m = (x + 3 - 3 * np.cos(loop_angle), y - 1.8 * np.sin(loop_angle))
            canvas = _draw_person(GAIT_ANGULAR_FREQUENCY * scene_time_s + phase)
            actors.append(("person", [Quad.from_canvas(canvas, position_m)]))
        return actors + self._standing_people


def _draw_person(gait_phase: float) -> Canvas:
    canvas = Canvas.from_size(1.0, 1.82, texel_size_m=0.02)
    for side_phase in (gait_phase, gait_phase + np.pi):
        swing = 0.36 * np.sin(side_phase)
        knee_flexion = 0.1 + 0.7 * max(np.cos(side_phase + 0.5), 0)
        leg_angles = [swing + 0.1, swing + 0.1 - knee_flexion, swing + 1.4 - knee_flexion / 2]
        leg = _compute_joint_positions((0, 0.93), [0.45, 0.44, 0.17], leg_angles)
        arm = _compute_joint_positions((0.02, 1.45), [0.31, 0.3], [-1.2 * swing, 0.4 - 1.5 * swing])
        canvas.draw_polyline(leg, [0.21, 0.13, 0.08, 0.05], TROUSERS)
        canvas.draw_polyline(arm, [0.12, 0.09, 0.06], JACKET)
        canvas.fill_ellipse(arm[-1], 0.04, SKIN)
    torso = [(0, 0.86), (0.01, 1.12), (0.02, 1.42), (0.04, 1.55)]
    canvas.draw_polyline(torso, [0.33, 0.32, 0.4, 0.1], JACKET)
    canvas.fill_ellipse((0.05, 1.67), (0.095, 0.125), SKIN)
    return canvas


def _compute_joint_positions(
    root_m: tuple[float, float], lengths_m: list[float], angles_rad: list[float]
) -> np.ndarray:
    """Return the (N + 1, 2) joints of a limb with N links, whose angles are measured from straight down."""
    links = np.c_[np.sin(angles_rad), -np.cos(angles_rad)] * np.array(lengths_m)[:, None]
    return np.vstack([root_m, links]).cumsum(axis=0)


def _extrude_profile(
    front: Quad, profile: ArrayLike, materials: list[Material], depth_m: float
) -> list[Quad]:
    """Return `front` and one plain quad for each edge of `profile`, extruded away from the aircraft."""
    x_axis = front.u_edge / np.linalg.norm(front.u_edge)
    extrusion = np.cross(UP, x_axis) * depth_m
    vertices = front.origin + front.u_edge / 2 + np.asarray(profile) @ [x_axis, UP]
    quads = [front]
    for (start, end), material in zip(pairwise(vertices), materials, strict=True):
        quads.append(Quad(start, end - start, extrusion, np.array([[(*material, 1)]], np.float32)))
    return quads


def _make_car(position_m: np.ndarray, yaw_rad: float) -> list[Quad]:
    """Return a pickup truck with a running engine. At a `yaw_rad` of 0 it is perpendicular to the runway."""
    cab = [(-0.95, 1.2), (-0.85, 1.88), (0.65, 1.88), (1.3, 1.25)]
    profile = [(-2.6, 0.45), (-2.6, 1.2), *cab, (2.5, 1.12), (2.6, 0.45)]
    side = Canvas.from_size(5.3, 1.92, texel_size_m=0.02)
    side.fill_polygon(profile, BODY)
    for scale in np.linspace(0.15, 1, 7):
        side.fill_ellipse((1.8, 0.85), (0.8 * scale, 0.36 * scale), ENGINE, opacity=0.25)
    side.fill_polygon([(-0.75, 1.27), (-0.7, 1.76), (-0.12, 1.76), (-0.12, 1.27)], GLASS)
    side.fill_polygon([(0.02, 1.27), (0.02, 1.76), (0.58, 1.76), (1.08, 1.27)], GLASS)
    for seam_x in (-0.92, -0.05, 1.1):
        side.draw_polyline([(seam_x, 0.5), (seam_x, 1.2)], 0.02, CHASSIS)
    side.draw_polyline([(-2.4, 0.38), (1.4, 0.38)], 0.08, ENGINE)  # The exhaust pipe.
    for wheel_x in (-1.6, 1.7):
        for radius, material in ((0.5, CHASSIS), (0.41, TIRE), (0.2, HUB)):
            side.fill_ellipse((wheel_x, 0.42), radius, material)

    side_quad = Quad.from_canvas(side, position_m, np.array([np.sin(yaw_rad), -np.cos(yaw_rad), 0]))
    edge_materials = [BODY, CHASSIS, GLASS, BODY, GLASS, ENGINE, ENGINE]
    return _extrude_profile(side_quad, profile, edge_materials, depth_m=1.8)


def _make_hangar(position_m: tuple[float, float]) -> list[Quad]:
    profile = [(-12, 0), (-12, 6), (0, 9), (12, 6), (12, 0)]
    front = Canvas.from_size(24, 9, texel_size_m=0.1)
    front.fill_polygon(profile, CLADDING)
    for door_x in np.linspace(-7.5, 7.5, 6):
        front.draw_polyline([(door_x, 0), (door_x, 5)], 2.7, DOOR)
        front.draw_polyline([(door_x, 3.4), (door_x, 4.2)], 1.8, GLASS)
    return _extrude_profile(
        Quad.from_canvas(front, position_m), profile, [WALL, ROOF, ROOF, WALL], depth_m=22
    )


def _make_windsock(position_m: tuple[float, float]) -> Quad:
    canvas = Canvas.from_size(5.2, 5.4, texel_size_m=0.04)
    canvas.draw_polyline([(0, 0), (0, 5.3)], 0.1, CLADDING)
    centerline = [(0.1 + 0.47 * index, 4.9 - 0.035 * index**2) for index in range(6)]
    for index, segment in enumerate(pairwise(centerline)):
        material = WINDSOCK_WHITE if index % 2 else WINDSOCK_RED
        canvas.draw_polyline(segment, [0.7 - 0.08 * index, 0.62 - 0.08 * index], material)
    return Quad.from_canvas(canvas, position_m)


def _draw_tree_group(rng: np.random.Generator) -> Canvas:
    canvas = Canvas.from_size(36, 16, texel_size_m=0.16)
    canvas_outline = [(-18, 0), (18, 0), (18, 16), (-18, 16)]
    x = canvas.x_m
    y = canvas.y_m[:, None]
    foliage_noise = sample_tiled_texture(generate_fractal_noise(rng, 256, roughness=1.1), x / 30, y / 30)
    for trunk_x in rng.permutation(np.linspace(-12.5, 12.5, 7)) + rng.normal(0, 0.8, 7):
        height, radius = rng.uniform((7, 2.4), (14, 4))
        canvas.draw_polyline([(trunk_x, 0), (trunk_x + rng.normal(0, 0.3), 0.6 * height)], [0.5, 0.2], BARK)
        # Elliptical distances, which are 1 on the outline of the crown and of the undergrowth.
        crown_distance = np.hypot((x - trunk_x) / radius, (y - 0.6 * height) / (0.42 * height))
        undergrowth_distance = np.hypot((x - trunk_x) / radius, y / 2)
        distance = np.minimum(crown_distance, undergrowth_distance)
        opacity = np.clip(6 * (1 - distance) + 1.2 * foliage_noise.clip(max=1.5), 0, 1)
        canvas.fill_polygon(canvas_outline, np.array(LEAVES) * rng.normal(1, 0.04), opacity)
    canvas.modulate_channels(foliage_noise, (0.2, 0.25, 0.25, -0.04))
    return canvas


def _make_trees(rng: np.random.Generator) -> list[Quad]:
    """Return groups of trees around the airfield, and a distant tree line beyond the runway's end."""
    canvases = [_draw_tree_group(rng) for _ in range(TREE_TEXTURE_COUNT)]
    positions_m = [(x, 52 + x / 9) for x in range(-30, 400, 55)]
    positions_m += [(x, -95) for x in range(-40, 400, 75)]
    positions_m += [(255, -62), (330, -70)]
    positions_m += [(x, y) for x in (-200, 60) for y in (-210, -150, 130, 190)]
    quads = [
        Quad.from_canvas(canvases[rng.integers(TREE_TEXTURE_COUNT)], rng.normal(position_m, 4))
        for position_m in positions_m
    ]

    tree_line_texels = np.concatenate([canvas.texels[::3, 24:-24:3] for canvas in canvases], axis=1)
    for y in range(-600, 900, 170):
        origin = np.array([rng.uniform(850, 1000), y, 0])
        quads.append(Quad(origin, 200 * RIGHT, 20 * UP, tree_line_texels))
    return quads


def _make_airfield_lights() -> list[PointLight]:
    edge_y = RUNWAY_HALF_WIDTH_M + 1
    runway_edge = [
        PointLight((x, y, 0.3), WHITE_LIGHT)
        for x in range(20, int(RUNWAY_LENGTH_M), 36)
        for y in (-edge_y, edge_y)
    ]
    threshold = [PointLight((-1, y, 0.2), GREEN_LIGHT) for y in np.linspace(-edge_y, edge_y, 12)]
    approach = [PointLight((x, y, 0.5), WHITE_LIGHT) for x in range(-215, -20, 20) for y in (-0.9, 0, 0.9)]
    crossbar = [
        PointLight((-55, side * y, 0.5), WHITE_LIGHT) for side in (-1, 1) for y in (3.5, 5.5, 7.5, 9.5)
    ]
    taxiway = [PointLight((x, y, 0.3), BLUE_LIGHT) for x in range(34, 110, 18) for y in (-36, -46)]
    papi_colors = [RED_LIGHT, RED_LIGHT, WHITE_LIGHT, WHITE_LIGHT]  # Indicates "on the glide slope".
    papi = [PointLight((70, 16 + 2.5 * index, 0.7), color) for index, color in enumerate(papi_colors)]
    return [*runway_edge, *threshold, *approach, *crossbar, *taxiway, *papi]

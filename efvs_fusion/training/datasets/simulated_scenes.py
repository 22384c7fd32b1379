"""The detector's simulated scenes: runway approaches and search flights."""

import cv2
import numpy as np
import torch

from efvs_fusion.detection.boxes import Detection
from efvs_fusion.fusion.warping import warp_thermal
from efvs_fusion.geometry.alignment import Alignment
from efvs_fusion.geometry.homography import get_image_size
from efvs_fusion.sensors.encodings import compute_luminance
from efvs_fusion.simulation.search_scene import render_search_scene
from efvs_fusion.simulation.simulator import ApproachSimulator, Scenario
from efvs_fusion.training.datasets.image_pairs import FIRST_FLIGHT_SEED, apply_agc, sample_log_uniform
from efvs_fusion.training.datasets.scene import Scene, SceneSource
from efvs_fusion.training.parallel import map_in_workers

SCENES_PER_APPROACH = 24
SCENES_PER_SEARCH = 30
MIN_THERMAL_SPAN_COUNTS = 300
APPROACH_DURATION_S = 12.0


def simulate_scene_sets(flight_count: int, device: torch.device) -> list[list[Scene]]:
    """Return the scenes of `flight_count` flights of each type, as one set for each type."""
    seeds = range(FIRST_FLIGHT_SEED, FIRST_FLIGHT_SEED + flight_count)
    simulators = [_simulate_approach, _simulate_search] if flight_count else []
    return [
        [scene for scenes in map_in_workers(simulate, seeds, device) for scene in scenes]
        for simulate in simulators
    ]


def _simulate_approach(seed: int) -> list[Scene]:
    """Return the scenes of one approach, in random visibility and daylight."""
    rng = np.random.default_rng(seed)
    visibility_m = sample_log_uniform(200, 3000, rng)
    scenario = Scenario(seed, APPROACH_DURATION_S, visibility_m, daylight=rng.uniform(0.05, 1), sway=2)
    simulator = ApproachSimulator(scenario)
    scenes = []
    # Mostly near the end, where the objects and the markings are largest.
    for time_s in APPROACH_DURATION_S * (1 - rng.random(SCENES_PER_APPROACH) ** 2):
        thermal = apply_agc(simulator.render_thermal(time_s))
        visible = compute_luminance(simulator.render_visible(time_s))
        truth = simulator.compute_ground_truth(time_s)
        alignment = Alignment(truth.homography, (get_image_size(thermal), get_image_size(visible)))
        objects = [Detection(label, 1.0, box) for label, box in truth.objects]
        scenes.append(Scene(SceneSource.SIMULATED, warp_thermal(thermal, alignment), visible, objects))
    return scenes


def _simulate_search(seed: int) -> list[Scene]:
    scenes = []
    for index in range(SCENES_PER_SEARCH):
        images = render_search_scene(seed * SCENES_PER_SEARCH + index)
        # As an 8-bit camera would give it, whose white level is the warmest object or a fixed range.
        low, high = np.quantile(images.thermal[::2, ::2], [0.001, 0.9999])
        scale = 255 / max(high - low, MIN_THERMAL_SPAN_COUNTS)
        thermal = cv2.addWeighted(images.thermal, scale, images.thermal, 0, -scale * low, dtype=cv2.CV_8U)
        objects = [Detection(label, 1.0, box) for label, box in images.objects]
        scenes.append(Scene(SceneSource.SIMULATED, thermal, images.visible, objects))
    return scenes

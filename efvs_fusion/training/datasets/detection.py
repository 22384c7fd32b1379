"""The detector's dataset: real and simulated scenes, each with images from the real fusion stage."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import torch
from tqdm import tqdm

from efvs_fusion.config import Config, FusionConfig
from efvs_fusion.errors import InputError
from efvs_fusion.fusion.fuser import Fuser
from efvs_fusion.geometry.alignment import Alignment
from efvs_fusion.geometry.homography import get_image_size, make_translation_homography, warp_image
from efvs_fusion.io.labeled_images import LabeledImages
from efvs_fusion.io.labels import IGNORE_LABEL, YOLO_DIRECTORY_NAMES
from efvs_fusion.models.detector_spec import CLASS_NAMES
from efvs_fusion.sensors.encodings import compute_luminance, convert_to_bgr8
from efvs_fusion.training.datasets.image_pairs import apply_agc, find_dataset_directories
from efvs_fusion.training.datasets.scene import Scene
from efvs_fusion.training.datasets.scene_reader import SceneReader
from efvs_fusion.training.datasets.simulated_scenes import simulate_scene_sets
from efvs_fusion.training.datasets.visible_synthesis import VisibleImageSynthesizer
from efvs_fusion.training.parallel import map_in_workers

# A set gets about this many fused images, so a small one has several for each scene.
FUSED_IMAGES_PER_SET = 600
MAX_FUSED_IMAGES_PER_SCENE = 4

HAZE_PROBABILITY = 0.2
PLAIN_FUSION_PROBABILITY = 0.1
THERMAL_ONLY_PROBABILITY = 0.08  # What the fusion stage publishes when the visible camera is lost.
MISALIGNMENT_STDS_PX = (0.6, 0.6, 0.6, 4.0)


@dataclass(frozen=True)
class DetectionDataset:
    scene_sets: list[list[Scene]]  # One for each directory and each simulator.
    class_names: tuple[str, ...]


def load_detection_dataset(
    path: Path, flight_count: int, config: Config, device: torch.device, align: bool, topics: dict[str, str]
) -> DetectionDataset:
    """Return the scenes at `path` and of `flight_count` simulated flights, all fused.

    `path` is a directory tree. With `align`, its pairs are raw, and it may also be a recording.
    """
    reader = SceneReader(config, align)
    directories = find_dataset_directories(path)
    image_sets = [
        LabeledImages(directory) for directory in directories if directory.name not in YOLO_DIRECTORY_NAMES
    ]
    if image_sets:
        scene_sets = [reader.read_directory(images) for images in image_sets]
    elif align:
        scene_sets = [reader.read_recording(path, topics)]
    else:
        raise InputError(
            f"{path}: found no directory with a `thermal` subdirectory; a recording needs --align"
        )
    scene_sets += simulate_scene_sets(flight_count, device)

    names = [name for images in image_sets if images.labels for name in images.labels.class_names]
    class_names = tuple(dict.fromkeys(name for name in names if name != IGNORE_LABEL))
    if not class_names or set(class_names) == set(CLASS_NAMES):
        class_names = CLASS_NAMES  # In the shipped order, whichever set comes first.
    return DetectionDataset(_fuse_scene_sets(scene_sets, device), class_names)


def _fuse_scene_sets(scene_sets: list[list[Scene]], device: torch.device) -> list[list[Scene]]:
    paired_sets = [scenes for scenes in scene_sets if scenes[0].visible is not None]
    synthesizer = VisibleImageSynthesizer(paired_sets) if paired_sets else None
    fuser = Fuser(FusionConfig(method="lite", device="cpu"))
    jobs = [
        (scene, int(np.clip(FUSED_IMAGES_PER_SET / len(scenes), 1, MAX_FUSED_IMAGES_PER_SCENE)))
        for scenes in scene_sets
        for scene in scenes
    ]

    def fuse_job(index: int) -> tuple[np.ndarray, list[np.ndarray]]:
        scene, image_count = jobs[index]
        rng = np.random.default_rng(index)
        images = [_fuse_scene(scene, synthesizer, fuser, rng) for _ in range(image_count)]
        return apply_agc(scene.thermal), images

    results = iter(
        tqdm(map_in_workers(fuse_job, range(len(jobs)), device), "fusing", len(jobs), mininterval=5)
    )
    return [
        [
            replace(scene, agc_thermal=agc_thermal, fused_images=tuple(images))
            for scene, (agc_thermal, images) in zip(scenes, results, strict=False)
        ]
        for scenes in scene_sets
    ]


def _fuse_scene(
    scene: Scene, synthesizer: VisibleImageSynthesizer | None, fuser: Fuser, rng: np.random.Generator
) -> np.ndarray:
    """Return the fused luminance, with a random misalignment and random haze in the visible image."""
    size = get_image_size(scene.thermal)
    alignment = Alignment.from_same_view(size, size)
    if synthesizer is None or rng.random() < THERMAL_ONLY_PROBABILITY:
        fuser.config = FusionConfig()
        return compute_luminance(fuser.render_thermal(scene.thermal, alignment))

    visible = scene.visible
    if visible is None:
        visible = synthesizer.synthesize_image(scene.thermal, scene.objects, rng)
    if rng.random() < HAZE_PROBABILITY:
        transmission = rng.uniform(0.15, 0.9)
        airlight = rng.uniform(0, 200)
        visible = cv2.convertScaleAbs(visible, None, transmission, airlight * (1 - transmission))
    # The visible image moves, so that the labels stay with the thermal one.
    offset_px = rng.normal(0, rng.choice(MISALIGNMENT_STDS_PX), 2).round()
    visible = warp_image(visible, make_translation_homography(*offset_px), size)

    fuser.config = FusionConfig(plain=rng.random() < PLAIN_FUSION_PROBABILITY)
    return compute_luminance(fuser.fuse_images(scene.thermal, convert_to_bgr8(visible), alignment))

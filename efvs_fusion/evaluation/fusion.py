"""Scoring fusion methods and baselines on the evaluation sets of the model card."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from tqdm import tqdm

from efvs_fusion.evaluation.metrics.no_reference import compute_spatial_frequency
from efvs_fusion.evaluation.metrics.registry import STANDARD_METRICS, Metric
from efvs_fusion.evaluation.scenes import read_scenes
from efvs_fusion.evaluation.scoring import Scorer, Scores, compute_mean_scores
from efvs_fusion.fusion.fuser import Fuser
from efvs_fusion.geometry.alignment import Alignment
from efvs_fusion.geometry.homography import get_image_size
from efvs_fusion.sensors.encodings import compute_luminance, convert_to_bgr8

# Takes aligned (H, W) thermal and (H, W, 3) BGR visible images, and returns gray or BGR. All are uint8.
FuseFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]

# Fog follows the atmospheric scattering model. Each image draws a global transmission, which a smooth random
# field then scales.
GLOBAL_TRANSMISSION_RANGE = (0.06, 0.3)
TRANSMISSION_SCALE_RANGE = (0.45, 1.13)
TRANSMISSION_GRID_SHAPE = (4, 4)
TRANSMISSION_LIMITS = (0.03, 0.3)
AIRLIGHT_RANGE = (0.65, 0.95)


@dataclass(frozen=True)
class SetDefinition:
    thermal_path: str  # A directory or a video, relative to the data directory.
    visible_path: str
    frame_stride: int = 1
    has_synthetic_fog: bool = False
    noise_std: float = 0.0  # Of the Gaussian noise added to the visible luminance, in gray levels.


class EvaluationSample(NamedTuple):
    thermal: np.ndarray  # (H, W) uint8.
    input_visible: np.ndarray  # (H, W, 3) BGR: what the method receives.
    reference_visible: np.ndarray  # The same without the added noise: what the method is scored against.


SET_DEFINITIONS = {
    "MSRS": SetDefinition("eval/msrs/thermal", "eval/msrs/visible"),
    "RoadScene": SetDefinition("eval/roadscene/thermal", "eval/roadscene/visible"),
    "TNO": SetDefinition("eval/tno/thermal", "eval/tno/visible"),
    "Fog": SetDefinition("eval/msrs/thermal", "eval/msrs/visible", has_synthetic_fog=True),
    "Noisy fog": SetDefinition(
        "eval/msrs/thermal", "eval/msrs/visible", has_synthetic_fog=True, noise_std=4.0
    ),
    "Smoke": SetDefinition("video/0117_1620/thermal.mp4", "video/0117_1620/visible.mp4", frame_stride=30),
}
EVALUATION_SETS = tuple(SET_DEFINITIONS)

MODEL_CARD_METRICS = {
    # On a scale of 0 to 1, as in the MEEAFusion paper.
    "SF": Metric(lambda _sources, fused: compute_spatial_frequency(fused) / 255),
    **{name: STANDARD_METRICS[name] for name in ("AG", "Qabf", "MS-SSIM", "SCD")},
}


def fuse_by_maximum(thermal: np.ndarray, visible: np.ndarray) -> np.ndarray:
    """Return the (H, W) pixelwise maximum of `thermal` and the visible luminance."""
    return np.maximum(thermal, compute_luminance(visible))


def fuse_by_sum(thermal: np.ndarray, visible: np.ndarray) -> np.ndarray:
    """Return the (H, W) sum of `thermal` and the visible luminance, minus half of its mean."""
    total = thermal + compute_luminance(visible).astype(float)
    return _quantize_to_uint8(total - total.mean() / 2)


BASELINES: dict[str, FuseFunction] = {"maximum": fuse_by_maximum, "sum": fuse_by_sum}


def make_fuse_function(fuser: Fuser) -> FuseFunction:
    """Return a function that runs `fuser` with the identity alignment, as the sets are already aligned."""

    def fuse_aligned_images(thermal: np.ndarray, visible: np.ndarray) -> np.ndarray:
        sizes = (get_image_size(thermal), get_image_size(visible))
        return fuser.fuse_images(thermal, visible, Alignment(np.eye(3), sizes))

    return fuse_aligned_images


def score_set(data_directory: Path, set_name: str, methods: Mapping[str, FuseFunction]) -> dict[str, Scores]:
    """Return each method's mean `MODEL_CARD_METRICS` on one of `EVALUATION_SETS`."""
    scorer = Scorer(MODEL_CARD_METRICS)
    image_scores: dict[str, list[Scores]] = {method_name: [] for method_name in methods}
    samples = read_set(data_directory, set_name)
    for sample in tqdm(samples, desc=set_name, unit="pair", disable=None, leave=False):
        for method_name, fuse_images in methods.items():
            fused = fuse_images(sample.thermal, sample.input_visible)
            image_scores[method_name].append(
                scorer.score_images(sample.thermal, sample.reference_visible, fused)
            )
    return {method_name: compute_mean_scores(scores) for method_name, scores in image_scores.items()}


def read_set(data_directory: Path, set_name: str) -> Iterator[EvaluationSample]:
    """Yield the samples of one of `EVALUATION_SETS`. A sample's index seeds its fog and noise."""
    definition = SET_DEFINITIONS[set_name]
    scenes = read_scenes(data_directory / definition.thermal_path, data_directory / definition.visible_path)
    for index, (_, (thermal, visible)) in enumerate(islice(scenes, 0, None, definition.frame_stride)):
        rng = np.random.default_rng(index)
        reference_visible = convert_to_bgr8(visible)
        if definition.has_synthetic_fog:
            reference_visible = _add_fog(reference_visible, rng)
        input_visible = reference_visible
        if definition.noise_std:
            input_visible = _add_luminance_noise(reference_visible, definition.noise_std, rng)
        yield EvaluationSample(compute_luminance(thermal), input_visible, reference_visible)


def _add_fog(visible: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add fog with a fixed model. Training's fog may be tuned, but scores must stay comparable."""
    grid = rng.random(TRANSMISSION_GRID_SHAPE, np.float32)
    field = cv2.resize(grid, get_image_size(visible), interpolation=cv2.INTER_CUBIC).clip(0, 1)[..., None]
    min_scale, max_scale = TRANSMISSION_SCALE_RANGE
    local_scale = min_scale + (max_scale - min_scale) * field
    transmission = (rng.uniform(*GLOBAL_TRANSMISSION_RANGE) * local_scale).clip(*TRANSMISSION_LIMITS)
    airlight = 255 * rng.uniform(*AIRLIGHT_RANGE)
    return _quantize_to_uint8(visible * transmission + airlight * (1 - transmission))


def _add_luminance_noise(visible: np.ndarray, noise_std: float, rng: np.random.Generator) -> np.ndarray:
    height, width = visible.shape[:2]
    return _quantize_to_uint8(visible + noise_std * rng.standard_normal((height, width, 1), np.float32))


def _quantize_to_uint8(image: np.ndarray) -> np.ndarray:
    return image.round().clip(0, 255).astype(np.uint8)

"""Measuring whether warm targets survive fusion. The usual metrics do not notice a missing person."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from efvs_fusion.config import Config
from efvs_fusion.evaluation.scenes import read_scenes
from efvs_fusion.fusion.fuser import Fuser
from efvs_fusion.geometry.alignment import Alignment
from efvs_fusion.geometry.homography import get_image_size
from efvs_fusion.io.images import list_image_pairs, read_image
from efvs_fusion.pipeline.image_pair import ImagePairPipeline
from efvs_fusion.sensors.encodings import compute_luminance, convert_to_bgr8
from efvs_fusion.sensors.synchronizer import FramePair
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame

# 8-bit thermal images stand in for raw ones.
BASE_COUNTS = 7000
COUNTS_PER_LEVEL = 20

TARGETS_PER_IMAGE = 16
TARGET_SIDE_PX = 5
TARGET_BLUR_PX = 0.7
TARGET_COUNTS = 1000
FAINT_CIELAB_DISTANCE = 8
CLIPPED_LEVEL = 250

SMOKE_FRAME_INDICES = range(150, 590, 90)
PERSON_QUANTILE = 0.995
SURROUND_RADII_PX = (6, 18)
FIRE_COUNTS = 30_000
FIRE_FRACTIONS = (0.015, 0.05)
WARM_GROUND_COUNTS = 3000
FRAME_PERIOD_NS = NANOSECONDS_PER_SECOND // 30
FRAMES_AFTER_CHANGE = 8

Pair = tuple[np.ndarray, np.ndarray]  # Aligned (H, W) uint16 thermal and (H, W, 3) BGR visible.


def score_hot_targets(data_directory: Path, config: Config) -> dict[str, float]:
    """Return every measurement of this module, as percentages except for the noise ratios."""
    fuser = Fuser(config.fusion)
    drone_directory = data_directory / "eval" / "dronergbt"
    drone_pairs = list(_read_pairs(drone_directory / "thermal", drone_directory / "visible"))
    smoke_directory = data_directory / "video" / "0117_1620"
    smoke_video = _read_pairs(smoke_directory / "thermal.mp4", smoke_directory / "visible.mp4")
    indices = SMOKE_FRAME_INDICES
    smoke_pairs = list(islice(smoke_video, indices.start, indices.stop, indices.step))

    distances = np.concatenate(
        [
            measure_target_distances(fuser, pair, np.random.default_rng(seed))
            for seed, pair in enumerate(drone_pairs)
        ]
    )
    faint, faint_in_dark_clothes = (distances < FAINT_CIELAB_DISTANCE).mean(axis=0)
    clipping = [measure_clipping(_fuse_pair(fuser, *pair), pair[1]) for pair in drone_pairs]
    clipping += _measure_unaligned_clipping(data_directory / "unaligned" / "aerial", config)
    return {
        "faint %": 100 * faint,
        "faint in dark clothes %": 100 * faint_in_dark_clothes,
        "worst clipping %": 100 * max(clipping),
        "contrast beside a fire %": 100 * min(measure_fire_contrast(fuser, pair) for pair in smoke_pairs),
        "contrast with warm ground %": 100
        * min(measure_warm_ground_contrast(fuser, pair) for pair in smoke_pairs),
        "noise with blank thermal": max(
            measure_blank_thermal_noise(fuser, pair) for pair in drone_pairs[::5]
        ),
        "noise with blank visible": max(
            measure_blank_visible_noise(fuser, pair) for pair in drone_pairs[::5]
        ),
    }


def measure_target_distances(fuser: Fuser, pair: Pair, rng: np.random.Generator) -> np.ndarray:
    """Return (N, 2) CIELAB distances that N added warm targets make: as they are, and in dark clothes."""
    thermal, visible = pair
    radius = TARGET_SIDE_PX // 2
    centers = rng.integers(TARGET_SIDE_PX, np.subtract(thermal.shape, TARGET_SIDE_PX), (TARGETS_PER_IMAGE, 2))
    mask = np.zeros(thermal.shape, np.float32)
    for y, x in centers:
        mask[y - radius : y + radius + 1, x - radius : x + radius + 1] = 1
    coverage = cv2.GaussianBlur(mask, (0, 0), TARGET_BLUR_PX)
    warm_thermal = (thermal + TARGET_COUNTS * coverage).astype(np.uint16)
    dark_visible = (visible * (1 - coverage[..., None] / 2)).astype(np.uint8)

    without_targets, *with_targets = (
        cv2.cvtColor(_fuse_pair(fuser, *images).astype(np.float32) / 255, cv2.COLOR_BGR2Lab)
        for images in (pair, (warm_thermal, visible), (warm_thermal, dark_visible))
    )
    distances = np.linalg.norm(np.subtract(with_targets, without_targets), axis=-1)
    return np.array([distances[:, y - 1 : y + 2, x - 1 : x + 2].mean(axis=(1, 2)) for y, x in centers])


def measure_clipping(fused: np.ndarray, visible: np.ndarray) -> float:
    """Return the fraction of pixels that are white in the fused image and not in the visible one."""
    return float(
        np.mean((compute_luminance(fused) >= CLIPPED_LEVEL) & (compute_luminance(visible) < CLIPPED_LEVEL))
    )


@dataclass(frozen=True)
class _Person:
    """The largest of the warmest regions in a thermal image, and a ring around it."""

    mask: np.ndarray
    surround_mask: np.ndarray

    @classmethod
    def from_thermal(cls, thermal: np.ndarray) -> "_Person":
        is_warmest = (thermal >= np.quantile(thermal, PERSON_QUANTILE)).astype(np.uint8)
        _, labels, statistics, _ = cv2.connectedComponentsWithStats(is_warmest)
        mask = labels == 1 + statistics[1:, cv2.CC_STAT_AREA].argmax()
        distances_px = cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, 3)
        return cls(mask, (distances_px > SURROUND_RADII_PX[0]) & (distances_px < SURROUND_RADII_PX[1]))

    def measure_contrast(self, image: np.ndarray) -> float:
        luminance = compute_luminance(image)
        return float(luminance[self.mask].mean() - np.median(luminance[self.surround_mask]))


def measure_fire_contrast(fuser: Fuser, pair: Pair) -> float:
    """Return the least fraction of a person's contrast that remains after a fire starts beside them."""
    thermal, _ = pair
    person = _Person.from_thermal(thermal)
    columns = np.flatnonzero(person.surround_mask.any(axis=0))
    left, right = columns[0], columns[-1] + 1
    center_y = int(np.nonzero(person.mask)[0].mean())
    fires = []
    for fraction in FIRE_FRACTIONS:
        side = round(np.sqrt(fraction * thermal.size))
        x = right if right + side <= thermal.shape[1] else max(left - side, 0)
        y = np.clip(center_y - side // 2, 0, len(thermal) - side)
        fires.append(np.s_[y : y + side, x : x + side])
    return min(_measure_kept_contrast(fuser, pair, person, fire, FIRE_COUNTS) for fire in fires)


def measure_warm_ground_contrast(fuser: Fuser, pair: Pair) -> float:
    """Return the same after the lower or the upper half of the view warms, with or without the person."""
    person = _Person.from_thermal(pair[0])
    rows = np.flatnonzero(person.surround_mask.any(axis=1))
    boundary = len(person.mask) // 2
    if rows[0] <= boundary <= rows[-1]:  # Contrast has no meaning across the boundary.
        boundary = min(rows[0], rows[-1] + 1, key=lambda row: abs(row - boundary))
    regions = np.s_[:boundary, :], np.s_[boundary:, :]
    return min(_measure_kept_contrast(fuser, pair, person, region, WARM_GROUND_COUNTS) for region in regions)


def _measure_kept_contrast(
    fuser: Fuser, pair: Pair, person: _Person, region: tuple[slice, slice], added_counts: int
) -> float:
    thermal, visible = pair
    changed = thermal.copy()
    changed[region] += added_counts
    # The stamps start again at zero, which resets the stage's filters. The last frame shows the steady state.
    stamps_ns = [index * FRAME_PERIOD_NS for index in range(FRAMES_AFTER_CHANGE)] + [
        60 * NANOSECONDS_PER_SECOND
    ]
    contrasts = []
    for stamp_ns in stamps_ns:
        frames = Frame(stamp_ns, visible), Frame(stamp_ns, changed if stamp_ns else thermal)
        fused = fuser.fuse_pair(FramePair(*frames), None)
        contrasts.append(person.measure_contrast(fused.frame.image) if fused else 0.0)
    return min(contrasts[1:]) / contrasts[0]


def measure_blank_thermal_noise(fuser: Fuser, pair: Pair) -> float:
    """Return the fused image's temporal noise over the visible camera's, with nothing in the thermal view."""
    thermal, visible = pair
    rng = np.random.default_rng(0)
    thermals = [_add_noise(np.full_like(thermal, BASE_COUNTS), 3, rng) for _ in range(2)]
    visibles = [_add_noise(visible, 2, rng) for _ in range(2)]
    fused = [_fuse_pair(fuser, *images) for images in zip(thermals, visibles, strict=True)]
    return _measure_difference(*fused) / _measure_difference(*visibles)


def measure_blank_visible_noise(fuser: Fuser, pair: Pair) -> float:
    """Return the fused image's temporal noise over the thermal view's, with a blank visible image."""
    thermal, visible = pair
    rng = np.random.default_rng(0)
    thermals = [_add_noise(thermal, COUNTS_PER_LEVEL, rng) for _ in range(2)]
    visibles = [_add_noise(np.full_like(visible, 24), 8, rng) for _ in range(2)]
    fused = [_fuse_pair(fuser, *images) for images in zip(thermals, visibles, strict=True)]
    # Equal stamps hold the AGC constant.
    results = [fuser.fuse_pair(FramePair(None, Frame(0, image)), None) for image in thermals]
    return _measure_difference(*fused) / _measure_difference(
        *(result.frame.image for result in results if result)
    )


def _measure_difference(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.std(compute_luminance(first).astype(np.float32) - compute_luminance(second)))


def _add_noise(image: np.ndarray, noise_std: float, rng: np.random.Generator) -> np.ndarray:
    """Add the same Gaussian noise to every channel."""
    noise = noise_std * rng.standard_normal(image.shape[:2], np.float32)
    noisy = image + (noise[..., None] if image.ndim == 3 else noise)
    return noisy.round().clip(0, np.iinfo(image.dtype).max).astype(image.dtype)


def _measure_unaligned_clipping(directory: Path, config: Config) -> list[float]:
    pipeline = ImagePairPipeline(config)
    fractions = []
    for thermal_path, visible_path in list_image_pairs(directory / "thermal", directory / "visible").values():
        visible = read_image(visible_path, "visible")
        fused = pipeline.fuse_images(read_image(thermal_path, "thermal"), visible, aligned=False)
        fractions.append(measure_clipping(fused, visible))
    return fractions


def _fuse_pair(fuser: Fuser, thermal: np.ndarray, visible: np.ndarray) -> np.ndarray:
    alignment = Alignment.from_same_view(get_image_size(thermal), get_image_size(visible))
    return fuser.fuse_images(thermal, visible, alignment)


def _read_pairs(thermal_path: Path, visible_path: Path) -> Iterator[Pair]:
    for _, (thermal, visible) in read_scenes(thermal_path, visible_path):
        counts = BASE_COUNTS + COUNTS_PER_LEVEL * compute_luminance(thermal).astype(np.uint16)
        yield counts, convert_to_bgr8(visible)

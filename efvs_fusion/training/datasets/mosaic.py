"""Mosaic augmentation for the detector: each example tiles several crops, most of them around an object."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import cv2
import numpy as np

from efvs_fusion.detection.boxes import Detection, compute_box_areas, stack_boxes
from efvs_fusion.geometry.homography import Size, get_image_size, transform_points
from efvs_fusion.training.datasets.scene import Scene, SceneSource

MOSAIC_SIZE = (448, 384)
SINGLE_TILE_PROBABILITY = 0.25  # Only these examples show a near car, or a runway marking, whole.
MAX_OBJECT_COUNT = 128
NO_CLASS_ID = -1  # Of a region to ignore, and of padding.

# A set is sampled in proportion to this power of its size, times the weight of its source.
SET_SIZE_EXPONENT = 0.75
SOURCE_SAMPLING_WEIGHTS = {
    SceneSource.LABELED: 1.0,
    SceneSource.PSEUDO_LABELED: 0.6,
    SceneSource.SIMULATED: 1.0,
}
PSEUDO_LABEL_BACKGROUND_WEIGHT = 0.4  # Below 1, because the teacher misses objects.
# How often a crop is positioned without regard to the objects.
REAL_BACKGROUND_CROP_PROBABILITY = 0.15
SIMULATED_BACKGROUND_CROP_PROBABILITY = 0.35
FALSE_ALARM_CROP_PROBABILITY = 0.35  # In a scene that has any.

# A set whose median object is smaller is aerial: it gets smaller tiles, and any rotation.
MAX_AERIAL_OBJECT_SIDE_PX = 36
SUBDIVISION_PROBABILITY = 0.6
RIGHT_ANGLE_PROBABILITY = 0.2
ANY_ANGLE_PROBABILITY = 0.15
TILT_PROBABILITY = 0.25

THERMAL_EDGE_PROBABILITY = 0.04

# A cropped box is ignored below either limit.
MIN_BOX_SIDE_PX = 5  # Of the longer side.
MIN_BOX_VISIBLE_FRACTION = 0.35

Tile = tuple[int, int, int, int]  # Left, top, right and bottom.


class _SceneSet:
    """Draws scenes and objects from one set, such that its rare classes are drawn more often."""

    def __init__(self, scenes: list[Scene], class_names: Sequence[str]) -> None:
        objects = [
            detection for scene in scenes for detection in scene.objects if detection.label in class_names
        ]
        labels, counts = np.unique([detection.label for detection in objects], return_counts=True)
        self.class_weights = dict(zip(labels, (counts.max(initial=1) / counts) ** 0.5, strict=True))
        sides = compute_box_areas(stack_boxes(objects)) ** 0.5
        self.is_aerial = bool(objects) and np.median(sides) < MAX_AERIAL_OBJECT_SIDE_PX
        self._scenes = scenes
        weights = np.sqrt(
            [1 + self.compute_object_weights(scene).sum() + len(scene.false_alarms) for scene in scenes]
        )
        self._scene_probabilities = weights / weights.sum()

    def compute_object_weights(self, scene: Scene) -> np.ndarray:
        return np.array([self.class_weights.get(detection.label, 0.0) for detection in scene.objects])

    def sample_scene(self, rng: np.random.Generator) -> Scene:
        return self._scenes[rng.choice(len(self._scenes), p=self._scene_probabilities)]


class MosaicSampler:
    """Draws the detector's training examples. An object of any other class than `class_names` is ignored."""

    def __init__(self, scene_sets: list[list[Scene]], class_names: Sequence[str]) -> None:
        self._class_ids = {name: class_id for class_id, name in enumerate(class_names)}
        self._sets = [_SceneSet(scenes, class_names) for scenes in scene_sets]
        weights = np.array(
            [
                SOURCE_SAMPLING_WEIGHTS[scenes[0].source] * len(scenes) ** SET_SIZE_EXPONENT
                for scenes in scene_sets
            ]
        )
        self._set_probabilities = weights / weights.sum()

    def sample_example(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Return the network's two inputs (2, H, W), the background's loss weights (H, W), and the objects.

        The first two are uint8, with 255 for 1. The objects are (MAX_OBJECT_COUNT, 5) float32: x0, y0, x1, y1
        in pixels, and the class ID.
        """
        width, height = MOSAIC_SIZE
        inputs = np.empty((2, height, width), np.uint8)
        background_weight = np.full((height, width), 255, np.uint8)
        objects = []
        for scene_set, (left, top, right, bottom) in self._sample_tiles(rng):
            scene = scene_set.sample_scene(rng)
            tile_size = (right - left, bottom - top)
            tile_from_image = _sample_transform(scene, scene_set, tile_size, rng)
            inputs[:, top:bottom, left:right] = _render_tile(scene, tile_from_image, tile_size, rng)
            if scene.source is SceneSource.PSEUDO_LABELED:
                background_weight[top:bottom, left:right] = 255 * PSEUDO_LABEL_BACKGROUND_WEIGHT
            tile_objects = self._transform_objects(scene.objects, tile_from_image, tile_size)
            objects.append(tile_objects + np.array([left, top, left, top, 0]))

        all_objects = np.vstack(objects)
        all_objects = all_objects[np.argsort(all_objects[:, 4] == NO_CLASS_ID, kind="stable")]
        all_objects[MAX_OBJECT_COUNT:, 4] = NO_CLASS_ID
        for x0, y0, x1, y1 in all_objects[all_objects[:, 4] == NO_CLASS_ID, :4].round().astype(int):
            background_weight[y0 : y1 + 1, x0 : x1 + 1] = 0
        padding = np.tile([0, 0, 1, 1, NO_CLASS_ID], (MAX_OBJECT_COUNT, 1))
        return (
            inputs,
            background_weight,
            np.vstack([all_objects, padding])[:MAX_OBJECT_COUNT].astype(np.float32),
        )

    def _sample_tiles(self, rng: np.random.Generator) -> Iterator[tuple[_SceneSet, Tile]]:
        mosaic = (0, 0, *MOSAIC_SIZE)
        for tile in [mosaic] if rng.random() < SINGLE_TILE_PROBABILITY else _split_tile(mosaic, rng):
            scene_set = self._sets[rng.choice(len(self._sets), p=self._set_probabilities)]
            is_subdivided = scene_set.is_aerial and rng.random() < SUBDIVISION_PROBABILITY
            for subtile in _split_tile(tile, rng) if is_subdivided else [tile]:
                yield scene_set, subtile

    def _transform_objects(
        self, objects: list[Detection], tile_from_image: np.ndarray, tile_size: Size
    ) -> np.ndarray:
        """Return the objects that appear in a tile as (N, 5): the clipped box and the class ID."""
        # Transforming a box's inscribed ellipse keeps it tight under rotation; its corners would enlarge it.
        boxes = stack_boxes(objects)
        half_sizes = (boxes[:, 2:] - boxes[:, :2]) / 2
        centers = transform_points(tile_from_image, boxes[:, :2] + half_sizes)
        half_sizes = np.sqrt(half_sizes**2 @ tile_from_image[:2, :2].T ** 2)
        boxes = np.hstack([centers - half_sizes, centers + half_sizes])
        clipped_boxes = boxes.clip(0, (*tile_size, *tile_size))
        clipped_areas = compute_box_areas(clipped_boxes)

        class_ids = np.array([self._class_ids.get(detection.label, NO_CLASS_ID) for detection in objects])
        is_truncated = clipped_areas < MIN_BOX_VISIBLE_FRACTION * compute_box_areas(boxes)
        is_too_small = (clipped_boxes[:, 2:] - clipped_boxes[:, :2]).max(1) < MIN_BOX_SIDE_PX
        class_ids[is_truncated | is_too_small] = NO_CLASS_ID
        return np.c_[clipped_boxes, class_ids][clipped_areas > 0]


def _split_tile(tile: Tile, rng: np.random.Generator) -> list[Tile]:
    """Return two rows of two tiles each, with jittered boundaries."""
    left, top, right, bottom = tile

    def split_range(start: int, end: int) -> Iterator[tuple[int, int]]:
        return pairwise([start, round(start + rng.uniform(0.3, 0.7) * (end - start)), end])

    return [(x0, y0, x1, y1) for y0, y1 in split_range(top, bottom) for x0, x1 in split_range(left, right)]


def _sample_transform(
    scene: Scene, scene_set: _SceneSet, tile_size: Size, rng: np.random.Generator
) -> np.ndarray:
    """Return a random (3, 3) affine `tile_from_image`."""
    image_size = np.array(get_image_size(scene.thermal))
    center, zoom = _sample_center_and_zoom(scene, scene_set.compute_object_weights(scene), tile_size, rng)
    scales = zoom * np.exp(rng.normal(0, 0.06, 2))
    half_extent = np.minimum(tile_size / scales, image_size) / 2
    center = center.clip(half_extent, image_size - half_extent)

    angle_deg = rng.normal(0, 5) * (rng.random() < TILT_PROBABILITY)
    if scene_set.is_aerial:
        angle_deg += 90 * rng.integers(4) * (rng.random() < RIGHT_ANGLE_PROBABILITY)
        angle_deg += rng.uniform(0, 360) * (rng.random() < ANY_ANGLE_PROBABILITY)
    rotation = cv2.getRotationMatrix2D((0, 0), angle_deg, 1)[:, :2]
    mirror = np.array([rng.choice([-1, 1]), 1])
    linear = rotation * scales * mirror
    translation = np.divide(tile_size, 2) - linear @ center
    return np.vstack([np.c_[linear, translation], [0, 0, 1]])


def _sample_center_and_zoom(
    scene: Scene, object_weights: np.ndarray, tile_size: Size, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """Return a crop's center in image pixels and its zoom, usually such that it contains one object."""
    zoom = np.exp(rng.normal(0, 0.28))
    if scene.false_alarms and rng.random() < FALSE_ALARM_CROP_PROBABILITY:
        weights = np.array([detection.score**3 for detection in scene.false_alarms])
        false_alarm = scene.false_alarms[rng.choice(len(weights), p=weights / weights.sum())]
        return _sample_crop_around_box(false_alarm.box, zoom * (1 + rng.random() ** 4), tile_size, rng)

    if scene.source is SceneSource.SIMULATED:
        background_probability = SIMULATED_BACKGROUND_CROP_PROBABILITY
    else:
        background_probability = REAL_BACKGROUND_CROP_PROBABILITY
    if not object_weights.any() or rng.random() <= background_probability:
        # Magnified, because at close range a runway stripe is as large as a person.
        return rng.random(2) * get_image_size(scene.thermal), zoom * (1 + 1.4 * rng.random() ** 2)

    object_index = rng.choice(len(object_weights), p=object_weights / object_weights.sum())
    return _sample_crop_around_box(scene.objects[object_index].box, zoom, tile_size, rng)


def _sample_crop_around_box(
    box: tuple[float, ...], zoom: float, tile_size: Size, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """Return the center and the zoom, which is reduced if necessary, of a crop that contains the box."""
    top_left, bottom_right = np.reshape(box, (2, 2))
    box_size = bottom_right - top_left
    max_zoom = min(tile_size / (box_size + 1))
    zoom = max(min(zoom, max_zoom), 0.5)
    jitter_range_px = (np.divide(tile_size, zoom) - box_size).clip(min=20)
    return (top_left + bottom_right) / 2 + rng.uniform(-0.5, 0.5, 2) * jitter_range_px, zoom


def _render_tile(
    scene: Scene, tile_from_image: np.ndarray, tile_size: Size, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the network's two uint8 inputs for a tile."""
    # Box coordinates have their origin at a pixel's corner, and OpenCV's at its center.
    matrix = tile_from_image[:2].copy()
    matrix[:, 2] += matrix[:, :2].sum(1) / 2 - 0.5

    def crop_image(image: np.ndarray) -> np.ndarray:
        tile = cv2.warpAffine(image, matrix, tile_size, borderValue=(image[::16, ::16].mean(),))
        return _augment_photometry(tile, rng)

    image, thermal = scene.sample_inputs(rng)
    tile = crop_image(image)
    if thermal is None:
        tile = 255 - tile if rng.random() < 0.03 else tile  # Black-hot.
        return tile, tile
    thermal_tile = crop_image(thermal)
    if rng.random() < THERMAL_EDGE_PROBABILITY:  # Beyond it, the image takes the thermal image's place.
        axis = rng.integers(2)
        outside = (slice(None),) * axis + (slice(rng.integers(tile.shape[axis]), None, rng.choice([-1, 1])),)
        thermal_tile[outside] = tile[outside]
    return tile, thermal_tile


def _augment_photometry(tile: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a uint8 tile with a random blur, noise and tone curve."""
    if rng.random() < 0.15:
        tile = cv2.GaussianBlur(tile, (0, 0), rng.uniform(0.5, 1.3))
    if rng.random() < 0.1:
        noise = rng.standard_normal(tile.shape, np.float32)
        tile = cv2.addWeighted(tile, 1, noise, rng.uniform(1, 6), 0, dtype=cv2.CV_8U)
    gamma = np.exp(rng.normal(0, 0.2))
    contrast = np.exp(rng.normal(0, 0.2))
    brightness = rng.normal(0.4, 0.05)
    tone_curve = ((np.linspace(0, 1, 256) ** gamma - 0.4) * contrast + brightness).clip(0, 1)
    return cv2.LUT(tile, (255 * tone_curve).round().astype(np.uint8))

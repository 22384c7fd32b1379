"""Training of the registration networks, `matcher` and `window`, on synthetically warped aligned pairs."""

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from efvs_fusion.geometry.homography import (
    get_image_corners,
    make_translation_homography,
    transform_points,
    warp_image,
)
from efvs_fusion.models.feature_extractor import FeatureExtractor
from efvs_fusion.models.homography_regressor import CORNER_OFFSET_SCALE, HomographyRegressor
from efvs_fusion.models.loading import load_weights
from efvs_fusion.models.matcher_spec import FEATURE_STRIDE, INVERSE_TEMPERATURE, WINDOW_SIZE
from efvs_fusion.registration.window_tracker import WINDOW_CANVAS_SIZE
from efvs_fusion.training.augmentation import add_fog, add_sensor_noise, sample_crop, sample_smooth_noise
from efvs_fusion.training.datasets.image_pairs import AlignedPair
from efvs_fusion.training.trainer import Recipe, TrainingStep

CROP_MARGIN_PX = 16  # Extra context on each side of a crop, from which the warp samples.
FOG_PROBABILITY = 0.25
MEAN_NOISE_STD_GRAY_LEVELS = 1.2

MATCHER_CROP_SIZE = 112
MATCHER_GRID_SIZE = MATCHER_CROP_SIZE // FEATURE_STRIDE
MATCHER_QUERY_COUNT = 160
MATCHER_LABEL_STD_CELLS = 0.55  # A Gaussian label gives the correlation peak sub-cell accuracy.
# An aerial view has no preferred orientation, and rotation also averages out a dataset's own misalignment.
QUARTER_ROTATION_PROBABILITIES = (0.4, 0.1, 0.4, 0.1)

# How often both images come from one camera. Such a pair is exactly aligned, which no real pair is.
MATCHER_SAME_CAMERA_PROBABILITY = 0.2
WINDOW_SAME_CAMERA_PROBABILITY = 0.25

WINDOW_MAX_TRANSLATION_PX = 10  # Of the whole image.
WINDOW_MAX_CORNER_OFFSET_PX = 14  # Of each image corner, in addition.


def sample_matcher_example(pair: AlignedPair, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Return a thermal and a warped visible crop, and point correspondences between them.

    With S = `MATCHER_CROP_SIZE` and Q = `MATCHER_QUERY_COUNT`, the arrays are the crops (2, S, S), flat
    indices into the thermal feature map (Q,), and the matching x, y in the visible feature map (Q, 2).
    """
    zoom = rng.uniform(0.35, 0.9)
    thermal, visible = sample_crop(pair, MATCHER_CROP_SIZE + 2 * CROP_MARGIN_PX, zoom, rng)
    if rng.random() < MATCHER_SAME_CAMERA_PROBABILITY:
        visible = (thermal, visible)[rng.integers(2)]
        thermal = np.abs(visible - sample_smooth_noise(len(visible), 4, rng))
    rotation_count = rng.choice(4, p=QUARTER_ROTATION_PROBABILITIES)
    thermal = _augment_photometry(np.rot90(thermal, rotation_count), rng)
    visible = _augment_photometry(np.rot90(visible, rotation_count), rng)
    if rng.random() < FOG_PROBABILITY:
        visible = add_fog(visible, rng)

    warped_from_crop = _sample_similarity_transform(rng)
    size = (MATCHER_CROP_SIZE, MATCHER_CROP_SIZE)
    visible = cv2.warpAffine(visible, warped_from_crop, size, borderMode=cv2.BORDER_REFLECT)
    images = _stack_with_noise(_remove_margin(thermal), visible, rng)

    columns, rows = rng.integers(2, MATCHER_GRID_SIZE - 2, (2, MATCHER_QUERY_COUNT))
    queries_px = np.column_stack([columns, rows]) * FEATURE_STRIDE + CROP_MARGIN_PX
    matches_px = queries_px @ warped_from_crop[:, :2].T + warped_from_crop[:, 2]
    return images, rows * MATCHER_GRID_SIZE + columns, (matches_px / FEATURE_STRIDE).astype(np.float32)


def compute_matcher_loss(
    step: TrainingStep, images: Tensor, query_indices: Tensor, match_coordinates: Tensor
) -> Tensor:
    """Return the cross-entropy of locating each thermal query feature in the whole visible feature map."""
    features = step.run_model(images.flatten(0, 1)[:, None]).flatten(2).mT  # (2N, cells, channels)
    thermal_features = features[0::2]
    visible_features = features[1::2]
    query_features = thermal_features.take_along_dim(query_indices[..., None], 1)
    logits = INVERSE_TEMPERATURE * query_features @ visible_features.mT

    offsets = torch.arange(MATCHER_GRID_SIZE, device=images.device) - match_coordinates[..., None]
    x_labels, y_labels = (-0.5 * (offsets / MATCHER_LABEL_STD_CELLS) ** 2).softmax(-1).unbind(2)
    labels = (y_labels[..., None] * x_labels[..., None, :]).flatten(2)
    return -(labels * logits.log_softmax(-1)).sum(-1).mean()


def build_window_network() -> nn.Module:
    """Return a homography regressor whose feature extractor has the shipped matcher's weights."""
    network = HomographyRegressor()
    load_weights(network.shallow, "matcher")
    return network


def sample_window_example(pair: AlignedPair, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return a thermal and a warped visible window, and the displacement of the corners between them.

    The windows are (2, WINDOW_SIZE, WINDOW_SIZE), and the displacements are (4, 2), in pixels.
    """
    zoom = rng.uniform(0.55, 0.9)
    thermal, visible = sample_crop(pair, WINDOW_SIZE + 2 * CROP_MARGIN_PX, zoom, rng)
    if rng.random() < WINDOW_SAME_CAMERA_PROBABILITY:
        thermal = visible = (thermal, visible)[rng.integers(2)]
    if rng.random() < FOG_PROBABILITY:
        visible = add_fog(visible, rng)

    size = (WINDOW_SIZE, WINDOW_SIZE)
    warped_from_window = _sample_window_homography(rng)
    window_from_crop = make_translation_homography(-CROP_MARGIN_PX, -CROP_MARGIN_PX)
    visible = warp_image(visible, warped_from_window @ window_from_crop, size)
    windows = _stack_with_noise(_remove_margin(thermal), visible, rng)

    corners = get_image_corners(size)
    return windows, (transform_points(warped_from_window, corners) - corners).astype(np.float32)


def compute_window_loss(step: TrainingStep, windows: Tensor, corner_offsets_px: Tensor) -> Tensor:
    """Return the squared error of the predicted corner offsets: the paper's equation 5."""
    predicted_offsets_px = step.run_model(windows[:, :1], windows[:, 1:])
    errors = (predicted_offsets_px - corner_offsets_px) / CORNER_OFFSET_SCALE
    return errors.square().sum((1, 2)).mean() / 2


def _augment_photometry(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the image with a random gamma, gain, blur and polarity, as from another camera."""
    gamma = np.float32(np.exp(rng.normal(0, 0.3)))
    image = image**gamma * rng.uniform(0.3, 1.0)
    if rng.random() < 0.3:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.4, 1.3))
    return 1 - image if rng.random() < 0.2 else image


def _sample_similarity_transform(rng: np.random.Generator) -> np.ndarray:
    """Return a (2, 3) transform from a matcher crop with its margin to a warped crop without one."""
    center_px = MATCHER_CROP_SIZE / 2 + CROP_MARGIN_PX
    angle_deg = rng.normal(0, 3)
    scale = np.exp(rng.normal(0, 0.05))
    translation_px = rng.uniform(-8, 8, 2)
    warped_from_crop = cv2.getRotationMatrix2D((center_px, center_px), angle_deg, scale)
    warped_from_crop[:, 2] = warped_from_crop[:, 2] + translation_px - CROP_MARGIN_PX
    return warped_from_crop


def _sample_window_homography(rng: np.random.Generator) -> np.ndarray:
    """Return a (3, 3) homography in the pixel coordinates of a window at a random position in the image."""
    # The image's corners are perturbed, not the window's: a mount's slight perspective is not observable
    # within one window.
    window_origin = rng.uniform(0, np.subtract(WINDOW_CANVAS_SIZE, WINDOW_SIZE))
    corners = (get_image_corners(WINDOW_CANVAS_SIZE) - window_origin).astype(np.float32)
    translation_px = rng.uniform(-WINDOW_MAX_TRANSLATION_PX, WINDOW_MAX_TRANSLATION_PX, 2)
    corner_offsets_px = rng.uniform(-WINDOW_MAX_CORNER_OFFSET_PX, WINDOW_MAX_CORNER_OFFSET_PX, (4, 2))
    magnitude = rng.random() ** 0.5
    displacements_px = ((translation_px + corner_offsets_px) * magnitude).astype(np.float32)
    return cv2.getPerspectiveTransform(corners, corners + displacements_px)


def _remove_margin(crop: np.ndarray) -> np.ndarray:
    return crop[CROP_MARGIN_PX:-CROP_MARGIN_PX, CROP_MARGIN_PX:-CROP_MARGIN_PX]


def _stack_with_noise(thermal: np.ndarray, visible: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    images = [
        add_sensor_noise(image, rng.exponential(MEAN_NOISE_STD_GRAY_LEVELS), rng)
        for image in (thermal, visible)
    ]
    return np.stack(images, dtype=np.float32)


MATCHER_RECIPE = Recipe(
    build_model=FeatureExtractor,
    sample_example=sample_matcher_example,
    compute_loss=compute_matcher_loss,
    batch_size=12,
    learning_rate=4e-3,
    steps=10000,
    flights=20,
)

WINDOW_RECIPE = Recipe(
    build_model=build_window_network,
    sample_example=sample_window_example,
    compute_loss=compute_window_loss,
    batch_size=16,
    learning_rate=3e-3,
    steps=2500,
    flights=10,
)

"""Mittal, Soundararajan and Bovik's natural image quality evaluator (NIQE), and its pristine model."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import cv2
import numpy as np
from scipy.special import gamma

from efvs_fusion.errors import InputError
from efvs_fusion.evaluation.metrics.filters import (
    compute_mscn_coefficients,
    split_into_blocks,
    suppress_rounding_error,
)

SHIPPED_MODEL_PATH = Path(__file__).parents[1] / "pristine.npz"
PATCH_SIZE_PX = 96
FEATURE_COUNT = 36
SHARPNESS_THRESHOLD = 0.75  # A pristine patch exceeds this fraction of its image's highest patch sharpness.
DOWNSAMPLING_KERNEL = np.array([-3, -9, 29, 111, 111, 29, -9, -3]) / 256  # Antialiased bicubic, for 2:1.
NEIGHBOR_OFFSETS = ((0, 1), (1, 0), (1, 1), (1, -1))  # (y, x): horizontal, vertical and both diagonals.

# A lookup table from the moment ratio of a generalized Gaussian distribution to its shape parameter.
SHAPE_PARAMETERS = np.arange(0.2, 10.001, 0.001)
MOMENT_RATIOS = gamma(2 / SHAPE_PARAMETERS) ** 2 / (gamma(1 / SHAPE_PARAMETERS) * gamma(3 / SHAPE_PARAMETERS))


class PristineModel(NamedTuple):
    """A multivariate Gaussian over the features of undistorted patches.

    Its file has the same keys as the published model's, so that file loads too.
    """

    mean: np.ndarray  # (36,)
    covariance: np.ndarray  # (36, 36)

    @classmethod
    def fit(cls, images: Iterable[np.ndarray]) -> "PristineModel":
        """Fit a model to the sharpest patches of (H, W) uint8 images, skipping those smaller than a patch."""
        sharp_features: list[np.ndarray] = []
        for image in images:
            if min(image.shape) >= PATCH_SIZE_PX:
                features, sharpness = _extract_features(image)
                sharp_features.extend(features[sharpness > SHARPNESS_THRESHOLD * sharpness.max(initial=0)])
        if len(sharp_features) <= FEATURE_COUNT:
            raise InputError(
                f"found {len(sharp_features)} sharp {PATCH_SIZE_PX}x{PATCH_SIZE_PX} patches; "
                f"a NIQE model requires more than {FEATURE_COUNT}"
            )
        return cls(np.mean(sharp_features, axis=0), np.cov(sharp_features, rowvar=False))

    @classmethod
    def load(cls, path: Path) -> "PristineModel":
        try:
            with np.load(path) as archive:
                mean = np.asarray_chkfinite(archive["mu_pris_param"], float)
                covariance = np.asarray_chkfinite(archive["cov_pris_param"], float)
            return cls(mean.reshape(FEATURE_COUNT), covariance.reshape(FEATURE_COUNT, FEATURE_COUNT))
        except (BadZipFile, EOFError, KeyError, TypeError, ValueError):
            raise InputError(f"{path}: not a NIQE model; create one with `efvs pristine`") from None

    def save(self, path: Path) -> None:
        np.savez(path, mu_pris_param=self.mean, cov_pris_param=self.covariance)


def compute_niqe(image: np.ndarray, model: PristineModel) -> float:
    """Return the distance of the image's patch features from `model`, or NaN for fewer than two patches."""
    features, _ = _extract_features(image)
    if len(features) < 2:
        return np.nan
    mean_difference = model.mean - features.mean(axis=0)
    pooled_covariance = (model.covariance + np.cov(features, rowvar=False)) / 2
    return np.sqrt(mean_difference @ np.linalg.pinv(pooled_covariance) @ mean_difference)


def _extract_features(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (N, 36) features and the (N,) sharpness of the complete patches that are not flat."""
    height, width = (length - length % PATCH_SIZE_PX for length in image.shape)
    full_resolution = image[:height, :width].astype(float)
    filtered = cv2.sepFilter2D(
        full_resolution,
        -1,
        DOWNSAMPLING_KERNEL,
        DOWNSAMPLING_KERNEL,
        anchor=(3, 3),
        borderType=cv2.BORDER_REFLECT,
    )
    fine_mscn, local_std = compute_mscn_coefficients(full_resolution)
    coarse_mscn, _ = compute_mscn_coefficients(filtered[::2, ::2])

    with np.errstate(divide="ignore", invalid="ignore"):  # A flat patch gives NaN, and is dropped below.
        fine_features = _compute_patch_features(split_into_blocks(fine_mscn, PATCH_SIZE_PX))
        coarse_features = _compute_patch_features(split_into_blocks(coarse_mscn, PATCH_SIZE_PX // 2))
    features = np.column_stack(fine_features + coarse_features)
    sharpness = split_into_blocks(local_std, PATCH_SIZE_PX).mean(axis=(1, 2))
    is_valid = np.isfinite(features).all(axis=1)
    return features[is_valid], sharpness[is_valid]


def _compute_patch_features(patches: np.ndarray) -> list[np.ndarray]:
    """Return 18 (N,) features: 2 of the MSCN coefficients, and 4 of their products with each neighbor."""
    patches = suppress_rounding_error(patches)  # Otherwise each flat pixel has an arbitrary sign.
    shape, left_scale, right_scale = _fit_asymmetric_generalized_gaussian(patches)
    features = [shape, (left_scale + right_scale) / 2]
    for offset in NEIGHBOR_OFFSETS:
        products = patches * np.roll(patches, offset, axis=(1, 2))
        shape, left_scale, right_scale = _fit_asymmetric_generalized_gaussian(products)
        mean = (right_scale - left_scale) * gamma(2 / shape) / gamma(1 / shape)
        features += [shape, mean, left_scale, right_scale]
    return features


def _fit_asymmetric_generalized_gaussian(patches: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each patch's shape parameter and its left and right scale, by moment matching."""
    squares = patches**2
    left_std = _compute_masked_rms(squares, patches < 0)
    right_std = _compute_masked_rms(squares, patches > 0)
    asymmetry = left_std / right_std
    moment_ratio = np.abs(patches).mean(axis=(1, 2)) ** 2 / squares.mean(axis=(1, 2))
    symmetric_ratio = moment_ratio * (asymmetry**3 + 1) * (asymmetry + 1) / (asymmetry**2 + 1) ** 2
    shape = np.interp(symmetric_ratio, MOMENT_RATIOS, SHAPE_PARAMETERS)
    scale_per_std = np.sqrt(gamma(1 / shape) / gamma(3 / shape))
    return shape, left_std * scale_per_std, right_std * scale_per_std


def _compute_masked_rms(squares: np.ndarray, mask: np.ndarray) -> np.ndarray:
    return np.sqrt((squares * mask).sum(axis=(1, 2)) / mask.sum(axis=(1, 2)))

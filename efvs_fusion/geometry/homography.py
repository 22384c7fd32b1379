"""Homographies between images."""

from collections.abc import Callable

import cv2
import numpy as np

Size = tuple[int, int]  # Width and height, in OpenCV's order.
PointMapping = Callable[[np.ndarray], np.ndarray]  # From (N, 2) pixels to (N, 2) pixels.

MIN_UNFILTERED_SCALE = 0.75  # Bilinear sampling aliases when an image shrinks by more than this.


def get_image_size(image: np.ndarray) -> Size:
    return image.shape[1], image.shape[0]


def get_image_corners(size: Size) -> np.ndarray:
    """Return the (4, 2) outer corners of an image, clockwise from the top left."""
    return np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * size - 0.5


def get_quartile_points(size: Size) -> np.ndarray:
    """Return the (4, 2) points halfway from an image's center to its corners."""
    corners = get_image_corners(size)
    return (corners + corners.mean(axis=0)) / 2


def transform_points(homography: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply a (3, 3) homography to (N, 2) points."""
    homogeneous = points @ homography[:, :2].T + homography[:, 2]
    return homogeneous[:, :2] / homogeneous[:, 2:]


def make_resize_homography(source_size: Size, target_size: Size) -> np.ndarray:
    """Return the mapping of pixel coordinates that `cv2.resize` applies."""
    scale_x, scale_y = np.divide(target_size, source_size)
    return np.array([[scale_x, 0, (scale_x - 1) / 2], [0, scale_y, (scale_y - 1) / 2], [0, 0, 1]])


def make_translation_homography(x: float, y: float) -> np.ndarray:
    return np.array([[1.0, 0, x], [0, 1, y], [0, 0, 1]])


def make_centered_homography(
    source_size: Size, target_size: Size, width_ratio: float = 1.0, roll_degrees: float = 0.0
) -> np.ndarray:
    """Return the similarity that centers the source on the target, spanning `width_ratio` times its width."""
    scale = width_ratio * target_size[0] / source_size[0]
    similarity = np.vstack([cv2.getRotationMatrix2D((0, 0), roll_degrees, scale), [0, 0, 1]])
    return (
        make_image_from_center(target_size) @ similarity @ np.linalg.inv(make_image_from_center(source_size))
    )


def warp_image(image: np.ndarray, target_from_image: np.ndarray, target_size: Size) -> np.ndarray:
    """Warp without aliasing, and replicate the border."""
    source_size = get_image_size(image)
    filtered_size = compute_antialias_size(source_size, target_from_image)
    if filtered_size != source_size:
        image = cv2.resize(image, filtered_size, interpolation=cv2.INTER_AREA)
        target_from_image = target_from_image @ make_resize_homography(filtered_size, source_size)
    return cv2.warpPerspective(image, target_from_image, target_size, borderMode=cv2.BORDER_REPLICATE)


def compute_scale(source_size: Size, target_from_source: np.ndarray) -> float:
    """Return the mean width of a warped source pixel, in target pixels."""
    warped_corners = transform_points(target_from_source, get_image_corners(source_size))
    warped_area = cv2.contourArea(warped_corners.astype(np.float32))
    return float(np.sqrt(warped_area / (source_size[0] * source_size[1])))


def compute_antialias_size(source_size: Size, target_from_source: np.ndarray) -> Size:
    """Return the size to which an image must be downsampled so that this warp does not alias."""
    width, height = source_size
    scale = compute_scale(source_size, target_from_source)
    if scale < MIN_UNFILTERED_SCALE:
        return max(round(width * scale), 1), max(round(height * scale), 1)
    return source_size


def compute_coverage_mask(source_size: Size, target_from_source: np.ndarray, target_size: Size) -> np.ndarray:
    """Return a uint8 mask of the target that is 255 where the warped source covers it, and 0 elsewhere."""
    source_mask = np.full(source_size[::-1], 255, np.uint8)
    return cv2.warpPerspective(source_mask, target_from_source, target_size, flags=cv2.INTER_NEAREST)


def make_image_from_center(size: Size) -> np.ndarray:
    return make_translation_homography((size[0] - 1) / 2, (size[1] - 1) / 2)


def make_normalizing_homography(size: Size) -> np.ndarray:
    """Return the mapping to coordinates in which the image is centered on the origin and two units wide."""
    return make_centered_homography(size, (1, 1), width_ratio=2)


def compute_overlap_box(source_size: Size, target_from_source: np.ndarray, target_size: Size) -> np.ndarray:
    """Return the (2, 2) top left corner and size of the target's region that the warped source spans."""
    corners = transform_points(target_from_source, get_image_corners(source_size)).clip(0, target_size)
    return np.array([corners.min(axis=0), np.ptp(corners, axis=0).clip(min=1)])

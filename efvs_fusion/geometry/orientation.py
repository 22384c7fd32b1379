"""The eight flips and quarter rotations by which one camera's image can differ from the other's."""

import numpy as np

from efvs_fusion.geometry.homography import Size, make_image_from_center

_CLOCKWISE = np.array([[0, -1], [1, 0]])  # The y axis points down.
_MIRROR = np.diag([-1, 1])

# By the value of `thermal_orientation`: the (2, 2) operation that makes the thermal image upright.
ORIENTATIONS = {
    "upright": np.eye(2, dtype=int),
    "rotate_90": _CLOCKWISE,
    "rotate_180": -np.eye(2, dtype=int),
    "rotate_270": -_CLOCKWISE,
    "mirror": _MIRROR,
    "mirror_rotate_90": _CLOCKWISE @ _MIRROR,
    "mirror_rotate_180": -_MIRROR,
    "mirror_rotate_270": -_CLOCKWISE @ _MIRROR,
}


def find_orientation(transform: np.ndarray) -> str:
    """Return the name of the orientation nearest to a homography, a rotation or a (2, 2) matrix."""
    linear_part = transform[:2, :2]
    return max(ORIENTATIONS, key=lambda name: (ORIENTATIONS[name] * linear_part).sum())


def make_orientation_matrix(name: str) -> np.ndarray:
    """Return the (3, 3) form of an orientation, for camera axes or for pixels relative to the center."""
    matrix = np.eye(3)
    matrix[:2, :2] = ORIENTATIONS[name]
    return matrix


def make_oriented_homography(source_size: Size, target_size: Size, name: str, scale: float) -> np.ndarray:
    """Return the homography that orients and scales the source, and centers it on the target."""
    linear_part = np.diag([scale, scale, 1]) @ make_orientation_matrix(name)
    center_from_source = np.linalg.inv(make_image_from_center(source_size))
    return make_image_from_center(target_size) @ linear_part @ center_from_source

"""The alignment that a rig's intrinsics and extrinsics predict, before any image is registered."""

import numpy as np

from efvs_fusion.geometry.alignment import Alignment
from efvs_fusion.geometry.camera import Camera
from efvs_fusion.geometry.homography import Size
from efvs_fusion.geometry.orientation import find_orientation, make_orientation_matrix

DEFAULT_FIELD_OF_VIEW_DEG = 50.0  # Horizontal. A roll does not depend on it, and a tilt only in proportion.


def compute_rig_alignment(
    sizes: tuple[Size, Size],
    cameras: tuple[Camera | None, Camera | None],
    rotation: np.ndarray,
    orientation: str,
) -> Alignment:
    """Return the infinite homography, h(0) in the flight paper, which is exact for distant scenes.

    `rotation` is the (3, 3) `visible_from_thermal`. An `orientation` other than `auto` replaces its nearest
    quarter rotation. Unless both cameras are calibrated, their fields of view are taken to be equal.
    """
    if orientation != "auto":
        rotation = (
            rotation
            @ make_orientation_matrix(find_orientation(rotation)).T
            @ make_orientation_matrix(orientation)
        )
    thermal, visible = cameras
    if thermal is None or visible is None:
        thermal, visible = (Camera.from_field_of_view(size, DEFAULT_FIELD_OF_VIEW_DEG) for size in sizes)
    homography = visible.matrix @ rotation @ np.linalg.inv(thermal.matrix)
    return Alignment(homography / homography[2, 2], sizes, cameras=cameras)

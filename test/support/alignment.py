"""The error measure with which tests compare a homography with the ground truth."""

import numpy as np

from efvs_fusion.evaluation.alignment_error import compute_transfer_residuals
from efvs_fusion.geometry.homography import get_image_corners


def compute_corner_error(estimated, reference, visible_size):
    """Return the mean transfer error at the four corners of the visible image, in pixels."""
    residuals_px = compute_transfer_residuals(estimated, reference, get_image_corners(visible_size))
    return float(np.linalg.norm(residuals_px, axis=1).mean())

"""Selecting the alignment in force."""

import numpy as np

from efvs_fusion.geometry.alignment import Alignment, AlignmentState, select_alignment
from efvs_fusion.geometry.camera import Camera
from efvs_fusion.geometry.homography import make_translation_homography

SIZES = (64, 48), (64, 48)
OTHER_SIZES = (64, 48), (128, 96)
CAMERAS = None, Camera.from_field_of_view(SIZES[1], 50)
PRIOR = Alignment(make_translation_homography(1, 0), SIZES, cameras=CAMERAS)


def test_registered_homography_is_combined_with_the_prior_intrinsics():
    registered = Alignment(make_translation_homography(2, 0), SIZES, AlignmentState.TRACKING)
    alignment = select_alignment(SIZES, registered, PRIOR)
    assert alignment.trusted
    assert alignment.visible_from_thermal[0, 2] == 2
    assert alignment.cameras == CAMERAS


def test_alignment_for_other_sizes_is_ignored():
    stale = Alignment(make_translation_homography(2, 0), OTHER_SIZES, AlignmentState.TRACKING)
    assert select_alignment(SIZES, stale, PRIOR).visible_from_thermal[0, 2] == 1
    default = select_alignment(SIZES, stale)
    assert np.allclose(default.visible_from_thermal, np.eye(3))
    assert default.state is AlignmentState.ASSUMED

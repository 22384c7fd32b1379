"""Construction and use of the fusion stage in tests."""

import pytest

from efvs_fusion.config import FusionConfig
from efvs_fusion.errors import InputError
from efvs_fusion.fusion.fuser import Fuser
from efvs_fusion.geometry.alignment import Alignment
from efvs_fusion.geometry.homography import get_image_size


def make_fuser_or_skip(**parameters):
    """Return an uncompiled fuser, or skip the test if its Hugging Face backbone is unavailable."""
    try:
        return Fuser(FusionConfig(accelerate=False, **parameters))
    except InputError as error:
        if "cannot load the model" not in str(error):
            raise
        pytest.skip(str(error))


def fuse_with_default_alignment(fuser, thermal, visible):
    alignment = Alignment.from_same_view(get_image_size(thermal), get_image_size(visible))
    return fuser.fuse_images(thermal, visible, alignment)

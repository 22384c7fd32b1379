"""`view`, `palette` and `level` change what the operator sees, and never the detector's input."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.fusion import make_fuser_or_skip

from efvs_fusion.detection.boxes import Detection, transform_detections
from efvs_fusion.geometry.alignment import Alignment
from efvs_fusion.geometry.camera import Camera
from efvs_fusion.sensors.synchronizer import FramePair
from efvs_fusion.sensors.types import Frame, ImuSample

SIZE = (160, 120)
ALIGNMENT = replace(Alignment.from_same_view(SIZE, SIZE), cameras=(None, Camera.from_field_of_view(SIZE, 50)))
BANKED_ATTITUDE = ImuSample(
    0, np.zeros(3), np.zeros(3), Rotation.from_euler("zx", [20, -90], True).as_matrix()
)


def fuse_scene(has_visible=True, **parameters):
    """Fuse a person at (40, 60) whom only thermal sees, and a wire at x = 120 that only visible sees."""
    thermal = np.tile(np.linspace(7000, 7200, SIZE[0]), (SIZE[1], 1)).astype(np.uint16)
    thermal[54:66, 37:43] += 400
    visible = np.full((*SIZE[::-1], 3), 120, np.uint8)
    visible[:, 120] = 60
    pair = FramePair(Frame(0, visible) if has_visible else None, Frame(0, thermal), attitude=BANKED_ATTITUDE)
    return make_fuser_or_skip(**parameters).fuse_pair(pair, ALIGNMENT)


@pytest.mark.parametrize(
    ("has_visible", "parameters"),
    [
        *((True, {"view": view}) for view in ("visible", "thermal", "highlight", "detail")),
        (True, {"level": True}),
        (False, {"palette": "iron"}),
    ],
)
def test_rendering_leaves_the_detector_input_unchanged(has_visible, parameters):
    default, rendered = fuse_scene(has_visible), fuse_scene(has_visible, **parameters)
    assert np.array_equal(rendered.unrendered_frame.image, default.frame.image)
    assert not np.array_equal(rendered.frame.image, default.frame.image)
    assert rendered.status.rendered
    assert not default.status.rendered


def test_highlight_tints_only_the_warm_target():
    fused = fuse_scene(view="highlight")
    blue, _, red = fused.frame.image[60, 40].astype(int)
    assert red - blue > 150
    assert np.array_equal(fused.frame.image[:, 50:], fused.unrendered_frame.image[:, 50:])
    assert fused.status.visible is fused.status.thermal


def test_detail_draws_visible_edges_on_the_thermal_palette():
    detail, thermal = (fuse_scene(view=view, palette="iron").frame.image for view in ("detail", "thermal"))
    assert np.array_equal(detail[:, :110], thermal[:, :110])
    assert (thermal[:, 120, 2].astype(int) - detail[:, 120, 2]).min() > 30


def test_level_mapping_follows_the_target_into_the_leveled_image():
    fused = fuse_scene(level=True)
    (detection,) = transform_detections(
        [Detection("person", 1, (37, 54, 43, 66))], fused.rendered_from_unrendered
    )
    y, x = np.argwhere(fused.frame.image[..., 1] > 215).mean(axis=0)
    assert abs(y - 60) > 10
    assert np.reshape(detection.box, (2, 2)).mean(axis=0) == pytest.approx([x, y], abs=1.5)

import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from efvs_fusion.fusion.visible_layers import VisibleLayers
from efvs_fusion.sensors.encodings import compute_luminance


def test_new_luminance_preserves_chroma_and_saturates():
    visible = np.uint8([[[60, 120, 180], [5, 100, 250], [5, 100, 250]]])
    luminance = (compute_luminance(visible) + np.array([[30, 30, -30]])).astype(np.uint8)
    fused = VisibleLayers.from_image(visible, (3, 1)).compose_image(luminance, 255, 0)
    assert fused.tolist() == [[[90, 150, 210], [35, 130, 255], [0, 70, 220]]]


@given(st.integers(1, 40), st.integers(1, 30))
def test_unchanged_base_layer_gives_the_original_image(width, height):
    visible = np.random.default_rng(0).integers(256, size=(61, 83, 3), dtype=np.uint8)
    layers = VisibleLayers.from_image(visible, (width, height))
    assert np.array_equal(layers.compose_image(layers.base, 255, 0), visible)


def test_change_is_upsampled_as_opencv_does():
    fused = np.random.default_rng(0).integers(256, size=(9, 13), dtype=np.uint8)
    layers = VisibleLayers.from_image(np.zeros((50, 70, 3), np.uint8), (13, 9))
    assert cv2.absdiff(layers.compose_image(fused, 255, 0)[..., 0], cv2.resize(fused, (70, 50))).max() <= 1

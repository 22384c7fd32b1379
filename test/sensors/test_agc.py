"""Automatic gain control."""

import cv2
import numpy as np
import pytest
from support.thermal_scene import SCENE, make_raw_image

from efvs_fusion.sensors.agc import ThermalAgc
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame


def process_single_image(image):
    return ThermalAgc().process_frame(Frame(0, image))


@pytest.mark.parametrize("min_value", [7000, 51200])
def test_narrow_range_with_dead_and_saturated_pixels_gets_full_contrast(min_value):
    image = make_raw_image(min_value)
    image[0, 0] = 0
    image[64, 80] = 65535
    assert np.ptp(np.percentile(process_single_image(image), [1, 99])) > 190


def test_float_and_integer_inputs_give_same_output():
    raw_image = make_raw_image()
    kelvin_image = (raw_image * 0.04).astype(np.float32)
    assert cv2.absdiff(process_single_image(kelvin_image), process_single_image(raw_image)).max() <= 1


def test_background_is_stable_when_small_hot_object_enters():
    agc = ThermalAgc()
    image_with_object = make_raw_image()
    image_with_object[200:240, 300:330] = 30000
    before = agc.process_frame(Frame(0, make_raw_image()))
    for index in range(1, 200):
        after = agc.process_frame(Frame(index * NANOSECONDS_PER_SECOND // 30, image_with_object))
    assert np.abs(after.astype(int) - before)[:150].mean() < 3


@pytest.mark.parametrize("offset", [150, 3000])
def test_brightness_is_stable_across_flat_field_correction(offset):
    agc = ThermalAgc()
    before = agc.process_frame(Frame(0, make_raw_image()))
    after = agc.process_frame(Frame(NANOSECONDS_PER_SECOND, make_raw_image(7000 + offset)))
    assert cv2.absdiff(before, after).max() <= 1


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_non_finite_pixel_is_black(value):
    kelvin_image = (280 + 20 * SCENE).astype(np.float32)
    kelvin_image[100, 200] = value
    assert process_single_image(kelvin_image)[100, 200] == 0

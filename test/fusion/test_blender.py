"""The guarantee: what either camera shows clearly, the fused image shows, with every network."""

from functools import cache

import cv2
import numpy as np
import pytest
from support.fusion import fuse_with_default_alignment, make_fuser_or_skip

from efvs_fusion.evaluation import hot_targets
from efvs_fusion.geometry.alignment import Alignment
from efvs_fusion.geometry.homography import make_centered_homography
from efvs_fusion.sensors.encodings import compute_luminance
from efvs_fusion.sensors.synchronizer import FramePair
from efvs_fusion.sensors.types import Frame

SHAPE = (120, 160)
PERSON = np.s_[56:68, 38:44]
SURROUND = np.s_[46:78, 28:54]

get_fuser = cache(make_fuser_or_skip)


@pytest.fixture(params=["lite", "meeafusion", "transformer_ae"])
def fuser(request):
    return get_fuser(method=request.param)


def make_ground(seed=0):
    """Return raw thermal ground with smooth variations of about 60 counts, and sensor noise."""
    rng = np.random.default_rng(seed)
    variations = cv2.resize(rng.standard_normal((6, 8)), SHAPE[::-1], interpolation=cv2.INTER_CUBIC)
    return (7000 + 60 * variations + rng.normal(0, 2, SHAPE)).astype(np.uint16)


def make_visible(level):
    return np.full((*SHAPE, 3), level, np.uint8)


def add_person(thermal, counts=400):
    thermal = thermal.copy()
    thermal[PERSON] += counts
    return thermal


def measure_contrast(image):
    luminance = compute_luminance(image)
    return luminance[PERSON].mean() - np.median(luminance[SURROUND])


@pytest.mark.parametrize(("ground_level", "clothes_level"), [(255, 255), (255, 120), (200, 80), (0, 0)])
def test_warm_person_shows_in_glare_and_in_dark_clothes(fuser, ground_level, clothes_level):
    visible = make_visible(40)
    visible[:, :80] = ground_level
    visible[PERSON] = clothes_level
    fused = fuse_with_default_alignment(fuser, add_person(make_ground(), 200), visible)
    assert measure_contrast(fused) > 30
    assert hot_targets.measure_clipping(fused, visible) == 0


def test_cold_paint_stays_bright(fuser):
    thermal, visible = make_ground(), make_visible(70)
    thermal[PERSON] -= 150
    visible[PERSON] = 170
    assert measure_contrast(fuse_with_default_alignment(fuser, thermal, visible)) > 40


def test_fire_and_warm_ground_leave_a_person_most_of_the_contrast():
    pair = add_person(make_ground()), make_visible(150)
    assert hot_targets.measure_fire_contrast(get_fuser(method="lite"), pair) >= 0.7
    assert hot_targets.measure_warm_ground_contrast(get_fuser(method="lite"), pair) >= 0.7


@pytest.mark.parametrize(("dtype", "unit"), [(np.uint16, 1), (np.int16, 1), (np.float32, 0.01)])
def test_blank_thermal_view_adds_little_noise(sample, dtype, unit):
    rng = np.random.default_rng(0)
    scene = cv2.resize(sample.visible[-1].image, SHAPE[::-1], interpolation=cv2.INTER_AREA)
    fused = []
    for _ in range(2):
        thermal = (unit * rng.normal(7000, 8, SHAPE)).astype(dtype)
        visible = (scene + rng.normal(0, 2, (*SHAPE, 1))).round().clip(0, 255).astype(np.uint8)
        fused.append(
            compute_luminance(fuse_with_default_alignment(get_fuser(method="lite"), thermal, visible))
        )
    assert np.std(fused[0] - fused[1].astype(float)) / np.sqrt(2) < 1.5 * 2


def test_blank_visible_view_adds_little_noise(fuser):
    assert hot_targets.measure_blank_visible_noise(fuser, (make_ground(), make_visible(0))) < 1.5


def test_lone_person_shows_in_an_otherwise_blank_view(fuser):
    thermal = np.random.default_rng(0).normal(7000, 4, SHAPE).astype(np.uint16)
    assert (
        measure_contrast(fuse_with_default_alignment(fuser, add_person(thermal, 48), make_visible(20))) > 30
    )


def test_edge_between_large_regions_has_no_halo():
    thermal = np.full(SHAPE, 7000, np.uint16)
    thermal[:, 80:] = 7400
    fused = fuse_with_default_alignment(get_fuser(method="lite"), thermal, make_visible(100))
    profile = compute_luminance(fused)[60].astype(int)
    assert profile[120] - profile[40] > 60
    assert profile[82:110].max() - profile[120] <= 6
    assert profile[40] - profile[50:78].min() <= 6


def test_warm_red_light_stays_red(fuser):
    visible = make_visible(20)
    visible[PERSON] = 30, 30, 255
    blue, green, red = fuse_with_default_alignment(fuser, add_person(make_ground()), visible)[62, 41]
    assert red > 240
    assert max(blue, green) < 100


@pytest.mark.parametrize("visible_size", [(720, 576), (1001, 563), (1920, 1080)])
def test_network_runs_at_the_thermal_resolution_and_visible_detail_passes_it(visible_size):
    fuser = get_fuser(method="lite")
    visible = np.full((*visible_size[::-1], 3), 120, np.uint8)
    visible[:, 400] = 40  # A wire, one pixel wide.
    fused = compute_luminance(fuse_with_default_alignment(fuser, make_ground(), visible)).astype(int)
    assert 0.9 * SHAPE[1] <= fuser.model.input_size[0] <= 1.05 * SHAPE[1]
    assert np.median(fused[:, [399, 401]].min(axis=1) - fused[:, 400]) > 60


def test_jitter_in_the_alignment_does_not_change_the_network_size():
    fuser = make_fuser_or_skip(method="lite")
    sizes = SHAPE[::-1], (320, 240)
    pair = FramePair(Frame(0, np.zeros((240, 320, 3), np.uint8)), Frame(0, make_ground()))
    input_sizes = set()
    for width_ratio in np.random.default_rng(0).uniform(1.03, 1.07, 20):
        fuser.fuse_pair(pair, Alignment(make_centered_homography(*sizes, width_ratio), sizes))
        input_sizes.add(fuser.model.input_size)
    assert len(input_sizes) == 1

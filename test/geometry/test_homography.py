"""Homography construction and image warping."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from efvs_fusion.geometry.homography import (
    get_image_corners,
    make_centered_homography,
    make_resize_homography,
    make_translation_homography,
    transform_points,
    warp_image,
)

image_sizes = st.tuples(st.integers(2, 2000), st.integers(2, 2000))


@given(image_sizes, image_sizes)
def test_resize_homography_maps_corners_to_corners(source_size, target_size):
    target_from_source = make_resize_homography(source_size, target_size)
    corners = transform_points(target_from_source, get_image_corners(source_size))
    assert corners == pytest.approx(get_image_corners(target_size))


@given(st.floats(0.3, 2), st.floats(-10, 10), st.floats(-8, 8))
def test_warped_blob_centroid_matches_the_transformed_point(width_ratio, roll_deg, translation_px):
    blob_x, blob_y = 55.3, 46.1
    rows, columns = np.indices((100, 120))
    blob = np.exp(-((columns - blob_x) ** 2 + (rows - blob_y) ** 2) / 40).astype(np.float32)
    similarity = make_centered_homography((120, 100), (140, 140), width_ratio, roll_deg)
    homography = make_translation_homography(translation_px, -translation_px) @ similarity

    moments = cv2.moments(warp_image(blob, homography, (140, 140)))

    centroid = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
    expected = transform_points(homography, np.array([[blob_x, blob_y]]))[0]
    assert centroid == pytest.approx(expected, abs=0.1)

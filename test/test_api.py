"""The Python API."""

import shutil

import cv2
import numpy as np
import pytest
from support.alignment import compute_corner_error

import efvs_fusion
from efvs_fusion.inference.openvino_engine import OpenVinoEngine
from efvs_fusion.models.network_id import SHIPPED_WEIGHTS_DIRECTORY
from efvs_fusion.utils.files import find_sample_bag
from efvs_fusion.visualization.drawing import RED


def test_register_fuse_and_detect_accept_arrays(sample):
    thermal, visible = sample.thermal[-1], sample.visible[-1]
    alignment = efvs_fusion.register(thermal.image, visible.image, rig=find_sample_bag() / "rig.yaml")
    assert alignment.trusted
    assert (
        compute_corner_error(
            alignment.visible_from_thermal, sample.homographies[visible.stamp_ns], (720, 576)
        )
        < 8
    )
    fused = efvs_fusion.fuse(thermal.image, visible.image, method="lite")
    assert (fused.shape, fused.dtype) == (visible.image.shape, np.uint8)
    assert "person" in {detection.label for detection in efvs_fusion.detect(fused)}


@pytest.mark.parametrize(
    "convert_layout",
    [
        lambda image: image.astype(">u2"),
        lambda image: image.astype(float),
        lambda image: image[..., None],
        np.asfortranarray,
    ],
)
def test_any_layout_of_the_same_values_gives_the_same_image(sample, convert_layout):
    thermal, visible = sample.thermal[50].image, sample.visible[50].image
    with_alpha = np.dstack([visible, visible[..., 0]])
    expected = efvs_fusion.fuse(thermal, visible, aligned=True, method="lite")
    assert np.array_equal(
        efvs_fusion.fuse(convert_layout(thermal), with_alpha, aligned=True, method="lite"), expected
    )


@pytest.mark.parametrize(
    ("thermal", "settings", "message"),
    [
        (None, {}, "thermal: expected a NumPy array"),
        (np.zeros((3, 64, 64)), {}, "shape"),
        (np.zeros((0, 64)), {}, "64x0"),
        (np.zeros((1, 1)), {}, "at least 16 pixels"),
        (np.zeros((700, 3)), {}, "at most 8:1"),
        (np.zeros((64, 64)), {"methd": "lite"}, "did you mean 'method'"),
    ],
)
def test_invalid_input_raises_an_error_that_names_it(thermal, settings, message):
    with pytest.raises(efvs_fusion.InputError, match=message):
        efvs_fusion.fuse(thermal, np.zeros((64, 64, 3), np.uint8), **settings)


@pytest.mark.parametrize("thermal_size", [(32, 24), (80, 60)])
def test_smallest_sensors_are_fused(sample, thermal_size):
    thermal = cv2.resize(sample.thermal[-1].image, thermal_size, interpolation=cv2.INTER_AREA)
    assert efvs_fusion.fuse(thermal, sample.visible[-1].image).shape == (576, 720, 3)


def test_edited_camera_info_of_the_rig_file_is_used(tmp_path):
    rig_path = tmp_path / "rig.yaml"
    rig_path.write_text("version: 1\nvisible: camera.yaml\n")
    image = np.zeros((48, 64), np.uint8)
    for focal_length_px in (50, 70):
        matrix = [focal_length_px, 0, 32, 0, focal_length_px, 24, 0, 0, 1]
        camera_info = f"image_width: 64\nimage_height: 48\ncamera_matrix: {{data: {matrix}}}\n"
        (tmp_path / "camera.yaml").write_text(f"{camera_info}distortion_coefficients: [0, 0, 0, 0]\n")
        _, visible_camera = efvs_fusion.register(image, image, rig=rig_path, registration="window").cameras
        assert visible_camera.matrix[0, 0] == focal_length_px


def test_changed_weights_are_reloaded(tmp_path):
    image = np.zeros((48, 64), np.uint8)
    shutil.copy(SHIPPED_WEIGHTS_DIRECTORY / "lite.safetensors", tmp_path)
    efvs_fusion.fuse(image, image, aligned=True, method="lite", weights=tmp_path)
    (tmp_path / "lite.safetensors").write_text("corrupt")
    with pytest.raises(efvs_fusion.InputError, match="not safetensors"):
        efvs_fusion.fuse(image, image, aligned=True, method="lite", weights=tmp_path)


def test_reconfigurable_parameters_apply_without_reloading(sample, monkeypatch):
    thermal, visible = sample.thermal[-1].image, sample.visible[-1].image
    fused = efvs_fusion.fuse(thermal, visible, aligned=True)
    detections = efvs_fusion.detect(fused, min_score=0.05)
    monkeypatch.setattr(OpenVinoEngine, "__init__", lambda *_: pytest.fail("a network was reloaded"))

    expected = [detection for detection in detections if detection.score >= 0.4]
    assert efvs_fusion.detect(fused, min_score=0.4) == expected != detections
    assert np.array_equal(efvs_fusion.fuse(thermal, visible, aligned=True, view="visible"), visible)
    assert np.array_equal(efvs_fusion.fuse(thermal, visible, aligned=True), fused)
    with pytest.raises(efvs_fusion.InputError, match="did you mean 'person'"):
        efvs_fusion.detect(fused, classes="persn")


def test_fuse_with_the_result_of_register_equals_fuse_alone(sample):
    thermal, visible = np.pad(sample.thermal[-1].image, ((0, 0), (24, 24))), sample.visible[-1].image
    alignment = efvs_fusion.register(thermal, visible)
    fused = efvs_fusion.fuse(thermal, visible, alignment=alignment)
    assert cv2.absdiff(fused, efvs_fusion.fuse(thermal, visible)).mean() < 0.01
    with pytest.raises(efvs_fusion.InputError, match="sizes"):
        efvs_fusion.fuse(thermal, visible[:300], alignment)
    with pytest.raises(efvs_fusion.InputError, match="result of `register`"):
        efvs_fusion.fuse(thermal, visible, np.eye(3))


def test_pipeline_tracks_the_alignment_and_the_objects_in_reused_buffers(sample):
    pipeline = efvs_fusion.Pipeline()
    thermal_buffer, visible_buffer = sample.thermal[0].image.copy(), sample.visible[0].image.copy()
    results = []
    for index in range(70, 96):
        thermal_buffer[:], visible_buffer[:] = sample.thermal[index].image, sample.visible[index].image
        results.append(pipeline.process_frame(thermal_buffer, visible_buffer, (index - 70) / 24))

    result = results[-1]
    assert (result.image.shape, result.status.list_faults()) == ((576, 720, 3), [])
    expected = sample.homographies[sample.visible[-1].stamp_ns]
    assert compute_corner_error(result.alignment.visible_from_thermal, expected, (720, 576)) < 8
    assert abs(np.diff([result.image.mean() for result in results])).max() < 3
    assert set.intersection(*({detection.id for detection in result.detections} for result in results[-10:]))


def test_pipeline_reports_a_lost_camera_and_replaces_frozen_images(sample):
    pipeline = efvs_fusion.Pipeline(model="", registration="aligned", accelerate=False)
    thermal, visible = sample.thermal[0].image, sample.visible[0].image
    assert pipeline.process_frame(thermal, None).status.visible == "lost"
    assert pipeline.process_frame(None, visible).status.thermal == "lost"
    result = pipeline.process_frame(thermal, visible, stamp=1)
    assert (result.status.visible, result.status.thermal) == ("frozen", "frozen")
    assert tuple(result.image[432, 180]) == RED
    for arguments, message in [((None, None), "both None"), ((thermal, visible, 1.7e18), "seconds")]:
        with pytest.raises(efvs_fusion.InputError, match=message):
            pipeline.process_frame(*arguments)

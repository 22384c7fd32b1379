"""Extracting aligned training pairs from a recording."""

import cv2
import numpy as np
import pytest

from efvs_fusion.config import Config
from efvs_fusion.errors import InputError
from efvs_fusion.io.images import write_png
from efvs_fusion.training.datasets import recording


def make_scene():
    rng = np.random.default_rng(0)
    corners, sizes = rng.integers(0, (480, 360), (2, 150, 2))
    gray_levels = rng.integers(40, 200, 150)
    scene = np.full((360, 480), 120, np.uint8)
    for corner, size, gray_level in zip(corners, sizes, gray_levels, strict=True):
        cv2.rectangle(scene, corner.tolist(), (corner + size // 8 + 5).tolist(), int(gray_level), cv2.FILLED)
    return scene


def test_pairs_are_evenly_spaced_aligned_and_cropped_to_overlap(tmp_path, monkeypatch):
    """The thermal camera sees the scene's center, downscaled and inverted. Brightness encodes the index."""
    scene = make_scene()
    thermal = cv2.resize(255 - scene[30:330, 60:460], (320, 240))
    for camera_name in ("thermal", "visible"):
        (tmp_path / camera_name).mkdir()
    for index in range(12):
        write_png(tmp_path / f"visible/{index}.png", scene + 3 * index)
        write_png(tmp_path / f"thermal/{index}.png", thermal)
    monkeypatch.setattr(recording, "MAX_PAIR_COUNT", 3)
    monkeypatch.setattr(recording, "POOLED_PAIR_COUNT", 2)
    config = Config.load(accelerate=False)

    pairs = recording.extract_aligned_pairs(tmp_path, {}, config)
    assert np.diff([pair[..., 1].mean() for pair in pairs]) == pytest.approx([12, 12], abs=0.1)
    assert pairs[0].shape == pytest.approx((300, 400, 2), abs=5)
    assert np.corrcoef(pairs[0].reshape(-1, 2).T)[0, 1] < -0.95

    for thermal_path in (tmp_path / "thermal").iterdir():
        write_png(thermal_path, np.full((240, 320), 90, np.uint8))
    with pytest.raises(InputError, match="registration failed"):
        recording.extract_aligned_pairs(tmp_path, {}, config)

"""The timing of image directories."""

import numpy as np
import pytest

from efvs_fusion.errors import InputError
from efvs_fusion.io.factory import open_recording
from efvs_fusion.io.images import write_png


def read_stamps_ms(directory, thermal_stems, visible_stems, **frame_rates_hz):
    """Return each camera's stamps after the first one, and assert that the files are read in this order."""
    stems_by_camera = {"thermal": thermal_stems, "visible": visible_stems}
    for camera_name, stems in stems_by_camera.items():
        (directory / camera_name).mkdir()
        for index, stem in enumerate(stems):
            write_png(directory / camera_name / f"{stem}.png", np.full((16, 16), index, np.uint8))
    readings = list(open_recording(directory, {}, frame_rates_hz=frame_rates_hz).read_readings())
    first_stamp_ns = readings[0].value.stamp_ns
    assert first_stamp_ns > 0
    stamps_ms = {"thermal": [], "visible": []}
    for _, camera_name, frame in readings:
        assert frame.image.max() == len(stamps_ms[camera_name])
        stamps_ms[camera_name].append(round((frame.stamp_ns - first_stamp_ns) / 1e6))
    return stamps_ms["thermal"], stamps_ms["visible"]


@pytest.mark.parametrize(
    "format_stem",
    [
        lambda time_ms: f"{time_ms / 1000:g}",
        lambda time_ms: f"cam0_{1_700_000_000 + time_ms / 1000}_raw",
        lambda time_ms: time_ms * 10**6,
        lambda time_ms: 17 * 10**17 + time_ms * 10**6,
        lambda time_ms: 17 * 10**14 + time_ms * 10**3,
        lambda time_ms: 17 * 10**11 + time_ms,
    ],
)
def test_names_that_are_stamps_are_used(tmp_path, format_stem):
    expected_ms = ([5, 250, 1005], [0, 50, 125, 200, 1000])
    thermal_stems, visible_stems = ([*map(format_stem, times_ms)] for times_ms in expected_ms)
    assert read_stamps_ms(tmp_path, thermal_stems, visible_stems) == expected_ms


@pytest.mark.parametrize(
    ("thermal_stems", "visible_stems", "expected_ms"),
    [
        ([1, 4], [1, 2, 3, 4], ([0, 300], [0, 100, 200, 300])),
        ([1, 2, 3, 4], [1, 4], ([0, 100, 200, 300], [0, 300])),
        ([1, 2, 3, 9], [1, 2, 3, 9], ([0, 100, 200, 800], [0, 100, 200, 800])),
        ([10, 30], [10, 20, 30], ([0, 200], [0, 100, 200])),
        (["a", "c"], ["a", "b", "c"], ([0, 200], [0, 100, 200])),
        ([20240101120058, 20240101120059, 20240101120100],) * 2 + (([0, 100, 200], [0, 100, 200]),),
    ],
)
def test_missing_frames_leave_gaps_at_the_frame_rate(tmp_path, thermal_stems, visible_stems, expected_ms):
    assert read_stamps_ms(tmp_path, thermal_stems, visible_stems, visible=10.0) == expected_ms


def test_separately_numbered_cameras_are_rejected_with_both_counts(tmp_path):
    with pytest.raises(InputError, match="9 thermal and 3 visible"):
        read_stamps_ms(tmp_path, range(9), range(3))


def test_separately_numbered_cameras_play_at_their_own_rates(tmp_path):
    stamps_ms = read_stamps_ms(tmp_path, range(8), range(2), thermal=40.0, visible=10.0)
    assert stamps_ms == (list(range(0, 200, 25)), [0, 100])

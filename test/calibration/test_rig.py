import errno
import os

import pytest
from support.calibration import INTRINSICS, make_random_rig

from efvs_fusion.calibration.rig import Rig
from efvs_fusion.cli.main import main
from efvs_fusion.config import Config
from efvs_fusion.errors import InputError
from efvs_fusion.utils.files import read_yaml

CAMERA_INFO = """%YAML:1.0
---
image_width: 640
image_height: 512
camera_name: boson
camera_matrix: !!opencv-matrix {rows: 3, cols: 3, dt: d, data: [440, 0, 320, 0, 441, 250, 0, 0, 1]}
distortion_model: equidistant
distortion_coefficients: {rows: 1, cols: 4, data: [-0.1, 1e-2, 0, 0]}
"""


def load_rig_text(directory, text):
    (directory / "rig.yaml").write_text(text)
    return Rig.load(directory / "rig.yaml")


def test_save_writes_explicit_values_and_no_defaults(tmp_path):
    for rig in (make_random_rig(0), Rig(version=1, time_offset_s=0)):
        rig.save(tmp_path / "rig.yaml")
        assert Rig.load(tmp_path / "rig.yaml").dump_explicit_values() == rig.dump_explicit_values()
    assert read_yaml(tmp_path / "rig.yaml") == {"version": 1, "time_offset_s": 0}


def test_failed_save_preserves_the_existing_file(tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    existing_rig = load_rig_text(tmp_path, "version: 1")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(InputError, match=r"rig\.yaml: No space"):
        make_random_rig(0).save(tmp_path / "rig.yaml")
    assert [Rig.load(path) for path in tmp_path.iterdir()] == [existing_rig]


def test_camera_info_file_loads_directly_or_by_reference(tmp_path):
    (tmp_path / "camera.yaml").write_text(CAMERA_INFO)
    intrinsics = Rig.load(tmp_path / "camera.yaml").thermal
    assert intrinsics.to_camera().matrix.tolist() == [[440, 0, 320], [0, 441, 250], [0, 0, 1]]
    assert (intrinsics.distortion_model, intrinsics.distortion) == ("equidistant", (-0.1, 0.01, 0, 0))
    assert load_rig_text(tmp_path, "version: 1\nvisible: camera.yaml").visible == intrinsics


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("version: 1\ntime_offset: 0.1", "did you mean 'time_offset_s'"),
        ("version: 1\nvisible: {focal_lenght: [1, 1]}", "did you mean 'focal_length'"),
        ("version: 2\nnew_key: 1", "version 2"),
        ("time_offset_s: 0", "version"),
        ("version: 1\ntime_offset_s: .nan", "time_offset_s"),
        ("version: 1\nrotation_camera_imu: [[1, 0, 0], [0, 1, 0], [0, 0, -1]]", "not a rotation"),
        ("version: 1\nthermal: absent.yaml", "absent.yaml: No such file"),
        (
            f"version: 1\nvisible: {INTRINSICS | {'distortion_model': 'fov', 'distortion': [1]}}",
            "'fov' is not one of",
        ),
        ("version: 1\ntime_offset_s: 1\ntime_offset_s: 2", "line 3: 'time_offset_s' is given twice"),
        ("version: 2024-13-45", "not valid YAML"),
        pytest.param("#" * 2**21, "over the limit", id="oversized"),
        ("", "not a rig file"),
        ("version: [", "not valid YAML"),
        ("cam0: 3", "cam0: expected"),
        ("cam0: {camera_model: omni}", "cam0: camera_model is 'omni'"),
        (CAMERA_INFO.replace("440, 0, 320,", ""), "camera_matrix: invalid; expected 9 numbers"),
        (CAMERA_INFO.replace("image_width", "width"), "image_width: missing"),
    ],
)
def test_invalid_file_raises_a_one_line_error(tmp_path, text, expected_message):
    with pytest.raises(InputError, match=expected_message) as error:
        load_rig_text(tmp_path, text)
    assert str(error.value).startswith(str(tmp_path / "rig.yaml"))
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("old", "new", "encoding"),
    [
        ("\n", "\r\n", "utf-8-sig"),
        ("\n", "  # 18°C\n", "cp1252"),
        ("  ", "\t", "utf-16"),
        (" ", "\N{NO-BREAK SPACE}", "utf-8"),
        ("1\n", "'1'\n", "utf-8"),
        ("0.002", "2e-3", "utf-8"),
    ],
)
def test_yaml_encoding_and_formatting_variants_load(tmp_path, old, new, encoding):
    def write_variant(text):
        (tmp_path / "variant.yaml").write_bytes(text.replace(old, new).encode(encoding))
        return tmp_path / "variant.yaml"

    intrinsics_text = "".join(f"  {key}: {value}\n" for key, value in INTRINSICS.items())
    rig = Rig.load(write_variant(f"version: 1\nvisible:\n{intrinsics_text}time_offset_s: 0.002\n"))
    assert rig == Rig(version=1, visible=INTRINSICS, time_offset_s=0.002)
    assert Config.load(write_variant("fusion:\n  ros__parameters:\n    theta: 0.002\n")).fusion.theta == 0.002
    assert Config.load(write_variant("# fusion:\n")) == Config()


def test_third_party_calibration_files_convert_to_rig_files(data, tmp_path):
    for path in (data / "calibration").iterdir():
        assert main(["rig", str(path), "-o", str(tmp_path / path.name)]) == 0
        rig = Rig.load(tmp_path / path.name)
        assert rig == Rig.load(path)
        assert (rig.visible is None) == ("thermal" in path.name)

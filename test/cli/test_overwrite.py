"""No command removes or replaces one of its inputs."""

import os
import shutil
from pathlib import Path

import pytest

from efvs_fusion.cli.main import main
from efvs_fusion.models.network_id import SHIPPED_WEIGHTS_DIRECTORY
from efvs_fusion.utils.files import find_sample_bag, write_atomically

CAMERA_INFO = """
image_width: 720
image_height: 576
camera_matrix: {rows: 3, cols: 3, data: [700, 0, 360, 0, 700, 288, 0, 0, 1]}
distortion_coefficients: [0, 0, 0, 0]
"""


@pytest.fixture
def input_files(working_directory):
    """Inputs of every type, and a bag in `flight/bag` as `efvs simulate` writes it."""
    for directory in ("flight/bag", "weights", "out"):
        Path(directory).mkdir(parents=True)
    shutil.copy(next(find_sample_bag().glob("*.mcap")), "flight/bag/bag.mcap")
    shutil.copy(find_sample_bag() / "rig.yaml", "flight/bag")
    for name in ("lite", "detector"):
        shutil.copy(SHIPPED_WEIGHTS_DIRECTORY / f"{name}.safetensors", "weights")
    Path("linked_flight").symlink_to("flight")
    Path("camera.yaml").write_text(CAMERA_INFO)
    Path("rig.yaml").write_text("version: 1\nvisible: camera.yaml\n")
    Path("new.yaml.partial").write_text("version: 1\n")
    Path("params.yaml").write_text("/**:\n  ros__parameters:\n    rig: flight/bag/rig.yaml\n")
    Path("points.csv").write_text("name\n")
    Path("model.onnx").write_text("model")


def assert_rejected_without_changes(command, capsys):
    def get_file_versions():
        return {path: path.lstat().st_ctime_ns for path in Path().rglob("*")}

    expected_versions = get_file_versions()
    assert main([*command.split(), "--overwrite"]) == 2
    assert "would replace the input" in capsys.readouterr().err
    assert get_file_versions() == expected_versions


@pytest.mark.usefixtures("input_files")
@pytest.mark.parametrize(
    "command",
    [
        "run flight/bag -o flight",
        "run flight/bag/bag.mcap -o linked_flight",
        "run linked_flight/bag -o missing/../flight",
        "run demo -o flight --rig flight/bag/rig.yaml",
        "run demo -o flight --params-file params.yaml",
        "fuse thermal visible -o visible",
        "fuse thermal/70.png visible/70.png -o thermal",
        "detect visible -o visible",
        "calibrate flight/bag -o flight/bag/bag.mcap",
        "calibrate demo --rig rig.yaml -o rig.yaml",
        "survey points.csv -o points.csv",
        "survey points.csv --rig rig.yaml -o camera.yaml",
        "rig rig.yaml -o camera.yaml",
        "rig new.yaml.partial -o new.yaml",
    ],
)
def test_output_that_is_an_input_is_rejected(command, capsys):
    assert_rejected_without_changes(command, capsys)


@pytest.mark.usefixtures("input_files")
@pytest.mark.parametrize("make_link", [os.link, os.symlink])
@pytest.mark.parametrize(
    ("command", "output_name", "input_name"),
    [
        ("run .", "fused.mp4", "thermal/70.png"),
        ("run . --params-file params.yaml", "summary.json.partial", "params.yaml"),
        ("detect visible --model model.onnx", "70.png", "model.onnx"),
        ("detect visible --model weights", "90.png.partial", "weights/detector.safetensors"),
        ("train lite .", "lite.checkpoint", "visible/90.png"),
        ("train lite flight/bag --align", "lite.checkpoint.partial", "flight/bag/bag.mcap"),
        ("export lite --weights weights", "lite.onnx", "weights/lite.safetensors"),
        ("pristine visible", "pristine.npz", "visible/70.png"),
        ("demo --rig rig.yaml", "fused.mp4", "camera.yaml"),
    ],
)
def test_output_that_is_a_link_to_an_input_is_rejected(command, output_name, input_name, make_link, capsys):
    make_link(Path(input_name).absolute(), Path("out", output_name))
    assert_rejected_without_changes(f"{command} -o out", capsys)


@pytest.mark.usefixtures("input_files")
@pytest.mark.parametrize(
    ("command", "output_name", "input_path"),
    [
        ("run demo", "report.html", find_sample_bag() / "metadata.yaml"),
        ("demo", "report.html", find_sample_bag() / "metadata.yaml"),
        ("train lite . --fine-tune", "lite.safetensors", SHIPPED_WEIGHTS_DIRECTORY / "lite.safetensors"),
    ],
)
def test_shipped_inputs_are_protected(command, output_name, input_path, capsys):
    Path("out", output_name).symlink_to(input_path)
    assert_rejected_without_changes(f"{command} -o out", capsys)


def test_leftover_temporary_link_is_not_written_through(tmp_path):
    (tmp_path / "other").write_text("original")
    (tmp_path / "result.partial").symlink_to("other")
    write_atomically(tmp_path / "result", b"new")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "other": "original",
        "result": "new",
    }

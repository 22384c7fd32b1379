"""Help, usage errors and exit codes of the `efvs` command."""

import re
import subprocess
import sys

import cv2
import numpy as np
import pytest

from efvs_fusion.cli.main import COMMAND_GROUPS, main


@pytest.fixture
def invalid_files(working_directory):
    (working_directory / "corrupt.png").write_bytes(b"junk")
    cv2.imwrite("narrow.png", np.zeros((700, 20), np.uint8))
    for camera_name in ("thermal", "visible"):
        (working_directory / "tiny" / camera_name).mkdir(parents=True)
        cv2.imwrite(f"tiny/{camera_name}/0.png", np.zeros((1, 1), np.uint8))
    (working_directory / "clip.MP4").touch()
    (working_directory / "typo.yaml").write_text("/**/fusion:\n  ros__parameters:\n    methd: lite\n")
    (working_directory / "pickles").mkdir()
    (working_directory / "pickles" / "lite.safetensors").write_bytes(b"\x80\x04K\x01.")


@pytest.mark.usefixtures("invalid_files")
@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("run missing -o out", "missing: no such file"),
        ("run pickles -o out", "not a bag"),
        ("run . -o out --theta 2", "theta"),
        ("run . -o out --device cuda:99", "cuda:99"),
        ("run . -o out --rig missing.yaml", "missing.yaml"),
        ("run . -o out --params-file typo.yaml", "did you mean 'method'"),
        ("run . -o out --classes persn", "did you mean 'person'"),
        ("run . -o out --model missing.onnx", "missing.onnx"),
        ("fuse tiny/thermal tiny/visible -o out", "at least 16 pixels"),
        ("run tiny -o out --model=", "at least 16 pixels"),
        ("detect narrow.png", "at most 8:1"),
        ("fuse corrupt.png visible/70.png -o out", "corrupt.png: not an image"),
        ("fuse visible thermal -o out", "swapped"),
        ("fuse thermal visible -o visible", "--overwrite"),
        ("fuse thermal visible -o out --method lite --weights pickles", "not safetensors"),
        ("fuse thermal visible -o out --weights nonexistent", "nonexistent"),
        ("fuse thermal visible -o out.png", "takes a directory"),
        ("detect clip.MP4", "pass `efvs run` a directory"),
        ("train meeafusion . -o out --variant papr", "did you mean 'paper'"),
        ("up --registration-hz 0", "registration_hz"),
    ],
)
def test_invalid_input_prints_one_line_and_exits_with_2(capsys, command, expected_message):
    assert main(command.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert expected_message in line


def test_unknown_flag_prints_a_suggestion(capsys):
    with pytest.raises(SystemExit):
        main(["run", "demo", "-o", "out", "--metod=lite"])
    assert "did you mean '--method'? (see `efvs run --help`)" in capsys.readouterr().err


def test_help_lists_each_command_in_its_group(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--help"])
    sections = dict(section.split(":", 1) for section in capsys.readouterr().out.split("\n\n")[2:])
    for title, commands in COMMAND_GROUPS.items():
        assert re.findall(r"^  (\S+)", sections[title], re.MULTILINE) == [
            command.name for command in commands
        ]


def test_help_imports_no_slow_library():
    code = (
        "import sys; from efvs_fusion.cli.main import build_parser; build_parser().format_help(); "
        "assert not {'rclpy', 'torch', 'cv2', 'numpy', 'tabulate'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)

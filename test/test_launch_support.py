"""Namespaces in parameter files."""

import pytest
import yaml

from efvs_fusion.cli.main import main
from efvs_fusion.config import Config
from efvs_fusion.launch_support import read_parameter_file

TWO_RIGS = {"/nose/fusion": "iron", "/tail/fusion": "rainbow"}


@pytest.fixture
def write_palettes(tmp_path):
    """Return a function that writes a parameter file with a `palette` for each section."""

    def write_file(palettes):
        tree = {key: {"ros__parameters": {"palette": palette}} for key, palette in palettes.items()}
        (tmp_path / "params.yaml").write_text(yaml.safe_dump(tree, sort_keys=False))
        return tmp_path / "params.yaml"

    return write_file


def read_palette(path, namespace):
    return Config.from_sections(read_parameter_file(path, namespace), {}).fusion.palette


@pytest.mark.parametrize(
    ("palettes", "namespace", "expected"),
    [
        (TWO_RIGS, "nose", "iron"),
        (TWO_RIGS, "/tail/", "rainbow"),
        (TWO_RIGS, "robot/nose", "white_hot"),
        (TWO_RIGS, "", "white_hot"),
        ({"/nose/**": "iron", "/**/fusion": "rainbow"}, "nose", "iron"),
        ({"/nose/**": "iron", "/**/fusion": "rainbow"}, "tail", "rainbow"),
        ({"/nose/fusion": "iron", "/nose/*": "rainbow"}, "nose", "iron"),
        ({"/**/nose/fusion": "iron", "/*/fusion": "rainbow"}, "robot/nose", "iron"),
        ({"/nose/fusion": "iron", "/mavros/imu": "other"}, "nose", "iron"),
        ({"fusion": "iron"}, "nose", "iron"),
        ({"/nose/fusion": "iron", "/**": "rainbow"}, None, "iron"),
        ({"/robot/nose/fusion": "iron", "/robot/**": "rainbow"}, None, "iron"),
    ],
)
def test_rig_gets_only_the_sections_of_its_namespace(write_palettes, palettes, namespace, expected):
    assert read_palette(write_palettes(palettes), namespace) == expected


def test_namespace_can_be_nested_keys(tmp_path):
    tree = {name: {"fusion": {"ros__parameters": {"palette": name}}} for name in ("iron", "rainbow")}
    (tmp_path / "params.yaml").write_text(yaml.safe_dump(tree))
    assert read_palette(tmp_path / "params.yaml", "iron") == "iron"


def test_file_for_other_namespaces_logs_a_warning(write_palettes, caplog):
    read_parameter_file(write_palettes(TWO_RIGS), "efvs")
    assert "sections for /nose, /tail, and none for /efvs" in caplog.text


def test_offline_command_rejects_a_file_for_two_rigs(write_palettes, tmp_path, capsys):
    assert (
        main(["run", "demo", "-o", str(tmp_path / "out"), f"--params-file={write_palettes(TWO_RIGS)}"]) == 2
    )
    assert "is ambiguous: it has sections for the namespaces /nose, /tail" in capsys.readouterr().err


def test_up_validates_the_sections_of_its_namespace(write_palettes, capsys):
    path = write_palettes({"/nose/fusion": "sepia", "/tail/fusion": "iron"})
    assert main(["up", "--namespace", "nose", f"--params-file={path}"]) == 2
    assert "sepia" in capsys.readouterr().err

"""Names that users' programs depend on. A release may add names, but must keep those in the snapshot."""

import argparse
import hashlib
import inspect
import io
import json
from contextlib import redirect_stdout
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path

import pytest
import yaml
from rosbags.highlevel import AnyReader

from efvs_fusion.calibration.rig import Rig
from efvs_fusion.cli.main import build_parser, main
from efvs_fusion.models.detector import DetectorNetwork
from efvs_fusion.models.detector_spec import VERSION_1_SPEC
from efvs_fusion.models.loading import get_trained_tensors
from efvs_fusion.models.network_id import NetworkId
from efvs_fusion.models.registry import load_network

RELEASED = json.loads(Path(__file__).with_name("public_interface.json").read_text())


def run_command(*arguments):
    with redirect_stdout(io.StringIO()) as stdout:
        assert main([str(argument) for argument in arguments]) == 0
    return stdout.getvalue()


def list_key_paths(value, prefix=""):
    """Return the dotted path of every key in nested dicts and lists."""
    if isinstance(value, list):
        return {path for element in value for path in list_key_paths(element, prefix)}
    if not isinstance(value, dict):
        return set()
    nested = {path for key in value for path in list_key_paths(value[key], f"{prefix}{key}.")}
    return {f"{prefix}{key}" for key in value} | nested


def assert_released_names_exist(group, names):
    assert set(RELEASED[group].split()) - set(names) == set()


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("run")
    run_command("run", "demo", "-o", directory, "--expect-frames", 1)
    return directory


def test_commands_keep_their_flags():
    (commands,) = (
        action for action in build_parser()._actions if isinstance(action, argparse._SubParsersAction)
    )
    assert_released_names_exist("commands", commands.choices)
    for command in RELEASED["commands"].split():
        assert_released_names_exist(f"efvs {command}", commands.choices[command]._option_string_actions)


def test_executables_keep_their_names():
    assert_released_names_exist("executables", entry_points(group="console_scripts").names)


def test_parameters_keep_their_names():
    assert_released_names_exist("parameters", list_key_paths(yaml.safe_load(run_command("parameters"))))


def test_rig_file_keeps_its_keys():
    rig = json.loads(run_command("rig", Path(__file__).parents[1] / "rosbags/approach/rig.yaml", "--json"))
    assert_released_names_exist("rig file", list_key_paths(rig) | set(Rig.model_fields))


@pytest.mark.parametrize("command", ["info", "calibrate"])
def test_json_output_keeps_its_keys(command):
    output = json.loads(run_command(command, "demo", "--json"))
    assert_released_names_exist(f"{command} --json", list_key_paths(output))


def test_run_keeps_its_files_and_summary_keys(run_directory):
    assert_released_names_exist("run files", [path.name for path in run_directory.iterdir()])
    summary = json.loads((run_directory / "summary.json").read_text())
    assert_released_names_exist("summary.json", list_key_paths(summary))


def test_output_bag_keeps_its_topics_and_status_keys(run_directory):
    with AnyReader([run_directory / "bag"]) as bag:
        topics = [f"{connection.topic}:{connection.msgtype}" for connection in bag.connections]
        connection, _, data = next(bag.messages(bag.topics["/efvs/fused/status"].connections))
        status = bag.deserialize(data, connection.msgtype).status[0]
    assert_released_names_exist("output bag", topics)
    assert_released_names_exist("fused/status", [pair.key for pair in status.values])


def test_sample_approach_lists_objects_without_a_position_near_the_horizon(run_directory):
    features = json.loads((run_directory / "objects.geojson").read_text())["features"]
    assert 4 <= len(features) <= 10  # It has four people and a car.
    assert all(feature["geometry"] is None for feature in features)


@pytest.mark.parametrize("name", ["lite", "meeafusion", "transformer_ae", "matcher", "window", "detector"])
def test_networks_keep_their_tensor_keys_and_onnx_input_names(name):
    network = load_network(NetworkId(name, vit="google/vit-base-patch16-224"))
    if name == "detector":  # Released weight files load into this architecture.
        network = DetectorNetwork(VERSION_1_SPEC)
    tensor_keys = " ".join(sorted(get_trained_tensors(network)))
    assert_released_names_exist(
        f"{name} tensor keys, SHA-1", [hashlib.sha1(tensor_keys.encode()).hexdigest()]
    )
    assert_released_names_exist(f"{name} ONNX inputs", inspect.signature(network.forward).parameters)


@pytest.mark.parametrize(
    ("module", "names"),
    [
        ("efvs_fusion", ["fuse", "register", "detect", "Pipeline", "InputError"]),
        ("efvs_fusion.evaluation.differentiable", ["qabf", "ssim", "ms_ssim", "scd"]),
    ],
)
def test_documented_imports_exist(module, names):
    assert all(callable(getattr(import_module(module), name)) for name in names)

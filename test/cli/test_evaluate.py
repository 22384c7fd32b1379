"""The commands `efvs evaluate`, `efvs score` and `efvs pristine`."""

import csv
import json
from pathlib import Path

import cv2
import numpy as np
import pytest

from efvs_fusion.cli.main import main
from efvs_fusion.config import FusionConfig
from efvs_fusion.evaluation.fusion import make_fuse_function
from efvs_fusion.evaluation.metrics.registry import STANDARD_METRICS
from efvs_fusion.fusion.fuser import Fuser
from efvs_fusion.io.video import VideoWriter
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame

VIFB_COLUMNS = {
    "AG": "Avg_gradient",
    "CE": "Cross_entropy",
    "EI": "Edge_intensity",
    "EN": "Entropy",
    "MI": "Mutinf",
    "PSNR": "Psnr",
    "Qabf": "Qabf",
    "Qcb": "Qcb",
    "Qcv": "Qcv",
    "RMSE": "Rmse",
    "SF": "Spatial_frequency",
    "SSIM": "Ssim",
    "SD": "Variance",
}
FRAME_PERIOD_NS = NANOSECONDS_PER_SECOND // 10


@pytest.fixture(autouse=True)
def _use_temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run_json_command(capsys):
    """Return a function that runs a command with `--json` and parses its lines. NaN or Infinity fails."""

    def run_command(*arguments):
        assert main([*map(str, arguments), "--json"]) == 0
        return [json.loads(line, parse_constant=pytest.fail) for line in capsys.readouterr().out.splitlines()]

    return run_command


@pytest.fixture
def image_directories():
    """Write three frames each of `thermal`, `visible`, and the fusion results `good` and `bad`."""
    thermal = make_texture(0)
    visible = make_texture(1)
    good = thermal // 2 + visible // 2
    for frame_number in (1, 2, 10):
        bad = cv2.blur(good, (9, 9)) + 5 * frame_number
        for directory, image in {"thermal": thermal, "visible": visible, "good": good, "bad": bad}.items():
            write_image(f"{directory}/{frame_number}.png", image)


def make_texture(seed, shape=(100, 200)):
    return cv2.blur(np.random.default_rng(seed).integers(20, 200, shape, np.uint8), (3, 3))


def write_image(path, image):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    assert cv2.imwrite(path, image)
    return path


def write_video(path, images):
    writer = VideoWriter(Path(path))
    for index, image in enumerate(images):
        writer.write_frame(Frame(index * FRAME_PERIOD_NS, cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)))
    writer.close()
    return path


def test_vifb_convention_matches_every_published_score(data, run_json_command):
    directory = data / "vifb"
    rows = list(csv.DictReader((directory / "expected.csv").read_text().splitlines()))
    assert len(rows) == 105
    options = ["--convention", "vifb", "--metrics", ",".join(VIFB_COLUMNS)]
    for row in rows:
        name = row["image"]
        files = [f"thermal/{name}.jpg", f"visible/{name}.jpg", f"fused/{name}_{row['method']}.jpg"]
        [record] = run_json_command("evaluate", *(directory / file for file in files), *options)
        expected = {metric: float(row[column]) for metric, column in VIFB_COLUMNS.items()}
        assert record == {"name": name, "metrics": pytest.approx(expected, rel=0.001)}, row["method"]


def test_score_matches_evaluate_on_the_plain_fused_image(run_json_command):
    thermal = make_texture(0)
    visible = make_texture(1, (100, 200, 3))
    thermal_path = write_image("eval/tno/thermal/a.png", thermal)
    visible_path = write_image("eval/tno/visible/a.png", visible)
    score_records = run_json_command("score", ".", "--method", "lite", "--sets", "tno", "--baselines")
    assert [(record["name"], record["method"]) for record in score_records] == [
        ("TNO", "lite"),
        ("TNO", "maximum"),
        ("TNO", "sum"),
    ]

    fuse_images = make_fuse_function(Fuser(FusionConfig(method="lite", plain=True)))
    write_image("out/a.png", fuse_images(thermal, visible))
    [record] = run_json_command(
        "evaluate", thermal_path, visible_path, "out", "--metrics", "SF,AG,Qabf,MS-SSIM,SCD"
    )
    expected = record["metrics"] | {"SF": record["metrics"]["SF"] / 255}
    assert score_records[0]["metrics"] == pytest.approx(expected)


@pytest.mark.usefixtures("image_directories")
def test_json_has_one_record_per_image_with_every_metric(run_json_command):
    records = run_json_command("evaluate", "thermal", "visible", "good")
    assert [record["name"] for record in records] == ["1", "2", "10"]
    assert list(records[0]) == ["name", "metrics"]
    defined_metrics = [name for name, value in records[0]["metrics"].items() if value is not None]
    assert defined_metrics == list(STANDARD_METRICS)


@pytest.mark.usefixtures("image_directories")
def test_multiple_methods_are_ranked(run_json_command, capsys):
    arguments = ["evaluate", "thermal", "visible", "bad", "good", "--metrics", "qabf,RMSE"]
    records = run_json_command(*arguments)
    assert [(record["method"], record["rank"]) for record in records] == [("bad", 2), ("good", 1)] * 3

    assert main(arguments) == 0
    lines = capsys.readouterr().out.splitlines()
    table = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]
    assert table[0] == ["mean of 3", "good", "bad"]
    assert table[-1] == ["average rank", "1.0000", "2.0000"]


@pytest.mark.usefixtures("image_directories")
def test_sequence_flag_adds_flicker_for_directories(run_json_command):
    records = run_json_command("evaluate", "thermal", "visible", "bad", "--sequence", "--metrics", "EN")
    assert [record["metrics"]["flicker"] for record in records] == [None, pytest.approx(5), pytest.approx(40)]


def test_video_input_adds_flicker(run_json_command):
    gray = np.full((48, 64), 100, np.uint8)
    source_path = write_video("static.mp4", [gray] * 3)
    fused_path = write_video("fused.mp4", [gray, gray + 20, gray])
    records = run_json_command("evaluate", source_path, source_path, fused_path, "--metrics", "EN")
    flicker = [(record["metrics"]["flicker"], record["metrics"]["visible_flicker"]) for record in records[1:]]
    assert flicker == [pytest.approx((20, 0), abs=1.5)] * 2


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("convention", ["textbook", "vifb"])
@pytest.mark.parametrize(
    "shape", [(1, 1), (1, 50), (2, 2), (3, 7), (11, 11), (41, 41), (44, 45), (96, 96), (97, 200)]
)
def test_flat_identical_and_small_images_give_valid_json(run_json_command, convention, shape):
    black = write_image("black.png", np.zeros(shape, np.uint8))
    white = write_image("white.png", np.full(shape, 255, np.uint8))
    textured = write_image("textured.png", make_texture(0, (*shape, 3)))
    raw_thermal = write_image("raw.png", make_texture(1, shape).astype(np.uint16) + 9000)
    scenes = [
        [black] * 3,
        [white] * 3,
        [textured] * 3,
        [black, white, textured],
        [raw_thermal, textured, white],
    ]
    for paths in scenes:
        [record] = run_json_command("evaluate", *paths, "--convention", convention)
        assert list(record["metrics"]) == list(STANDARD_METRICS)
        are_identical = len(set(paths)) == 1
        assert (record["metrics"]["PSNR"] is None) == are_identical


@pytest.mark.usefixtures("image_directories")
@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("evaluate thermal visible missing", "missing: no such file"),
        ("evaluate thermal visible small", "small: no fused image for visible/2.png"),
        ("evaluate thermal/1.png visible/1.png small", "small/1.png is 30x20 but visible/1.png is 200x100"),
        ("evaluate thermal/1.png visible/1.png text.png", "text.png: not an image"),
        ("evaluate thermal/1.png visible/1.png float.tif", "float.tif: has dtype float32"),
        ("evaluate thermal visible good --metrics Qabg", "did you mean 'Qabf'"),
        ("evaluate thermal visible good --pristine text.png", "text.png: not a NIQE model"),
        ("evaluate thermal visible good --pristine missing.npz", "missing.npz: No such file"),
        ("evaluate thermal visible long.mp4", "thermal: no such video"),
        ("evaluate long.mp4 long.mp4 short.mp4 --metrics EN", "short.mp4: ends after 1 frames"),
        ("score missing --method lite", "no such file"),
        ("pristine small -o out", "found 0 sharp"),
    ],
)
def test_invalid_input_prints_one_error_line(capsys, command, expected_message):
    write_image("small/1.png", make_texture(0, (20, 30)))
    write_image("float.tif", make_texture(0).astype(np.float32))
    Path("text.png").write_text("text")
    write_video("long.mp4", [make_texture(0)] * 2)
    write_video("short.mp4", [make_texture(0)])
    assert main(command.split()) == 2
    output = capsys.readouterr()
    assert output.out == ""
    assert output.err.count("\n") == 1
    assert expected_message in output.err


def test_niqe_is_near_zero_against_a_model_fitted_to_the_same_image(run_json_command, capsys):
    image_path = write_image("clean/a.png", make_texture(0, (700, 700)))
    assert main(["pristine", "clean", "-o", "model"]) == 0
    capsys.readouterr()
    arguments = ["evaluate", image_path, image_path, image_path, "--metrics", "NIQE"]
    assert run_json_command(*arguments, "--pristine", "model/pristine.npz")[0]["metrics"]["NIQE"] < 1e-3
    assert run_json_command(*arguments)[0]["metrics"]["NIQE"] > 5

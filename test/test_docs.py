"""The documentation's commands, examples and links, checked against the product."""

import re
import shlex
from pathlib import Path

import cv2
import pytest

from efvs_fusion.cli.main import build_parser, main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
SLOW_COMMANDS = {"bench", "train", "demo"}  # Their own tests run them on small inputs.


def list_code_blocks(language):
    return [code for page in PAGES for code in re.findall(f"```{language}\n(.*?)```", page.read_text(), re.S)]


SHELL_LINES = [line for code in list_code_blocks("sh") for line in code.replace("\\\n", "").splitlines()]
COMMANDS = [
    shlex.split(line.split(" > ")[0], comments=True)[1:] for line in SHELL_LINES if line.startswith("efvs ")
]


@pytest.mark.parametrize("arguments", COMMANDS, ids=" ".join)
def test_every_command_parses_and_those_on_the_sample_succeed(arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert build_parser().parse_args(arguments).command
    if arguments[0] not in SLOW_COMMANDS and ("demo" in arguments or arguments[0] == "export"):
        assert main(arguments) == 0


def test_python_example_runs(sample, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for camera in ("thermal", "visible"):
        cv2.imwrite(f"{camera}.png", getattr(sample, camera)[-1].image)
    (code,) = list_code_blocks("python")
    exec(code)
    assert cv2.imread("fused.png").shape == (576, 720, 3)


@pytest.mark.parametrize(
    ("options", "path"), [([], "config/pipeline.yaml"), (["--markdown"], "docs/parameters.md")]
)
def test_generated_parameter_reference_is_current(options, path, capsys):
    assert main(["parameters", *options]) == 0
    assert capsys.readouterr().out == (ROOT / path).read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings}

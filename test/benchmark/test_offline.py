"""`efvs bench`, for the parts that do not need ROS."""

import json

from efvs_fusion.cli.main import main

SMALL_BENCHMARK_ARGUMENTS = ["--networks", "lite", "--size", "96x64"]


def test_directory_named_demo_does_not_shadow_the_default_sample(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "demo").mkdir()
    assert main(["export", "lite", "-o", "onnx", "--size", "96x64"]) == 0
    assert main(["bench", "--parts", "networks", *SMALL_BENCHMARK_ARGUMENTS]) == 0


def test_benchmark_reports_each_metric(capsys):
    assert main(["bench", "--parts", "networks,stages", *SMALL_BENCHMARK_ARGUMENTS, "--json"]) == 0
    network_row, stages_row = map(json.loads, capsys.readouterr().out.splitlines())
    assert network_row["name"] == "lite 96x64"
    assert network_row["metrics"]["PSNR dB"] >= 45
    assert set(stages_row["metrics"]) == {
        "fusion ms",
        "MMDRFuse ms",
        "fusion speed-up",
        "registration ms",
        "detection ms",
        "all four, frames/s",
    }

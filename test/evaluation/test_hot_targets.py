import json

from efvs_fusion.cli.main import main


def test_default_fusion_keeps_hot_targets_in_real_images(data, capsys):
    assert main(["score", str(data), "--sets", "Hot targets", "--json"]) == 0
    metrics = json.loads(capsys.readouterr().out)["metrics"]
    assert metrics["faint %"] <= 0.5
    assert metrics["faint in dark clothes %"] <= 1.5
    assert metrics["worst clipping %"] <= 0.5
    assert metrics["contrast beside a fire %"] >= 70
    assert metrics["contrast with warm ground %"] >= 70
    assert metrics["noise with blank thermal"] <= 1.5
    assert metrics["noise with blank visible"] <= 1.5

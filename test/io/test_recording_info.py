"""`efvs info`."""

import json

import pytest
from support.synthetic_bags import IMAGE_TYPE, run_info_command, write_bag

from efvs_fusion.cli.main import main


def test_json_output_describes_each_topic(tmp_path, capsys):
    data_file = write_bag(tmp_path / "bag", "mcap", range(3), ["thermal"])
    assert run_info_command(data_file, capsys) == {
        "topics": [
            {
                "name": "/thermal/image_raw",
                "type": IMAGE_TYPE,
                "count": 3,
                "rate_hz": 30.0,
                "encoding": "mono16",
                "size": "64x64",
                "used_as": "thermal",
            }
        ],
        "picked": {"thermal": "/thermal/image_raw"},
        "warnings": [],
    }


def test_every_message_of_third_party_bags_is_counted(data, capsys):
    expected_counts = json.loads((data / "bags/expected.json").read_text())
    for name, expected_count in expected_counts.items():
        description = run_info_command(data / "bags" / name, capsys)
        assert sum(topic["count"] for topic in description["topics"]) == expected_count, name
        assert bool(description["warnings"]) == name.endswith("no_metadata"), name


@pytest.mark.parametrize("name", ["x.bag", "x.mcap", "x.db3", "x.db3.zstd", "x.txt", "metadata.yaml"])
@pytest.mark.parametrize("content", [b"", b"\xff" * 200], ids=["empty", "invalid"])
def test_invalid_bag_gives_one_line_error(tmp_path, capsys, name, content):
    (tmp_path / name).write_bytes(content)
    assert main(["info", str(tmp_path / name)]) == 2
    assert capsys.readouterr().err.count("\n") == 1

"""The RViz and Foxglove layouts in config/."""

import json

import yaml

from efvs_fusion.utils.files import find_share_directory

SHARE_DIRECTORY = find_share_directory()


def load_foxglove_layout():
    return json.loads((SHARE_DIRECTORY / "config" / "foxglove.json").read_text())


def list_json_strings(document):
    return json.dumps(document).split('"')


def test_layouts_use_topics_that_nodes_publish():
    package = SHARE_DIRECTORY / "efvs_fusion"
    node_sources = "".join(path.read_text() for path in [package / "topics.py", *package.glob("ros/*.py")])
    rviz_config = yaml.safe_load((SHARE_DIRECTORY / "config" / "efvs.rviz").read_text())
    rviz_displays = rviz_config["Visualization Manager"]["Displays"]
    topics = {display["Topic"]["Value"] for display in rviz_displays if "Topic" in display}
    # A Foxglove message path is the topic, then any fields after a dot.
    message_paths = [text for text in list_json_strings(load_foxglove_layout()) if text.startswith("/efvs/")]
    topics |= {message_path.split(".")[0] for message_path in message_paths}

    assert len(topics) > 5
    for topic in topics:
        assert f'"{topic.removeprefix("/efvs/")}"' in node_sources


def test_every_foxglove_panel_has_a_configuration():
    layout = load_foxglove_layout()
    panel_ids = {text for text in list_json_strings(layout) if "!" in text}
    assert panel_ids == set(layout["configById"])

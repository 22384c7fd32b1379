import os
from xml.etree import ElementTree

import pytest

from efvs_fusion.ros.dds_profile import LEGACY_PROFILE_VARIABLE, PROFILE_VARIABLE, use_dds_profile
from efvs_fusion.utils.files import find_share_directory


@pytest.mark.parametrize("builtin_transports", ["", "LARGE_DATA"])
def test_profile_selects_transports_unless_the_user_has(monkeypatch, builtin_transports):
    pytest.importorskip("rclpy")
    for name in (PROFILE_VARIABLE, LEGACY_PROFILE_VARIABLE, "ROS_LOCALHOST_ONLY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("FASTDDS_BUILTIN_TRANSPORTS", builtin_transports)
    with use_dds_profile():
        profile = ElementTree.parse(os.environ.get(PROFILE_VARIABLE) or os.environ[LEGACY_PROFILE_VARIABLE])
    tags = [element.tag.partition("}")[2] for element in profile.find(".//{*}rtps")]
    transport_tags = [] if builtin_transports else ["userTransports", "useBuiltinTransports"]
    assert tags == [*transport_tags, "builtin", "port"]


@pytest.mark.parametrize(("has_marker", "expected_mib"), [(True, 4), (False, 64)])
def test_segment_size_is_replaced_only_where_it_is_marked(monkeypatch, tmp_path, has_marker, expected_mib):
    pytest.importorskip("rclpy")
    profile_xml = (find_share_directory() / "config" / "fastdds.xml").read_text()
    path = tmp_path / "profile.xml"
    path.write_text(profile_xml if has_marker else profile_xml.replace("<!-- efvs", "<!--"))
    for name in (PROFILE_VARIABLE, LEGACY_PROFILE_VARIABLE):
        monkeypatch.setenv(name, str(path))
    with use_dds_profile(segment_size_mib=4):
        profile = ElementTree.parse(os.environ.get(PROFILE_VARIABLE) or os.environ[LEGACY_PROFILE_VARIABLE])
    assert int(profile.findtext(".//{*}segment_size")) == expected_mib * 2**20

"""Workarounds for the shared memory that dead Fast DDS processes leave. These tests need no rclpy."""

import fcntl
from xml.etree import ElementTree

from efvs_fusion.launch_support import remove_stale_shared_memory
from efvs_fusion.ros.dds_profile import assign_port_offset
from efvs_fusion.utils.files import find_share_directory


def test_only_unlocked_fast_dds_segments_are_removed(tmp_path):
    for name in ("fastdds_port7411", "fastrtps_stale", "fastdds_locked", "other"):
        for suffix in ("", "_el"):
            (tmp_path / f"{name}{suffix}").touch()
    with (tmp_path / "fastdds_locked_el").open() as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        remove_stale_shared_memory(tmp_path)
    remaining_names = {path.name for path in tmp_path.iterdir()}
    assert remaining_names == {"fastdds_locked", "fastdds_locked_el", "other", "other_el"}


def test_each_process_gets_a_distinct_port_within_the_domain():
    package_profile = (find_share_directory() / "config" / "fastdds.xml").read_bytes()
    inherited_profile = assign_port_offset(package_profile, pid=1)
    profiles = [ElementTree.fromstring(assign_port_offset(inherited_profile, pid)) for pid in range(50)]
    offsets = {int(profile.findtext(".//{*}offsetd3")) for profile in profiles}
    assert len(offsets) == 50
    assert all(offset % 2 and 11 < offset < 250 for offset in offsets)  # Discovery uses the even ports.


def test_port_offset_in_a_user_profile_is_unchanged():
    profile = b"<port><offsetd3>13</offsetd3></port>"
    assert assign_port_offset(profile, pid=7) == profile

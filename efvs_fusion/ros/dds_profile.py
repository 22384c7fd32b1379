"""The Fast DDS XML profile of this process."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from tempfile import NamedTemporaryFile

from efvs_fusion.utils.files import find_share_directory

LEGACY_PROFILE_VARIABLE = "FASTRTPS_DEFAULT_PROFILES_FILE"
PROFILE_VARIABLE = "FASTDDS_DEFAULT_PROFILES_FILE"  # Since Kilted, which warns about the legacy name.
KILTED_RCLPY_MAJOR_VERSION = 9
TRANSPORTS_VARIABLE = "FASTDDS_BUILTIN_TRANSPORTS"
# With the participant gain added, these stay within a domain's 250 ports.
PORT_OFFSETS = range(27, 187, 2)


@contextmanager
def use_dds_profile(segment_size_mib: int | None = None) -> Iterator[None]:
    """Apply the user's profile, or else the package's, to the participants created in this block.

    `segment_size_mib` replaces the size of the shared memory for sending. Fast DDS reads it once for
    each process.
    """
    user_paths = {
        name: os.environ.pop(name)
        for name in (LEGACY_PROFILE_VARIABLE, PROFILE_VARIABLE)
        if name in os.environ
    }
    rclpy_major_version = int(version("rclpy").split(".")[0])
    variable = (
        PROFILE_VARIABLE if rclpy_major_version >= KILTED_RCLPY_MAJOR_VERSION else LEGACY_PROFILE_VARIABLE
    )
    with NamedTemporaryFile(prefix="efvs_", suffix=".xml", buffering=0) as profile_file:
        try:
            if profile_xml := _read_profile(user_paths, variable):
                if segment_size_mib:
                    profile_xml = _replace_marked_value(
                        profile_xml, b"segment_size", segment_size_mib * 2**20
                    )
                profile_file.write(assign_port_offset(profile_xml, os.getpid()))
                os.environ[variable] = profile_file.name
            yield
        finally:
            os.environ.pop(variable, None)
            os.environ.update(user_paths)


def assign_port_offset(profile_xml: bytes, pid: int) -> bytes:
    """Return the profile with its `offsetd3` derived from `pid`.

    A node that is respawned on its predecessor's port may never receive data: publishers release the dead
    node's shared memory by deleting it by name, and that name now belongs to the new node.
    """
    return _replace_marked_value(profile_xml, b"offsetd3", PORT_OFFSETS[pid % len(PORT_OFFSETS)])


def _replace_marked_value(profile_xml: bytes, tag: bytes, value: int) -> bytes:
    """Replace the number in an element that is marked `<!-- efvs`, which a user's own profile is not."""
    return re.sub(rb"\d+(?=</%s> <!-- efvs)" % tag, b"%d" % value, profile_xml)


def _read_profile(user_paths: Mapping[str, str], variable: str) -> bytes | None:
    if user_path := user_paths.get(variable) or user_paths.get(LEGACY_PROFILE_VARIABLE):
        return Path(user_path).read_bytes()
    # Humble implements ROS_LOCALHOST_ONLY with transports, which the package's profile would replace.
    if os.environ.get("ROS_LOCALHOST_ONLY") == "1":
        return None
    profile_xml = (find_share_directory() / "config" / "fastdds.xml").read_bytes()
    if os.environ.get(TRANSPORTS_VARIABLE):  # Fast DDS ignores it if the profile selects transports.
        return re.sub(rb"(?s)<userTransports>.*</useBuiltinTransports>", b"", profile_xml)
    return profile_xml

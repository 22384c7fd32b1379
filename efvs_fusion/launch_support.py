"""Parameter files and process supervision, shared by the launch file and the `efvs` command.

`ros2 launch` imports this under the distribution's Python, so it may depend on PyYAML alone.
"""

import fcntl
import json
import logging
import os
import re
import signal
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from efvs_fusion.errors import InputError, validate_names
from efvs_fusion.topics import NODE_NAMES, OPTIONAL_NODE_NAMES
from efvs_fusion.utils.files import read_yaml

log = logging.getLogger(__name__)

ALL_NODE_NAMES = (*NODE_NAMES, *OPTIONAL_NODE_NAMES)
WILDCARD_NODE = "**"
PARAMETERS_KEY = "ros__parameters"
ROS_PARAMETER_PREFIXES = ("use_sim_time", "autostart", "qos_overrides", "start_type_description_service")
RESPAWN_DELAY_S = 1.0
START_MARKER_VARIABLE = "EFVS_START_MARKER"  # The file that a supervised process creates once it has started.
WILDCARD_PATTERNS = {"**": "(/[^/]+)*", "*": "/[^/]+"}

ParameterSection = tuple[str, dict[str, Any]]  # A node's name or WILDCARD_NODE, and its parameters.
ParametersByNode = dict[str, dict[str, Any]]


class _FileSection(NamedTuple):
    tokens: list[str]  # Of its fully qualified node name, which may contain wildcards.
    parameters: dict[str, Any]

    @property
    def node(self) -> str:
        return WILDCARD_NODE if self.tokens[-1] == "*" else self.tokens[-1]

    @property
    def namespace(self) -> str | None:
        """The shortest namespace that the section applies to, or None if it does not name one."""
        if all(token in WILDCARD_PATTERNS for token in self.tokens[:-1]):
            return None
        return "/" + "/".join(token for token in self.tokens[:-1] if token != "**")

    def matches_namespace(self, namespace: str) -> bool:
        """Match as ROS does, except that a node name without a namespace applies in every namespace."""
        if len(self.tokens) == 1:
            return True
        pattern = "".join(WILDCARD_PATTERNS.get(token, re.escape(f"/{token}")) for token in self.tokens)
        return bool(re.fullmatch(pattern, "/" + "/".join([*_split_name(namespace), self.node])))


def read_parameter_file(path: Path | None, namespace: str | None = None) -> list[ParameterSection]:
    """Return the sections of a ROS parameter file for `namespace`, in order of precedence, lowest first.

    Offline commands have no namespace, so they accept only a file that describes one rig.
    """
    tree = read_yaml(path) if path else None
    if path is None or tree is None:  # A file may be entirely commented out.
        return []
    all_sections = list(_find_sections(path, [], tree))
    sections = [
        section for section in all_sections if namespace is None or section.matches_namespace(namespace)
    ]
    validate_names(
        (section.node for section in sections), [*ALL_NODE_NAMES, WILDCARD_NODE], f"node in {path}:"
    )
    if namespace is None:
        _validate_single_rig(path, sections)
    elif _list_namespaces(all_sections) and not _list_namespaces(sections):
        names = ", ".join(_list_namespaces(all_sections))
        log.warning("%s has sections for %s, and none for /%s", path, names, namespace.strip("/"))
    sections.sort(key=lambda section: (section.namespace is not None, section.node != WILDCARD_NODE))
    return [(section.node, section.parameters) for section in sections]


def _find_sections(path: Path, tokens: list[str], tree: Any) -> Iterator[_FileSection]:
    if not isinstance(tree, dict) or not isinstance(tree.get(PARAMETERS_KEY) or {}, dict):
        raise InputError(f"{path}: expected node names, each with `{PARAMETERS_KEY}:` below it")
    if PARAMETERS_KEY in tree:
        validate_names(tree, [PARAMETERS_KEY], f"key in {path}:")
        yield _FileSection(tokens or [""], tree[PARAMETERS_KEY] or {})
        return
    for key, subtree in tree.items():
        yield from _find_sections(path, [*tokens, *_split_name(str(key))], subtree)


def _split_name(name: str) -> list[str]:
    return [token for token in name.split("/") if token]


def _list_namespaces(sections: list[_FileSection]) -> list[str]:
    return sorted({section.namespace for section in sections if section.namespace})


def _validate_single_rig(path: Path, sections: list[_FileSection]) -> None:
    namespaces = _list_namespaces(sections)
    namespaced_sections = [section for section in sections if section.namespace]
    if namespaces and not any(
        all(section.matches_namespace(namespace) for section in namespaced_sections)
        for namespace in namespaces
    ):
        raise InputError(
            f"{path} is ambiguous: it has sections for the namespaces {', '.join(namespaces)}, and only "
            "`efvs up` and the launch file select one. Pass a file with the sections of one rig"
        )


def merge_parameters(sections: list[ParameterSection], overrides: Mapping[str, Any]) -> ParametersByNode:
    """Apply `overrides` last. Given both, ROS would let a file take precedence."""
    merged: ParametersByNode = {node: {"use_sim_time": False} for node in ALL_NODE_NAMES}
    for name, parameters in [*sections, (WILDCARD_NODE, dict(overrides))]:
        for node in ALL_NODE_NAMES if name == WILDCARD_NODE else [name]:
            merged[node] |= parameters
    return merged


def write_parameter_file(path: Path, merged: ParametersByNode) -> Path:
    tree = {f"/**/{node}": {PARAMETERS_KEY: parameters} for node, parameters in merged.items()}
    # JSON is YAML with every string quoted, so ROS parses none of them as a number or a boolean.
    path.write_text(json.dumps(tree, ensure_ascii=False, default=str), encoding="utf-8")
    return path


def is_ros_parameter(name: str) -> bool:
    """Return whether the parameter belongs to the ROS node and not to its stage."""
    return name.split(".")[0] in ROS_PARAMETER_PREFIXES


def list_executables(parameters: ParametersByNode, composed: bool, viewer: bool) -> list[str]:
    """The viewer and the streamer are never composed, because they must outlive the other nodes."""
    names = ["pipeline"] if composed else list(NODE_NAMES)
    if viewer:
        names.append("viewer")
    if parameters["streamer"].get("stream_url"):
        names.append("streamer")
    return names


class RespawnPolicy:
    """A process that exits before it has ever started ends the launch. One that has started is respawned.

    The exit code cannot distinguish them, so each process creates a marker file in `directory`.
    """

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def get_environment(self, name: str) -> dict[str, str]:
        """Return the variables to add to the environment of the process `name`."""
        return {START_MARKER_VARIABLE: str(self._directory / name)}

    def validate_exit(self, name: str, exit_code: int) -> None:
        """Raise InputError if the process has never started."""
        if not (self._directory / name).exists():
            cause = signal.strsignal(-exit_code) if exit_code < 0 else f"exit code {exit_code}"
            raise InputError(f"{name} failed to start ({cause})")


def report_started() -> None:
    """Tell the RespawnPolicy of this process's supervisor, if it has one, that start-up is complete."""
    if marker_path := os.environ.get(START_MARKER_VARIABLE):
        with suppress(FileNotFoundError):  # Cleaning of the temporary directory must not stop a node.
            Path(marker_path).touch()


def remove_stale_shared_memory(directory: Path = Path("/dev/shm")) -> None:
    """Remove the segments of dead Fast DDS processes, as `fastdds shm clean` does.

    A dead node leaves 64 MB, and a port that can deadlock its publishers when they notice, a second later.
    """
    for lock_path in [*directory.glob("fastdds_*_el"), *directory.glob("fastrtps_*_el")]:
        with suppress(OSError), lock_path.open("rb") as lock_file:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # Raises while the owner is alive.
            lock_path.with_name(lock_path.name.removesuffix("_el")).unlink(missing_ok=True)
            lock_path.unlink()

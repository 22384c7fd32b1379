"""Starts and respawns the nodes' processes without `ros2 launch`."""

import logging
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from efvs_fusion.launch_support import (
    RESPAWN_DELAY_S,
    RespawnPolicy,
    list_executables,
    merge_parameters,
    read_parameter_file,
    remove_stale_shared_memory,
    write_parameter_file,
)
from efvs_fusion.topics import DEFAULT_NAMESPACE, list_remappings

log = logging.getLogger(__name__)

SHUTDOWN_TIMEOUT_S = 5  # From SIGINT to SIGKILL.


class ProcessSupervisor:
    def __init__(
        self, executable_names: Sequence[str], ros_arguments: Sequence[str], respawn_policy: RespawnPolicy
    ) -> None:
        self._ros_arguments = ros_arguments
        self._respawn_policy = respawn_policy
        self.processes = {name: self._start_process(name) for name in executable_names}

    def restart_exited_nodes(self) -> None:
        """Respawn each process that has exited. Raise InputError if one failed to start."""
        for name, process in self.processes.items():
            if process.poll() is None:
                continue
            remove_stale_shared_memory()
            self._respawn_policy.validate_exit(name, process.returncode)
            log.warning("%s exited with code %d; restarting it", name, process.returncode)
            time.sleep(RESPAWN_DELAY_S)
            self.processes[name] = self._start_process(name)

    def stop_nodes(self) -> None:
        for process in self.processes.values():
            process.send_signal(signal.SIGINT)
        for process in self.processes.values():
            try:
                process.wait(SHUTDOWN_TIMEOUT_S)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
        remove_stale_shared_memory()

    def _start_process(self, name: str) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-m", "efvs_fusion.ros.main", name, *self._ros_arguments]
        return subprocess.Popen(command, env=os.environ | self._respawn_policy.get_environment(name))


@contextmanager
def launch_nodes(
    params_file: Path | None,
    overrides: Mapping[str, object],
    topics: Mapping[str, str],
    namespace: str | None = None,
    composed: bool = False,
    log_level: str = "info",
    viewer: bool = False,
) -> Iterator[ProcessSupervisor]:
    """Run the nodes for the duration of the block.

    `overrides` takes precedence over `params_file`, and `topics` maps a sensor's name to its input topic.
    Without `namespace`, the nodes run in the default one, and `params_file` is read as offline commands do.
    """
    parameters = merge_parameters(read_parameter_file(params_file, namespace), overrides)
    namespace = DEFAULT_NAMESPACE if namespace is None else namespace
    with TemporaryDirectory() as directory:
        merged_file = write_parameter_file(Path(directory) / "parameters.yaml", parameters)
        ros_arguments = ["--ros-args", "--params-file", str(merged_file), "--log-level", log_level]
        for source, target in [("__ns", f"/{namespace.strip('/')}"), *list_remappings(topics)]:
            ros_arguments += ["-r", f"{source}:={target}"]
        supervisor = ProcessSupervisor(
            list_executables(parameters, composed, viewer), ros_arguments, RespawnPolicy(Path(directory))
        )
        try:
            yield supervisor
        finally:
            supervisor.stop_nodes()

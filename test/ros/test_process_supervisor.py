"""`efvs up` with a node that dies at start. test_faults.py covers the respawning of a started node."""

import os
import subprocess
import sys

import pytest
from support.startup_crash import make_crash_environment


@pytest.mark.parametrize(
    ("statement", "expected_cause"),
    [
        ("os.kill(os.getpid(), signal.SIGSEGV)", "Segmentation fault"),
        ("os.kill(os.getpid(), signal.SIGKILL)", "Killed"),
        ("os._exit(1)", "exit code 1"),
        ("os._exit(0)", "exit code 0"),
    ],
)
def test_node_that_dies_at_start_ends_the_command(tmp_path, statement, expected_cause):
    process = subprocess.run(
        [sys.executable, "-m", "efvs_fusion", "up", "--composed"],
        env=os.environ | make_crash_environment(tmp_path, statement),
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert process.returncode == 2
    assert f"pipeline failed to start ({expected_cause})" in process.stderr
    assert "restarting" not in process.stderr

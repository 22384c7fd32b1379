"""Process-wide settings, each in a process of its own."""

import subprocess
import sys

import pytest

WATCHDOG_PROGRAM = """
import ctypes, time
from concurrent.futures import ThreadPoolExecutor
from efvs_fusion.utils.process import wait_with_watchdog

def call_native_code():
    time.sleep(1)
    ctypes.{}(None).sleep(4)

wait_with_watchdog([ThreadPoolExecutor(1).submit(call_native_code)], timeout_s=2)
"""

IMPORT_PROGRAM = """
import os, signal, sys, warnings
import av, cv2, PIL.Image, scipy.optimize, scipy.spatial, torch

def get_settings():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    thread_counts = torch.get_num_threads(), cv2.getNumThreads()
    pillow_filters = [entry for entry in warnings.filters if entry[2].__module__.startswith("PIL")]
    return dict(os.environ), handlers, thread_counts, pillow_filters, os.nice(0), sys.getswitchinterval()

settings = get_settings()
import efvs_fusion.api, efvs_fusion.cli.main, efvs_fusion.replay.runner
assert get_settings() == settings
"""


@pytest.mark.parametrize(("library", "holds_gil"), [("PyDLL", True), ("CDLL", False)])
def test_watchdog_exits_only_if_native_code_holds_the_gil(library, holds_gil):
    command = [sys.executable, "-c", WATCHDOG_PROGRAM.format(library)]
    process = subprocess.run(command, capture_output=True, text=True)
    assert (process.returncode != 0) == holds_gil
    assert ("in call_native_code" in process.stderr) == holds_gil


def test_importing_the_library_changes_no_process_setting():
    process = subprocess.run([sys.executable, "-c", IMPORT_PROGRAM], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr

"""Every process-wide setting: thread pools, allocator, priority, environment and signals.

Importing this module changes nothing. Entry points apply the settings, so a program that uses the library
keeps its own.
"""

import ctypes
import faulthandler
import os
import platform
import signal
import sys
import warnings
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager

INTERRUPT_SIGNALS = (signal.SIGINT, signal.SIGTERM)

# From glibc's malloc.h.
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3

# Leaves a seventh of a core that another process keeps busy. At 18, a node would take minutes to start there.
LOW_PRIORITY_NICE_VALUE = os.nice(0) + 8
# Generous, because loading a large library from a slow disk also holds the GIL.
WATCHDOG_TIMEOUT_S = 30
WATCHDOG_RESETS_PER_TIMEOUT = 30
SHORT_SWITCH_INTERVAL_S = 1e-4


def set_thread_count(count: int, core_fraction: float = 1.0) -> None:
    """Limit PyTorch and OpenCV to `count` threads, or if that is 0, to a fraction of the cores."""
    import cv2

    count = count or max(int(cv2.getNumberOfCPUs() * core_fraction), 1)  # OpenCV honors cgroup limits.
    cv2.setNumThreads(count)
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(count)
    else:  # Importing PyTorch takes seconds. It reads these when it is imported.
        os.environ.update(OMP_NUM_THREADS=str(count), MKL_NUM_THREADS=str(count))


def limit_idle_thread_pools() -> None:
    """Default OpenBLAS and OpenCV to one thread: idle pools spin. Call this before importing either."""
    for variable in ("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(variable, "1")


def lower_thread_priority() -> None:
    """Raise the nice value of the calling thread, and of those that it starts. Idempotent."""
    os.nice(max(LOW_PRIORITY_NICE_VALUE - os.nice(0), 0))


@contextmanager
def shorten_switch_interval() -> Iterator[None]:
    """Pass the GIL on quickly, so that CPU-bound Python on another thread does not delay each frame."""
    previous_interval_s = sys.getswitchinterval()
    sys.setswitchinterval(SHORT_SWITCH_INTERVAL_S)
    try:
        yield
    finally:
        sys.setswitchinterval(previous_interval_s)


def configure_allocator() -> None:
    """Make glibc reuse image-sized buffers, instead of unmapping each one and faulting it in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(M_TRIM_THRESHOLD, 256 * 2**20)


def trim_heap() -> None:
    """Return free memory to the operating system, after one-off work such as compiling."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def ignore_pillow_size_warning() -> None:
    """Silence DecompressionBombWarning. The limit on image size here is lower, and is an error."""
    warnings.filterwarnings("ignore", message="Image size .* exceeds limit")


def isolate_ros_domain() -> None:
    """Confine this process and its children to loopback and their own DDS domain, away from any robot."""
    os.environ.pop("ROS_STATIC_PEERS", None)
    os.environ.update(ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST", ROS_DOMAIN_ID=str(50 + os.getpid() % 50))
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"


def set_interrupt_handler(handler: Callable[..., object]) -> None:
    """Call `handler(signal_number, frame)` on SIGINT and SIGTERM."""
    for signal_number in INTERRUPT_SIGNALS:
        signal.signal(signal_number, handler)


def raise_on_interrupt() -> None:
    """Raise KeyboardInterrupt on SIGINT, and on SIGTERM too, which is how CI ends a job."""
    set_interrupt_handler(signal.default_int_handler)


@contextmanager
def preserve_interrupt_handlers() -> Iterator[None]:
    """Restore the current SIGINT and SIGTERM handlers on exit."""
    handlers = {signal_number: signal.getsignal(signal_number) for signal_number in INTERRUPT_SIGNALS}
    try:
        yield
    finally:
        for signal_number, handler in handlers.items():
            signal.signal(signal_number, handler)


def wait_with_watchdog(futures: Collection[Future[None]], timeout_s: float = WATCHDOG_TIMEOUT_S) -> None:
    """Wait for any of the futures to complete.

    If native code holds the GIL for `timeout_s`, dump the stacks and exit with status 1, to be respawned.
    """
    while True:
        faulthandler.dump_traceback_later(timeout_s, exit=True)
        if wait(futures, timeout_s / WATCHDOG_RESETS_PER_TIMEOUT, FIRST_COMPLETED).done:
            break
    faulthandler.cancel_dump_traceback_later()

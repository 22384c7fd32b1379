"""Background work, off the thread that receives messages."""

import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import NamedTuple

from efvs_fusion.utils.process import lower_thread_priority

LATENCY_WINDOW_LENGTH = 50


class _Job(NamedTuple):
    function: Callable[[], object]
    submit_time_s: float


class Worker:
    """Runs one job at a time on a daemon thread, and passes each exception to `on_error`.

    The queue holds one job: a job that has not started when the next is submitted is dropped and counted.
    """

    def __init__(self, name: str, on_error: Callable[[Exception], None], low_priority: bool = True) -> None:
        self.completed_count = 0
        self.dropped_count = 0
        self._on_error = on_error
        self._pending_job: _Job | None = None
        self._is_running_job = False
        self._is_stopped = False
        self._condition = threading.Condition()
        self._latencies_s: deque[float] = deque(maxlen=LATENCY_WINDOW_LENGTH)
        self._thread = threading.Thread(target=self._run_jobs, name=name, args=[low_priority], daemon=True)
        self._thread.start()

    @property
    def is_busy(self) -> bool:
        with self._condition:
            return self._is_running_job or self._pending_job is not None

    @property
    def latency_ms(self) -> float | None:
        """The median time from submission to completion of the latest jobs."""
        return round(1000 * median(self._latencies_s.copy()), 1) if self._latencies_s else None

    def submit(self, job: Callable[..., object], *args: object) -> None:
        """Queue `job(*args)`, unless the worker has been stopped."""
        with self._condition:
            if self._is_stopped:
                return
            if self._pending_job is not None:
                self.dropped_count += 1
            self._pending_job = _Job(partial(job, *args), time.monotonic())
            self._condition.notify()

    def stop(self, timeout_s: float | None = 0.0) -> None:
        """Discard the pending job, and wait up to `timeout_s` (None: for ever) for the running one to end."""
        with self._condition:
            self._is_stopped = True
            self._pending_job = None
            self._condition.notify()
        if threading.current_thread() is not self._thread:
            self._thread.join(timeout_s)

    def _run_jobs(self, low_priority: bool) -> None:
        if low_priority:
            lower_thread_priority()
        while self._run_next_job():
            pass

    def _run_next_job(self) -> bool:
        with self._condition:
            self._condition.wait_for(lambda: self._pending_job or self._is_stopped)
            job = self._pending_job
            if job is None:
                return False
            self._pending_job = None
            self._is_running_job = True
        try:
            job.function()
        except Exception as error:
            self._on_error(error)
        self._latencies_s.append(time.monotonic() - job.submit_time_s)
        self.completed_count += 1
        self._is_running_job = False
        return True

"""The background worker: priority, dropped jobs, exceptions and stopping."""

import os
from concurrent.futures import ThreadPoolExecutor
from queue import Queue
from threading import Event

import pytest

from efvs_fusion.utils.process import lower_thread_priority
from efvs_fusion.utils.worker import Worker

TIMEOUT_S = 60


def get_worker_nice_value(low_priority):
    results = Queue()
    Worker("test", results.put, low_priority).submit(lambda: results.put(os.nice(0)))
    return results.get(timeout=TIMEOUT_S)


def start_blocking_job(worker):
    """Occupy the worker until the returned event is set."""
    started, released = Event(), Event()
    worker.submit(lambda: (started.set(), released.wait(TIMEOUT_S)))
    assert started.wait(TIMEOUT_S)
    return released


@pytest.mark.parametrize(("low_priority", "increment"), [(False, 0), (True, 8)])
def test_low_priority_applies_to_the_worker_thread_only(low_priority, increment):
    nice_value = os.nice(0)
    assert get_worker_nice_value(low_priority) == min(nice_value + increment, 19)
    assert os.nice(0) == nice_value


def test_lowering_priority_is_idempotent():
    with ThreadPoolExecutor(1, initializer=lower_thread_priority) as executor:
        assert executor.submit(get_worker_nice_value, True).result() == min(os.nice(0) + 8, 19)


def test_only_the_newest_pending_job_runs():
    results = Queue()
    worker = Worker("test", results.put)
    released = start_blocking_job(worker)
    for index in range(3):
        worker.submit(results.put, index)
    released.set()
    assert results.get(timeout=TIMEOUT_S) == 2
    assert worker.dropped_count == 2


def test_exception_is_reported_and_later_jobs_run():
    results = Queue()
    worker = Worker("test", results.put)
    worker.submit(int, "not a number")
    assert isinstance(results.get(timeout=TIMEOUT_S), ValueError)
    worker.submit(results.put, "next")
    assert results.get(timeout=TIMEOUT_S) == "next"


def test_stop_discards_pending_and_later_jobs():
    results = Queue()
    worker = Worker("test", results.put)
    released = start_blocking_job(worker)
    worker.submit(results.put, "pending")
    worker.stop()
    worker.submit(results.put, "later")
    released.set()
    worker.stop(TIMEOUT_S)
    assert results.empty()
    assert not worker.is_busy

"""Converts exceptions in callbacks and jobs into faults, so that one bad message does not stop a node."""

import logging
import time
import traceback
from collections.abc import Callable
from typing import TypeVar

from efvs_fusion.errors import InputError, format_error
from efvs_fusion.faults import Fault, FaultCode, Level

log = logging.getLogger(__name__)

FAULT_DURATION_S = 2.0

ArgumentT = TypeVar("ArgumentT")


def describe_exception(error: Exception) -> str:
    """Return a fault's message for `error`, and log the traceback if the error is unexpected."""
    if isinstance(error, InputError | OSError):
        return format_error(error)
    log.error("".join(traceback.format_exception(error)))
    return repr(error)


class ExceptionGuard:
    """Reports the latest exception for `FAULT_DURATION_S`.

    It ignores exceptions while `is_closed()`: a job that outlives its node's topics is expected to fail.
    """

    def __init__(self, is_closed: Callable[[], bool]) -> None:
        self._is_closed = is_closed
        self._fault: Fault | None = None
        self._expiry_time_s = 0.0

    def run_callback(self, source: str, callback: Callable[[ArgumentT], None], argument: ArgumentT) -> None:
        try:
            callback(argument)
        except Exception as error:
            self.record_exception(source, error)

    def record_exception(self, source: str, error: Exception) -> None:
        """Record a fault that names `source`, a topic or a node. Log the traceback of an unexpected error."""
        if self._is_closed():
            return
        if isinstance(error, InputError):
            fault = Fault(Level.ERROR, FaultCode.INVALID_INPUT, f"{source}: {error}")
        else:
            fault = Fault(Level.ERROR, FaultCode.INTERNAL_ERROR, f"{source}: {error!r}")
            if fault != self._fault:
                log.error("".join(traceback.format_exception(error)))
        self._fault = fault
        self._expiry_time_s = time.monotonic() + FAULT_DURATION_S

    def list_faults(self) -> list[Fault]:
        return [self._fault] if self._fault and time.monotonic() < self._expiry_time_s else []

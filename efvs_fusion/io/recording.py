"""The interface that every recording format is read through, and the handling of invalid readings."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from efvs_fusion.errors import InputError
from efvs_fusion.sensors.types import Reading

log = logging.getLogger(__name__)

MAX_DECODE_ATTEMPTS = 10  # A camera is rejected if this many of its first frames all fail to decode.


class DataLossLog:
    """The parts of a recording that are missing or unreadable. Some are found only by reading it."""

    def __init__(self) -> None:
        self._messages_by_source: dict[object, str] = {}

    def add_loss(self, source: object, message: str) -> None:
        """Log and keep the first message about each file or stream, which may be read several times."""
        if source not in self._messages_by_source:
            self._messages_by_source[source] = message
            log.warning("%s", message)

    def list_messages(self) -> list[str]:
        return list(self._messages_by_source.values())


@dataclass(frozen=True)
class Recording:
    """A recorded input. Each call of `read_readings` starts again, and yields lazily in order of arrival."""

    read_readings: Callable[[], Iterator[Reading]]
    sensors: frozenset[str]
    frame_count: int  # Of the reference camera, as the files declare it.
    warnings: tuple[str, ...] = ()  # Signs of a problem that do not prove a loss of data.
    data_loss: DataLossLog = field(default_factory=DataLossLog)

    @property
    def reference_camera(self) -> str:
        """The camera whose frames set the output's rate."""
        return "visible" if "visible" in self.sensors else "thermal"


class ReadErrorLog:
    """Logs each stream's first invalid reading and, on exit, adds the number skipped to `data_loss`."""

    def __init__(self, data_loss: DataLossLog) -> None:
        self.first_errors: dict[str, InputError] = {}  # By stream name.
        self._data_loss = data_loss
        self._error_counts: Counter[str] = Counter()

    def __enter__(self) -> "ReadErrorLog":
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
        if exception_type is GeneratorExit:  # The reader stopped early, so the counts are not totals.
            return
        for stream_name, error_count in self._error_counts.items():
            readings = f"{error_count} readings" if error_count > 1 else "1 reading"
            message = f"{stream_name}: skipped {readings} in total ({self.first_errors[stream_name]})"
            self._data_loss.add_loss(message, message)

    @contextmanager
    def suppress_errors(self, stream_name: str) -> Iterator[None]:
        """Count and suppress an InputError that the block raises."""
        try:
            yield
        except InputError as error:
            if stream_name not in self.first_errors:
                self.first_errors[stream_name] = error
                log.warning("%s: skipped a reading: %s", stream_name, error)
            self._error_counts[stream_name] += 1

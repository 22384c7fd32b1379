"""Reading users' text files, writing files safely, and locating the package's data."""

import codecs
import os
import re
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml

from efvs_fusion.errors import InputError
from efvs_fusion.utils.process import INTERRUPT_SIGNALS

OPENCV_YAML_EXTENSIONS = re.compile(r"^%YAML:.*|!!opencv-matrix", re.MULTILINE)  # PyYAML rejects these.
INDENTATION = re.compile(r"^[ \t]+", re.MULTILINE)
MAX_TEXT_BYTES = 2**20


class _UniqueKeyLoader(yaml.SafeLoader):
    """Rejects duplicate keys, of which PyYAML silently keeps the last."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        names = set()
        for key, _ in node.value:
            name = str(key.value)
            if name in names:
                raise InputError(f"line {key.start_mark.line + 1}: '{name}' is given twice")
            names.add(name)
        return super().construct_mapping(node, deep)


@contextmanager
def prefix_errors(location: object) -> Iterator[None]:
    """Prefix the message of any InputError with a path, a key or a line number."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{location}: {error}") from None


def read_text(path: Path) -> str:
    """Decode UTF-8, or UTF-16 with a BOM. Invalid bytes, only ever in names or comments, are replaced."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_TEXT_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(data) > MAX_TEXT_BYTES:
        raise InputError(f"{path}: over the limit of {MAX_TEXT_BYTES:,} bytes; is it the right file?")
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")


def read_yaml(path: Path) -> Any:
    """Parse YAML. Tabs in indentation, and the no-break spaces of pasted text, count as spaces."""
    text = OPENCV_YAML_EXTENSIONS.sub("", read_text(path)).replace("\N{NO-BREAK SPACE}", " ")
    text = INDENTATION.sub(lambda match: match[0].expandtabs(), text)
    try:
        with prefix_errors(path):
            return yaml.load(text, _UniqueKeyLoader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        reason = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise InputError(f"{path}: not valid YAML: {reason}") from None


def write_yaml(path: Path, values: Any) -> None:
    text = yaml.safe_dump(values, sort_keys=False, default_flow_style=None, width=120)
    write_atomically(path, text.encode())


def get_temporary_path(path: Path) -> Path:
    """Return the file that is written first, and then renamed to `path`."""
    return path.with_name(f"{path.name}.partial")


def write_atomically(path: Path, data: bytes) -> None:
    """Write through a temporary file, so that a power failure leaves the previous file intact."""
    temporary_path = get_temporary_path(path)
    with defer_signals(path, temporary_path.unlink):
        temporary_path.unlink(missing_ok=True)  # If it is a link, opening it would truncate another file.
        with temporary_path.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)


@contextmanager
def defer_signals(path: Path, abort: Callable[[], object]) -> Iterator[None]:
    """Deliver SIGINT and SIGTERM after a write to `path`. On OSError, call `abort` and raise InputError."""
    deferred_signals: list[int] = []
    previous_handlers = {}
    if threading.current_thread() is threading.main_thread():
        previous_handlers = {
            signal_number: signal.signal(signal_number, lambda number, _: deferred_signals.append(number))
            for signal_number in INTERRUPT_SIGNALS
            if callable(signal.getsignal(signal_number))
        }
    try:
        yield
    except OSError as error:
        with suppress(OSError):
            abort()
        raise InputError(f"{path}: {error.strerror}") from None
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
        for deferred_signal in deferred_signals:
            signal.raise_signal(deferred_signal)


def find_share_directory() -> Path:
    """Return the directory of package.xml: the checkout, or an installed `share/efvs_fusion`."""
    ancestors = Path(__file__).parents
    candidates = [ancestors[2], *(ancestor / "share" / "efvs_fusion" for ancestor in ancestors)]
    return next(directory for directory in candidates if (directory / "package.xml").exists())


def find_sample_bag() -> Path:
    return find_share_directory() / "rosbags" / "approach"

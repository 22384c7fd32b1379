"""One data file of a bag (MCAP, SQLite or ROS 1), read through its index or else by a sequential scan."""

import shutil
import sqlite3
import tempfile
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from rosbags import rosbag1, rosbag2
from rosbags.rosbag2.storage_mcap import McapReader

from efvs_fusion.errors import InputError, get_first_line
from efvs_fusion.io.recording import DataLossLog
from efvs_fusion.io.rosbag.binary import CORRUPTION_ERRORS, ZSTD_MAGIC, zstd
from efvs_fusion.io.rosbag.recovery import (
    MCAP_MAGIC,
    SQLITE_MAGIC,
    Channel,
    Record,
    scan_mcap_file,
    scan_ros1_file,
    scan_sqlite_file,
)

METADATA_FILE_NAME = "metadata.yaml"
READ_ERRORS = (
    *CORRUPTION_ERRORS,
    sqlite3.Error,
    rosbag1.ReaderError,
    rosbag2.ReaderError,
    AssertionError,
    MemoryError,  # `rosbags` allocates the size that a corrupt length field declares.
    OverflowError,
)


class MessageIndex(NamedTuple):
    message_counts: Counter[Channel]
    read_records: Callable[[Collection[str]], Iterator[Record]]  # Of these topics, in order of arrival.


class StorageFormat(Protocol):
    """The two ways to read one format. Both raise one of READ_ERRORS if the file is truncated or corrupt."""

    # Without one, neither opening the index nor scanning is sure to detect that data is missing.
    has_footer: bool

    def open_index(self, path: Path) -> AbstractContextManager[MessageIndex]: ...

    def scan_records(self, path: Path) -> Iterator[Record]: ...


class McapFormat:
    has_footer = True

    @contextmanager
    def open_index(self, path: Path) -> Iterator[MessageIndex]:
        reader: Any = McapReader(path)
        reader.open()
        with closing(reader):
            if not any(chunk.channel_count for chunk in reader.chunks):
                raise EOFError("no index")
            yield _make_connection_index(reader, lambda connection: connection.ext.serialization_format)

    def scan_records(self, path: Path) -> Iterator[Record]:
        return scan_mcap_file(path)


class Ros1Format:
    has_footer = True

    @contextmanager
    def open_index(self, path: Path) -> Iterator[MessageIndex]:
        reader = rosbag1.Reader(path)
        reader.open()
        with closing(reader):
            if not reader.chunks:
                raise EOFError("no index")
            yield _make_connection_index(reader, lambda _: "ros1")

    def scan_records(self, path: Path) -> Iterator[Record]:
        return scan_ros1_file(path)


class SqliteFormat:
    has_footer = False

    @contextmanager
    def open_index(self, path: Path) -> Iterator[MessageIndex]:
        with closing(_open_database(path)) as database:
            yield _make_sqlite_index(database)

    def scan_records(self, path: Path) -> Iterator[Record]:
        with closing(_open_database(path)) as database:
            database.execute("PRAGMA writable_schema = ON")  # Otherwise SQLite rejects a truncated file.
            return scan_sqlite_file(path, _read_sqlite_channels(database))


class DataFile:
    """A data file of any format, which may be truncated, and may be compressed as a whole with zstd."""

    def __init__(self, path: Path, data_loss: DataLossLog) -> None:
        self.path = path
        self._data_loss = data_loss
        self.message_counts: Counter[Channel] = Counter()
        self.is_corrupt = False  # Includes truncation.
        self._has_index = False
        with _decompress_file(path) as plain_path:
            storage_format = _detect_format(plain_path)
            try:
                self._count_from_index(storage_format, plain_path)
            except READ_ERRORS:
                self._count_by_scanning(storage_format, plain_path)

    def read_records(self, topics: Collection[str]) -> Iterator[Record]:
        """Yield the records of `topics`, up to any corruption, which is added to the data loss log."""
        expected_count = sum(
            count for channel, count in self.message_counts.items() if channel.topic in topics
        )
        if not expected_count:
            return
        record_count = 0
        reason = "the others are missing"  # A reader may skip corrupt records without raising an error.
        try:
            for record in self._read_stored_records(topics):
                record_count += 1
                yield record
        except READ_ERRORS as error:
            reason = get_first_line(error) or type(error).__name__
        if record_count < expected_count:
            message = f"{self.path} is corrupt: read {record_count} of {expected_count} messages ({reason})"
            self._data_loss.add_loss(self.path, message)

    def _read_stored_records(self, topics: Collection[str]) -> Iterator[Record]:
        with _decompress_file(self.path) as plain_path:
            storage_format = _detect_format(plain_path)
            if self._has_index:
                with storage_format.open_index(plain_path) as index:
                    yield from index.read_records(topics)
            else:
                records = storage_format.scan_records(plain_path)
                yield from (record for record in records if record.channel.topic in topics)

    def _count_from_index(self, storage_format: StorageFormat, plain_path: Path) -> None:
        # The recorder does not sync SQLite pages, so any may be lost if it never wrote the metadata.
        if isinstance(storage_format, SqliteFormat) and not self.path.with_name(METADATA_FILE_NAME).exists():
            _validate_sqlite_pages(plain_path)
        with storage_format.open_index(plain_path) as index:
            self.message_counts = index.message_counts
            self._has_index = True

    def _count_by_scanning(self, storage_format: StorageFormat, plain_path: Path) -> None:
        self.is_corrupt = True
        with suppress(*READ_ERRORS):
            for record in storage_format.scan_records(plain_path):
                self.message_counts[record.channel] += 1
            self.is_corrupt = not storage_format.has_footer  # A scan that reaches the footer lost nothing.


@contextmanager
def _decompress_file(path: Path) -> Iterator[Path]:
    """Yield `path`, or a temporary decompressed copy if it is a zstd stream, which is not seekable."""
    if not _has_magic(path, ZSTD_MAGIC):
        yield path
        return
    with tempfile.TemporaryDirectory() as directory:
        plain_path = Path(directory) / "decompressed"
        try:
            with zstd.open(path) as source, plain_path.open("wb") as destination:
                shutil.copyfileobj(source, destination)
        except (EOFError, zstd.ZstdError):
            pass  # The copy is then truncated too, and is recovered like any other file.
        except OSError as error:
            raise InputError(
                f"{path}: cannot decompress it: {error.strerror}; set TMPDIR to a directory with free space"
            ) from None
        yield plain_path


def _detect_format(path: Path) -> StorageFormat:
    if _has_magic(path, MCAP_MAGIC):
        return McapFormat()
    if _has_magic(path, SQLITE_MAGIC):
        return SqliteFormat()
    return Ros1Format()  # Its readers check their own magic, and so reject any other file.


def _has_magic(path: Path, magic: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(magic)) == magic


def _make_connection_index(reader: Any, get_serialization_format: Callable[[Any], str]) -> MessageIndex:
    """Return the index of an open `rosbags` reader."""
    channels = {}
    message_counts: Counter[Channel] = Counter()
    for connection in reader.connections:
        channel = Channel(connection.topic, connection.msgtype, get_serialization_format(connection))
        channels[connection.id] = channel
        message_counts[channel] += connection.msgcount

    def read_records(topics: Collection[str]) -> Iterator[Record]:
        connections = [connection for connection in reader.connections if connection.topic in topics]
        for connection, arrival_ns, data in reader.messages(connections):
            yield Record(channels[connection.id], arrival_ns, data)

    return MessageIndex(message_counts, read_records)


def _make_sqlite_index(database: sqlite3.Connection) -> MessageIndex:
    channels = _read_sqlite_channels(database)
    message_counts = Counter(dict.fromkeys(channels.values(), 0))
    for topic_id, count in database.execute("SELECT topic_id, count(*) FROM messages GROUP BY topic_id"):
        message_counts[channels[topic_id]] += count

    def read_records(topics: Collection[str]) -> Iterator[Record]:
        topic_ids = [str(int(topic_id)) for topic_id, channel in channels.items() if channel.topic in topics]
        rows = database.execute(
            "SELECT topic_id, timestamp, data FROM messages "
            f"WHERE topic_id IN ({', '.join(topic_ids)}) ORDER BY timestamp"
        )
        for topic_id, arrival_ns, data in rows:
            yield Record(channels[topic_id], arrival_ns, data)

    return MessageIndex(message_counts, read_records)


def _open_database(path: Path) -> sqlite3.Connection:
    """Open read-only. No file is created beside it, unless a write-ahead log still contains messages."""
    wal_path = path.with_name(f"{path.name}-wal")
    has_wal = wal_path.exists() and wal_path.stat().st_size > 0
    mode = "mode=ro" if has_wal else "immutable=1"
    return sqlite3.connect(f"{path.resolve().as_uri()}?{mode}", uri=True, check_same_thread=False)


def _validate_sqlite_pages(path: Path) -> None:
    """Raise EOFError if any page is invalid. This reads the whole file."""
    with closing(_open_database(path)) as database:
        if database.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            raise EOFError("PRAGMA quick_check failed")


def _read_sqlite_channels(database: sqlite3.Connection) -> dict[int, Channel]:
    rows = database.execute("SELECT id, name, type, serialization_format FROM topics")
    return {topic_id: Channel(*fields) for topic_id, *fields in rows}

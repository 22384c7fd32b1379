"""Sequential parsers for data files without an index, which `rosbags` needs and a power failure never writes.

Each parser yields every complete message before the truncation. The MCAP and ROS 1 parsers then raise one of
CORRUPTION_ERRORS.
"""

import io
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from efvs_fusion.io.rosbag.binary import (
    CORRUPTION_ERRORS,
    MAX_RECORD_BYTES,
    count_remaining_bytes,
    decompress_chunk,
    read_at_most,
    read_exactly,
    read_length_prefixed,
    read_struct,
    validate_record_size,
)
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND

MCAP_MAGIC = b"\x89MCAP0\r\n"
MCAP_RECORD_PREFIX = struct.Struct("<BQ")  # The opcode and the length.
MCAP_CHUNK_CRC_OFFSET = 24  # After two times and the uncompressed size.
MCAP_FOOTER = 2
MCAP_SCHEMA = 3
MCAP_CHANNEL = 4
MCAP_MESSAGE = 5
MCAP_CHUNK = 6

ROS1_MAGIC = b"#ROSBAG V2.0\n"
ROS1_MESSAGE = b"\x02"
ROS1_BAG_HEADER = b"\x03"
ROS1_CHUNK = b"\x05"
ROS1_CONNECTION = b"\x07"

SQLITE_MAGIC = b"SQLite format 3\0"
SQLITE_MAX_PAGE_BYTES = 65536  # The file header stores this size as 1.
SQLITE_TABLE_LEAF_PAGE = 13
SQLITE_PAGE_NUMBER_BYTES = 4
# The serial types in a row's header.
SQLITE_NULL = 0
SQLITE_INTEGER_BYTES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}
SQLITE_INTEGER_CONSTANTS = {8: 0, 9: 1}
SQLITE_MIN_BLOB_TYPE = 12  # From here, even types are blobs and odd types are text.


class Channel(NamedTuple):
    topic: str
    message_type: str
    serialization_format: str  # `cdr` for ROS 2, or `ros1`.


class Record(NamedTuple):
    """One serialized message."""

    channel: Channel
    arrival_ns: int  # When the recorder received it.
    data: bytes


def scan_mcap_file(path: Path) -> Iterator[Record]:
    """Yield the messages in file order. See https://mcap.dev/spec."""
    message_types: dict[int, str] = {}
    channels: dict[int, Channel] = {}
    with path.open("rb") as file:
        file.seek(len(MCAP_MAGIC))
        for opcode, body in _read_mcap_entries(file):
            if opcode == MCAP_FOOTER:
                return
            if opcode == MCAP_SCHEMA:
                (schema_id,) = read_struct(body, "<H")
                message_types[schema_id] = _normalize_message_type(read_length_prefixed(body))
            elif opcode == MCAP_CHANNEL:
                channel_id, schema_id = read_struct(body, "<HH")
                topic = read_length_prefixed(body).decode()
                serialization_format = read_length_prefixed(body).decode()
                channels[channel_id] = Channel(topic, message_types.get(schema_id, ""), serialization_format)
            elif opcode == MCAP_MESSAGE:
                channel_id, _sequence, log_time_ns, _publish_time_ns = read_struct(body, "<HIQQ")
                yield Record(channels[channel_id], log_time_ns, body.read())
    raise EOFError("no MCAP footer")


def _read_mcap_entries(file: BinaryIO, is_in_chunk: bool = False) -> Iterator[tuple[int, BinaryIO]]:
    """Yield (opcode, body), with each chunk replaced by its contents."""
    while prefix := file.read(MCAP_RECORD_PREFIX.size):
        opcode, length = MCAP_RECORD_PREFIX.unpack(prefix)
        if not opcode:  # The file was extended, but its data never reached the disk.
            raise EOFError("zero-filled MCAP record")
        if opcode != MCAP_CHUNK or is_in_chunk:
            yield opcode, io.BytesIO(read_exactly(file, length))
            continue
        chunk = io.BytesIO(read_at_most(file, length))
        chunk.seek(MCAP_CHUNK_CRC_OFFSET)
        (crc,) = read_struct(chunk, "<I")  # Zero if the recorder computed none.
        compression = read_length_prefixed(chunk).decode()
        (compressed_bytes,) = read_struct(chunk, "<Q")
        contents = decompress_chunk(chunk.read(compressed_bytes), compression)
        yield from _read_mcap_entries(contents, is_in_chunk=True)
        contents.seek(0)
        if crc and zlib.crc32(contents.read()) != crc:  # Checked last, as a truncated chunk fails it too.
            raise ValueError("MCAP chunk CRC mismatch")


def scan_ros1_file(path: Path) -> Iterator[Record]:
    """Yield the messages in file order. See http://wiki.ros.org/Bags/Format/2.0."""
    channels: dict[bytes, Channel] = {}
    index_offset = 0
    with path.open("rb") as file:
        if file.read(len(ROS1_MAGIC)) != ROS1_MAGIC:
            raise ValueError("not a bag")
        for header, data in _read_ros1_entries(file):
            if header["op"] == ROS1_BAG_HEADER:
                index_offset = int.from_bytes(header["index_pos"], "little")
            elif header["op"] == ROS1_CONNECTION:
                message_type = _normalize_message_type(_parse_ros1_header(data)["type"])
                channels[header["conn"]] = Channel(header["topic"].decode(), message_type, "ros1")
            elif header["op"] == ROS1_MESSAGE:
                seconds, nanoseconds = struct.unpack("<II", header["time"])
                yield Record(channels[header["conn"]], seconds * NANOSECONDS_PER_SECOND + nanoseconds, data)
        if not 0 < index_offset <= file.tell():
            raise EOFError("no ROS 1 index")


def _read_ros1_entries(file: BinaryIO, is_in_chunk: bool = False) -> Iterator[tuple[dict[str, bytes], bytes]]:
    """Yield (header, data), with each chunk replaced by its contents."""
    while prefix := file.read(4):
        (header_bytes,) = struct.unpack("<I", prefix)
        header = _parse_ros1_header(read_exactly(file, header_bytes))
        if header["op"] != ROS1_CHUNK or is_in_chunk:
            yield header, read_length_prefixed(file)
            continue
        (chunk_bytes,) = read_struct(file, "<I")
        if not chunk_bytes:  # The recorder sets the length only when it closes the chunk.
            chunk_bytes = min(count_remaining_bytes(file), MAX_RECORD_BYTES)
        contents = decompress_chunk(read_at_most(file, chunk_bytes), header["compression"].decode())
        yield from _read_ros1_entries(contents, is_in_chunk=True)


def _parse_ros1_header(data: bytes) -> dict[str, bytes]:
    header = {}
    stream = io.BytesIO(data)
    while stream.tell() < len(data):
        name, _, value = read_length_prefixed(stream).partition(b"=")
        header[name.decode()] = value
    return header


def _normalize_message_type(name: bytes) -> str:
    """Convert ROS 1's `sensor_msgs/Image` to ROS 2's `sensor_msgs/msg/Image`."""
    if name.count(b"/") == 1:
        name = name.replace(b"/", b"/msg/")
    return name.decode()


def scan_sqlite_file(path: Path, channels: dict[int, Channel]) -> Iterator[Record]:
    """Yield the messages of every leaf page, because the B-tree's interior pages may have been lost.

    `channels` is keyed by topic ID. See https://sqlite.org/fileformat2.html.
    """
    with path.open("rb") as file:
        (page_bytes,) = read_struct(file, ">16xH")
        if page_bytes == 1:
            page_bytes = SQLITE_MAX_PAGE_BYTES
        for page_offset in range(page_bytes, path.stat().st_size - page_bytes + 1, page_bytes):
            file.seek(page_offset)
            page = io.BytesIO(file.read(page_bytes))
            page_type, cell_count = read_struct(page, ">B2xH3x")
            if page_type != SQLITE_TABLE_LEAF_PAGE:
                continue
            for cell_offset in read_struct(page, f">{cell_count}H"):
                page.seek(cell_offset)
                try:
                    row = _read_sqlite_row(file, page, page_bytes)
                    topic_id, arrival_ns, data = _parse_sqlite_message(row)
                    yield Record(channels[topic_id], arrival_ns, data)
                except CORRUPTION_ERRORS:
                    continue  # A row of another table, or one whose overflow pages are lost.


def _read_sqlite_row(file: BinaryIO, page: BinaryIO, page_bytes: int) -> BinaryIO:
    """Return the payload of the cell at the position of `page`, including its overflow pages."""
    payload_bytes = _read_varint(page)
    _read_varint(page)  # The row ID.
    validate_record_size(payload_bytes)
    row = bytearray(read_exactly(page, _count_local_payload_bytes(payload_bytes, page_bytes)))
    next_page_number = page.read(SQLITE_PAGE_NUMBER_BYTES)
    while len(row) < payload_bytes:
        file.seek((int.from_bytes(next_page_number, "big") - 1) * page_bytes)
        next_page_number = read_exactly(file, SQLITE_PAGE_NUMBER_BYTES)
        row += read_exactly(file, min(payload_bytes - len(row), page_bytes - SQLITE_PAGE_NUMBER_BYTES))
    return io.BytesIO(row)


def _count_local_payload_bytes(payload_bytes: int, page_bytes: int) -> int:
    """Return how much of a payload is stored in its leaf page, by the formulas of the file format."""
    max_local_bytes = page_bytes - 35
    if payload_bytes <= max_local_bytes:
        return payload_bytes
    min_local_bytes = (page_bytes - 12) * 32 // 255 - 23
    overflow_page_bytes = page_bytes - SQLITE_PAGE_NUMBER_BYTES
    local_bytes = min_local_bytes + (payload_bytes - min_local_bytes) % overflow_page_bytes
    return local_bytes if local_bytes <= max_local_bytes else min_local_bytes


def _parse_sqlite_message(row: BinaryIO) -> tuple[int, int, bytes]:
    """Return (topic_id, timestamp, data) from a row of the `messages` table, whose `id` is stored as NULL."""
    header_bytes, id_type, topic_id_type, timestamp_type, data_type = (_read_varint(row) for _ in range(5))
    is_blob = data_type >= SQLITE_MIN_BLOB_TYPE and data_type % 2 == 0
    if row.tell() != header_bytes or id_type != SQLITE_NULL or not is_blob:
        raise ValueError("not a row of the messages table")
    topic_id = _read_sqlite_integer(row, topic_id_type)
    arrival_ns = _read_sqlite_integer(row, timestamp_type)
    return topic_id, arrival_ns, row.read()


def _read_sqlite_integer(row: BinaryIO, serial_type: int) -> int:
    if serial_type in SQLITE_INTEGER_CONSTANTS:
        return SQLITE_INTEGER_CONSTANTS[serial_type]
    return int.from_bytes(row.read(SQLITE_INTEGER_BYTES[serial_type]), "big", signed=True)


def _read_varint(file: BinaryIO) -> int:
    """Read SQLite's big-endian varint: up to eight bytes of 7 bits, then one of 8."""
    value = 0
    for _ in range(8):
        byte = file.read(1)[0]
        value = (value << 7) | (byte & 0x7F)
        if byte < 0x80:
            return value
    return (value << 8) | file.read(1)[0]

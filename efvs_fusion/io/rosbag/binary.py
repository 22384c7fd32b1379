"""Size-limited reads and decompression, for parsing binary files that may be truncated or corrupt."""

import bz2
import io
import struct
import sys
from typing import Any, BinaryIO

import lz4.frame

if sys.version_info >= (3, 14):
    from compression import zstd as zstd
else:
    from backports import zstd as zstd

MAX_RECORD_BYTES = 2**30
DECOMPRESSION_BLOCK_BYTES = 2**20
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
CORRUPTION_ERRORS = (EOFError, LookupError, ValueError, RuntimeError, OSError, struct.error, zstd.ZstdError)
DECOMPRESSORS = {
    "zstd": zstd.ZstdDecompressor,
    "lz4": lz4.frame.LZ4FrameDecompressor,
    "bz2": bz2.BZ2Decompressor,
}


def validate_record_size(byte_count: int) -> None:
    """Raise ValueError for a size so large that its field must be corrupt."""
    if byte_count > MAX_RECORD_BYTES:
        raise ValueError(f"a record of {byte_count:,} bytes is over the limit of {MAX_RECORD_BYTES:,}")


def count_remaining_bytes(file: BinaryIO) -> int:
    position = file.tell()
    end = file.seek(0, io.SEEK_END)
    file.seek(position)
    return end - position


def read_at_most(file: BinaryIO, byte_count: int) -> bytes:
    validate_record_size(byte_count)
    return file.read(byte_count)


def read_exactly(file: BinaryIO, byte_count: int) -> bytes:
    """Return `byte_count` bytes, or raise EOFError."""
    data = read_at_most(file, byte_count)
    if len(data) < byte_count:
        raise EOFError(f"expected {byte_count} bytes, found {len(data)}")
    return data


def read_length_prefixed(file: BinaryIO) -> bytes:
    """Return the bytes that follow a little-endian uint32 length."""
    (byte_count,) = read_struct(file, "<I")
    return read_exactly(file, byte_count)


def read_struct(file: BinaryIO, struct_format: str) -> tuple[Any, ...]:
    return struct.unpack(struct_format, file.read(struct.calcsize(struct_format)))


def decompress_chunk(data: bytes, compression: str) -> BinaryIO:
    """Return a stream of the decompressed data. Truncated input gives the blocks that it still contains."""
    if compression in ("", "none"):
        return io.BytesIO(data)
    decompressor = DECOMPRESSORS[compression]()
    output = io.BytesIO()
    while output.write(decompressor.decompress(data, DECOMPRESSION_BLOCK_BYTES)) and not decompressor.eof:
        validate_record_size(output.tell())
        data = b""  # The decompressor has buffered the rest.
    output.seek(0)
    return output

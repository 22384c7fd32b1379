"""Detecting lost frames in an H.264 stream. FFmpeg conceals them, and reports the wrong images as valid."""

import re
from contextlib import suppress

NAL_UNIT_PATTERN = re.compile(rb"\x00\x00\x01(?=(.{1,24}))", re.DOTALL)  # Enough for the fields used here.
NON_IDR_SLICE = 1
IDR_SLICE = 5
SEQUENCE_PARAMETER_SET = 7
PROFILES_WITHOUT_CHROMA_FORMAT = (66, 77, 88)  # Baseline, Main and Extended.
CHROMA_FORMAT_444 = 3


class _BitReader:
    """Raises ValueError at the end of the data."""

    def __init__(self, data: bytes) -> None:
        self._bits = "".join(f"{byte:08b}" for byte in data.replace(b"\0\0\3", b"\0\0"))

    def read_bits(self, count: int) -> int:
        bits, self._bits = self._bits[:count], self._bits[count:]
        return int(bits, 2)

    def read_exp_golomb(self) -> int:
        return self.read_bits(2 * self._bits.index("1") + 1) - 1


class H264GapDetector:
    """Follows the slices' `frame_num`, which each reference frame increments (ITU-T H.264, 7.4.3)."""

    def __init__(self) -> None:
        self._frame_number_bits: int | None = None
        self._reference_number: int | None = None

    def detect_gap(self, access_unit: bytes) -> bool:
        """Add the next access unit, and return whether a reference frame before it is missing."""
        with suppress(ValueError):  # The decoder rejects a malformed header.
            for match in NAL_UNIT_PATTERN.finditer(access_unit):
                reader = _BitReader(match[1])
                is_reference = reader.read_bits(3) != 0
                unit_type = reader.read_bits(5)
                if unit_type == SEQUENCE_PARAMETER_SET:
                    self._frame_number_bits = _read_frame_number_bits(reader)
                elif unit_type in (NON_IDR_SLICE, IDR_SLICE):
                    return self._add_slice(reader, is_reference) and unit_type != IDR_SLICE
        return False

    def _add_slice(self, reader: _BitReader, is_reference: bool) -> bool:
        if self._frame_number_bits is None:
            return False
        for _ in ("first_mb_in_slice", "slice_type", "pic_parameter_set_id"):
            reader.read_exp_golomb()
        number = reader.read_bits(self._frame_number_bits)
        previous_number = self._reference_number
        if is_reference:
            self._reference_number = number
        return previous_number is not None and (number - previous_number) % 2**self._frame_number_bits > 1


def _read_frame_number_bits(reader: _BitReader) -> int | None:
    """Return the width of `frame_num`, or None if scaling lists precede that field."""
    profile = reader.read_bits(8)
    reader.read_bits(16)  # The constraint flags and the level.
    reader.read_exp_golomb()  # seq_parameter_set_id
    if profile not in PROFILES_WITHOUT_CHROMA_FORMAT:
        if reader.read_exp_golomb() == CHROMA_FORMAT_444:
            reader.read_bits(1)  # separate_colour_plane_flag
        for _ in ("bit_depth_luma_minus8", "bit_depth_chroma_minus8"):
            reader.read_exp_golomb()
        reader.read_bits(1)  # qpprime_y_zero_transform_bypass_flag
        if reader.read_bits(1):
            return None
    return min(reader.read_exp_golomb(), 12) + 4

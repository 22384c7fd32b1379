"""Decoding H.264 and H.265 streams that arrive as one message for each frame."""

import re
from collections import OrderedDict
from typing import Any, Generic, TypeVar

import av
import numpy as np

from efvs_fusion.errors import InputError
from efvs_fusion.sensors.h264 import H264GapDetector
from efvs_fusion.sensors.image_limits import MAX_PIXEL_COUNT, validate_image_size
from efvs_fusion.sensors.thermal import unpack_yuyv_counts

TagT = TypeVar("TagT")

# Publishers name the codec or the encoder: `h264`, `libx264`, `hevc_nvenc` or `hevc;nv12;bgr8`.
CODEC_PATTERNS = {"h264": re.compile(r"264|avc"), "hevc": re.compile(r"265|hevc")}
SLICE_PATTERNS = {  # The start code and the first byte of a NAL unit that holds pixels.
    "h264": re.compile(rb"\x00\x00\x01[\x01\x21\x41\x61\x25\x45\x65]"),
    "hevc": re.compile(rb"\x00\x00\x01[\x00-\x3f]"),
}
MAX_PARAMETER_SET_BYTES = 8192
DECODER_OPTIONS = {"max_pixels": str(MAX_PIXEL_COUNT), "err_detect": "explode"}  # Do not conceal errors.
MAX_PENDING_TAG_COUNT = 64  # A decoder delays at most 16 frames.


def find_video_codec(message_format: str) -> str | None:
    """Return FFmpeg's name of the codec in a message's `format` or `encoding`, or None if it has none."""
    matches = (codec for codec, pattern in CODEC_PATTERNS.items() if pattern.search(message_format.lower()))
    return next(matches, None)


def convert_video_frame(video_frame: Any, camera_name: str = "") -> np.ndarray:
    """Return a PyAV frame as (H, W, 3) uint8 BGR, or as (H, W) uint16 if it is gray with more bits."""
    validate_image_size(video_frame.width, video_frame.height)
    if camera_name == "thermal" and video_frame.format.name == "yuyv422":
        counts = unpack_yuyv_counts(video_frame.to_ndarray())
        if counts is not None:
            return counts
    components = video_frame.format.components
    is_high_depth_gray = len(components) == 1 and components[0].bits > 8
    return video_frame.to_ndarray(format="gray16le" if is_high_depth_gray else "bgr24")


class VideoPacketDecoder(Generic[TagT]):
    """Returns each image with its own packet's tag, also if the codec reorders frames.

    At the start and after a lost packet, it returns nothing until a key frame: the images would be wrong.
    """

    def __init__(self, codec: str) -> None:
        self.codec = codec
        self._context: Any = av.CodecContext.create(codec, "r")
        self._context.options = {**DECODER_OPTIONS}
        self._gap_detector = H264GapDetector() if codec == "h264" else None
        self._tags_by_index: OrderedDict[int, TagT] = OrderedDict()
        self._packet_count = 0
        self._parameter_sets = b""
        self._has_key_frame = False

    def decode_packet(self, data: bytes, tag: TagT) -> list[tuple[TagT, np.ndarray]]:
        """Decode one Annex B access unit. Raise InputError for the first packet after a loss."""
        data = self._parameter_sets + data
        # Some encoders send the parameter sets in a message of their own, which FFmpeg rejects.
        if len(data) <= MAX_PARAMETER_SET_BYTES and not SLICE_PATTERNS[self.codec].search(data):
            self._parameter_sets = data
            return []
        self._parameter_sets = b""
        packet = av.Packet(data)
        packet.pts = self._packet_count
        self._tags_by_index[self._packet_count] = tag
        self._packet_count += 1
        if len(self._tags_by_index) > MAX_PENDING_TAG_COUNT:
            self._tags_by_index.popitem(last=False)
        follows_gap = bool(self._gap_detector and self._gap_detector.detect_gap(data))
        return self._decode_frames(packet, follows_gap)

    def flush(self) -> list[tuple[TagT, np.ndarray]]:
        """Return the images that the decoder has delayed, at the end of the stream."""
        return self._decode_frames(None, follows_gap=False)

    def _decode_frames(self, packet: Any, follows_gap: bool) -> list[tuple[TagT, np.ndarray]]:
        try:
            video_frames = self._context.decode(packet)
            is_damaged = follows_gap or any(video_frame.is_corrupt for video_frame in video_frames)
        except av.FFmpegError:
            is_damaged = True
        if is_damaged:
            if not self._has_key_frame:
                return []
            self._has_key_frame = False
            raise InputError(
                f"a packet of the {self.codec} stream is lost or corrupt; waiting for a key frame"
            )

        images = []
        for video_frame in video_frames:
            self._has_key_frame |= bool(video_frame.key_frame)
            if self._has_key_frame and video_frame.pts in self._tags_by_index:
                images.append((self._tags_by_index.pop(video_frame.pts), convert_video_frame(video_frame)))
        return images

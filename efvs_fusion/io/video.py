"""Reading and writing video files with PyAV."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

from efvs_fusion.errors import InputError
from efvs_fusion.geometry.homography import Size, get_image_size
from efvs_fusion.io.recording import DataLossLog, ReadErrorLog
from efvs_fusion.sensors.image_limits import MAX_PIXEL_COUNT, validate_image_size
from efvs_fusion.sensors.orientation_tags import apply_display_matrix
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame
from efvs_fusion.sensors.video_decoder import convert_video_frame
from efvs_fusion.utils.files import defer_signals, get_temporary_path, prefix_errors

DEFAULT_FRAME_RATE_HZ = 30
TICKS_PER_SECOND = 90_000
TIME_BASE_S = Fraction(1, TICKS_PER_SECOND)
MAX_FRAME_INTERVAL_NS = 60 * NANOSECONDS_PER_SECOND  # A longer interval is treated as a clock jump.
DURATION_TOLERANCE_S = 0.1  # For a container that declares only its duration: audio is padded.
ENCODER_OPTIONS = {
    "preset": "ultrafast",  # A quarter of the time of `veryfast`, for twice the bytes.
    "tune": "zerolatency",
    "crf": "21",
    "g": "30",
    "threads": "1",
    # Without these tags, browsers assume the BT.709 matrix for large videos.
    "x264-params": "colormatrix=smpte170m:colorprim=bt709:transfer=iec61966-2-1",
}
FRAGMENTED_MP4_OPTIONS = {"movflags": "frag_keyframe+empty_moov+default_base_moof", "flush_packets": "1"}


def probe_video(path: Path) -> tuple[int, float]:
    """Return the declared frame count, or else the packet count, and the frame rate in hertz."""
    with _open_video(path) as (container, stream):
        frame_count = int(stream.frames or sum(1 for packet in container.demux(stream) if packet.size))
        return frame_count, float(stream.average_rate or stream.guessed_rate or DEFAULT_FRAME_RATE_HZ)


def read_video(
    path: Path, data_loss: DataLossLog | None = None, camera_name: str = ""
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield (nanoseconds since the first frame, upright image), as (H, W, 3) uint8 BGR or (H, W) uint16."""
    data_loss = data_loss or DataLossLog()
    with _open_video(path) as (container, stream), ReadErrorLog(data_loss) as error_log:
        start_s = None
        display_matrix = None
        frame_count = 0
        encoded_frame_count = 0
        for packet in _demux_video(container, stream, path, data_loss):
            encoded_frame_count += bool(packet.size) and not packet.is_discard
            with error_log.suppress_errors(str(path)):
                for video_frame in _decode_packet(packet):
                    if video_frame.is_corrupt:  # The decoder has concealed an error.
                        data_loss.add_loss(path, f"{path} is corrupt at frame {frame_count}")
                    time_s = video_frame.time
                    if time_s is None:  # A raw H.264 stream has no timestamps.
                        time_s = frame_count / (stream.guessed_rate or DEFAULT_FRAME_RATE_HZ)
                    if start_s is None:
                        start_s = time_s
                        display_matrix = _read_display_matrix(video_frame)
                    frame_count += 1
                    image = apply_display_matrix(
                        convert_video_frame(video_frame, camera_name), display_matrix
                    )
                    yield round((time_s - start_s) * NANOSECONDS_PER_SECOND), image
        if not frame_count:
            raise InputError("no frame of this video can be read")
        # Only a container that declares its frame count is sure to have one packet for each frame.
        if stream.frames and frame_count < encoded_frame_count:
            data_loss.add_loss(
                path, f"{path}: only {frame_count} of {encoded_frame_count} frames could be decoded"
            )


def _demux_video(container: Any, stream: Any, path: Path, data_loss: DataLossLog) -> Iterator[Any]:
    """Yield the packets of `stream`, and report a file that contains less than its header declares."""
    packet_count = 0
    end_times_s: defaultdict[int, float] = defaultdict(float)  # By stream index.
    for packet in container.demux():  # The container's duration is that of its longest stream.
        if packet.pts is not None:
            end_s = float((packet.pts + (packet.duration or 0)) * packet.time_base)
            end_times_s[packet.stream.index] = max(end_times_s[packet.stream.index], end_s)
        if packet.stream is stream:
            packet_count += bool(packet.size)
            if packet.is_corrupt:
                data_loss.add_loss(path, f"{path} is truncated or corrupt at frame {packet_count - 1}")
            yield packet

    duration_s = (container.duration or 0) / av.time_base
    end_s = max(end_times_s.values(), default=0)
    # An edit list or a dropped frame also lowers the packet count, but the stream then has its full duration.
    has_full_duration = stream.duration and end_times_s[stream.index] >= float(
        stream.duration * stream.time_base
    )
    if packet_count < stream.frames and not has_full_duration:
        data_loss.add_loss(
            path, f"{path} declares {stream.frames} frames, but only {packet_count} could be read"
        )
    elif not stream.frames and 0 < end_s < duration_s - DURATION_TOLERANCE_S:
        data_loss.add_loss(path, f"{path} declares {duration_s:.2f} s, but ends after {end_s:.2f} s")


@contextmanager
def _open_video(path: Path) -> Iterator[tuple[Any, Any]]:
    """Yield the container and its first video stream, and convert FFmpeg's errors to InputError."""
    with prefix_errors(path):
        try:
            with av.open(str(path.absolute()), options={"max_pixels": str(MAX_PIXEL_COUNT)}) as container:
                streams = container.streams.video
                if not streams or not streams[0].codec_context:
                    raise InputError("has no video stream that can be decoded")
                stream = streams[0]
                validate_image_size(stream.codec_context.width, stream.codec_context.height)
                yield container, stream
        except av.FFmpegError as error:
            raise InputError(f"not a video, or a corrupt one: {error.strerror}") from None


def _decode_packet(packet: Any) -> Any:
    try:
        return packet.decode()
    except av.FFmpegError:
        raise InputError("a corrupt frame") from None


def _read_display_matrix(video_frame: Any) -> np.ndarray | None:
    side_data = video_frame.side_data.get("DISPLAYMATRIX")
    return None if side_data is None else np.frombuffer(bytes(side_data), np.int32).reshape(3, 3)[:2, :2]


class VideoWriter:
    """Writes H.264 that browsers can play, timed by the frames' stamps. The first frame sets the size.

    Until it is closed, the file is a fragmented MP4 with 30 frames in each fragment, so that it remains
    playable if the process is killed.
    """

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        self._path.unlink(missing_ok=True)  # If it is a link, opening it would truncate another file.
        self._container = av.open(str(self._path), "w", "mp4", FRAGMENTED_MP4_OPTIONS)
        self._stream = self._container.add_stream("libx264", DEFAULT_FRAME_RATE_HZ, ENCODER_OPTIONS)
        self._stream.time_base = TIME_BASE_S
        self._stream.codec_context.time_base = TIME_BASE_S
        self._previous_stamp_ns: int | None = None
        self._pts = 0
        self._is_closed = False

    def write_frame(self, frame: Frame) -> None:
        """Encode an (H, W, 3) uint8 BGR frame, letterboxed if its size differs from the first frame's."""
        codec = self._stream.codec_context
        if self._previous_stamp_ns is None:
            width, height = frame.size
            codec.width = width + width % 2  # 4:2:0 chroma subsampling needs even dimensions.
            codec.height = height + height % 2
        else:
            self._pts += _convert_to_ticks(frame.stamp_ns - self._previous_stamp_ns)

        image: Any = _letterbox_image(frame.image, (codec.width, codec.height))
        video_frame = av.VideoFrame.from_numpy_buffer(np.ascontiguousarray(image), format="bgr24")
        video_frame.pts = self._pts
        video_frame.time_base = TIME_BASE_S
        with defer_signals(self._path, self._close_container):
            self._previous_stamp_ns = frame.stamp_ns
            self._container.mux(self._stream.encode(video_frame))

    def close(self) -> None:
        """Flush the encoder and defragment the file. Idempotent."""
        if self._is_closed:
            return
        has_frames = self._previous_stamp_ns is not None
        with defer_signals(self._path, self._close_container):
            if has_frames:
                self._container.mux(self._stream.encode())
            self._close_container()
        if has_frames:
            _defragment_mp4(self._path)

    def _close_container(self) -> None:
        self._is_closed = True
        self._container.close()


def _convert_to_ticks(interval_ns: int) -> int:
    """Return a positive frame duration: that of the default frame rate if the stamps jump."""
    if not 0 < interval_ns < MAX_FRAME_INTERVAL_NS:
        return TICKS_PER_SECOND // DEFAULT_FRAME_RATE_HZ
    return max(round(interval_ns / NANOSECONDS_PER_SECOND / TIME_BASE_S), 1)


def _letterbox_image(image: np.ndarray, output_size: Size) -> np.ndarray:
    """Scale to fit, keeping the aspect ratio, and pad with black. Padding of one pixel repeats the edge."""
    image_size = get_image_size(image)
    if image_size == output_size:
        return image
    if np.subtract(output_size, image_size).min() not in (0, 1):
        scale = np.divide(output_size, image_size).min()
        scaled_size = np.multiply(image_size, scale).round().clip(1).astype(int)
        image = cv2.resize(image, scaled_size.tolist(), interpolation=cv2.INTER_AREA)

    padding_x, padding_y = np.subtract(output_size, get_image_size(image)).tolist()
    top = padding_y // 2
    left = padding_x // 2
    border_type = cv2.BORDER_CONSTANT if max(padding_x, padding_y) > 1 else cv2.BORDER_REPLICATE
    return cv2.copyMakeBorder(image, top, padding_y - top, left, padding_x - left, border_type)


def _defragment_mp4(path: Path) -> None:
    """Remux with a single index, which editors and some players need. On failure, keep the fragments."""
    temporary_path = get_temporary_path(path)
    try:
        with suppress(OSError, av.FFmpegError):
            temporary_path.unlink(missing_ok=True)
            with (
                av.open(str(path)) as source,
                av.open(str(temporary_path), "w", "mp4", {"movflags": "faststart"}) as destination,
            ):
                stream = destination.add_stream_from_template(source.streams.video[0])
                stream.time_base = TIME_BASE_S  # Older PyAV would choose a coarser one.
                for packet in source.demux(video=0):
                    if packet.size:
                        packet.stream = stream
                        destination.mux(packet)
            temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)

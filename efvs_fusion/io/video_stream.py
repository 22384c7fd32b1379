"""Low-latency H.264 for a ground station, as RTP over UDP or to an RTSP server."""

import math
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import av
import numpy as np

from efvs_fusion.errors import InputError
from efvs_fusion.geometry.homography import Size, get_image_size
from efvs_fusion.io.video import DEFAULT_FRAME_RATE_HZ, TICKS_PER_SECOND, TIME_BASE_S

DEFAULT_RTP_PORT = 5600  # QGroundControl's.
PACKET_SIZE_BYTES = 1200  # Below the MTU of a VPN or a radio.
RTSP_OPTIONS = {"rtsp_transport": "tcp", "timeout": "2000000"}  # The timeout is in microseconds.
MAX_SIDE_PX = 1920
KEY_FRAME_PERIOD_S = 1.0  # The longest wait for a receiver that joins late, or that loses a packet.
RATE_BUFFER_S = 0.25


class VideoStream:
    """Connects at the first frame, and again at the next frame after a failure."""

    def __init__(self, url: str, bitrate_kbps: int) -> None:
        self._url = urlsplit(url)
        self._bitrate_kbps = bitrate_kbps
        self._container: Any = None
        self._encoder: Any = None
        self._key_frame_time_s = -math.inf
        self._pts = -1

    @property
    def destination(self) -> str:
        """The URL without its credentials and path, which may be secret."""
        return f"{self._url.scheme}://{self._url.netloc.rpartition('@')[2]}"

    def send_frame(self, image: np.ndarray, time_s: float) -> None:
        """Send an (H, W, 3) BGR image. `time_s` must increase. Raise InputError if the network fails."""
        size = _select_size(get_image_size(image))
        try:
            if self._container is None:
                self._open_container(size)
            if self._encoder is None or (self._encoder.width, self._encoder.height) != size:
                self._encoder = av.CodecContext.create("libx264", "w")
                self._configure_encoder(self._encoder, size)
            for packet in self._encoder.encode(self._make_video_frame(image, time_s)):
                packet.stream = self._container.streams.video[0]
                self._container.mux(packet)
        except av.FFmpegError as error:
            self.close()
            raise InputError(f"cannot stream to {self.destination}: {error.strerror}") from None

    def close(self) -> None:
        container = self._container
        self._container = self._encoder = None
        if container is not None:
            with suppress(av.FFmpegError):  # The connection may be what has failed.
                container.close()

    def _open_container(self, size: Size) -> None:
        url = self._url
        if url.scheme == "rtsp":
            self._container = av.open(url.geturl(), "w", "rtsp", container_options=RTSP_OPTIONS)
        else:
            address = url.netloc if url.port else f"{url.netloc}:{DEFAULT_RTP_PORT}"
            self._container = av.open(f"rtp://{address}?pkt_size={PACKET_SIZE_BYTES}", "w", "rtp")
        # The stream's own encoder only describes it, so that the session survives a change of size.
        self._configure_encoder(self._container.add_stream("libx264").codec_context, size)

    def _configure_encoder(self, encoder: Any, size: Size) -> None:
        encoder.width, encoder.height = size
        encoder.pix_fmt = "yuv420p"
        encoder.time_base = TIME_BASE_S
        encoder.framerate = DEFAULT_FRAME_RATE_HZ
        encoder.thread_count = 1
        encoder.options = {
            "preset": "ultrafast",
            "tune": "zerolatency",
            "crf": "23",
            "maxrate": f"{self._bitrate_kbps}k",
            "bufsize": f"{round(RATE_BUFFER_S * self._bitrate_kbps)}k",
            "forced-idr": "1",
        }

    def _make_video_frame(self, image: Any, time_s: float) -> av.VideoFrame:
        frame = av.VideoFrame.from_numpy_buffer(np.ascontiguousarray(image), format="bgr24")
        frame = frame.reformat(self._encoder.width, self._encoder.height, "yuv420p")
        frame.pts = self._pts = max(round(time_s * TICKS_PER_SECOND), self._pts + 1)
        frame.time_base = TIME_BASE_S
        if time_s - self._key_frame_time_s >= KEY_FRAME_PERIOD_S:  # Each carries the SPS and the PPS.
            self._key_frame_time_s = time_s
            frame.pict_type = av.video.frame.PictureType.I
        return frame


def _select_size(image_size: Size) -> Size:
    """4:2:0 chroma subsampling needs even dimensions."""
    scale = min(MAX_SIDE_PX / max(image_size), 1)
    width, height = (2 * round(scale * side / 2) for side in image_size)
    return width, height

"""Reading one camera's image messages, of any supported type, as frames."""

from dataclasses import replace
from typing import Any

import numpy as np

from efvs_fusion.conversions.readers import convert_time_to_ns
from efvs_fusion.errors import InputError
from efvs_fusion.sensors.encodings import decode_image_message
from efvs_fusion.sensors.frame_converter import FrameConverter
from efvs_fusion.sensors.types import Frame
from efvs_fusion.sensors.video_decoder import VideoPacketDecoder, find_video_codec
from efvs_fusion.topics import is_rectified_topic

Header = tuple[int, str]  # The stamp in nanoseconds, and the frame ID.


def get_message_format(message: Any) -> str:
    """Return the pixel encoding or the compression format of any image message."""
    return str(message.encoding if hasattr(message, "encoding") else message.format).strip()


def read_header(message: Any) -> Header:
    if hasattr(message, "header"):
        return convert_time_to_ns(message.header.stamp), message.header.frame_id
    return convert_time_to_ns(message.timestamp), message.frame_id


class ImageDecoder:
    """Decodes one topic's Image, CompressedImage, FFMPEGPacket or CompressedVideo messages, in order."""

    def __init__(self, camera_name: str = "") -> None:
        self._camera_name = camera_name
        self._video_decoder: VideoPacketDecoder[Header] | None = None

    @property
    def is_video(self) -> bool:
        """Whether the images depend on earlier messages, so that none may be dropped."""
        return self._video_decoder is not None

    def decode_message(self, message: Any) -> list[tuple[Header, np.ndarray]]:
        """Return the gray or BGR images that this message completes. A video packet may complete none."""
        header = read_header(message)
        message_format = get_message_format(message)
        codec = find_video_codec(message_format)
        if codec is None:
            if hasattr(message, "pts") or hasattr(message, "timestamp"):
                raise InputError(f"video encoded as '{message_format}' is not supported; use H.264 or H.265")
            self._video_decoder = None
            return [(header, decode_image_message(message, self._camera_name))]
        if self._video_decoder is None or self._video_decoder.codec != codec:
            self._video_decoder = VideoPacketDecoder(codec)
        return self._video_decoder.decode_packet(bytes(message.data), header)

    def flush(self) -> list[tuple[Header, np.ndarray]]:
        """Return the images that a video decoder has delayed, at the end of the stream."""
        return self._video_decoder.flush() if self._video_decoder else []


class CameraReader:
    """Reads the image messages of the `visible` or the `thermal` camera on `topic`."""

    def __init__(self, camera_name: str, topic: str) -> None:
        self.decoder = ImageDecoder(camera_name)
        self.is_rectified = is_rectified_topic(topic)
        self._converter = FrameConverter(camera_name)

    def read_frames(self, message: Any) -> list[Frame]:
        return self._make_frames(self.decoder.decode_message(message))

    def flush(self) -> list[Frame]:
        return self._make_frames(self.decoder.flush())

    def _make_frames(self, images: list[tuple[Header, np.ndarray]]) -> list[Frame]:
        frames = (
            self._converter.make_frame(stamp_ns, image, frame_id) for (stamp_ns, frame_id), image in images
        )
        return [replace(frame, is_rectified=self.is_rectified) for frame in frames]

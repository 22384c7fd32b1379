"""The streamer node: sends the pilot's display to a ground station."""

import logging
import time

import numpy as np
from rclpy.context import Context

from efvs_fusion.config import StreamerConfig
from efvs_fusion.conversions.readers import read_frame
from efvs_fusion.errors import InputError
from efvs_fusion.faults import Fault, FaultCode, Level
from efvs_fusion.geometry.homography import Size
from efvs_fusion.io.video_stream import VideoStream
from efvs_fusion.ros.adaptive_subscription import ImageMessage
from efvs_fusion.ros.base_node import StageNode
from efvs_fusion.ros.overload import DISPLAY_INPUT_LIMIT, MAX_FRAME_DROP_FRACTION, DropLimit
from efvs_fusion.topics import DISPLAY_TOPIC
from efvs_fusion.visualization.hud import render_failure_screen

log = logging.getLogger(__name__)

DISPLAY_TIMEOUT_S = 0.7  # Longer than the period of the detection node's own failure screen.
RETRY_DELAY_S = 1.0


class StreamerNode(StageNode[StreamerConfig]):
    """Has its own process: a blocked network cannot stall the display, and it outlives the other nodes."""

    always_autostarts = True
    input_drop_limit = DISPLAY_INPUT_LIMIT
    job_drop_limit = DropLimit(MAX_FRAME_DROP_FRACTION, "the encoder or the link is slower than the camera")

    def __init__(self, context: Context | None = None) -> None:
        super().__init__("streamer", StreamerConfig, context, low_priority=False)

    def configure_stage(self) -> None:
        if not self.config.stream_url:
            raise InputError("stream_url is empty")
        self._stream = VideoStream(self.config.stream_url, self.config.stream_bitrate_kbps)
        self._stream_fault: Fault | None = None
        self._retry_time_s = 0.0
        self._last_image_time_s = time.monotonic()
        self._image_size: Size | None = None
        self.inputs.subscribe_images(DISPLAY_TOPIC, self._on_display_image)
        log.info("streaming to %s", self._stream.destination)

    def handle_timeouts(self) -> None:
        """Send the cross if the detection node has died, as the receiver would keep the last image."""
        if time.monotonic() - self._last_image_time_s > DISPLAY_TIMEOUT_S:
            self.submit_job(self._send_frame, render_failure_screen(self._image_size, time.time_ns()))

    def list_stage_faults(self) -> list[Fault]:
        return [self._stream_fault] if self._stream_fault else []

    def _on_display_image(self, message: ImageMessage) -> None:
        frame = read_frame(message, "visible")
        self._last_image_time_s = time.monotonic()
        self._image_size = frame.size
        self.submit_job(self._send_frame, frame.image)

    def _send_frame(self, image: np.ndarray) -> None:
        if time.monotonic() < self._retry_time_s:
            return
        try:
            self._stream.send_frame(image, time.monotonic())
        except InputError as error:
            self._stream_fault = Fault(Level.ERROR, FaultCode.STREAM_FAILED, str(error))
            self._retry_time_s = time.monotonic() + RETRY_DELAY_S
        else:
            self._stream_fault = None

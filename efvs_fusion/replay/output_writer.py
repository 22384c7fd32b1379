"""Rendering each frame's display, and passing the frame to the video, the bag and the statistics."""

import shutil
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from efvs_fusion.conversions.stage_outputs import (
    OutputMessages,
    list_detection_outputs,
    list_fusion_outputs,
    list_registration_outputs,
)
from efvs_fusion.errors import InputError
from efvs_fusion.io.rosbag.writer import BagWriter, message_builder
from efvs_fusion.io.video import VideoWriter
from efvs_fusion.pipeline.sequence import FrameResult
from efvs_fusion.replay.statistics import RunStatistics
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame
from efvs_fusion.visualization.hud import HudRenderer, render_failure_screen

VIDEO_NAME = "fused.mp4"
BAG_NAME = "bag"
MAX_PENDING_FRAME_COUNT = 8  # Beyond this, the pipeline blocks.
MIN_FREE_DISK_BYTES = 16 * 2**20  # Enough to close the video and the bag, and to write the report.


class OutputWriter:
    """Writes on its own thread, where KeyboardInterrupt cannot leave a frame half written.

    If `output_directory` is None, it only updates `statistics`.
    """

    def __init__(self, statistics: RunStatistics, output_directory: Path | None, has_detector: bool) -> None:
        self._statistics = statistics
        self._output_directory = output_directory
        self._has_detector = has_detector
        self._hud = HudRenderer()
        self._last_frame: Frame | None = None
        self._video: VideoWriter | None = None
        self._bag: BagWriter | None = None
        with ExitStack() as stack:
            if output_directory:
                self._video = stack.enter_context(closing(VideoWriter(output_directory / VIDEO_NAME)))
                self._bag = stack.enter_context(closing(BagWriter(output_directory / BAG_NAME)))
            self._open_files = stack.pop_all()
        self._executor = ThreadPoolExecutor(max_workers=1)
        self._pending_writes: deque[Future[None]] = deque()

    def add_frame(self, result: FrameResult) -> None:
        """Queue a frame. This may raise the exception of an earlier frame's write."""
        self._check_free_disk_space()
        previous_write = self._pending_writes[-1] if self._pending_writes else None
        self._pending_writes.append(self._executor.submit(self._write_frame, result, previous_write))
        if len(self._pending_writes) > MAX_PENDING_FRAME_COUNT:
            self._pending_writes.popleft().result()

    def close(self, trailing_gap_ns: int) -> None:
        """Write the queued frames and close the files.

        `trailing_gap_ns` is the time from the last fused frame to the last camera reading of the recording.
        """
        with self._open_files:
            self._executor.shutdown()
            for write in self._pending_writes:
                write.result()
            if self._last_frame:
                end_stamp_ns = self._last_frame.stamp_ns + max(trailing_gap_ns, 0)
                ends_in_dropout = self._advance_time(end_stamp_ns)
                if ends_in_dropout:
                    self._write_no_image_frame(end_stamp_ns)

    def _check_free_disk_space(self) -> None:
        if not self._output_directory:
            return
        usage = shutil.disk_usage(self._output_directory)
        if usage.total and usage.free < MIN_FREE_DISK_BYTES:  # Some network drives report a size of zero.
            raise InputError(f"{self._output_directory}: the disk is nearly full; the partial output is kept")

    def _write_frame(self, result: FrameResult, previous_write: Future[None] | None) -> None:
        if previous_write:
            previous_write.result()  # Propagates a failure, so that nothing is written after it.
        fused = result.fused
        stamp_ns = fused.frame.stamp_ns
        self._advance_time(stamp_ns)
        stamped_detections = None if result.detections is None else (stamp_ns, result.displayed_detections)
        hud_image = self._hud.render_frame(
            fused.frame,
            fused.status,
            fused.camera,
            result.pair.attitude,
            stamped_detections,
            self._has_detector,
        )
        if self._video and self._bag:
            self._video.write_frame(replace(fused.frame, image=hud_image))
            for topic, make_message in _list_bag_messages(result).items():
                self._bag.write_message(topic, stamp_ns, make_message())
        self._statistics.add_frame(result, hud_image, self._hud)
        self._last_frame = fused.frame

    def _advance_time(self, stamp_ns: int) -> bool:
        """Return whether a dropout precedes `stamp_ns`. If one does, show it in the video."""
        dropout_delay_s = self._statistics.timeline.advance_time(stamp_ns)
        if dropout_delay_s is None or self._last_frame is None:
            return False
        self._write_no_image_frame(
            self._last_frame.stamp_ns + round(dropout_delay_s * NANOSECONDS_PER_SECOND)
        )
        return True

    def _write_no_image_frame(self, stamp_ns: int) -> None:
        if self._video and self._last_frame:
            self._video.write_frame(Frame(stamp_ns, render_failure_screen(self._last_frame.size, stamp_ns)))


def _list_bag_messages(result: FrameResult) -> OutputMessages:
    """Return the messages that the nodes would publish for this frame, except the uncompressed images."""
    frame = result.fused.frame
    messages = list_fusion_outputs(message_builder, result.fused)
    del messages["fused/image"]
    messages.pop("fused/unrendered_image", None)
    messages.pop("fused/thermal_image", None)
    messages.pop("fused/temperature", None)
    if result.alignment:
        messages |= list_registration_outputs(
            message_builder, frame.stamp_ns, frame.frame_id, result.alignment
        )
        if result.alignment.stamp_ns != frame.stamp_ns:  # The field changes only with an update.
            del messages["registration/displacement"]
    if result.pair.attitude:
        attitude = replace(result.pair.attitude, frame_id=frame.frame_id)
        messages["calibration/attitude"] = partial(message_builder.make_imu, attitude)
    if result.detections is not None:
        messages |= list_detection_outputs(
            message_builder,
            frame.stamp_ns,
            frame.frame_id,
            result.detections,
            result.displayed_detections,
            result.objects,
        )
    return messages

"""Exact-time synchronization of the detector's two inputs: the fused image and `fused/thermal_image`."""

from collections import deque
from collections.abc import Callable

import numpy as np

from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame

QUEUE_LENGTH = 8
THERMAL_TIMEOUT_NS = 3 * NANOSECONDS_PER_SECOND // 10
MAX_UNMATCHED_FRAME_COUNT = 2  # At a low frame rate, even the previous thermal image is past the timeout.


class ThermalSynchronizer:
    """Passes on each frame with the thermal image of the same stamp.

    While thermal images arrive, a frame waits for its own, which follows it, and is dropped if that was
    lost. Otherwise it is passed on at once, with None.
    """

    def __init__(self, process_frame: Callable[[Frame, np.ndarray | None], None]) -> None:
        self._process_frame = process_frame
        self._thermal_frames: deque[Frame] = deque(maxlen=QUEUE_LENGTH)
        self._pending_frames: deque[Frame] = deque(maxlen=QUEUE_LENGTH)
        self._unmatched_frame_count = 0  # Since the last thermal image.

    def add_frame(self, frame: Frame) -> None:
        self._unmatched_frame_count += 1
        if self._unmatched_frame_count <= MAX_UNMATCHED_FRAME_COUNT or any(
            abs(frame.stamp_ns - thermal.stamp_ns) <= THERMAL_TIMEOUT_NS for thermal in self._thermal_frames
        ):
            self._pending_frames.append(frame)
            self._process_matched_frame()
        else:
            self._pending_frames.clear()
            self._process_frame(frame, None)

    def add_thermal(self, thermal: Frame) -> None:
        self._unmatched_frame_count = 0
        self._thermal_frames.append(thermal)
        self._process_matched_frame()

    def _process_matched_frame(self) -> None:
        images_by_stamp = {thermal.stamp_ns: thermal.image for thermal in self._thermal_frames}
        while any(frame.stamp_ns in images_by_stamp for frame in self._pending_frames):
            frame = self._pending_frames.popleft()
            if frame.stamp_ns in images_by_stamp:
                self._process_frame(frame, images_by_stamp[frame.stamp_ns])

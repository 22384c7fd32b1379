"""The pipeline for a caller that supplies one pair of arrays at a time."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from efvs_fusion.config import Config
from efvs_fusion.detection.boxes import Detection
from efvs_fusion.detection.tracking import BoxTracker
from efvs_fusion.errors import InputError
from efvs_fusion.fusion.status import FusionStatus, assess_pair
from efvs_fusion.geometry.alignment import Alignment
from efvs_fusion.geometry.crop import Crop
from efvs_fusion.pipeline.sequence import FrameResult, SequencePipeline
from efvs_fusion.sensors.encodings import normalize_array
from efvs_fusion.sensors.frame_converter import FrameConverter
from efvs_fusion.sensors.synchronizer import ExplicitSynchronizer
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Reading
from efvs_fusion.topics import CAMERA_NAMES
from efvs_fusion.visualization.hud import render_failure_screen

DEFAULT_FRAME_PERIOD_NS = NANOSECONDS_PER_SECOND // 30
STAMP_ORIGIN_NS = NANOSECONDS_PER_SECOND  # Added to the caller's stamps, because a stamp of 0 means unset.
MAX_STAMP_S = 1e10


@dataclass(frozen=True)
class PipelineResult:
    image: np.ndarray  # (H, W, 3) uint8 BGR, without overlays. A red cross if neither camera is usable.
    status: FusionStatus
    alignment: Alignment | None  # Between the caller's pixels. None until both cameras have given an image.
    detections: list[Detection]  # In the pixels of `image`, with track IDs.


class FrameStream:
    def __init__(self, config: Config) -> None:
        self._pipeline = SequencePipeline(config, synchronizer=ExplicitSynchronizer())
        self._converters = {camera: FrameConverter(camera) for camera in CAMERA_NAMES}
        self._box_tracker = BoxTracker()
        self._stamp_ns = STAMP_ORIGIN_NS - DEFAULT_FRAME_PERIOD_NS
        self._thermal_crop: Crop | None = None

    def process_frame(
        self, thermal: np.ndarray | None, visible: np.ndarray | None, stamp: float | None = None
    ) -> PipelineResult:
        """Process the next pair. A camera that has no image is None.

        `stamp` is the time of the exposure in seconds. By default, it advances by 1/30 s in each call.
        """
        stamp_ns = self._stamp_ns + DEFAULT_FRAME_PERIOD_NS if stamp is None else _convert_stamp(stamp)
        # The stages keep earlier images, and the caller may reuse its buffers.
        frames = {
            camera: self._converters[camera].make_frame(
                stamp_ns, normalize_array(camera, image).copy(), camera
            )
            for camera, image in (("thermal", thermal), ("visible", visible))
            if image is not None
        }
        if not frames:
            raise InputError("thermal and visible are both None")
        self._stamp_ns = stamp_ns
        if "thermal" in frames:
            self._thermal_crop = frames["thermal"].crop

        result = self._pipeline.process_pair([Reading(stamp_ns, *item) for item in frames.items()])
        alignment = result.alignment
        if alignment and self._thermal_crop and self._thermal_crop.size == alignment.sizes[0]:
            alignment = alignment.undo_thermal_crop(self._thermal_crop)
        if not isinstance(result, FrameResult):
            status = assess_pair(result.pair, result.alignment, self._pipeline.fuser.max_age_ns)
            size = alignment.sizes[1] if alignment else (frames.get("visible") or frames["thermal"]).size
            image = render_failure_screen(size, stamp_ns - STAMP_ORIGIN_NS, status.list_faults())
            return PipelineResult(image, status, alignment, [])

        # The detector runs at `detection_hz`, and optical flow moves its boxes in between.
        frame = result.fused.frame
        self._box_tracker.add_frame(frame)
        if result.detections is not None:
            self._box_tracker.add_detections(frame.stamp_ns, result.displayed_detections)
        detections = list(self._box_tracker.propagate_detections())
        return PipelineResult(frame.image.copy(), result.fused.status, alignment, detections)


def _convert_stamp(stamp: object) -> int:
    if not (isinstance(stamp, Real) and math.fabs(stamp) < MAX_STAMP_S):
        raise InputError(f"stamp: expected a time in seconds, not {stamp!r}")
    return STAMP_ORIGIN_NS + round(float(stamp) * NANOSECONDS_PER_SECOND)

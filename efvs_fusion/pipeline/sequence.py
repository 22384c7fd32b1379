"""The four stages over a recording, deterministically. The nodes run the same stages on topics."""

import logging
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace

from efvs_fusion.calibration.calibrator import Calibrator
from efvs_fusion.calibration.rig import Rig
from efvs_fusion.config import Config
from efvs_fusion.detection.boxes import Detection, attach_temperatures, transform_detections
from efvs_fusion.detection.detector import Detector
from efvs_fusion.faults import Fault, FaultCode
from efvs_fusion.fusion.fuser import FusedFrame, Fuser
from efvs_fusion.geolocation.camera_pose import find_camera_pose
from efvs_fusion.geolocation.object_map import ObjectMap, ObjectMapUpdate
from efvs_fusion.geometry.alignment import Alignment, select_alignment
from efvs_fusion.pipeline.lookahead import estimate_initial_time_offset
from efvs_fusion.registration.estimator import AlignmentEstimator
from efvs_fusion.sensors.frontend import SensorFrontend
from efvs_fusion.sensors.rate_limiter import RateLimiter
from efvs_fusion.sensors.synchronizer import FramePair, FrameSynchronizer, Synchronizer
from efvs_fusion.sensors.types import Frame, Reading
from efvs_fusion.topics import CAMERA_NAMES
from efvs_fusion.utils.prefetch import prefetch_items

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RegisteredPair:
    pair: FramePair
    arrival_ns: int  # Of the frame that completed the pair.
    prior: Alignment | None  # From calibration. None until both cameras have sent a frame.
    alignment: Alignment | None  # The one in force, likewise.
    stage_durations_s: dict[str, float]  # Of the stages that ran for this pair.


@dataclass(frozen=True)
class FrameResult(RegisteredPair):
    fused: FusedFrame
    detections: list[Detection] | None = None  # None for a frame that the detector skipped.
    objects: ObjectMapUpdate | None = None  # Likewise.

    @property
    def displayed_detections(self) -> list[Detection]:
        """The detections in the pixels of the rendered frame."""
        return transform_detections(self.detections or [], self.fused.rendered_from_unrendered)


class SequencePipeline:
    def __init__(
        self, config: Config, synchronizer: Synchronizer | None = None, rig: Rig | None = None
    ) -> None:
        """By default, frames are paired by their stamps, and the rig is read from the config's file."""
        self.config = config
        self.calibrator = Calibrator(config.calibration, rig)
        self.registration = AlignmentEstimator(config.registration)
        self.fuser = Fuser(config.fusion)
        self.detector = Detector(config.detection) if config.detection.model else None
        self.object_map = ObjectMap()
        self.logged_faults: list[Fault] = []
        synchronizer = synchronizer or FrameSynchronizer(self.fuser.max_age_ns)
        self._frontend = SensorFrontend(self.calibrator, synchronizer, self.registration.measures_time_offset)
        self._detection_limiter = RateLimiter(config.detection.detection_hz)
        self._prior: Alignment | None = None
        self._photo_alignment: Alignment | None = None

    def measure_time_offset(self, readings: Iterable[Reading]) -> None:
        """Measure the cameras' time offset on a recording's start, so that its first frames have it too."""
        is_known = "thermal_time_offset_s" in self.calibrator.rig.model_fields_set
        if self.registration.measures_time_offset and not is_known:
            calibrator = Calibrator(self.config.calibration)
            with closing(prefetch_items(reading for reading in readings)) as prefetched:
                estimate_initial_time_offset(prefetched, calibrator, self.registration, self.fuser.max_age_ns)
            self._frontend.measured_time_offset_ns = self.registration.time_offset_ns

    def process_readings(
        self, readings: Iterable[Reading], overlapped: bool = True
    ) -> Generator[FrameResult, None, None]:
        """Yield the result for each fused frame, in order.

        If `overlapped`, registration, fusion and detection each have a thread. The results are the same.
        """
        with ExitStack() as stack:
            pairs = self.register_pairs(readings)
            pairs = stack.enter_context(closing(prefetch_items(pairs) if overlapped else pairs))
            results = self._fuse_pairs(pairs)
            results = stack.enter_context(closing(prefetch_items(results) if overlapped else results))
            yield from map(self._detect_objects, results)

    def process_pair(self, readings: Iterable[Reading]) -> FrameResult | RegisteredPair:
        """Process the frames of one pair of an ExplicitSynchronizer. It is not fused if neither is usable."""
        ((arrival_ns, pair),) = self._synchronize_readings(readings)
        registered = self._register_pair(arrival_ns, pair)
        return next(map(self._detect_objects, self._fuse_pairs([registered])), registered)

    def _synchronize_readings(self, readings: Iterable[Reading]) -> Iterator[tuple[int, FramePair]]:
        """Yield each pair, with the arrival time of the frame that completed it."""
        arrival_ns = 0
        for reading in readings:
            if reading.sensor in CAMERA_NAMES:
                arrival_ns = reading.arrival_ns
            for pair in self._frontend.add_reading(reading):
                yield arrival_ns, pair
        for pair in self._frontend.flush():
            yield arrival_ns, pair

    def register_pairs(self, readings: Iterable[Reading]) -> Generator[RegisteredPair, None, None]:
        """Run only calibration and registration."""
        for arrival_ns, pair in self._synchronize_readings(readings):
            yield self._register_pair(arrival_ns, pair)
        self._log_faults_once(self.calibrator.list_faults())

    def _register_pair(self, arrival_ns: int, pair: FramePair) -> RegisteredPair:
        prior = self._prior
        durations_s: dict[str, float] = {}
        if pair.visible and self.calibrator.try_schedule_solve(pair.visible.stamp_ns):
            with _time_stage(durations_s, "calibration"):
                self.calibrator.solve_calibration()
        if pair.thermal and pair.visible:
            prior = self._prior = self.calibrator.compute_prior_alignment(
                pair.thermal.size, pair.visible.size
            )
            self._photo_alignment = None
            if pair.visible.is_photo:
                with _time_stage(durations_s, "registration"):
                    self._photo_alignment = self._register_photos(pair.thermal, pair.visible, prior)
            elif pair.has_new_images and self.registration.try_schedule_update(pair):
                with _time_stage(durations_s, "registration"):
                    self.registration.update_alignment(pair, prior)
        self._update_time_offset()

        # CameraInfo may arrive late, so an uncalibrated camera is reported only at the end.
        faults = self._frontend.list_faults() + self.calibrator.list_faults()
        self._log_faults_once(fault for fault in faults if fault.code is not FaultCode.UNCALIBRATED_CAMERA)
        registered = self._photo_alignment or self.registration.alignment
        alignment = select_alignment(prior.sizes, registered, prior) if prior else None
        return RegisteredPair(pair, arrival_ns, prior, alignment, durations_s)

    def _register_photos(self, thermal: Frame, visible: Frame, prior: Alignment) -> Alignment:
        alignment = self.registration.register_images([(thermal.image, visible.image)], prior)
        return replace(alignment, stamp_ns=visible.stamp_ns)

    def _update_time_offset(self) -> None:
        """This needs no complete pair, because a large offset prevents one."""
        frames = self._frontend.latest_frames
        if len(frames) == len(CAMERA_NAMES):
            prior = self.calibrator.compute_prior_alignment(frames["thermal"].size, frames["visible"].size)
            self.registration.update_time_offset(self._frontend.get_rig_motion(), prior)
        self._frontend.measured_time_offset_ns = self.registration.time_offset_ns

    def _fuse_pairs(self, pairs: Iterable[RegisteredPair]) -> Generator[FrameResult, None, None]:
        for registered in pairs:
            with _time_stage(registered.stage_durations_s, "fusion"):
                fused = self.fuser.fuse_pair(registered.pair, registered.alignment)
            self._log_faults_once(self.fuser.list_faults())
            if fused:
                yield FrameResult(**vars(registered), fused=fused)

    def _detect_objects(self, result: FrameResult) -> FrameResult:
        frame = result.fused.unrendered_frame
        if not (self.detector and self._detection_limiter.try_acquire(frame.stamp_ns)):
            return result
        with _time_stage(result.stage_durations_s, "detection"):
            render_thermal = result.fused.render_aligned_thermal
            detections = self.detector.detect_objects(frame, render_thermal() if render_thermal else None)
        detections = attach_temperatures(detections, result.fused.temperatures_c, frame.size)
        pose = find_camera_pose(
            frame,
            result.prior.cameras[1] if result.prior else None,
            result.pair.attitude,
            result.pair.navigation,
            self.config.detection.get_ground_altitude_m(),
        )
        objects = self.object_map.add_detections(frame, detections, pose)
        return replace(result, detections=detections, objects=objects)

    def _log_faults_once(self, faults: Iterable[Fault]) -> None:
        for fault in faults:
            if fault not in self.logged_faults:
                log.warning(fault.message)
                self.logged_faults.append(fault)


@contextmanager
def _time_stage(durations_s: dict[str, float], stage: str) -> Iterator[None]:
    start_s = time.perf_counter()
    yield
    durations_s[stage] = time.perf_counter() - start_s

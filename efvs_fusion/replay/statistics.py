"""The counts, plots and snapshots that a run accumulates for its summary and its report."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from efvs_fusion.detection.boxes import Detection
from efvs_fusion.evaluation.alignment_error import compute_alignment_error
from efvs_fusion.faults import Fault, Level
from efvs_fusion.pipeline.sequence import FrameResult
from efvs_fusion.replay.previews import FramePreview
from efvs_fusion.replay.reference import AlignmentErrorHistogram, AlignmentReference, GroundTruthReference
from efvs_fusion.replay.time_series import TimeSeries
from efvs_fusion.replay.timeline import FaultTimeline
from efvs_fusion.sensors.rate_limiter import RateLimiter
from efvs_fusion.visualization.hud import HudRenderer

MAX_SNAPSHOT_COUNT = 12
SCORING_RATE_HZ = 3.0
LEVEL_KEYS = {Level.ERROR: "faults", Level.WARN: "cautions", Level.OK: "notes"}  # In the report's data.


class RunStatistics:
    """Uses constant memory for a run of any duration. The string keys in this class are public."""

    def __init__(self, reference: AlignmentReference | None, expected_frame_count: int) -> None:
        self.timeline = FaultTimeline()
        self.frame_count = 0
        self._fused_frame_count = 0  # Frames that show both cameras.
        self._examined_frame_count = 0  # Frames that the detector ran on.
        self._frame_counts_by_fault: Counter[str] = Counter()
        self._frame_counts_by_label: Counter[str] = Counter()
        self._detection_counts_by_label: Counter[str] = Counter()
        self._max_temperatures_c: dict[str, float] = {}  # Of the whole view, and by label.
        self._alignment_errors = AlignmentErrorHistogram(reference)
        self._series_by_plot: defaultdict[str, defaultdict[str, TimeSeries]] = defaultdict(
            lambda: defaultdict(TimeSeries)
        )
        self._scoring_limiter = RateLimiter(SCORING_RATE_HZ)
        self._snapshots: list[dict[str, Any]] = []
        self._snapshot_stride = max(math.ceil(expected_frame_count / MAX_SNAPSHOT_COUNT), 1)

    def add_frame(self, result: FrameResult, hud_image: np.ndarray, hud: HudRenderer) -> None:
        """Record a frame that `hud` has just rendered. Advance `timeline` to its stamp first."""
        faults = hud.faults
        self.timeline.active_faults = faults
        self._frame_counts_by_fault.update(fault.code.value for fault in faults)
        status = result.fused.status
        if status.visible.is_usable and status.thermal.is_usable:
            self._fused_frame_count += 1
        durations_ms = {stage: 1000 * duration_s for stage, duration_s in result.stage_durations_s.items()}
        self._add_plot_samples("stages", durations_ms)
        if status.hottest_point:
            self._add_temperature("scene", status.hottest_point.temperature_c)
        if result.detections is not None:
            self._add_detections(result.detections)
        self._add_alignment(result)

        preview = FramePreview(result)
        if self._scoring_limiter.try_acquire(result.fused.frame.stamp_ns):
            self._add_plot_samples("quality", preview.compute_average_gradients())
        if self.frame_count % self._snapshot_stride == 0:
            self._add_snapshot(preview.encode_images(hud_image, hud.detections), faults)
        self.frame_count += 1

    def build_summary(self) -> dict[str, Any]:
        """Return the entries of summary.json that are accumulated over frames."""
        error_durations_s = {
            code.value: round(intervals.total_duration_s, 3)
            for (level, code), intervals in self.timeline.intervals_by_fault.items()
            if level is Level.ERROR
        }
        stage_series = self._series_by_plot["stages"]
        return {
            "frames_fused": self._fused_frame_count,
            "frames_examined": self._examined_frame_count,
            "duration_s": round(self.timeline.time_s, 3),
            "faults_s": error_durations_s,
            "frames_flagged": dict(self._frame_counts_by_fault),
            "detections": dict(self._detection_counts_by_label),
            "frames_with": dict(self._frame_counts_by_label),
            "max_temperature_c": self._max_temperatures_c,
            "alignment_error": self._alignment_errors.build_summary(),
            "stage_ms": {stage: round(series.mean, 2) for stage, series in stage_series.items()},
        }

    def build_report_data(self) -> dict[str, Any]:
        """Return the snapshots, the fault timeline and the plots, as report.js reads them."""
        timeline_rows = [
            {
                "level": LEVEL_KEYS[level],
                "name": code.value,
                "spans": interval_list.intervals,
                "seconds": interval_list.total_duration_s,
            }
            for (level, code), interval_list in self.timeline.intervals_by_fault.items()
        ]
        plots = {
            plot: [{"name": name, "points": series.list_points()} for name, series in series_by_name.items()]
            for plot, series_by_name in self._series_by_plot.items()
        }
        return {"moments": self._snapshots, "timeline": timeline_rows, "plots": plots}

    def _add_detections(self, detections: Sequence[Detection]) -> None:
        counts_by_label = Counter(detection.label for detection in detections)
        self._examined_frame_count += 1
        self._detection_counts_by_label.update(counts_by_label)
        self._frame_counts_by_label.update(counts_by_label.keys())
        for detection in detections:
            if detection.temperature_c is not None:
                self._add_temperature(detection.label, detection.temperature_c)
        # A label that only earlier frames had is plotted as zero.
        samples = {label: counts_by_label[label] for label in self._detection_counts_by_label}
        self._add_plot_samples("detections", {"all objects": len(detections), **samples})

    def _add_temperature(self, name: str, temperature_c: float) -> None:
        self._max_temperatures_c[name] = max(
            round(temperature_c, 2), self._max_temperatures_c.get(name, -math.inf)
        )

    def _add_alignment(self, result: FrameResult) -> None:
        alignment = result.alignment
        prior = result.prior
        if not (result.pair.thermal and alignment and prior and alignment.sizes == prior.sizes):
            return
        correction_px = compute_alignment_error(alignment, prior.visible_from_thermal)
        self._add_plot_samples("alignment", {"correction": correction_px})
        error_px = self._alignment_errors.add_alignment(result.fused.frame.stamp_ns, alignment, prior)
        # Against the rig, the error equals the correction.
        if error_px is not None and isinstance(self._alignment_errors.reference, GroundTruthReference):
            self._add_plot_samples("alignment", {"error": error_px})

    def _add_snapshot(self, image_urls: dict[str, str], faults: Sequence[Fault]) -> None:
        messages_by_level = {
            key: [fault.message for fault in faults if fault.level is level]
            for level, key in LEVEL_KEYS.items()
        }
        self._snapshots.append(
            {
                "time": self.timeline.time_s,
                "frame": self.frame_count,
                "flags": messages_by_level,
                "images": image_urls,
            }
        )
        if len(self._snapshots) > MAX_SNAPSHOT_COUNT:  # The recording has more frames than it declares.
            self._snapshots = self._snapshots[::2]
            self._snapshot_stride *= 2

    def _add_plot_samples(self, plot: str, values_by_series: Mapping[str, float]) -> None:
        for name, value in values_by_series.items():
            self._series_by_plot[plot][name].add_sample(self.timeline.time_s, value)

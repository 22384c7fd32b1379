"""Replaying a recording. A run that stops early still leaves valid files with its partial output."""

import json
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from tqdm import tqdm

from efvs_fusion.errors import InputError, format_error
from efvs_fusion.geolocation.geojson import make_feature_collection
from efvs_fusion.pipeline.sequence import SequencePipeline
from efvs_fusion.replay.expectations import Expectations, Summary
from efvs_fusion.replay.junit import write_junit
from efvs_fusion.replay.object_report import ObjectReport
from efvs_fusion.replay.output_writer import OutputWriter
from efvs_fusion.replay.reference import GROUND_TRUTH_TOPIC, select_reference
from efvs_fusion.replay.report import write_html_report
from efvs_fusion.replay.source import ReplaySource
from efvs_fusion.replay.statistics import RunStatistics
from efvs_fusion.sensors.types import Reading
from efvs_fusion.topics import CAMERA_NAMES, NODE_NAMES
from efvs_fusion.utils.files import write_atomically

REPORT_NAME = "report.html"
SUMMARY_NAME = "summary.json"
JUNIT_NAME = "junit.xml"
OBJECTS_NAME = "objects.geojson"


class ReplayRunner:
    """Runs one source through the pipeline, once. Raises InputError if an expectation cannot be checked."""

    def __init__(
        self, pipeline: SequencePipeline, source: ReplaySource, expectations: Expectations | None = None
    ) -> None:
        self._pipeline = pipeline
        self._source = source
        self._expectations = expectations or Expectations()
        reference = select_reference(source.ground_truth, pipeline.calibrator.rig)
        if self._expectations.max_alignment_error_px is not None and reference is None:
            raise InputError(
                f"--expect-alignment needs a reference: a bag with {GROUND_TRUTH_TOPIC}, "
                "or a --rig file that has rotation_visible_thermal"
            )
        if self._expectations.min_frame_counts_by_label and pipeline.detector is None:
            raise InputError("--expect-detection needs a detector, and none is loaded; see --model")
        self._statistics = RunStatistics(reference, source.recording.frame_count)
        self._object_report = ObjectReport()
        self._input_frame_count = 0  # Of the reference camera.
        self._last_camera_arrival_ns = 0
        self._wall_time_s = 0.0
        self._stop_reason = ""  # Empty unless an exception ended the run.

    def write_outputs(self, output_directory: Path) -> Summary:
        """Write the video, the bag, the report and the other result files, and return the summary."""
        try:
            self._replay_recording(output_directory)
        finally:
            summary = self._build_summary()
            _write_json(output_directory / SUMMARY_NAME, summary)
            objects = self._pipeline.object_map.list_objects()
            _write_json(output_directory / OBJECTS_NAME, make_feature_collection(objects))
            if check_results := self._expectations.check_summary(summary):
                write_junit(output_directory / JUNIT_NAME, f"efvs run {self._source.name}", check_results)
            write_html_report(output_directory / REPORT_NAME, self._build_report_data())
        return summary

    def write_report(self, output_directory: Path, remark: str) -> None:
        """Write only the report, with `remark` below its title."""
        try:
            self._replay_recording(None)
        finally:
            write_html_report(output_directory / REPORT_NAME, self._build_report_data(remark))

    def _replay_recording(self, output_directory: Path | None) -> None:
        start_time_s = time.perf_counter()
        try:
            writer = OutputWriter(self._statistics, output_directory, self._pipeline.detector is not None)
            trailing_gap_ns = 0
            try:
                last_result_arrival_ns = self._process_frames(writer)
                trailing_gap_ns = self._last_camera_arrival_ns - last_result_arrival_ns
            finally:
                writer.close(trailing_gap_ns)
        except BaseException as error:
            self._stop_reason = _format_stop_reason(error)
            raise
        finally:
            self._wall_time_s = time.perf_counter() - start_time_s

    def _process_frames(self, writer: OutputWriter) -> int:
        """Pass each of the pipeline's results to `writer`, and return the last one's `arrival_ns`."""
        arrival_ns = 0
        expected_count = self._source.recording.frame_count or None
        if not self._source.topics:  # Unlike a bag's topics, separate files share no clock.
            self._pipeline.measure_time_offset(self._source.recording.read_readings())
        results = self._pipeline.process_readings(self._read_readings())
        with closing(results), tqdm(results, total=expected_count, unit="frame", disable=None) as progress:
            for result in progress:
                self._object_report.add_frame(result)
                writer.add_frame(result)
                arrival_ns = result.arrival_ns
        return arrival_ns

    def _read_readings(self) -> Iterator[Reading]:
        for reading in self._source.recording.read_readings():
            if reading.sensor == self._source.recording.reference_camera:
                self._input_frame_count += 1
            if reading.sensor in CAMERA_NAMES:
                self._last_camera_arrival_ns = reading.arrival_ns
            yield reading

    def _build_summary(self) -> Summary:
        input_frame_count = self._input_frame_count
        data_loss = self._source.recording.data_loss.list_messages()
        if self._stop_reason or data_loss:  # Include the frames that were not read.
            input_frame_count = max(input_frame_count, self._source.recording.frame_count)
        output_frame_count = self._statistics.frame_count
        summary = {
            "frames_in": input_frame_count,
            "frames_out": output_frame_count,
            "fps": round(output_frame_count / self._wall_time_s, 1) if self._wall_time_s else 0.0,
            "method": self._pipeline.fuser.model.name,
            "stopped": self._stop_reason or None,
            "data_loss": data_loss,
            "objects": dict(Counter(tracked.label for tracked in self._pipeline.object_map.list_objects())),
            **self._statistics.build_summary(),
        }
        summary["expectations"] = [result.to_json() for result in self._expectations.check_summary(summary)]
        return summary

    def _build_report_data(self, *remarks: str) -> dict[str, Any]:
        calibrator = self._pipeline.calibrator
        try:
            rig = calibrator.build_full_rig()
        except InputError:  # A CameraInfo has intrinsics that a rig file cannot represent.
            rig = calibrator.rig
        fault_messages = [fault.message for fault in self._pipeline.logged_faults]
        recording = self._source.recording
        return {
            "name": self._source.name,
            "remarks": [*remarks, *recording.warnings, *recording.data_loss.list_messages(), *fault_messages],
            "settings": {
                "Input": {"recording": self._source.name, **self._source.topics},
                "Calibration": {"from motion": calibrator.status_message, **rig.dump_explicit_values()},
                "Config": self._pipeline.config.model_dump(include=set(NODE_NAMES)),
            },
            "summary": self._build_summary(),
            **self._object_report.build_report_data(self._pipeline.object_map.list_objects()),
            **self._statistics.build_report_data(),
        }


def _write_json(path: Path, value: object) -> None:
    write_atomically(path, f"{json.dumps(value, indent=2)}\n".encode())


def _format_stop_reason(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "interrupted"
    return format_error(error) if isinstance(error, InputError | OSError) else repr(error)

"""The pass criteria of a run, for regression tests in a user's CI."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from efvs_fusion.faults import FaultCode

Summary = dict[str, Any]  # The content of summary.json.


class CheckResult(NamedTuple):
    name: str  # Public: the name of the JUnit test case.
    passed: bool
    message: str

    def to_json(self) -> dict[str, Any]:
        """Return an element of `expectations` in summary.json."""
        return {"name": self.name, "passed": self.passed, "finding": self.message}


@dataclass(frozen=True)
class Expectations:
    min_fused_frame_count: int | None = None  # Frames that show both cameras.
    max_alignment_error_px: float | None = None  # Applies to the 95th percentile over frames.
    min_frame_counts_by_label: dict[str, int] = field(default_factory=dict)  # Frames with such a detection.
    no_faults: bool = False

    def check_summary(self, summary: Summary) -> list[CheckResult]:
        """Return a result for each expectation and one for the run's completion, or none if none is set."""
        results = []
        if self.min_fused_frame_count is not None:
            results.append(_check_fused_frames(summary, self.min_fused_frame_count))
        if self.max_alignment_error_px is not None:
            results.append(_check_alignment_error(summary, self.max_alignment_error_px))
        for label, min_frame_count in self.min_frame_counts_by_label.items():
            results.append(_check_detections(summary, label, min_frame_count))
        if self.no_faults:
            results.append(_check_no_faults(summary))
        if results:  # A partial run must not pass.
            results.append(_check_completion(summary))
        return results


def _check_fused_frames(summary: Summary, min_frame_count: int) -> CheckResult:
    frame_count = summary["frames_fused"]
    message = f"{frame_count} frames fused from both cameras; expected at least {min_frame_count}"
    return CheckResult("frames fused", frame_count >= min_frame_count, message)


def _check_alignment_error(summary: Summary, max_error_px: float) -> CheckResult:
    error = summary["alignment_error"]
    if error is None:
        message = "not measured: no frame had ground truth, or a confirmed alignment and calibrated cameras"
        return CheckResult("alignment error", False, message)
    message = (
        f"95 % of {error['frames']} frames are within {error['p95_px']:g} px of the {error['against']}; "
        f"expected at most {max_error_px:g} px"
    )
    return CheckResult("alignment error", error["p95_px"] <= max_error_px, message)


def _check_detections(summary: Summary, label: str, min_frame_count: int) -> CheckResult:
    frame_count = summary["frames_with"].get(label, 0)
    message = (
        f"{label} found in {frame_count} of the {summary['frames_examined']} frames "
        f"that the detector examined; expected at least {min_frame_count}"
    )
    if not frame_count:
        message += f" (labels found: {', '.join(summary['frames_with']) or 'none'})"
    return CheckResult(f"detects {label}", frame_count >= min_frame_count, message)


def _check_no_faults(summary: Summary) -> CheckResult:
    faults = [f"{code} for {duration_s:g} s" for code, duration_s in summary["faults_s"].items()]
    if not summary["frames_out"]:
        faults.append(f"{FaultCode.NO_IMAGE.value} for the whole recording")
    return CheckResult("no faults", not faults, ", ".join(faults) or "no camera was lost or frozen")


def _check_completion(summary: Summary) -> CheckResult:
    problems = "; ".join(filter(None, [summary["stopped"], *summary["data_loss"]]))
    return CheckResult("runs to the end", not problems, problems or "the whole recording was read")

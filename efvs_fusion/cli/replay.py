"""Commands that read a recording offline: `run` and `info`."""

import sys
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import Any

from efvs_fusion.cli.arguments import (
    add_json_argument,
    add_output_arguments,
    add_parameter_arguments,
    add_recording_arguments,
    get_topics,
    load_config,
    make_number_parser,
)
from efvs_fusion.cli.command import Command
from efvs_fusion.cli.output import print_result
from efvs_fusion.cli.overwrite import list_previous_bag_files, remove_previous_bag, validate_outputs
from efvs_fusion.config import STAGE_PARAMETER_NAMES
from efvs_fusion.errors import InputError
from efvs_fusion.topics import CAMERA_NAMES
from efvs_fusion.utils.process import raise_on_interrupt, set_thread_count

FAILED_EXPECTATION_EXIT_CODE = 1
MIN_FRAME_RATE_HZ = 0.1


def add_replay_arguments(parser: ArgumentParser) -> None:
    add_parameter_arguments(parser, *STAGE_PARAMETER_NAMES)
    add_recording_arguments(parser)
    parser.add_argument(
        "--aligned",
        dest="registration",
        action="store_const",
        const="aligned",
        default=SUPPRESS,
        help="the input is already registered: the same as --registration aligned",
    )
    parser.add_argument(
        "--frame-rate",
        type=make_number_parser(MIN_FRAME_RATE_HZ),
        metavar="HZ",
        help="rate of images whose file names are not stamps (default: 30, and 0.5 for DJI's photos)",
    )
    parser.add_argument(
        "--thermal-frame-rate",
        type=make_number_parser(MIN_FRAME_RATE_HZ),
        metavar="HZ",
        help="rate of thermal images that are numbered separately (default: --frame-rate)",
    )
    add_output_arguments(parser, "directory for the video, the bag, the objects, the report and the summary")
    add_json_argument(parser)

    group = parser.add_argument_group(
        "expectations",
        f"Any of these writes junit.xml. The exit code is {FAILED_EXPECTATION_EXIT_CODE} if one fails.",
    )
    group.add_argument(
        "--expect-frames",
        type=make_number_parser(0),
        metavar="N",
        help="at least N frames are fused from both cameras",
    )
    group.add_argument(
        "--expect-alignment",
        type=make_number_parser(0.0),
        metavar="PX",
        help="95 %% of frames are aligned within PX of the bag's ground truth, or else of the rig file",
    )
    group.add_argument(
        "--expect-detection",
        type=_parse_expected_detection,
        action="append",
        default=[],
        metavar="LABEL[=N]",
        help="LABEL is detected in at least N (default: 1) of the frames examined; may be repeated",
    )
    group.add_argument("--expect-no-faults", action="store_true", help="no camera is ever lost or frozen")


def _parse_expected_detection(text: str) -> tuple[str, int]:
    """Return the label and the minimum frame count of `LABEL[=N]`."""
    label, separator, count_text = text.partition("=")
    if not separator:
        return label, 1
    try:
        return label, int(make_number_parser(1)(count_text))
    except ValueError:
        raise ArgumentTypeError(f"expected LABEL or LABEL=N with an integer N (got {text!r})") from None


def run_replay_command(args: Namespace) -> None:
    config = load_config(args)

    from efvs_fusion.io.factory import list_recording_paths
    from efvs_fusion.pipeline.sequence import SequencePipeline
    from efvs_fusion.replay.expectations import Expectations
    from efvs_fusion.replay.output_writer import BAG_NAME, VIDEO_NAME
    from efvs_fusion.replay.runner import JUNIT_NAME, OBJECTS_NAME, REPORT_NAME, SUMMARY_NAME, ReplayRunner
    from efvs_fusion.replay.source import ReplaySource
    from efvs_fusion.sensors.synchronizer import ThermalOnlySynchronizer

    set_thread_count(config.fusion.threads)
    source = ReplaySource.open(args.input, get_topics(args), _get_frame_rates_hz(args))
    expectations = Expectations(
        min_fused_frame_count=args.expect_frames,
        max_alignment_error_px=args.expect_alignment,
        min_frame_counts_by_label=dict(args.expect_detection),
        no_faults=args.expect_no_faults,
    )
    file_names = VIDEO_NAME, REPORT_NAME, SUMMARY_NAME, OBJECTS_NAME, JUNIT_NAME
    file_paths = [args.output / name for name in file_names]
    bag_path = args.output / BAG_NAME
    validate_outputs(args, file_paths + list_previous_bag_files(bag_path), list_recording_paths(args.input))
    has_visible_camera = "visible" in source.recording.sensors
    pipeline = SequencePipeline(config, None if has_visible_camera else ThermalOnlySynchronizer())
    runner = ReplayRunner(pipeline, source, expectations)
    args.output.mkdir(parents=True, exist_ok=True)
    remove_previous_bag(bag_path)
    for path in file_paths:  # A file of a previous run could be mistaken for a result of this one.
        path.unlink(missing_ok=True)

    raise_on_interrupt()
    try:
        summary = runner.write_outputs(args.output)
    except KeyboardInterrupt:
        print(f"efvs: interrupted; the partial output is in {args.output}", file=sys.stderr)
        raise
    text = (
        f"{summary['frames_out']} frames out of {summary['frames_in']}, at {summary['fps']} frames/s; "
        f"see {args.output / VIDEO_NAME} and {args.output / REPORT_NAME}"
    )
    print_result(args, summary, text)
    _exit_on_failed_checks(summary["expectations"])
    has_both_cameras = source.recording.sensors >= set(CAMERA_NAMES)
    expects_fusion = has_both_cameras and config.fusion.view not in CAMERA_NAMES
    _validate_fused_frames(summary, expects_fusion, args.output / REPORT_NAME)


def _validate_fused_frames(summary: dict[str, Any], expects_fusion: bool, report_path: Path) -> None:
    """Raise InputError if the run fused nothing. If one camera is to be shown alone, any frame suffices."""
    if not summary["frames_fused" if expects_fusion else "frames_out"]:
        causes = ", ".join([*summary["frames_flagged"], *summary["data_loss"]]) or "no usable frame"
        raise InputError(f"no frame was fused: {causes}; see {report_path}")


def _get_frame_rates_hz(args: Namespace) -> dict[str, float]:
    """Return the rate of each camera whose flag is set."""
    rates_hz = {"visible": args.frame_rate, "thermal": args.thermal_frame_rate}
    return {camera_name: rate_hz for camera_name, rate_hz in rates_hz.items() if rate_hz}


def _exit_on_failed_checks(checks: list[dict[str, Any]]) -> None:
    failed_checks = [check for check in checks if not check["passed"]]
    for check in failed_checks:
        print(f"efvs: failed: {check['name']}: {check['finding']}", file=sys.stderr)
    if failed_checks:
        raise SystemExit(FAILED_EXPECTATION_EXIT_CODE)


def add_info_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("input", type=Path, metavar="INPUT", help="a recording, as for `efvs run`")
    add_json_argument(parser)


def run_info_command(args: Namespace) -> None:
    from efvs_fusion.io.recording_info import describe_recording

    description = describe_recording(args.input)
    lines = [_format_topic(topic) for topic in description["topics"]]
    lines.append(description.get("problem", ""))
    print_result(args, description, "\n".join(lines).strip())


def _format_topic(topic: dict[str, Any]) -> str:
    return "  ".join(value if key == "name" else f"{key}: {value}" for key, value in topic.items())


COMMANDS = [
    Command(
        "run",
        "Process a recording with all four stages, offline and deterministically.",
        add_replay_arguments,
        run_replay_command,
    ),
    Command(
        "info",
        "List a recording's topics, and which of them `run` would select.",
        add_info_arguments,
        run_info_command,
    ),
]

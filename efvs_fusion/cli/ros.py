"""Commands that use ROS: `demo`, `up` and `play`.

Modules that import rclpy are imported inside `open_ros_context`, which reports its absence as an InputError.
"""

import logging
import time
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

from efvs_fusion.cli.arguments import (
    add_output_arguments,
    add_parameter_arguments,
    add_recording_arguments,
    add_topic_arguments,
    get_parameter_overrides,
    get_topics,
    load_config,
    make_number_parser,
    open_input_recording,
)
from efvs_fusion.cli.command import Command
from efvs_fusion.cli.overwrite import prepare_output_directory
from efvs_fusion.config import PARAMETER_FIELDS, Config
from efvs_fusion.launch_support import read_parameter_file
from efvs_fusion.topics import DEFAULT_NAMESPACE
from efvs_fusion.utils.files import find_sample_bag
from efvs_fusion.utils.process import isolate_ros_domain, raise_on_interrupt, set_thread_count

log = logging.getLogger(__name__)

DEMO_DIRECTORY_NAME = "efvs_demo"
SUPERVISION_PERIOD_S = 0.2


def add_demo_arguments(parser: ArgumentParser) -> None:
    add_parameter_arguments(parser, *PARAMETER_FIELDS)
    add_output_arguments(
        parser,
        f"directory for the video and the report (default: a new one, named {DEMO_DIRECTORY_NAME})",
        required=False,
    )
    _add_viewer_argument(parser, "serve the live display to a browser, and loop until Ctrl-C")


def run_demo_command(args: Namespace) -> None:
    from efvs_fusion.io.factory import list_recording_paths, open_recording
    from efvs_fusion.ros.context import open_ros_context
    from efvs_fusion.ros.process_supervisor import launch_nodes

    if not load_config(args).calibration.rig:  # Calibration from motion would take most of the recording.
        args.rig = str(find_sample_bag() / "rig.yaml")
    args.output = args.output or _find_unused_demo_directory()
    video_path = args.output / "fused.mp4"
    report_path = args.output / "report.html"
    input_paths = list_recording_paths(find_sample_bag())
    prepare_output_directory(args, video_path.name, report_path.name, input_paths=input_paths)
    report_path.unlink(missing_ok=True)
    isolate_ros_domain()

    # The log level hides the input timeouts that the nodes would warn of before and after playback.
    nodes = launch_nodes(
        args.params_file, get_parameter_overrides(args), {}, log_level="error", viewer=args.viewer
    )
    with open_ros_context() as context, nodes as supervisor:
        from efvs_fusion.ros.demo import record_demo

        recording = open_recording(find_sample_bag(), {})
        displayed_frame_count = record_demo(context, supervisor, recording, video_path, loop=args.viewer)
    live_summary = f"{displayed_frame_count} of {recording.frame_count} frames reached the display"
    _write_demo_report(args, live_summary)
    print(f"{live_summary}\nvideo:  {video_path}\nreport: {report_path}")


def _find_unused_demo_directory() -> Path:
    path = Path(DEMO_DIRECTORY_NAME)
    suffixes = count(2)
    while path.exists():
        path = Path(f"{DEMO_DIRECTORY_NAME}_{next(suffixes)}")
    return path


def _write_demo_report(args: Namespace, live_summary: str) -> None:
    """Replay offline: the nodes publish too little for a report, and more subscriptions would slow them."""
    raise_on_interrupt()
    log.info("writing the report")

    from efvs_fusion.pipeline.sequence import SequencePipeline
    from efvs_fusion.replay.runner import ReplayRunner
    from efvs_fusion.replay.source import ReplaySource

    config = load_config(args)
    set_thread_count(config.fusion.threads)
    remark = (
        "A simulated approach. The video beside this report was recorded from the live nodes, "
        f"where {live_summary}. "
        "This report is of a second, offline pass over the same recording with the same parameters."
    )
    source = replace(ReplaySource.open(find_sample_bag(), {}), name="demo")
    ReplayRunner(SequencePipeline(config), source).write_report(args.output, remark)


def add_up_arguments(parser: ArgumentParser) -> None:
    add_parameter_arguments(parser, *PARAMETER_FIELDS)
    add_topic_arguments(parser, "the topic that `efvs play` publishes")
    _add_namespace_argument(parser)
    parser.add_argument("--composed", action="store_true", help="run the four nodes in one process")
    _add_viewer_argument(parser, "serve the live display to a browser")


def run_up_command(args: Namespace) -> None:
    from efvs_fusion.ros.process_supervisor import launch_nodes

    overrides = get_parameter_overrides(args)
    # Reject invalid parameters once, before any node starts.
    Config.from_sections(read_parameter_file(args.params_file, args.namespace), overrides)
    raise_on_interrupt()
    nodes = launch_nodes(
        args.params_file, overrides, get_topics(args), args.namespace, args.composed, viewer=args.viewer
    )
    with suppress(KeyboardInterrupt), nodes as supervisor:
        while True:
            time.sleep(SUPERVISION_PERIOD_S)
            supervisor.restart_exited_nodes()


def add_play_arguments(parser: ArgumentParser) -> None:
    add_recording_arguments(parser)
    _add_namespace_argument(parser)
    parser.add_argument("--loop", action="store_true", help="restart at the end of the recording")
    parser.add_argument(
        "--rate", type=make_number_parser(0.001), default=1.0, help="playback speed factor (default: 1)"
    )
    parser.add_argument(
        "--wait",
        type=make_number_parser(0.0),
        default=20.0,
        metavar="S",
        help="timeout for the nodes to subscribe, in seconds (default: 20)",
    )


def run_play_command(args: Namespace) -> None:
    from efvs_fusion.ros.context import open_ros_context

    recording = open_input_recording(args)
    with open_ros_context("--ros-args", "-r", f"__ns:=/{args.namespace.strip('/')}") as context:
        from efvs_fusion.ros.player_node import Player

        raise_on_interrupt()
        player = Player(context.create_node("player"), recording)
        player.wait_for_subscribers(args.wait)
        frame_count = player.play_recording(args.rate)
        while args.loop and frame_count:
            frame_count = player.play_recording(args.rate)
        player.wait_for_delivery()
    print(f"played {frame_count} frames")


def _add_viewer_argument(parser: ArgumentParser, help_text: str) -> None:
    parser.add_argument("--viewer", action="store_true", help=help_text)


def _add_namespace_argument(parser: ArgumentParser) -> None:
    parser.add_argument("--namespace", default=DEFAULT_NAMESPACE, help=f"default: {DEFAULT_NAMESPACE}")


COMMANDS = [
    Command(
        "demo",
        "Play the sample flight once through the live nodes, and record the display and a report.",
        add_demo_arguments,
        run_demo_command,
    ),
    Command(
        "up",
        "Run the four nodes, as the launch file does, until Ctrl-C.",
        add_up_arguments,
        run_up_command,
    ),
    Command("play", "Publish a recording on the nodes' input topics.", add_play_arguments, run_play_command),
]

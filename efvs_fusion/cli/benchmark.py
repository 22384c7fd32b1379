"""The command that measures speed: `bench`."""

import logging
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from efvs_fusion.cli.arguments import (
    DEFAULT_IMAGE_SIZE,
    add_json_argument,
    add_parameter_arguments,
    format_parameter_flag,
    get_parameter_overrides,
    load_config,
    make_number_parser,
    parse_image_size,
    parse_name_list,
)
from efvs_fusion.cli.command import Command
from efvs_fusion.cli.output import print_json, print_table
from efvs_fusion.config import NETWORK_NAMES, STAGE_PARAMETER_NAMES
from efvs_fusion.utils.files import find_sample_bag
from efvs_fusion.utils.process import isolate_ros_domain, set_thread_count

if TYPE_CHECKING:
    from efvs_fusion.benchmark.clip import Clip

log = logging.getLogger(__name__)

OFFLINE_IMAGE_SIZES = [(320, 256), DEFAULT_IMAGE_SIZE, (1920, 1080), (1001, 563)]
FIXED_INPUT_SIZE_NETWORKS = ("matcher", "window")

Measurements = Iterator[tuple[str, dict[str, float]]]  # The name and the metrics of each table row.


def add_bench_arguments(parser: ArgumentParser) -> None:
    add_parameter_arguments(parser, *STAGE_PARAMETER_NAMES)
    parser.add_argument(
        "input",
        type=Path,
        metavar="INPUT",
        nargs="?",
        help="a recording, as for `efvs run`; default: the sample",
    )
    parser.add_argument("--parts", metavar="A,B", help=f"any of {', '.join(BENCHMARK_PARTS)}; default: all")
    parser.add_argument("--networks", metavar="A,B", help=f"any of {', '.join(NETWORK_NAMES)}; default: all")
    parser.add_argument(
        "--size",
        type=parse_image_size,
        action="append",
        metavar="WxH",
        help="visible image size; may be repeated; default: four sizes, and 720x576 for the live nodes",
    )
    parser.add_argument(
        "--seconds",
        type=make_number_parser(1.0),
        default=20.0,
        help="duration of each live measurement (default: 20)",
    )
    add_json_argument(parser)


def run_bench_command(args: Namespace) -> None:
    parts = parse_name_list(args.parts, list(BENCHMARK_PARTS), "part")
    config = load_config(args)
    args.networks = parse_name_list(args.networks, NETWORK_NAMES, "network")
    args.input = args.input or find_sample_bag()

    from efvs_fusion.inference.device import describe_device, select_device

    set_thread_count(config.fusion.threads)
    log.info("device: %s", describe_device(select_device(config.fusion.device)))
    for part in parts:
        measurements = BENCHMARK_PARTS[part](args)
        if args.json:
            for name, metrics in measurements:
                print_json({"part": part, "name": name, "metrics": metrics})
        else:
            _print_measurements(part, dict(measurements))


def _print_measurements(part: str, metrics_by_row: dict[str, dict[str, float]]) -> None:
    columns = list(next(iter(metrics_by_row.values())))
    rows = {name: [metrics.get(column) for column in columns] for name, metrics in metrics_by_row.items()}
    print_table(part, columns, rows, decimal_count=1)
    print(flush=True)


def _load_clips(path: Path, sizes: list[tuple[int, int]]) -> Iterator[tuple[str, "Clip"]]:
    """Yield a label such as `720x576`, and a clip of the recording at that size."""
    from efvs_fusion.benchmark.clip import Clip
    from efvs_fusion.io.factory import open_recording

    recording = open_recording(path, {})
    for width, height in sizes:
        yield f"{width}x{height}", Clip.from_recording(recording, (width, height))


def _measure_networks(args: Namespace) -> Measurements:
    from efvs_fusion.benchmark.offline import time_network

    config = load_config(args)
    for index, (size_label, clip) in enumerate(_load_clips(args.input, args.size or OFFLINE_IMAGE_SIZES)):
        for name in args.networks:
            if name not in FIXED_INPUT_SIZE_NETWORKS:
                yield f"{name} {size_label}", time_network(name, clip, config)
            elif index == 0:
                yield name, time_network(name, clip, config)


def _measure_stages(args: Namespace) -> Measurements:
    from efvs_fusion.benchmark.offline import time_stages

    config = load_config(args)
    for size_label, clip in _load_clips(args.input, args.size or OFFLINE_IMAGE_SIZES):
        yield size_label, time_stages(clip, config)


def _measure_commands(args: Namespace) -> Measurements:
    from efvs_fusion.benchmark.offline import time_commands
    from efvs_fusion.io.factory import open_recording

    open_recording(args.input, {})  # Report an invalid recording here, and not from a subprocess.
    yield args.input.name, time_commands(args.input, _format_parameter_flags(args))


def _format_parameter_flags(args: Namespace) -> list[str]:
    """Return the flags that give a subprocess the same config."""
    flags = []
    for name, value in get_parameter_overrides(args).items():
        if isinstance(value, bool):
            flags.append(format_parameter_flag(name if value else f"no_{name}"))
        else:
            flags.append(f"{format_parameter_flag(name)}={value}")
    if args.params_file:
        flags.append(f"--params-file={args.params_file}")
    return flags


def _measure_live_nodes(args: Namespace, composed: bool) -> Measurements:
    from efvs_fusion.ros.context import open_ros_context
    from efvs_fusion.ros.process_supervisor import launch_nodes

    for size_label, clip in _load_clips(args.input, args.size or [DEFAULT_IMAGE_SIZE]):
        isolate_ros_domain()
        with open_ros_context() as context:
            # Imported after open_ros_context, which reports a missing rclpy as an InputError.
            from efvs_fusion.ros.latency_benchmark import measure_live_latency

            nodes = launch_nodes(args.params_file, get_parameter_overrides(args), {}, composed=composed)
            metrics = measure_live_latency(context, nodes, clip, args.seconds)
        yield size_label, metrics


BENCHMARK_PARTS: dict[str, Callable[[Namespace], Measurements]] = {
    "networks": _measure_networks,
    "stages": _measure_stages,
    "commands": _measure_commands,
    "live": partial(_measure_live_nodes, composed=False),
    "composed": partial(_measure_live_nodes, composed=True),
}

COMMANDS = [
    Command(
        "bench",
        "Time the networks, the stages, the commands and the live nodes on this machine.",
        add_bench_arguments,
        run_bench_command,
    ),
]

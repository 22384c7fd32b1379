"""The command that measures ground positions: `score-geolocation`."""

from argparse import ArgumentParser, Namespace

from efvs_fusion.cli.arguments import (
    add_json_argument,
    add_parameter_arguments,
    load_config,
    make_number_parser,
)
from efvs_fusion.cli.command import Command
from efvs_fusion.cli.output import print_json, print_table

FIRST_SEED = 1000


def add_score_geolocation_arguments(parser: ArgumentParser) -> None:
    add_parameter_arguments(parser, "device", "model", "min_score")
    parser.add_argument("--flights", type=make_number_parser(1), default=20, metavar="N", help="default: 20")
    parser.add_argument(
        "--gnss-std-m",
        type=float,
        default=0.3,
        metavar="M",
        help="standard deviation of the GNSS error on each horizontal axis (default: 0.3)",
    )
    add_json_argument(parser)


def run_score_geolocation_command(args: Namespace) -> None:
    from efvs_fusion.evaluation.geolocation import evaluate_geolocation

    seeds = range(FIRST_SEED, FIRST_SEED + args.flights)
    metrics = evaluate_geolocation(load_config(args), seeds, args.gnss_std_m)
    if args.json:
        print_json(metrics)
    else:
        print_table("", ["value"], {name: [value] for name, value in metrics.items()}, decimal_count=2)


COMMANDS = [
    Command(
        "score-geolocation",
        "Score the objects' ground positions on simulated search flights.",
        add_score_geolocation_arguments,
        run_score_geolocation_command,
    ),
]

"""The entry point: parses the command line, runs the subcommand and maps errors to exit codes."""

import logging
import sys
from argparse import Action, ArgumentParser
from collections.abc import Sequence

from efvs_fusion.cli import (
    benchmark,
    calibration,
    detection,
    evaluation,
    geolocation,
    images,
    parameters,
    replay,
    ros,
    simulation,
    training,
)
from efvs_fusion.cli.command import CommandParser
from efvs_fusion.errors import INPUT_ERROR_EXIT_CODE, InputError, format_error
from efvs_fusion.utils.process import configure_allocator, ignore_pillow_size_warning

DESCRIPTION = "See through fog, smoke and darkness with two cameras."
INTERRUPTED_EXIT_CODE = 130  # 128 + SIGINT, as a shell reports it.
COMMAND_GROUPS = {
    "live ROS 2 nodes": [*ros.COMMANDS, *parameters.COMMANDS],
    "recordings": [*replay.COMMANDS, *simulation.COMMANDS],
    "images": [*images.COMMANDS, *detection.COMMANDS],
    "calibration": calibration.COMMANDS,
    "networks": training.COMMANDS,
    "evaluation": [*evaluation.COMMANDS, *geolocation.COMMANDS, *benchmark.COMMANDS],
}


class _VersionAction(Action):
    def __call__(self, parser: ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version  # Importing this would measurably slow --help.

        print(f"efvs {version('efvs_fusion')}")
        parser.exit()


class _RootParser(CommandParser):
    def format_help(self) -> str:
        # argparse cannot group subcommands, so format a parser that has them as grouped positionals.
        help_parser = ArgumentParser(self.prog, "%(prog)s [-h] [--version] COMMAND ...", DESCRIPTION)
        _add_version_argument(help_parser)
        for title, commands in COMMAND_GROUPS.items():
            group = help_parser.add_argument_group(title)
            for command in commands:
                group.add_argument(command.name, help=command.summary)
        return help_parser.format_help()


def _add_version_argument(parser: ArgumentParser) -> None:
    parser.add_argument("--version", action=_VersionAction, nargs=0, help="show the version and exit")


def build_parser() -> ArgumentParser:
    """Return the parser of `efvs`. It stores the subcommand's handler in the namespace as `command`."""
    parser = _RootParser(prog="efvs")
    _add_version_argument(parser)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND", parser_class=CommandParser)
    for commands in COMMAND_GROUPS.values():
        for command in commands:
            subparser = subparsers.add_parser(command.name, description=command.summary)
            subparser.set_defaults(command=command.run)
            command.add_arguments(subparser)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one subcommand and return the exit code. Invalid input prints one line, with no traceback."""
    args = build_parser().parse_args(argv)
    configure_allocator()
    ignore_pillow_size_warning()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("efvs_fusion").setLevel(logging.INFO)
    try:
        args.command(args)
    except (InputError, OSError) as error:
        print(f"efvs: {format_error(error)}", file=sys.stderr)
        return INPUT_ERROR_EXIT_CODE
    except KeyboardInterrupt:
        return INTERRUPTED_EXIT_CODE
    return 0

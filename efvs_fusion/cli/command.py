"""The definition of a subcommand, and the parser that it is registered with."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

from efvs_fusion.errors import INPUT_ERROR_EXIT_CODE, InputError, validate_names


@dataclass(frozen=True)
class Command:
    name: str  # Public: what the user types after `efvs`.
    summary: str
    add_arguments: Callable[[ArgumentParser], None]
    run: Callable[[Namespace], None]


class CommandParser(ArgumentParser):
    """Reports a usage error in one line, and suggests the closest flag for an unknown one."""

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        # Each subparser rejects its own unknown arguments, so that the suggestion is one of its flags.
        namespace, unknown_arguments = super().parse_known_args(args, namespace)
        if unknown_arguments:
            flag = unknown_arguments[0].partition("=")[0]
            try:
                validate_names([flag], list(self._option_string_actions), "argument")
            except InputError as error:
                self.error(str(error))
        return namespace, unknown_arguments

    def error(self, message: str) -> NoReturn:
        self.exit(INPUT_ERROR_EXIT_CODE, f"{self.prog}: {message} (see `{self.prog} --help`)\n")

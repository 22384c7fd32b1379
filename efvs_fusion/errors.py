"""The one exception whose message is meant for users."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches

INPUT_ERROR_EXIT_CODE = 2


class InputError(Exception):
    """An invalid file, stream or parameter. The message is one line that names it and the cause."""


def validate_names(names: Iterable[object], valid_names: Sequence[str], category: str = "parameter") -> None:
    """Raise InputError for the first name that is not valid, and suggest the closest one that is."""
    for name in names:
        if name not in valid_names:
            matches = get_close_matches(str(name), valid_names, n=1)
            hint = f"; did you mean '{matches[0]}'?" if matches else ""
            raise InputError(f"unknown {category} '{name}'{hint}")


def get_first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def format_error(error: InputError | OSError) -> str:
    """Return a one-line message, without the error number that OSError prints."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error)

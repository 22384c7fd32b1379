"""Arguments that several commands share, and the functions that read them from the parsed namespace."""

import math
import re
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from efvs_fusion.config import PARAMETER_FIELDS, Config, list_choices
from efvs_fusion.errors import validate_names
from efvs_fusion.topics import CAMERA_NAMES, SENSOR_NAMES

if TYPE_CHECKING:
    from efvs_fusion.io.recording import Recording

DEFAULT_IMAGE_SIZE = (720, 576)
MIN_IMAGE_SIDE_PX = 16
MAX_IMAGE_SIDE_PX = 8000


def add_parameter_arguments(parser: ArgumentParser, *names: str) -> None:
    """Add a flag for each of these config parameters, and `--params-file` if there are several."""
    group = parser.add_argument_group("parameters")
    if len(names) > 1:
        group.add_argument("--params-file", type=Path, metavar="YAML", help="ROS parameter file")
    for name in names:
        field = PARAMETER_FIELDS[name]
        flag = format_parameter_flag(name)
        help_text = f"{field.description} (default: {field.default})" if field.default else field.description
        # SUPPRESS keeps an omitted flag out of the namespace, so that it does not override the file.
        if field.annotation is bool:
            group.add_argument(flag, action=BooleanOptionalAction, default=SUPPRESS, help=help_text)
        else:
            group.add_argument(flag, choices=list_choices(field) or None, default=SUPPRESS, help=help_text)


def format_parameter_flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def get_parameter_overrides(args: Namespace) -> dict[str, Any]:
    """Return the config parameters that are set on the command line, not yet validated."""
    return {name: value for name, value in vars(args).items() if name in PARAMETER_FIELDS}


def load_config(args: Namespace) -> Config:
    """Return the defaults, overridden by `--params-file` and then by the flags."""
    return Config.load(getattr(args, "params_file", None), **get_parameter_overrides(args))


def add_topic_arguments(parser: ArgumentParser, default_text: str = "the bag's only matching topic") -> None:
    for sensor in SENSOR_NAMES:
        parser.add_argument(f"--{sensor}-topic", default="", metavar="TOPIC", help=f"default: {default_text}")


def get_topics(args: Namespace) -> dict[str, str]:
    """Return the topic of each sensor, which is empty if its flag is omitted."""
    return {sensor: getattr(args, f"{sensor}_topic") for sensor in SENSOR_NAMES}


def add_recording_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "input",
        type=Path,
        metavar="INPUT",
        help="a bag, a directory with `thermal` and `visible`, a DJI card, a EuRoC directory, or `demo`",
    )
    add_topic_arguments(parser)


def open_input_recording(args: Namespace, required_sensors: tuple[str, ...] = CAMERA_NAMES) -> "Recording":
    from efvs_fusion.io.factory import open_recording

    return open_recording(
        args.input, get_topics(args), required_sensors, allow_single_camera=required_sensors == CAMERA_NAMES
    )


def add_json_argument(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print only JSON, one object per line")


def add_output_arguments(parser: ArgumentParser, help_text: str, required: bool = True) -> None:
    parser.add_argument("-o", "--output", type=Path, required=required, metavar="DIR", help=help_text)
    parser.add_argument("--overwrite", action="store_true", help="replace existing output")


def make_number_parser(minimum: float) -> Callable[[str], float]:
    """Return an argument type for finite numbers of at least `minimum`, and of its type (int or float)."""

    def parse_number(text: str) -> float:
        value = type(minimum)(text)
        if not minimum <= value < math.inf:
            raise ArgumentTypeError(f"must be at least {minimum}")
        return value

    parse_number.__name__ = "number"  # argparse prints this: "invalid number value".
    return parse_number


def parse_image_size(text: str) -> tuple[int, int]:
    """Return the width and the height of a size such as `720x576`."""
    match = re.fullmatch(r"(\d+)[xX](\d+)", text)
    if not match or not all(MIN_IMAGE_SIDE_PX <= int(side) <= MAX_IMAGE_SIDE_PX for side in match.groups()):
        raise ArgumentTypeError(
            f"expected a size such as 720x576, with each side from {MIN_IMAGE_SIDE_PX} to {MAX_IMAGE_SIDE_PX}"
        )
    return int(match[1]), int(match[2])


def parse_name_list(text: str | None, valid_names: Sequence[str], category: str) -> list[str]:
    """Return the names in a case-insensitive, comma-separated list, or all valid names if it is empty."""
    if not text:
        return list(valid_names)
    names_by_lowercase = {name.lower(): name for name in valid_names}
    names = [names_by_lowercase.get(name.strip().lower(), name) for name in text.split(",")]
    validate_names(names, valid_names, category)
    return names

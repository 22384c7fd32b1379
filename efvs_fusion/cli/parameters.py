"""The command that lists the parameters. It generates config/pipeline.yaml and docs/parameters.md."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from efvs_fusion.cli.command import Command
from efvs_fusion.config import RECONFIGURABLE, STAGE_CONFIGS, describe_constraints


def add_parameters_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--markdown", action="store_true", help="print Markdown tables instead")


def run_parameters_command(args: Namespace) -> None:
    lines = _generate_markdown_lines() if args.markdown else _generate_yaml_lines()
    print("\n".join(lines))


def _generate_yaml_lines() -> Iterator[str]:
    yield "# Every parameter at its default, from `efvs parameters`. Pass a copy as params_file."
    for node, stage_config in STAGE_CONFIGS.items():
        yield f"\n/**/{node}:"
        yield "  ros__parameters:"
        for name, field in stage_config.model_fields.items():
            constraints = describe_constraints(field)
            comment = f"{field.description} ({constraints})" if constraints else field.description
            yield f"    # {comment}"
            yield f"    {name}: {json.dumps(field.default)}"


def _generate_markdown_lines() -> Iterator[str]:
    yield "# Parameters\n"
    yield "From `efvs parameters --markdown`. Each is also an option of the command (`--min-score`) and a"
    yield "keyword in Python. A live one may change while its node runs; the others are read-only."
    for node, stage_config in STAGE_CONFIGS.items():
        yield f"\n## {node}\n"
        yield "| Name | Default | Allowed | Live | Meaning |"
        yield "|---|---|---|---|---|"
        for name, field in stage_config.model_fields.items():
            default = json.dumps(field.default)
            constraints = describe_constraints(field)
            reconfigurable = "yes" if field.json_schema_extra == RECONFIGURABLE else ""
            yield f"| `{name}` | `{default}` | {constraints} | {reconfigurable} | {field.description} |"


COMMANDS = [
    Command(
        "parameters",
        "Print a parameter file with every default value.",
        add_parameters_arguments,
        run_parameters_command,
    ),
]

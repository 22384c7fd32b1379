"""Printing a command's results."""

import json
from argparse import Namespace
from collections.abc import Mapping, Sequence
from typing import Any


def print_json(result: Mapping[str, Any]) -> None:
    print(json.dumps(result), flush=True)


def print_result(args: Namespace, result: Mapping[str, Any], text: str) -> None:
    """Print `result` with `--json`, and `text` without it."""
    if args.json:
        print_json(result)
    else:
        print(text, flush=True)


def print_table(
    row_header: str,
    column_headers: Sequence[str],
    rows: Mapping[str, Sequence[float | None]],
    decimal_count: int = 4,
) -> None:
    """Print a Markdown table with aligned columns. `row_header` heads the column of row names."""
    from tabulate import tabulate

    cells = [
        [name, *("-" if value is None else f"{value:.{decimal_count}f}" for value in values)]
        for name, values in rows.items()
    ]
    headers = [row_header, *column_headers]
    alignments = ["left", *("right" for _ in column_headers)]
    print(tabulate(cells, headers, tablefmt="github", colalign=alignments, disable_numparse=True))

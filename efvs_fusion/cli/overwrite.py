"""Protecting a command's inputs, and other existing files, from its output."""

import shutil
from argparse import Namespace
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

from efvs_fusion.cli.arguments import load_config
from efvs_fusion.errors import InputError
from efvs_fusion.io.parameter_files import list_parameter_files
from efvs_fusion.utils.files import get_temporary_path


def validate_outputs(args: Namespace, output_paths: Sequence[Path], input_paths: Iterable[Path]) -> None:
    """Raise InputError if an output is an input, or if it exists and `--overwrite` is not set."""
    protect_inputs(args, output_paths, input_paths)
    for path in output_paths:
        if _get_file_id(path) and not args.overwrite:
            raise InputError(f"{path} exists; choose another -o, or pass --overwrite")


def protect_inputs(args: Namespace, output_paths: Sequence[Path], input_paths: Iterable[Path]) -> None:
    """Raise InputError if an output or its temporary file is the same file as an input.

    The inputs are `input_paths`, `--params-file` and the files that the parameters name.
    """
    written_paths = [*output_paths, *map(get_temporary_path, output_paths)]
    outputs_by_id = {file_id: path for path in written_paths if (file_id := _get_file_id(path))}
    if not outputs_by_id:
        return
    params_files = [args.params_file] if getattr(args, "params_file", None) else []
    for input_path in chain(input_paths, params_files, list_parameter_files(load_config(args))):
        file_id = _get_file_id(input_path)
        if file_id in outputs_by_id:
            raise InputError(
                f"writing {outputs_by_id[file_id]} would replace the input {input_path}, "
                "which --overwrite does not allow; choose another -o"
            )


def prepare_output_directory(args: Namespace, *file_names: str, input_paths: Iterable[Path]) -> None:
    """Create the `-o` directory, after checking that these files may be written in it."""
    validate_outputs(args, [args.output / name for name in file_names], input_paths)
    args.output.mkdir(parents=True, exist_ok=True)


def list_previous_bag_files(path: Path) -> list[Path]:
    """Return the files that `remove_previous_bag` would remove. Only a bag that `efvs` wrote is accepted."""
    if not _get_file_id(path):
        return []
    file_names = sorted(file.name for file in path.resolve().iterdir())
    if not path.name or not {"metadata.yaml", "rig.yaml", f"{path.name}.mcap"}.issuperset(file_names):
        raise InputError(f"{path} contains other files, and a bag needs its own directory; choose another -o")
    return [path / name for name in file_names]


def remove_previous_bag(path: Path) -> None:
    """Free `path` for a bag writer, which creates the directory. Validate the bag's files first."""
    if path.exists():
        shutil.rmtree(path)


def _get_file_id(path: Path) -> tuple[int, int] | None:
    """Return the device and the inode, which all links to a file share, or None if there is no file."""
    resolved_path = path.resolve()  # `missing/../file` exists as soon as `missing` is created.
    if not resolved_path.exists():
        return None
    status = resolved_path.stat()
    return status.st_dev, status.st_ino

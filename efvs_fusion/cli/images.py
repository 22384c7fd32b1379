"""Commands for image pairs: `fuse` and `register`."""

import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from efvs_fusion.cli.arguments import (
    add_json_argument,
    add_output_arguments,
    add_parameter_arguments,
    load_config,
)
from efvs_fusion.cli.command import Command
from efvs_fusion.cli.output import print_result
from efvs_fusion.cli.overwrite import prepare_output_directory
from efvs_fusion.errors import InputError
from efvs_fusion.topics import CAMERA_NAMES

if TYPE_CHECKING:
    import numpy as np

    from efvs_fusion.geometry.alignment import Alignment

log = logging.getLogger(__name__)

FUSION_PARAMETERS = ("method", "theta", "vit", "view", "palette", "black_hot", "plain")
REGISTRATION_PARAMETERS = ("registration", "thermal_orientation", "rig", "weights", "device")


def add_fuse_arguments(parser: ArgumentParser) -> None:
    add_parameter_arguments(parser, *FUSION_PARAMETERS, *REGISTRATION_PARAMETERS)
    _add_image_pair_arguments(parser)
    add_output_arguments(parser, "directory for the fused images, named after the visible ones")
    parser.add_argument("--aligned", action="store_true", help="the pairs are aligned: skip registration")


def run_fuse_command(args: Namespace) -> None:
    from efvs_fusion.io.images import list_camera_images, list_image_pairs, write_png
    from efvs_fusion.io.media_files import IMAGE_SUFFIXES

    if args.output.suffix.lower() in IMAGE_SUFFIXES and not args.output.is_dir():
        raise InputError(f"-o takes a directory, and {args.output} has an image file's suffix")
    config = load_config(args)
    camera_paths = args.thermal, args.visible or args.thermal
    paths_by_name = list_image_pairs(*camera_paths)
    input_paths = [path for images in list_camera_images(*camera_paths) for path in images.values()]
    prepare_output_directory(args, *(f"{name}.png" for name in paths_by_name), input_paths=input_paths)

    from efvs_fusion.pipeline.image_pair import ImagePairPipeline

    pipeline = ImagePairPipeline(config)
    for name, paths in paths_by_name.items():
        thermal, visible = _read_image_pair(*paths)
        output_path = args.output / f"{name}.png"
        write_png(output_path, pipeline.fuse_images(thermal, visible, args.aligned, name))
        print(output_path)


def add_register_arguments(parser: ArgumentParser) -> None:
    add_parameter_arguments(parser, *REGISTRATION_PARAMETERS)
    _add_image_pair_arguments(parser)
    add_output_arguments(
        parser, "directory for the trusted pairs, aligned and cropped for `efvs train`", required=False
    )
    add_json_argument(parser)
    parser.add_argument("--same-rig", action="store_true", help="estimate one alignment from all pairs")


def run_register_command(args: Namespace) -> None:
    from efvs_fusion.io.images import list_camera_images, list_image_pairs

    config = load_config(args)
    camera_paths = args.thermal, args.visible or args.thermal
    paths_by_name = list_image_pairs(*camera_paths)
    if args.output:
        file_names = [f"{camera}/{name}.png" for name in paths_by_name for camera in CAMERA_NAMES]
        input_paths = [path for images in list_camera_images(*camera_paths) for path in images.values()]
        prepare_output_directory(args, *file_names, input_paths=input_paths)

    from efvs_fusion.pipeline.image_pair import ImagePairPipeline

    pipeline = ImagePairPipeline(config)
    name_groups = [list(paths_by_name)] if args.same_rig else [[name] for name in paths_by_name]
    for names in name_groups:
        pairs = [_read_image_pair(*paths_by_name[name]) for name in names]
        alignment = pipeline.register_images(pairs)
        _print_alignment(args, names[0], alignment)
        if args.output:
            for name, pair in zip(names, pairs, strict=True):
                _write_aligned_pair(args.output, name, pair, alignment)


def _print_alignment(args: Namespace, name: str, alignment: "Alignment") -> None:
    from efvs_fusion.geometry.orientation import find_orientation

    rows = alignment.visible_from_thermal.tolist()
    orientation = find_orientation(alignment.visible_from_thermal)
    remarks = ["trusted" if alignment.trusted else "NOT trusted"]
    if alignment.error_px is not None:
        remarks.append(f"error about {alignment.error_px:.1f} px")
    if orientation != "upright":
        remarks.append(f"thermal_orientation {orientation}")
    matrix_text = "; ".join(" ".join(f"{value:.6g}" for value in row) for row in rows)
    record = {
        "name": name,
        "homography": rows,
        "trusted": alignment.trusted,
        "error_px": alignment.error_px,
        "thermal_orientation": orientation,
    }
    print_result(args, record, f"{name}: {', '.join(remarks)} [{matrix_text}]")


def _write_aligned_pair(
    directory: Path, name: str, pair: "tuple[np.ndarray, np.ndarray]", alignment: "Alignment"
) -> None:
    from efvs_fusion.io.images import write_png
    from efvs_fusion.pipeline.aligned_pairs import crop_aligned_pair
    from efvs_fusion.training.datasets.image_pairs import apply_agc

    thermal, visible = pair
    if not alignment.trusted or alignment.sizes != tuple(image.shape[1::-1] for image in pair):
        log.warning("%s: not written, because the images do not confirm the alignment", name)
        return
    if thermal.dtype.kind != "u":  # PNG has only unsigned integers.
        thermal = apply_agc(thermal)
    for camera, image in zip(
        ("thermal", "visible"), crop_aligned_pair(thermal, visible, alignment), strict=True
    ):
        (directory / camera).mkdir(exist_ok=True)
        write_png(directory / camera / f"{name}.png", image)


def _add_image_pair_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("thermal", type=Path, metavar="THERMAL", help="an image, or a directory of images")
    parser.add_argument(
        "visible",
        type=Path,
        nargs="?",
        metavar="VISIBLE",
        help="as THERMAL; omit it if that directory has both cameras' images",
    )


def _read_image_pair(thermal_path: Path, visible_path: Path) -> "tuple[np.ndarray, np.ndarray]":
    from efvs_fusion.io.images import read_image

    return read_image(thermal_path, "thermal"), read_image(visible_path, "visible")


COMMANDS = [
    Command("fuse", "Register and fuse image pairs.", add_fuse_arguments, run_fuse_command),
    Command(
        "register",
        "Estimate the homography from thermal to visible pixels.",
        add_register_arguments,
        run_register_command,
    ),
]

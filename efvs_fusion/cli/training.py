"""Commands that write network files: `train` and `export`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from efvs_fusion.cli.arguments import (
    DEFAULT_IMAGE_SIZE,
    add_output_arguments,
    add_parameter_arguments,
    add_topic_arguments,
    get_topics,
    load_config,
    make_number_parser,
    parse_image_size,
)
from efvs_fusion.cli.command import Command
from efvs_fusion.cli.overwrite import prepare_output_directory, protect_inputs
from efvs_fusion.config import NETWORK_NAMES
from efvs_fusion.utils.files import find_sample_bag, write_atomically

RECIPE_OPTIONS = ("steps", "batch_size", "learning_rate", "flights")


def add_train_arguments(parser: ArgumentParser) -> None:
    add_parameter_arguments(parser, "device", "rig")
    parser.add_argument("network", choices=NETWORK_NAMES)
    parser.add_argument(
        "data",
        type=Path,
        metavar="DATA",
        help="a directory tree with aligned `thermal` and `visible` directories; with --align, a recording. "
        "For the detector, `visible` is optional, and labels are YOLO files in `boxes` or a COCO .json file",
    )
    parser.add_argument(
        "--align",
        action="store_true",
        help="DATA is a recording, as for `efvs run`, or raw pairs: register it first",
    )
    add_topic_arguments(parser)
    parser.add_argument(
        "--fine-tune",
        action="store_true",
        help="start from the shipped weights, with a tenth of the steps and a fifth of the learning rate",
    )
    add_output_arguments(parser, "directory for NETWORK.safetensors and the checkpoint")
    parser.add_argument(
        "--steps", type=make_number_parser(1), help="optimizer steps; default: as for the shipped weights"
    )
    parser.add_argument("--batch-size", type=make_number_parser(1), help="examples in each step")
    parser.add_argument("--learning-rate", type=make_number_parser(0.0), help="at the schedule's peak")
    parser.add_argument(
        "--flights",
        type=make_number_parser(0),
        help="number of simulated flights to add; default: as for the shipped weights",
    )
    parser.add_argument(
        "--variant",
        default="",
        help="for meeafusion: paper, perceptual, or an ablation: single_scale, no_gradient, f_conv or f_casa",
    )
    parser.add_argument("--seed", type=make_number_parser(0), default=0, help="random seed (default: 0)")


def run_train_command(args: Namespace) -> None:
    from efvs_fusion.inference.device import select_device
    from efvs_fusion.training.datasets.detection import load_detection_dataset
    from efvs_fusion.training.datasets.image_pairs import simulate_pairs
    from efvs_fusion.training.datasets.recording import extract_aligned_pairs
    from efvs_fusion.training.tasks.detection import prepare_detector_training
    from efvs_fusion.training.tasks.registry import get_recipe
    from efvs_fusion.training.trainer import train_network

    config = load_config(args)
    device = select_device(config.fusion.device)
    recipe = get_recipe(args.network, args.variant, args.fine_tune)
    overrides = {name: getattr(args, name) for name in RECIPE_OPTIONS if getattr(args, name) is not None}
    recipe = replace(recipe, **overrides)
    output_path = args.output / f"{args.network}.safetensors"
    protect_inputs(args, [output_path.with_suffix(".checkpoint")], _list_training_inputs(args))
    prepare_output_directory(args, output_path.name, input_paths=_list_training_inputs(args))

    dataset: list[Any]
    if args.network == "detector":
        scenes = load_detection_dataset(
            args.data, recipe.flights, config, device, args.align, get_topics(args)
        )
        recipe, dataset = prepare_detector_training(recipe, scenes, config.detection, args.fine_tune)
    elif args.align:
        dataset = extract_aligned_pairs(args.data, get_topics(args), config) + simulate_pairs(recipe.flights)
    else:
        dataset = recipe.load_dataset(args.data, recipe.flights)
    metadata = {"variant": args.variant}
    metadata |= {name: str(overrides[name]) for name in ("batch_size", "learning_rate") if name in overrides}
    if args.fine_tune:
        metadata["from"] = "shipped"
    train_network(recipe, dataset, output_path, args.seed, device, **metadata)
    print(output_path)


def _list_training_inputs(args: Namespace) -> Iterator[Path]:
    from efvs_fusion.io.factory import list_recording_paths
    from efvs_fusion.io.media_files import IMAGE_SUFFIXES
    from efvs_fusion.models.network_id import SHIPPED_WEIGHTS_DIRECTORY

    if args.fine_tune:
        yield SHIPPED_WEIGHTS_DIRECTORY / f"{args.network}.safetensors"
    if args.align:
        yield SHIPPED_WEIGHTS_DIRECTORY / "matcher.safetensors"
    if args.align and not (args.network == "detector" and any(args.data.rglob("thermal"))):
        yield from list_recording_paths(args.data)
    else:
        suffixes = {*IMAGE_SUFFIXES, ".txt", ".json", ".yaml"}
        yield from (path for path in args.data.rglob("*") if path.suffix.lower() in suffixes)


def add_export_arguments(parser: ArgumentParser) -> None:
    add_parameter_arguments(parser, "weights", "vit")
    parser.add_argument("network", choices=NETWORK_NAMES)
    add_output_arguments(parser, "directory for NETWORK.onnx")
    parser.add_argument(
        "--size",
        type=parse_image_size,
        default=DEFAULT_IMAGE_SIZE,
        metavar="WxH",
        help="image size (default: 720x576)",
    )


def run_export_command(args: Namespace) -> None:
    from efvs_fusion.io.factory import list_recording_paths, open_recording

    config = load_config(args).fusion
    output_path = args.output / f"{args.network}.onnx"
    prepare_output_directory(args, output_path.name, input_paths=list_recording_paths(find_sample_bag()))

    from efvs_fusion.benchmark.clip import Clip, make_example_inputs
    from efvs_fusion.inference.onnx_export import export_verified_onnx
    from efvs_fusion.models.network_id import NetworkId
    from efvs_fusion.models.registry import load_network

    clip = Clip.from_recording(open_recording(find_sample_bag(), {}), args.size)
    example_inputs = make_example_inputs(args.network, *clip.compute_luminance_pair(), config.theta)
    onnx_bytes, psnr_db = export_verified_onnx(
        load_network(NetworkId.from_config(args.network, config)), example_inputs
    )
    write_atomically(output_path, onnx_bytes)
    print(f"{output_path}: PSNR of {psnr_db:.0f} dB against PyTorch")


COMMANDS = [
    Command(
        "train",
        "Train a network. Repeat an interrupted command to resume it.",
        add_train_arguments,
        run_train_command,
    ),
    Command(
        "export",
        "Export a network to ONNX for one image size, and verify it against PyTorch.",
        add_export_arguments,
        run_export_command,
    ),
]

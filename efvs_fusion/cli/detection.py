"""The `detect` command."""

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

if TYPE_CHECKING:
    from efvs_fusion.detection.boxes import Detection


def add_detect_arguments(parser: ArgumentParser) -> None:
    add_parameter_arguments(parser, "model", "min_score", "classes", "device")
    parser.add_argument("images", type=Path, metavar="IMAGES", help="an image, or a directory of images")
    add_output_arguments(parser, "directory for the images with their boxes drawn", required=False)
    add_json_argument(parser)


def run_detect_command(args: Namespace) -> None:
    from efvs_fusion.io.images import list_images, read_image, write_png

    config = load_config(args)
    paths_by_name = list_images(args.images)
    if args.output:
        file_names = [f"{name}.png" for name in paths_by_name]
        prepare_output_directory(args, *file_names, input_paths=paths_by_name.values())

    from efvs_fusion.detection.detector import Detector
    from efvs_fusion.visualization.drawing import draw_boxes

    detector = Detector(config.detection)
    for name, path in paths_by_name.items():
        image = read_image(path, "visible")
        detections = detector.detect_in_image(image)
        if args.output:
            draw_boxes(image, detections)
            write_png(args.output / f"{name}.png", image)
        _print_detections(args, name, detections)


def _print_detections(args: Namespace, name: str, detections: "list[Detection]") -> None:
    records = []
    descriptions = []
    for detection in detections:
        records.append({"label": detection.label, "score": detection.score, "box": detection.box})
        rounded_box = [round(coordinate) for coordinate in detection.box]
        descriptions.append(f"{detection.label} {detection.score:.2f} {rounded_box}")
    text = f"{name}: {', '.join(descriptions) or 'nothing'}"
    print_result(args, {"name": name, "detections": records}, text)


COMMANDS = [Command("detect", "Detect objects in images.", add_detect_arguments, run_detect_command)]

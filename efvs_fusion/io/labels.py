"""Reading a data set's object labels, in the YOLO or the COCO format."""

import json
import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any, Protocol

import numpy as np

from efvs_fusion.detection.boxes import Detection, convert_cxcywh_to_xyxy
from efvs_fusion.errors import InputError
from efvs_fusion.geometry.homography import Size
from efvs_fusion.models.detector_spec import CLASS_NAMES
from efvs_fusion.utils.files import read_text, read_yaml

log = logging.getLogger(__name__)

IGNORE_LABEL = "ignore"  # Marks a region that counts neither as an object nor as background.
IGNORED_CLASS_NAMES = {IGNORE_LABEL, "dontcare", "dont_care", "don't care"}
YOLO_DIRECTORY_NAMES = ("boxes", "labels")
MAX_NORMALIZED_COORDINATE = 1.01  # Allows for rounding in the labeling tool.


class LabelSet(Protocol):
    class_names: list[str]  # In lower case. Those of regions to ignore are `IGNORE_LABEL`.

    def read_objects(self, stem: str, image_size: Size) -> list[Detection]:
        """Return an image's objects, with a score of 1 and xyxy boxes in pixels of `image_size`."""

    def list_stems(self) -> set[str]:
        """Return the file stems of the images that have labels."""

    def is_for_thermal(self, thermal_size: Size, visible_size: Size) -> bool:
        """Return whether the boxes are in the thermal image of an unaligned pair, not the visible one."""


class YoloLabels:
    """One text file for each image. A line is `class_id center_x center_y width height`, in fractions."""

    def __init__(self, directory: Path, dataset_directory: Path, ignore_unnamed: bool = False) -> None:
        """With `ignore_unnamed`, a class ID that has no name is a region to ignore instead of an error."""
        self.class_names = _normalize_names(_read_yolo_class_names(directory, dataset_directory))
        self._names_path = dataset_directory / "classes.txt"
        self._directory = directory
        self._ignore_unnamed = ignore_unnamed
        self._unnamed_ids: set[int] = set()

    def list_stems(self) -> set[str]:
        return {path.stem for path in self._directory.glob("*.txt")}

    def is_for_thermal(self, thermal_size: Size, visible_size: Size) -> bool:
        return self._directory.name == "thermal"

    def read_objects(self, stem: str, image_size: Size) -> list[Detection]:
        path = self._directory / f"{stem}.txt"
        lines = read_text(path).splitlines() if path.exists() else []
        return [
            self._parse_line(line, image_size, f"{path}, line {line_number}")
            for line_number, line in enumerate(lines, 1)
            if line.strip()
        ]

    def _parse_line(self, line: str, image_size: Size, location: str) -> Detection:
        try:
            class_id, *box = map(float, line.split())
            is_valid_box = len(box) == 4 and all(0 <= value <= MAX_NORMALIZED_COORDINATE for value in box)
            if not (is_valid_box and class_id >= 0 and class_id.is_integer()):
                raise ValueError(line)
        except ValueError:
            raise InputError(f"{location}: not a class ID and four fractions") from None
        (corners,) = convert_cxcywh_to_xyxy(np.array([box]) * np.tile(image_size, 2)).tolist()
        return Detection(self._get_label(int(class_id), location), 1.0, tuple(corners))

    def _get_label(self, class_id: int, location: str) -> str:
        if class_id < len(self.class_names):
            return self.class_names[class_id]
        classes = ", ".join(f"{index} {name}" for index, name in enumerate(self.class_names))
        problem = f"{location}: class {class_id} has no name (the classes are {classes})"
        if not self._ignore_unnamed:
            raise InputError(f"{problem}; list the names in {self._names_path}")
        if class_id not in self._unnamed_ids:
            self._unnamed_ids.add(class_id)
            log.warning("%s; its boxes are ignored", problem)
        return IGNORE_LABEL


class CocoLabels:
    """One JSON file with `images`, `categories` and `annotations`. Crowds are regions to ignore."""

    def __init__(self, path: Path, content: dict[str, Any]) -> None:
        self._path = path
        try:
            self._image_sizes = {(image["width"], image["height"]) for image in content["images"]}
            categories = content["categories"]
            self.class_names = _normalize_names([category["name"] for category in categories])
            names_by_id = {category["id"]: self.class_names[i] for i, category in enumerate(categories)}
            images_by_id = {image["id"]: image for image in content["images"]}
            # The boxes are in fractions of the image's size.
            objects_by_id = defaultdict(list)
            for annotation in content["annotations"]:
                image = images_by_id[annotation["image_id"]]
                x, y, width, height = annotation["bbox"]
                box = np.divide([x, y, x + width, y + height], [image["width"], image["height"]] * 2)
                label = IGNORE_LABEL if annotation.get("iscrowd") else names_by_id[annotation["category_id"]]
                objects_by_id[image["id"]].append((label, box))
            # PureWindowsPath splits at both kinds of slash.
            self._objects_by_stem = {
                PureWindowsPath(image["file_name"]).stem: objects_by_id[image_id]
                for image_id, image in images_by_id.items()
            }
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path}: not valid COCO labels: {type(error).__name__}: {error}") from None
        if len(self._objects_by_stem) < len(images_by_id):
            raise InputError(f"{path}: several images have the same file stem")

    def list_stems(self) -> set[str]:
        return set(self._objects_by_stem)

    def is_for_thermal(self, thermal_size: Size, visible_size: Size) -> bool:
        has_thermal_size = thermal_size in self._image_sizes and visible_size not in self._image_sizes
        return self._path.parent.name == "thermal" or has_thermal_size

    def read_objects(self, stem: str, image_size: Size) -> list[Detection]:
        return [
            Detection(label, 1.0, tuple((box * np.tile(image_size, 2)).tolist()))
            for label, box in self._objects_by_stem.get(stem, [])
        ]


def open_labels(directory: Path, stems: Collection[str], ignore_unnamed: bool = False) -> LabelSet | None:
    """Return the labels of the images called `stems` in a data set's directory, or None if it has none."""
    labels = _find_labels(directory, ignore_unnamed)
    if labels is None:
        return None
    unlabeled_count = len(set(stems) - labels.list_stems())
    if unlabeled_count == len(stems):
        raise InputError(f"{directory}: none of the labels has the file stem of an image")
    if unlabeled_count:
        log.warning(
            "%s: %d of %d images have no labels, and count as empty", directory, unlabeled_count, len(stems)
        )
    return labels


def _find_labels(directory: Path, ignore_unnamed: bool) -> LabelSet | None:
    candidates = [
        directory / name / camera for name in YOLO_DIRECTORY_NAMES for camera in ("", "thermal", "visible")
    ]
    label_directories = [candidate for candidate in candidates if candidate.is_dir()]
    for label_directory in label_directories:
        if any(label_directory.glob("*.txt")):
            return YoloLabels(label_directory, directory, ignore_unnamed)

    json_directories = [
        directory,
        directory / "thermal",
        directory / "visible",
        directory / "annotations",
        *label_directories,
    ]
    contents = {path: _read_json(path) for parent in json_directories for path in parent.glob("*.json")}
    coco_paths = [path for path, value in contents.items() if isinstance(value, dict) and "images" in value]
    if len(coco_paths) > 1:
        raise InputError(f"{directory}: several COCO files ({', '.join(map(str, coco_paths))}); keep one")
    if coco_paths:
        return CocoLabels(coco_paths[0], contents[coco_paths[0]])
    if label_directories:
        raise InputError(f"{label_directories[0]}: no YOLO .txt files and no COCO .json file")
    return None


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: cannot read JSON: {error}") from None


def _read_yolo_class_names(label_directory: Path, dataset_directory: Path) -> Sequence[Any]:
    """Return the names in the nearest `classes.txt` or `data.yaml`, or else the built-in detector's."""
    for directory in (label_directory, dataset_directory, dataset_directory.absolute().parent):
        if (path := directory / "classes.txt").is_file():
            return read_text(path).strip().splitlines()
        if (path := directory / "data.yaml").is_file():
            content = read_yaml(path)
            names = content.get("names") if isinstance(content, dict) else None
            if isinstance(names, dict) and set(names) == set(range(len(names))):
                return [names[class_id] for class_id in range(len(names))]
            if not isinstance(names, list):
                raise InputError(f"{path}: `names` must be a list, or map the class IDs from 0 to names")
            return names
    return CLASS_NAMES


def _normalize_names(names: Sequence[Any]) -> list[str]:
    lower_case_names = [str(name).strip().lower() for name in names]
    return [name if name and name not in IGNORED_CLASS_NAMES else IGNORE_LABEL for name in lower_case_names]

"""File names that identify the camera, and the captures that such files form."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

# As in DJI_20240101120003_0001_T.JPG or DJI_0001_W.MP4. A mission appends its waypoint's name.
DJI_STEM_PATTERN = re.compile(
    r"DJI_((?P<time>\d{14})_)?(?P<number>\d{3,4})_(?P<tag>[TVWZ])(_.*)?", re.IGNORECASE
)
DJI_TIME_FORMAT = "%Y%m%d%H%M%S"
MAX_DJI_TIME_DIFFERENCE_S = 5  # Between one capture's files. The numbers restart with each flight.
# Each camera's tags, as the first or the last word of a stem. If a capture has several, the first is used.
CAMERA_TAGS = {
    "thermal": ("t", "thermal", "ir", "infrared", "lwir", "previewdata"),
    "visible": ("v", "w", "z", "visible", "vis", "vi", "rgb", "color", "eo"),
}
CAMERAS_BY_TAG = {tag: camera_name for camera_name, tags in CAMERA_TAGS.items() for tag in tags}
TAGGED_STEM_PATTERNS = (
    re.compile(r"(?P<key>.+)[-_. ](?P<tag>[a-z]+)", re.IGNORECASE),
    re.compile(r"(?P<tag>[a-z]{2,})[-_. ]?(?P<key>.+)", re.IGNORECASE),
)

Capture = dict[str, Path]  # The files that the cameras recorded at the same time, by camera name.


class TaggedName(NamedTuple):
    tag: str
    key: str  # Equal for the files of one capture.
    time_s: float = 0.0  # If the name has a time, which may differ between them.

    @property
    def camera_name(self) -> str:
        return CAMERAS_BY_TAG[self.tag]


def is_dji_file(path: Path) -> bool:
    return bool(DJI_STEM_PATTERN.fullmatch(path.stem))


def parse_tagged_name(path: Path) -> TaggedName | None:
    """Return the parts of a file's name, or None if it does not identify a camera."""
    if match := DJI_STEM_PATTERN.fullmatch(path.stem):
        name = TaggedName(match["tag"].lower(), match["number"])
        with suppress(ValueError):
            time = datetime.strptime(match["time"] or "", DJI_TIME_FORMAT)
            return name._replace(time_s=(time - datetime.min).total_seconds())
        return name
    for pattern in TAGGED_STEM_PATTERNS:
        if (match := pattern.fullmatch(path.stem)) and match["tag"].lower() in CAMERAS_BY_TAG:
            return TaggedName(match["tag"].lower(), match["key"])
    return None


def group_captures(paths: Iterable[Path]) -> list[Capture]:
    """Return the captures of the tagged files, in order of the time in their names, or else as given."""
    tagged_paths = [(name, path) for path in paths if (name := parse_tagged_name(path))]
    groups: list[dict[str, Path]] = []  # By tag.
    latest_groups: dict[str, tuple[float, dict[str, Path]]] = {}  # By key, with their first file's time.
    for name, path in sorted(tagged_paths, key=lambda tagged_path: tagged_path[0].time_s):
        start_s, group = latest_groups.get(name.key, (0.0, {}))
        if name.tag in group and name.time_s and parse_tagged_name(group[name.tag]) == name:
            continue  # A copy in another directory.
        if not group or name.tag in group or name.time_s - start_s > MAX_DJI_TIME_DIFFERENCE_S:
            group = {}
            groups.append(group)
            latest_groups[name.key] = name.time_s, group
        group[name.tag] = path
    return [
        {CAMERAS_BY_TAG[tag]: group[tag] for tag in reversed(CAMERAS_BY_TAG) if tag in group}
        for group in groups
    ]

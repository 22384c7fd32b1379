"""The stamps of each camera's images, from the file names and the frame rates."""

import logging
import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from itertools import pairwise
from pathlib import Path
from statistics import median_low

from efvs_fusion.errors import InputError
from efvs_fusion.io.file_names import parse_tagged_name
from efvs_fusion.io.images import index_by_stem
from efvs_fusion.io.media_files import make_natural_sort_key
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND

log = logging.getLogger(__name__)

DEFAULT_FRAME_RATE_HZ = 30
NUMBERED_STEM_PATTERN = re.compile(r"(?P<prefix>.*?)(?P<number>\d+(\.\d+)?)(?P<suffix>\D*)")
UNIX_TIME_RANGE_NS = range(10**18, 2 * 10**18)  # From 2001 to 2033, which excludes dates such as 20240101.
UNIX_TIME_UNITS_NS = (1, 10**3, 10**6)
MIN_FRAME_PERIOD_NS = 10**6
MAX_FRAME_NUMBER = 10**9  # A larger number may be a date and a time, which skips from 59 to 100.
# Two recorders at one rate that stop at slightly different times differ by at most this many frames.
MAX_EXTRA_FRAME_COUNT = 2
MAX_EXTRA_FRAME_FRACTION = 0.05

ImageNumbers = dict[str, dict[Path, int]]  # For each camera, the stamp or the frame index of each file.


def select_sequence_images(paths: list[Path]) -> list[Path]:
    """Return the images that are frames. Among numbered ones, a file without a number is not."""
    paths = list(index_by_stem(paths).values())
    unnumbered_paths = {path for path in paths if not NUMBERED_STEM_PATTERN.fullmatch(path.stem)}
    if 0 < len(unnumbered_paths) < len(paths) / 2:
        names = ", ".join(sorted(path.name for path in unnumbered_paths))
        log.warning("%s: skipped images without a frame number: %s", paths[0].parent, names)
        return [path for path in paths if path not in unnumbered_paths]
    return paths


def parse_stamps(image_paths: Mapping[str, list[Path]]) -> ImageNumbers | None:
    """Return the stamps in nanoseconds, if the names are decimal seconds, nanoseconds or Unix times."""
    numbers = _parse_numbers(image_paths)
    if numbers is None:
        return None
    unit_ns = _infer_stamp_unit_ns(numbers)
    if unit_ns is None:
        return None
    return {
        camera_name: {path: round(number * unit_ns) for path, number in camera_numbers.items()}
        for camera_name, camera_numbers in numbers.items()
    }


def compute_stamps(
    image_paths: Mapping[str, list[Path]], frame_rates_hz: Mapping[str, float]
) -> ImageNumbers:
    """Return nanoseconds since the first frame. Without a rate of its own, thermal has the visible one."""
    indices = _index_by_number(image_paths) or _index_by_stem(image_paths)
    if len(indices) > 1:
        thermal_directory = image_paths["thermal"][0].parent
        visible_directory = image_paths["visible"][0].parent
        if set(indices["thermal"].values()).isdisjoint(indices["visible"].values()):
            raise InputError(
                f"no image in {thermal_directory} has the same stem as one in {visible_directory}"
            )
        if "thermal" not in frame_rates_hz:
            _validate_shared_rate(indices, visible_directory.parent)

    visible_rate_hz = frame_rates_hz.get("visible", DEFAULT_FRAME_RATE_HZ)
    rates_hz = {"visible": visible_rate_hz, "thermal": visible_rate_hz, **frame_rates_hz}
    return {
        camera_name: {
            path: int(index * NANOSECONDS_PER_SECOND // rates_hz[camera_name])
            for path, index in camera_indices.items()
        }
        for camera_name, camera_indices in indices.items()
    }


def are_counts_similar(thermal_count: int, visible_count: int) -> bool:
    """Return whether two cameras at the same rate could have recorded these numbers of frames."""
    return abs(thermal_count - visible_count) <= max(
        MAX_EXTRA_FRAME_COUNT, MAX_EXTRA_FRAME_FRACTION * visible_count
    )


def _parse_numbers(image_paths: Mapping[str, list[Path]]) -> dict[str, dict[Path, Decimal]] | None:
    """Return the last number in each stem, or None if a stem has no number."""
    numbers: dict[str, dict[Path, Decimal]] = {camera_name: {} for camera_name in image_paths}
    for camera_name, paths in image_paths.items():
        for path in paths:
            match = NUMBERED_STEM_PATTERN.fullmatch(path.stem)
            if not match:
                return None
            numbers[camera_name][path] = Decimal(match["number"])
    return numbers


def _infer_stamp_unit_ns(numbers: Mapping[str, dict[Path, Decimal]]) -> int | None:
    """Return the unit of the numbers if they are stamps, or None if they count frames."""
    all_numbers = [number for camera_numbers in numbers.values() for number in camera_numbers.values()]
    for unit_ns in UNIX_TIME_UNITS_NS:
        if int(median_low(all_numbers) * unit_ns) in UNIX_TIME_RANGE_NS:
            return unit_ns
    unit_ns = NANOSECONDS_PER_SECOND if any("." in str(number) for number in all_numbers) else 1
    steps = [step for camera_numbers in numbers.values() for step in _list_steps(camera_numbers.values())]
    return unit_ns if steps and median_low(steps) * unit_ns >= MIN_FRAME_PERIOD_NS else None


def _index_by_number(image_paths: Mapping[str, list[Path]]) -> ImageNumbers | None:
    """Return the indices of a frame counter, so that frames which both cameras lack leave a gap."""
    numbers = _parse_numbers(image_paths)
    if numbers is None or not all(map(_differ_only_in_number, image_paths.values())):
        return None
    all_numbers = {number for camera_numbers in numbers.values() for number in camera_numbers.values()}
    steps = _list_steps(all_numbers)
    if not steps or median_low(steps) != min(steps) or max(all_numbers) >= MAX_FRAME_NUMBER:
        return None
    first_number = min(all_numbers)
    step = min(steps)
    return {
        camera_name: {path: int((number - first_number) / step) for path, number in camera_numbers.items()}
        for camera_name, camera_numbers in numbers.items()
    }


def _index_by_stem(image_paths: Mapping[str, list[Path]]) -> ImageNumbers:
    """Return the index of each stem among those of both cameras, in natural order."""
    all_paths = sorted((path for paths in image_paths.values() for path in paths), key=make_natural_sort_key)
    keys = {path: name.key if (name := parse_tagged_name(path)) else path.stem for path in all_paths}
    if len({path.stem for path in all_paths}) < len(all_paths):  # Tags matter only if no stems are equal.
        keys = {path: path.stem for path in all_paths}
    indices_by_key = {key: index for index, key in enumerate(dict.fromkeys(keys.values()))}
    return {
        camera_name: {path: indices_by_key[keys[path]] for path in paths}
        for camera_name, paths in image_paths.items()
    }


def _differ_only_in_number(paths: list[Path]) -> bool:
    return len({NUMBERED_STEM_PATTERN.sub(r"\g<prefix>/\g<suffix>", path.stem) for path in paths}) == 1


def _list_steps(numbers: Iterable[Decimal]) -> list[Decimal]:
    return [later - earlier for earlier, later in pairwise(sorted(numbers))]


def _validate_shared_rate(indices: ImageNumbers, directory: Path) -> None:
    """Detect cameras that may each number their own frames: both count from the start, to different ends."""
    thermal_count = len(indices["thermal"])
    visible_count = len(indices["visible"])
    has_gaps = any(max(numbers.values()) > len(numbers) for numbers in indices.values())
    if has_gaps or are_counts_similar(thermal_count, visible_count):
        return
    message = (
        f"{directory}: {thermal_count} thermal and {visible_count} visible images are numbered "
        "consecutively, so the frame rates may differ; pass `efvs run` both --frame-rate and "
        "--thermal-frame-rate, or name the files by their stamps"
    )
    if thermal_count > visible_count:
        raise InputError(message)
    # The same names result if the thermal camera fails, and a replay has to show that failure.
    log.warning("%s. Assuming that the thermal camera stopped", message)

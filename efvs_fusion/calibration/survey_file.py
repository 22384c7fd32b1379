"""A tolerant parser for tables of surveyed points, whether typed or exported from a spreadsheet."""

import csv
import io
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from efvs_fusion.errors import InputError
from efvs_fusion.utils.files import prefix_errors, read_text

AXES = "xyz"
DELIMITERS = ",;\t| "
# The single letters are the flight paper's subscripts.
FRAME_NAME_PATTERNS = {"world": "world|w", "imu": "imu|sensor|s", "camera": "camera|cam|c"}
METERS_PER_UNIT = {"": 1.0, "m": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048}
MISSING_VALUES = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
SUMMARY_ROW_NAMES = {"total", "totals", "sum", "mean", "average"}
NUMBER_PATTERN = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d{1,2})?")


@dataclass(frozen=True)
class SurveyPoints:
    names: list[str]
    coordinates: dict[str, np.ndarray]  # By frame: (N, 3) meters, with NaN for a point not measured in it.


class _Column(NamedTuple):
    cell_index: int
    meters_per_unit: float


class _Row(NamedTuple):
    line_number: int
    cells: list[str]


_Columns = dict[tuple[str, str], _Column]  # By frame and axis.


def read_survey_points(path: Path) -> SurveyPoints:
    """Return the points of a table, with their frames in the order world, imu, camera."""
    text = read_text(path)
    names = []
    points = []
    with prefix_errors(path):
        columns, rows = _parse_table(text)
        _validate_decimal_separators(columns, rows)
        frames = _list_frames(columns)
        for row in rows:
            name = _get_point_name(row, columns)
            if name.lower().rstrip(":") in SUMMARY_ROW_NAMES:
                continue
            with prefix_errors(f"line {row.line_number}"):
                point = [_parse_coordinates(row, columns, frame) for frame in frames]
            if not np.isnan(point).all():
                names.append(name)
                points.append(point)
    coordinates = np.reshape(points, (len(points), len(frames), len(AXES)))
    return SurveyPoints(names, {frame: coordinates[:, index] for index, frame in enumerate(frames)})


def _parse_table(text: str) -> tuple[_Columns, list[_Row]]:
    """Return the coordinate columns and the data rows, trying each delimiter until one yields a header."""
    for delimiter in DELIMITERS:
        rows = _split_rows(text, delimiter)
        for index, row in enumerate(rows):
            columns = _parse_header(row.cells)
            if len(columns) >= len(AXES):
                return columns, _select_data_rows(rows[index + 1 :], row.cells, columns)
    raise InputError("found no header like `name,world_x,world_y,world_z,imu_x,...,camera_x,...`")


def _split_rows(text: str, delimiter: str) -> list[_Row]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    try:
        return [_Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"not a table: {error}") from None


def _parse_header(cells: list[str]) -> _Columns:
    """Return the columns whose label is a frame and an axis, in either order, and an optional unit."""
    unit_pattern = "|".join(METERS_PER_UNIT)
    columns: _Columns = {}
    for index, cell in enumerate(cells):
        label = re.sub(r"[\W_]", "", cell.lower())
        for frame, frame_pattern in FRAME_NAME_PATTERNS.items():
            pattern = f"(?:(?:{frame_pattern})([xyz])|([xyz])(?:{frame_pattern}))({unit_pattern})"
            if match := re.fullmatch(pattern, label):
                trailing_axis, leading_axis, unit = match.groups()
                axis = trailing_axis or leading_axis
                if (frame, axis) in columns:
                    raise InputError(f"the header has {frame}_{axis} twice")
                columns[frame, axis] = _Column(index, METERS_PER_UNIT[unit])
    return columns


def _select_data_rows(rows: list[_Row], header: list[str], columns: _Columns) -> list[_Row]:
    """Return the rows that hold a coordinate, padded with empty cells. Skip comments and repeated headers."""
    data_rows = []
    for line_number, cells in rows:
        if not cells or cells[0].startswith("#") or cells == header:
            continue
        if any(cells[len(header) :]):
            raise InputError(
                f"line {line_number} has more cells than the header; is a comma a decimal separator?"
            )
        padded_cells = cells + [""] * (len(header) - len(cells))
        if any(padded_cells[column.cell_index] for column in columns.values()):
            data_rows.append(_Row(line_number, padded_cells))
    return data_rows


def _validate_decimal_separators(columns: _Columns, rows: list[_Row]) -> None:
    """Reject a comma in a table that also has decimal points, where it may separate thousands."""
    cells = [(row.line_number, row.cells[column.cell_index]) for row in rows for column in columns.values()]
    if not any("." in cell for _, cell in cells):
        return
    for line_number, cell in cells:
        if "," in cell:
            raise InputError(
                f"line {line_number}: '{cell}' is ambiguous; "
                "use one decimal separator and no thousands separator"
            )


def _list_frames(columns: _Columns) -> list[str]:
    """Return the frames that the header names. Raise InputError if one of them lacks an axis."""
    frames = [frame for frame in FRAME_NAME_PATTERNS if any((frame, axis) in columns for axis in AXES)]
    missing_labels = [f"{frame}_{axis}" for frame in frames for axis in AXES if (frame, axis) not in columns]
    if missing_labels:
        raise InputError(f"the header lacks {', '.join(missing_labels)}")
    return frames


def _get_point_name(row: _Row, columns: _Columns) -> str:
    """Return the first nonempty cell that is not a coordinate, or else the line number."""
    coordinate_indices = {column.cell_index for column in columns.values()}
    labels = (cell for index, cell in enumerate(row.cells) if cell and index not in coordinate_indices)
    return next(labels, f"line {row.line_number}")


def _parse_coordinates(row: _Row, columns: _Columns, frame: str) -> list[float]:
    """Return x, y and z in meters, or three NaN if the point was not measured in this frame."""
    cells = {
        axis: row.cells[columns[frame, axis].cell_index].lower().replace("\N{MINUS SIGN}", "-")
        for axis in AXES
    }
    if MISSING_VALUES.issuperset(cells.values()):
        return [np.nan] * len(AXES)
    coordinates_m = []
    for axis, cell in cells.items():
        if not NUMBER_PATTERN.fullmatch(cell):
            raise InputError(f"{frame}_{axis} is '{cell}', which is not a number")
        coordinates_m.append(float(cell.replace(",", ".")) * columns[frame, axis].meters_per_unit)
    return coordinates_m

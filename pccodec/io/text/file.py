"""Reading delimited text: .xyz, .csv, .pts and the like."""

import csv
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pccodec.cloud.columns import cast_if_exact, check_distinct, comment_of, exactly
from pccodec.cloud.metadata import Metadata
from pccodec.cloud.points import PointCloud, cloud_of
from pccodec.cloud.scans import SCAN
from pccodec.errors import InputError
from pccodec.io.source import Source
from pccodec.io.text.cells import TextCells, narrowest, read_cells
from pccodec.io.text.spelling import Spelling
from pccodec.io.text.style import Style, implied_names
from pccodec.io.text.table import COLUMNS_ADVICE, TextTable, find_table, is_comment
from pccodec.io.text.writer import write

__all__ = ["open_file", "write"]

_FAR = 1e5  # an easting or a northing, not a height


def read_lines(path: Path) -> tuple[list[str], str]:
    """The lines, and what ended them."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            return file.readlines(), file.newlines if isinstance(file.newlines, str) else "\n"
    except UnicodeDecodeError as error:
        raise InputError("the text is not UTF-8; save it in that encoding") from error


def open_file(path: Path, columns: Sequence[str] | None = None) -> Source:
    lines, newline = read_lines(path)
    try:
        table = find_table(lines, columns)
        cells = read_cells(lines, table)
    except csv.Error as error:
        raise InputError(f"not delimited text ({error})") from error
    suffix = path.suffix.lower()
    cloud, used = _cloud_of(cells, table, suffix)
    scans = _scan_sizes(table, cells, len(cloud))
    style = Style(
        head="".join(line if line.endswith("\n") else f"{line}\n" for line in lines[: table.first_row]),
        delimiter=table.delimiter,
        newline=newline,
        decimal_comma=cells.decimal_comma and table.delimiter != ",",
        unused=[place for place, values in enumerate(cells.columns) if values is None],
        between=cells.between,
        scans=scans,
        spellings=spellings_of(cells, list(used.values())),
    )
    if scans:
        check_distinct([*used, SCAN])
        cloud.fields[SCAN] = narrowest(np.repeat(np.arange(len(scans)), scans))
    would_be_reordered = suffix == ".pts" and bool(table.names)
    if would_be_reordered or style != Style.usual(suffix, used, len(cloud), scans, cloud.metadata):
        names = [*used, *[SCAN] * bool(scans)]
        cloud.metadata = replace(cloud.metadata, verbatim=style.verbatim(suffix, names, len(cloud)))
    return Source.of(cloud)


def _cloud_of(cells: TextCells, table: TextTable, suffix: str) -> tuple[PointCloud, dict[str, np.ndarray]]:
    """The cloud, and its columns in the file's order."""
    arrays = [np.empty(0) if values is None else values for values in cells.columns]
    if not table.names and _starts_with_point_numbers(arrays, cells):
        raise InputError(f"the first column looks like point numbers or times, not x; {COLUMNS_ADVICE}")
    names = [name or f"column_{number}" for number, name in enumerate(table.names, 1)] or implied_names(suffix, arrays)
    whole = [cast_if_exact(arrays[axis], np.dtype(np.int32)) for axis in table.axes if arrays[axis].dtype.kind != "f"]
    dtype = np.dtype(np.int32 if len(whole) == 3 and all(values is not None for values in whole) else np.float64)
    for axis in table.axes:
        arrays[axis] = exactly(arrays[axis], dtype, names[axis])
    named = [(name, values) for name, values, read in zip(names, arrays, cells.columns) if read is not None]
    check_distinct(name for name, _ in named)
    comments = [*table.titles, *(line.strip() for _, line in cells.between if is_comment(line))]
    metadata = Metadata(comments=tuple(map(comment_of, comments)), long_numbers=long_numbers_of(cells, names))
    return cloud_of(dict(named), metadata, [names[axis] for axis in table.axes]), dict(named)


def _starts_with_point_numbers(arrays: list[np.ndarray], cells: TextCells) -> bool:
    """Surveyors' files do, and then have northing and easting in either order, so only the user can tell."""
    if len(arrays) < 4 or cells.columns[3] is None or any(values.dtype.kind == "U" for values in arrays[:4]):
        return False
    numbers, rows = arrays[0].astype(np.float64), len(arrays[0])
    if not rows:
        return False
    steps, (second, third, fourth) = np.diff(numbers), np.median(np.abs(arrays[1:4]), axis=1)
    if min(second, third) > max(_FAR, 10 * np.abs(numbers).max()):
        return True
    if rows > 8 and (steps >= 0).all() and min(second, third) > _FAR > fourth:
        return True
    if not np.array_equal(numbers, np.rint(numbers)):
        return rows > 8 and _counts_up(numbers) and all(_has_fractions(values) for values in arrays[1:4])
    if rows > 3 and (steps == 1).all():
        return True
    if all(values.dtype.kind != "f" for values in arrays[1:3]):
        return False
    is_distinct = [len(np.unique(values)) >= 0.9 * rows for values in arrays[:2]]
    # Numbers may start again for each day's work. Then every one of the next three columns has fractions.
    if all(map(_has_fractions, arrays[1:4])) and is_distinct[1] and rows > 8 and np.ptp(numbers):
        return True
    return arrays[0].dtype.kind != "f" and is_distinct[0]


def _has_fractions(values: np.ndarray) -> bool:
    return values.dtype.kind == "f" and bool((values != np.rint(values)).any())


def _counts_up(numbers: np.ndarray) -> bool:
    """As 1.1, 1.2, 2.1 and a clock do: nearly always upwards, and mostly by one step. A sorted x has uneven steps."""
    steps = np.diff(numbers)
    usual = np.median(steps)
    return bool(np.mean(steps > 0) > 0.99 and np.mean(np.abs(steps - usual) < usual / 100) > 0.45)


def _scan_sizes(table: TextTable, cells: TextCells, rows: int) -> list[int]:
    """Check the file's count lines. Empty unless they mark several scans."""
    if table.stated_points is None:
        return []
    counts = [(0, table.stated_points), *((row, int(line)) for row, line in cells.between if line.strip().isdecimal())]
    for (start, stated), (end, _) in zip(counts, [*counts[1:], (rows, 0)]):
        if stated != end - start:
            raise InputError(f"a line promises {stated:,} points, but {end - start:,} follow it")
    sizes = [stated for _, stated in counts if stated]
    return sizes if len(sizes) > 1 else []


def spellings_of(cells: TextCells, columns: list[np.ndarray]) -> dict[int, Spelling]:
    used = [column.spelling for column in cells.found if column.values is not None]
    return {place: s for place, s in enumerate(used) if s != Spelling() and columns[place].dtype.kind == "f"}


def long_numbers_of(cells: TextCells, names: Sequence[str]) -> tuple[tuple[str, bytes], ...]:
    return tuple((name, column.long_numbers) for name, column in zip(names, cells.found) if column.long_numbers)

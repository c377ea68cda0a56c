"""Delimited text: .xyz, .csv and the like."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pccodec.cloud import PointCloud
from pccodec.errors import InputError
from pccodec.io.columns import (
    cast_if_exact,
    check_distinct,
    cloud_of,
    columns_of,
    comment_of,
    default_names,
    flattened,
    hash_comments,
    refuse_text,
)
from pccodec.io.decimals import texts
from pccodec.io.source import Source
from pccodec.io.text_table import WHITESPACE, Table, find_table, is_blank, is_comment, is_number, split_rows
from pccodec.metadata import Metadata

_MISSING = frozenset(["", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None"])
_INTEGER = re.compile(r"[+-]?\d+")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_MOST_TEXT_PADDING = 256
_UNUSED = np.empty(0)  # a column with no name and no values, as a trailing delimiter makes


def open_file(path: Path) -> Source:
    try:
        with path.open(encoding="utf-8-sig") as file:
            lines = file.readlines()
        table = find_table(lines)
        comments = list(table.titles)
        arrays = _plain_numbers(lines, table) or _any_cells(lines, table, comments)
    except UnicodeDecodeError as error:
        raise InputError("the text is not UTF-8; save it in that encoding") from error
    except csv.Error as error:
        raise InputError(f"not delimited text ({error})") from error
    coordinates = [arrays[axis] for axis in table.axes]
    whole = [cast_if_exact(values, np.dtype(np.int32)) for values in coordinates if values.dtype.kind != "f"]
    dtype = np.int32 if len(whole) == 3 and all(values is not None for values in whole) else np.float64
    for axis in table.axes:
        arrays[axis] = arrays[axis].astype(dtype, copy=False)
    names = [name or f"column_{number}" for number, name in enumerate(table.names, 1)] or default_names(len(arrays))
    named = [(name, values) for name, values in zip(names, arrays) if values is not _UNUSED]
    check_distinct(name for name, _ in named)
    axis_names = [names[axis] for axis in table.axes]
    return Source.of(cloud_of(dict(named), Metadata(comments=tuple(map(comment_of, comments))), axis_names))


def _plain_numbers(lines: list[str], table: Table) -> list[np.ndarray]:
    """The columns, quickly, or an empty list unless every cell is a number that float64 holds."""
    rows = lines[table.first_row :]
    first = next((line for line in rows if not is_blank(line)), None)
    if first is None:
        return []
    try:
        delimiter = None if table.delimiter == WHITESPACE else table.delimiter
        numbers = np.loadtxt(rows, delimiter=delimiter, comments=None, quotechar='"', ndmin=2)
    except ValueError:
        return []
    cells = next(split_rows([first], table.delimiter))
    if numbers.shape[1] != len(table.names or cells) or numbers.shape[1] < 3:
        return []
    looks_whole = [bool(_INTEGER.fullmatch(cell.strip())) for cell in cells]
    if (np.abs(numbers[:, looks_whole]) >= 2**53).any():
        return []
    return [_narrowest(values) if whole else values for values, whole in zip(numbers.T, looks_whole)]


def _any_cells(lines: list[str], table: Table, comments: list[str]) -> list[np.ndarray]:
    """The columns of a table with text, gaps, comments or decimal commas. Adds to `comments`."""
    rows, line_numbers = [], []
    reader = split_rows(lines[table.first_row :], table.delimiter)
    width = len(table.names)
    named_width = max((place for place, name in enumerate(table.names, 1) if name), default=0)
    for cells in reader:
        number = table.first_row + reader.line_num  # type: ignore[attr-defined]
        if is_blank("".join(cells)):
            continue
        if is_comment(cells[0]) and (0 in table.axes or len(cells) != width):
            comments.append(lines[number - 1].strip())
            continue
        width = width or max(len(cells), 3)
        if len(cells) < (named_width or width) or any(cells[width:]):
            raise InputError(f"line {number} has {len(cells)} values, but the table has {width} columns")
        rows.append(cells[:width] + [""] * (width - len(cells)))
        line_numbers.append(number)
    columns: list[Sequence[str]] = list(zip(*rows)) or [()] * max(width, 3)
    decimal_comma = _uses_decimal_comma([columns[axis] for axis in table.axes], table.delimiter)
    arrays = []
    for index, column in enumerate(columns):
        values = _numbers(column, decimal_comma)
        if index in table.axes and values is None:
            row = next(row for row, cell in enumerate(column) if _numbers([cell], decimal_comma) is None)
            raise InputError(
                f"line {line_numbers[row]}: the coordinate {column[row][:40]!r} is not a plain number such as 1234.5"
            )
        if index not in table.axes and not any(column) and not any(table.names[index : index + 1]):
            values = _UNUSED
        arrays.append(_text(column) if values is None else values)
    return arrays


def _uses_decimal_comma(coordinates: list[Sequence[str]], delimiter: str) -> bool:
    with_comma = [cell for column in coordinates for cell in column if "," in cell]
    if any("." in cell for column in coordinates for cell in column):
        return False
    # Between commas, a quoted "1,234" is as likely to be a thousand as a fraction.
    return delimiter != "," or not all(map(_THOUSANDS.fullmatch, with_comma))


def _numbers(column: Sequence[str], decimal_comma: bool) -> np.ndarray | None:
    cells = ["nan" if cell in _MISSING else cell for cell in map(str.strip, column)]
    if not all(map(is_number, cells)):
        return None
    if cells and all(map(_INTEGER.fullmatch, cells)):
        for dtype in (np.int64, np.uint64):
            try:
                return _narrowest(np.array(cells, dtype))
            except (OverflowError, ValueError):
                continue
        return None
    try:
        return np.array([cell.replace(",", ".") for cell in cells] if decimal_comma else cells, np.float64)
    except ValueError:
        return None


def _narrowest(values: np.ndarray) -> np.ndarray:
    """Whole numbers in a type that PLY's readers expect: colours become uchar."""
    for dtype in (np.uint8, np.uint16, np.int32, np.uint32, np.int64):
        if (cast := cast_if_exact(values, np.dtype(dtype))) is not None:
            return cast
    return values


def _text(column: Sequence[str]) -> np.ndarray:
    lengths = list(map(len, column))
    if max(lengths) * len(column) > _MOST_TEXT_PADDING * (sum(lengths) + len(column)):
        raise InputError(f"one cell has {max(lengths):,} characters; is a closing quote missing?")
    return np.array(column, str)


def write(
    file: BinaryIO, suffix: str, template: PointCloud, count: int, chunks: Iterable[PointCloud], ascii: bool
) -> list[str]:
    delimiter = {".csv": ",", ".tsv": "\t"}.get(suffix, WHITESPACE)
    if delimiter == WHITESPACE:
        refuse_text(template, suffix)

    def lines_of(rows: Iterable[Sequence[str]]) -> str:
        text = io.StringIO()
        csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(rows)
        return text.getvalue()

    names = list(flattened(columns_of(template, template.metadata, aliases=True)))
    header = "".join(f"{line}\n" for line in hash_comments(template.metadata))
    if delimiter != WHITESPACE:
        header += lines_of([names])
    elif names != default_names(len(names)) or not count:
        header += "# " + lines_of([names])  # most readers of .xyz skip comments, but not a header row
    file.write(header.encode(errors="replace"))
    for chunk in chunks:
        columns = flattened(columns_of(chunk, template.metadata, aliases=True))
        file.write(lines_of(zip(*map(texts, columns.values()))).encode())
    return []

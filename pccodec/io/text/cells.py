"""The rows of a text file as columns of numbers or text."""

import csv
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pccodec.cloud.columns import cast_if_exact, is_mostly_padding
from pccodec.errors import InputError
from pccodec.io.decimals import DOUBLE_DIGITS, has_long_numbers, long_numbers
from pccodec.io.text.spelling import MISSING, SAMPLE, Spelling, is_code, spelling_of
from pccodec.io.text.table import (
    COLUMNS_ADVICE,
    WHITESPACE,
    TextTable,
    is_blank,
    is_comment,
    is_number,
    is_row,
    split_rows,
)

_INTEGER = re.compile(r"[+-]?[0-9]+")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_LONGEST_NUMBER = 40


class TextColumn(NamedTuple):
    values: np.ndarray | None  # None if it has no name and no values, as a trailing delimiter makes
    spelling: Spelling = Spelling()
    long_numbers: bytes = b""


class TextCells(NamedTuple):
    found: list[TextColumn]
    between: list[list]  # [rows before it, line] for each comment, count, or row of nothing but delimiters
    decimal_comma: bool = False

    @property
    def columns(self) -> list[np.ndarray | None]:
        return [column.values for column in self.found]


def read_cells(lines: list[str], table: TextTable) -> TextCells:
    return _plain_numbers(lines[table.first_row :], table) or _any_cells(lines, table)


def _is_count(line: str, table: TextTable) -> bool:
    return table.stated_points is not None and line.strip().isdecimal()


def _plain_numbers(lines: list[str], table: TextTable) -> TextCells | None:
    """The columns, quickly, if every cell is a number that float64 holds."""
    rows, between = lines, []
    if table.stated_points is not None:
        rows = []
        for line in filter(str.strip, lines):
            if len(line) < _LONGEST_NUMBER and _is_count(line, table):
                between.append([len(rows), line.strip()])
            else:
                rows.append(line)
    first = next((line for line in rows if not is_blank(line)), None)
    if first is None:
        return None
    options: dict = {"delimiter": table.delimiter.strip(WHITESPACE) or None, "comments": None, "quotechar": '"'}
    try:
        numbers = np.loadtxt(rows, ndmin=2, **options)
    except ValueError:
        return None
    cells = next(split_rows([first], table.delimiter))
    if numbers.shape[1] != len(table.names or cells) or numbers.shape[1] < 3:
        return None
    looks_whole = [bool(_INTEGER.fullmatch(cell.strip())) for cell in cells]
    if (np.abs(numbers[:, looks_whole]) >= 2**53).any():
        return None
    columns = [narrowest(values) if whole else values for values, whole in zip(numbers.T, looks_whole)]
    fields = [place for place in range(len(columns)) if place not in table.axes]
    text = "".join([" ", *rows]).encode()
    if fields and not _has_leading_zeros(text):
        fields = [place for place in fields if columns[place].dtype.kind == "f"]
    found = list(map(TextColumn, columns))
    sample = (
        rows if table.is_spelled_by_row or has_long_numbers(text) else list(filter(str.strip, rows[:SAMPLE])) or [first]
    )
    for places, part in ((table.axes, sample), (fields, rows)):
        if not places:
            continue
        for place, words in zip(places, np.loadtxt(part, f"S{_LONGEST_NUMBER}", usecols=places, ndmin=2, **options).T):
            words = np.strings.strip(words) if options["delimiter"] else words
            if np.strings.str_len(words).max() == _LONGEST_NUMBER:
                return None
            found[place] = _as_spelled(words, columns[place], words, place, table)
    return TextCells(found, between)


def _has_leading_zeros(rows: bytes) -> bool:
    text = np.frombuffer(rows, np.uint8)
    is_digit = text - np.uint8(ord("0")) < 10
    return bool(((text[1:-1] == ord("0")) & is_digit[2:] & ~is_digit[:-2] & (text[:-2] != ord("."))).any())


def _as_spelled(
    words: np.ndarray, values: np.ndarray, cells: Sequence[str] | np.ndarray, place: int, table: TextTable
) -> TextColumn:
    is_axis = place in table.axes
    if not is_axis and is_code(words, values):
        return TextColumn(_text(cells.astype(str).tolist() if isinstance(cells, np.ndarray) else cells))
    by_row = table.is_spelled_by_row or not is_axis
    sample, seen = words if by_row else words[:SAMPLE], values[: len(words)]
    spelling = spelling_of(sample, values[: len(sample)], by_row)
    if values.dtype.kind != "f" or np.strings.str_len(words).max(initial=0) <= DOUBLE_DIGITS:
        return TextColumn(values, spelling)
    return TextColumn(
        values, spelling, long_numbers(list(map(bytes.decode, words.tolist())), spelling.cells(seen, 0), seen)
    )


def _numbered_rows(lines: list[str], table: TextTable) -> Iterator[tuple[int, list[str]]]:
    """Each row's last line and its cells. A stray quote, as for inches or ditto, must not swallow the rows after it."""
    done = table.first_row
    # A comment's quotes mean nothing, but where x does not come first, # may begin a point's name.
    plain = (
        line.replace('"', "") if at == done and 0 in table.axes and is_comment(line) else line
        for at, line in enumerate(lines[done:], done)
    )
    reader = split_rows(plain, table.delimiter)
    for cells in reader:
        own = lines[done : table.first_row + reader.line_num]  # type: ignore[attr-defined]
        holds_row = any(is_row(line, table.delimiter) for line in own[1:])
        if holds_row and (is_row(own[0], table.delimiter) or is_comment(own[0])):
            raise InputError(f"line {done + 1}: a quote opens a cell that runs over the next row")
        if '"' in own[0] and not is_comment(own[0]) and not _is_well_quoted(own, table.delimiter):
            raise InputError(f"line {done + 1}: a quote opens a cell but does not end it")
        done += len(own)
        yield done, cells


def _is_well_quoted(lines: list[str], delimiter: str) -> bool:
    """Spaces may follow a closing quote."""
    tight = lines if delimiter == WHITESPACE else [line.replace(" ", "") for line in lines]
    try:
        return bool(list(split_rows(tight, delimiter, strict=True)))
    except csv.Error:
        return False


def _any_cells(lines: list[str], table: TextTable) -> TextCells:
    """The columns of a table with text, gaps, comments or decimal commas."""
    rows: list[list[str]] = []
    line_numbers, between = [], []
    width = len(table.names)
    named_width = max((place for place, name in enumerate(table.names, 1) if name), default=0)
    for number, cells in _numbered_rows(lines, table):
        line = lines[number - 1].rstrip("\n")
        is_remark = cells and is_comment(cells[0]) and (0 in table.axes or len(cells) != width)
        if is_remark or is_blank("".join(cells)) or _is_count(line, table):
            if line.strip(" \x1a"):
                between.append([len(rows), line])
            continue
        width = width or max(len(cells), 3)
        if len(cells) < (named_width or width) or any(cells[width:]):
            raise InputError(f"line {number} has {len(cells)} values, but the table has {width} columns")
        rows.append(cells[:width] + [""] * (width - len(cells)))
        line_numbers.append(number)
    columns: list[Sequence[str]] = list(zip(*rows)) or [()] * max(width, 3)
    decimal_comma = _uses_decimal_comma(columns, table)
    found = []
    for place, column in enumerate(columns):
        words = [cell.strip().replace(",", ".") if decimal_comma else cell.strip() for cell in column]
        has_thousands = decimal_comma and any("." in x and _THOUSANDS.fullmatch(x.replace(".", ",")) for x in column)
        values = None if has_thousands else _numbers(words)
        if place in table.axes and values is None:
            row = next((row for row, word in enumerate(words) if _numbers([word]) is None), 0)
            raise InputError(
                f"line {line_numbers[row]}: the coordinate {column[row][:40]!r} is not a plain number such as 1234.5"
                + ("" if table.names or row else f"; {COLUMNS_ADVICE}")
            )
        if place not in table.axes and not any(column) and not any(table.names[place : place + 1]):
            found.append(TextColumn(None))
        elif values is None:
            found.append(TextColumn(_text(column)))
        elif words:
            found.append(_as_spelled(np.strings.encode(_text(words)), values, column, place, table))
        else:
            found.append(TextColumn(values))
    return TextCells(found, between, decimal_comma)


def _uses_decimal_comma(columns: list[Sequence[str]], table: TextTable) -> bool:
    """The coordinates tell, or if they are whole, the other columns."""
    for telling in ([columns[axis] for axis in table.axes], columns):
        if any("." in cell and is_number(cell) for column in telling for cell in column):
            return False
        if with_comma := [cell for column in telling for cell in column if "," in cell and is_number(cell)]:
            # Between commas, a quoted "1,234" is as likely to be a thousand as a fraction.
            return table.delimiter != "," or not all(map(_THOUSANDS.fullmatch, with_comma))
    return False


def _numbers(words: Sequence[str]) -> np.ndarray | None:
    cells = ["nan" if word in MISSING else word for word in words]
    if not all(map(is_number, cells)):
        return None
    if cells and all(map(_INTEGER.fullmatch, cells)):
        for dtype in (np.int64, np.uint64):
            try:
                return narrowest(np.array(cells, dtype))
            except (OverflowError, ValueError):
                continue
        return None
    try:
        return np.array(cells, np.float64)
    except ValueError:
        return None


def narrowest(values: np.ndarray) -> np.ndarray:
    """Whole numbers in a type that PLY's readers expect: colours become uchar."""
    for dtype in (np.uint8, np.uint16, np.int32, np.uint32, np.int64):
        if (cast := cast_if_exact(values, np.dtype(dtype))) is not None:
            return cast
    return values


def _text(column: Sequence[str]) -> np.ndarray:
    if is_mostly_padding(lengths := np.fromiter(map(len, column), np.int64)):
        raise InputError(f"one cell has {lengths.max():,} characters; is a closing quote missing?")
    return np.array(column, str)

"""Declared tables as text, as ASCII PLY and PCD store them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate, chain, islice, pairwise, repeat
from typing import NamedTuple

import numpy as np

from pccodec.cloud.columns import cast_if_exact
from pccodec.cloud.metadata import Element, Property
from pccodec.errors import InputError
from pccodec.io import decimals
from pccodec.io.ascii_style import RowStyle

SAMPLE = 200  # rows from which a column's printf format is taken


class Declaration(NamedTuple):
    name: str
    dtype: np.dtype
    length_dtype: np.dtype | None = None  # set for lists


@dataclass
class AsciiElement:
    name: str
    count: int
    columns: list[Declaration]

    @property
    def has_lists(self) -> bool:
        return any(column.length_dtype is not None for column in self.columns)

    @property
    def rows(self) -> str:
        return f"{self.count:,} {self.name} rows"


class AsciiTables(NamedTuple):
    elements: list[Element]
    styles: list[RowStyle]
    long_numbers: tuple[tuple[str, bytes], ...]  # as in `Metadata`


def read_elements(data: bytes, tables: list[AsciiElement]) -> AsciiTables:
    # pyntcloud spells out booleans, and DOS editors end files with Ctrl-Z.
    if any(column.dtype == bool for table in tables for column in table.columns):
        data = data.replace(b"True", b"1").replace(b"False", b"0")
    lines = list(filter(bytes.strip, data.rstrip(b"\0\x1a").splitlines(keepends=True)))
    counts = [table.count if table.columns else 0 for table in tables]
    elements, styles, start, long_numbers = [], [], 0, dict[str, bytes]()
    for table, count in zip(tables, counts):
        breaks = _breaks(lines[start : start + len(table.columns)], table) if sum(counts) < len(lines) and count else ()
        height = len(breaks) + 1
        own, start = lines[start : start + count * height], start + count * height
        if start > len(lines) or (table is tables[-1] and start < len(lines)):
            promised = " and ".join(table.rows for table in tables)
            raise InputError(f"the header promises {promised}, but {len(lines):,} lines follow it")
        rows = [b" ".join(b"".join(x).split()) for x in zip(*[iter(own)] * height)] if breaks else own
        element, style = _read_element(rows, table, long_numbers)
        line_end = own[0][len(own[0].rstrip(b" \t\r\n")) :].decode() if own else ""
        elements.append(element)
        styles.append(style._replace(line_end=line_end if line_end.strip(" \t") else "\n", breaks=breaks))
    return AsciiTables(elements, styles, tuple(long_numbers.items()))


def _breaks(lines: list[bytes], table: AsciiElement) -> tuple[int, ...]:
    """RealSense Viewer gives a vertex's position, normal and colour a line each."""
    ends = list(accumulate(len(line.split()) for line in lines))
    return tuple(ends[: ends.index(len(table.columns))]) if len(table.columns) in ends and not table.has_lists else ()


def _read_element(lines: list[bytes], table: AsciiElement, long_numbers: dict[str, bytes]) -> tuple[Element, RowStyle]:
    """Adds to `long_numbers`."""
    try:
        numbers, widths = _parse(lines, table.has_lists)
    except ValueError as error:
        raise InputError(_first_fault(lines, table)) from error
    places = _places(numbers, widths, table)
    words = b" ".join(lines).decode("latin-1").split() if decimals.has_long_numbers(b"".join(lines)) else []
    parsed = [
        _large_integers([words[place] for place in where], column)
        if words and column.dtype.kind in "iu" and column.dtype.itemsize == 8 and (abs(numbers[where]) >= 2**53).any()
        else numbers[where]
        for column, (where, _) in zip(table.columns, places)
    ]
    samples = _samples(lines, table, parsed)
    arrays = [_as_declared(values, x.dtype, sample) for values, x, sample in zip(parsed, table.columns, samples)]
    axes = [place for place, column in enumerate(table.columns) if column.name.lower() in ("x", "y", "z")]
    if any(arrays[axis].dtype != table.columns[axis].dtype for axis in axes):
        wide = np.result_type(*(arrays[axis] for axis in axes))  # a cloud's axes have one type
        arrays = [parsed[place].astype(wide) if place in axes else values for place, values in enumerate(arrays)]
    printf = tuple(_printf(sample, values.dtype) for sample, values in zip(samples, arrays))
    for column, (where, _), values, own in zip(table.columns, places, arrays, printf) if words else ():
        own_words = [words[place] for place in where.tolist()] if values.dtype.kind == "f" else []
        if own_words and (long := decimals.long_numbers(own_words, decimals.texts(values, own), values)):
            long_numbers[column.name] = b" ".join([long_numbers.get(column.name, b""), long]).strip()
    properties = (Property(x.name, values, lengths) for x, values, (_, lengths) in zip(table.columns, arrays, places))
    return Element(table.name, table.count, tuple(properties)), RowStyle(printf=printf if any(printf) else ())


def _places(numbers: np.ndarray, widths: np.ndarray, table: AsciiElement) -> list[tuple[np.ndarray, np.ndarray | None]]:
    """Where each column's values are among the numbers, and the lengths of its lists."""
    ends = np.cumsum(widths)
    at, places = ends - widths, []
    for column in table.columns:
        _check_rows(at < ends, table)
        lengths, where = None, at
        if column.length_dtype is not None:
            counts = numbers[at]
            _check_rows((counts >= 0) & (counts < ends - at) & (counts == np.floor(counts)), table)
            lengths, where = _as_declared(counts, column.length_dtype, []), _spans(at + 1, counts.astype(np.int64))
            at = at + lengths.astype(np.int64)
        at = at + 1
        places.append((where, lengths))
    _check_rows(at == ends, table)
    return places


def _samples(lines: list[bytes], table: AsciiElement, parsed: list[np.ndarray]) -> list[list[str]]:
    """Some of each column's words."""
    cells: list[list[str]] = [[] for _ in table.columns]
    # Only a whole number tells %g from the shortest text, which ends it with ".0".
    floats = (values for values, x in zip(parsed, table.columns) if x.length_dtype is None and x.dtype.kind == "f")
    whole = [lines[int((values == np.rint(values)).argmax())] for values in floats if lines]
    for line in lines[:: len(lines) // SAMPLE + 1] + whole:
        words = iter(line.decode("latin-1").split())
        for column, found in zip(table.columns, cells):
            found += islice(words, 1 if column.length_dtype is None else int(float(next(words))))
    return cells


@np.errstate(over="ignore")
def _printf(sample: list[str], dtype: np.dtype) -> str:
    return decimals.printf_of(sample, np.array(sample, float).astype(dtype)) if dtype.kind == "f" else ""


def _as_declared(values: np.ndarray, dtype: np.dtype, sample: list[str]) -> np.ndarray:
    """Parsed numbers in the type that their header declares, or in a wider one if that would change a digit."""
    if dtype == np.float32:
        return values.astype(dtype) if decimals.prints_from_float32(values, _printf(sample, dtype)) else values
    for candidate in (dtype, np.dtype(np.int32)):
        if (cast := cast_if_exact(values, candidate)) is not None:
            return cast
    return values


def _spans(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The indices of each run in turn."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())


def _parse(lines: list[bytes], has_lists: bool) -> tuple[np.ndarray, np.ndarray]:
    """All the numbers in one array, and how many each line has."""
    if not lines:
        return np.empty(0), np.empty(0, np.int64)
    if has_lists:
        widths = np.fromiter(map(len, map(bytes.split, lines)), np.int64, len(lines))
        if (widths != widths[0]).any():
            return np.array(b" ".join(lines).split(), np.float64), widths
    numbers = np.loadtxt(map(bytes.strip, lines), comments=None, ndmin=2, encoding="latin-1")
    return numbers.ravel(), np.full(len(numbers), numbers.shape[1])


def _large_integers(words: list[str], column: Declaration) -> np.ndarray:
    try:
        return np.array(list(map(int, words)), column.dtype)
    except (ValueError, OverflowError) as error:
        raise InputError(f"{column.name!r} has values that {column.dtype} cannot hold") from error


def _check_rows(fits: np.ndarray, table: AsciiElement) -> None:
    if not fits.all():
        raise InputError(f"{table.name} row {fits.argmin() + 1:,} does not have the values that the header declares")


def _first_fault(lines: list[bytes], table: AsciiElement) -> str:
    for number, line in enumerate(lines, 1):
        words = line.split()
        if not table.has_lists and len(words) != len(table.columns):
            return f"{table.name} row {number:,} has {len(words)} values, but the header declares {len(table.columns)}"
        for word in words:
            try:
                float(word)
            except ValueError:
                return f"{table.name} row {number:,} has {word[:40].decode('latin-1')!r} where a number belongs"
    return f"the {table.name} rows are not plain numbers"


def rows_text(parts: Iterable[Element], style: RowStyle, long_numbers: decimals.LongNumbers) -> Iterator[bytes]:
    """The rows of one table, which comes in parts."""
    for part in parts:
        cells = []
        for column, printf in zip(part.properties, chain(style.printf, repeat(""))):
            words = long_numbers.put(column.name, decimals.texts(column.values, printf), column.values)
            if column.lengths is not None:
                bounds = pairwise([0, *np.cumsum(column.lengths).tolist()])
                words = [" ".join([str(end - start), *words[start:end]]) for start, end in bounds]
            cells.append(words)
        lines = (map(" ".join, zip(*cells[start:end])) for start, end in pairwise([0, *style.breaks, len(cells)]))
        yield style.line_end.join([*chain.from_iterable(zip(*lines)), ""]).encode()

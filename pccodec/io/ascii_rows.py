"""Declared tables as text, one row a line, as ASCII PLY and PCD store them."""

from dataclasses import dataclass
from itertools import chain, pairwise, repeat
from typing import NamedTuple

import numpy as np

from pccodec.cloud.metadata import Element, Property
from pccodec.errors import InputError
from pccodec.io.ascii_style import RowStyle, style_of
from pccodec.io.decimals import as_declared, texts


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


def read_elements(data: bytes, tables: list[AsciiElement]) -> tuple[list[Element], list[RowStyle]]:
    # pyntcloud spells out booleans, and DOS editors end files with Ctrl-Z.
    if any(column.dtype == bool for table in tables for column in table.columns):
        data = data.replace(b"True", b"1").replace(b"False", b"0")
    lines = list(filter(bytes.strip, data.rstrip(b"\0\x1a").splitlines(keepends=True)))
    counts = [table.count if table.columns else 0 for table in tables]
    if sum(counts) != len(lines):
        promised = " and ".join(table.rows for table in tables)
        raise InputError(f"the header promises {promised}, but {len(lines):,} lines follow it")
    parts = [lines[start:end] for start, end in pairwise(np.cumsum([0, *counts]))]
    elements = list(map(_read_element, parts, tables))
    return elements, list(map(style_of, parts, elements))


def _read_element(lines: list[bytes], table: AsciiElement) -> Element:
    try:
        numbers, widths = _parse(lines, table.has_lists)
    except ValueError as error:
        raise InputError(_first_fault(lines, table)) from error
    ends = np.cumsum(widths)
    at = ends - widths
    properties, axes = [], {}
    for column in table.columns:
        _check_rows(at < ends, table)
        lengths, where = None, at
        if column.length_dtype is not None:
            counts = numbers[at]
            _check_rows((counts >= 0) & (counts < ends - at) & (counts == np.floor(counts)), table)
            lengths, where = as_declared(counts, column.length_dtype), _spans(at + 1, counts.astype(np.int64))
            at = at + lengths.astype(np.int64)
        at = at + 1
        values = numbers[where]
        if column.dtype.kind in "iu" and column.dtype.itemsize == 8 and (np.abs(values) >= 2**53).any():
            values = _large_integers(lines, where, column.dtype, column.name)
        properties.append(Property(column.name, as_declared(values, column.dtype), lengths))
        if column.name.lower() in ("x", "y", "z") and lengths is None:
            axes[len(properties) - 1] = values
    _check_rows(at == ends, table)
    if any(properties[place].values.dtype != table.columns[place].dtype for place in axes):
        wide = np.result_type(*(properties[place].values for place in axes))  # a cloud's axes have one type
        for place, values in axes.items():
            properties[place] = Property(table.columns[place].name, values.astype(wide))
    return Element(table.name, table.count, tuple(properties))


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


def _large_integers(lines: list[bytes], where: np.ndarray, dtype: np.dtype, name: str) -> np.ndarray:
    words = b" ".join(lines).split()
    try:
        return np.array([int(words[index]) for index in where], dtype)
    except (ValueError, OverflowError, IndexError) as error:
        raise InputError(f"{name!r} has values that {dtype} cannot hold") from error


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


def element_bytes(element: Element, style: RowStyle) -> bytes:
    cells = []
    for column, printf in zip(element.properties, chain(style.printf, repeat(""))):
        words = texts(column.values, printf)
        if column.lengths is not None:
            bounds = pairwise([0, *np.cumsum(column.lengths).tolist()])
            words = [" ".join([str(end - start), *words[start:end]]) for start, end in bounds]
        cells.append(words)
    return style.line_end.join([*map(" ".join, zip(*cells)), ""]).encode()

"""Writing delimited text."""

from collections import defaultdict
from collections.abc import Iterable
from typing import BinaryIO

import numpy as np

from pccodec.cloud.columns import Columns, flattened
from pccodec.cloud.points import PointCloud, columns_of
from pccodec.cloud.scans import SCAN, has_scan_numbers
from pccodec.io import conversions
from pccodec.io.decimals import LongNumbers
from pccodec.io.outgoing import Outgoing
from pccodec.io.text.spelling import Spelling
from pccodec.io.text.style import Style

_ROWS_AT_ONCE = 1 << 16


def write(file: BinaryIO, suffix: str, points: Outgoing, ascii: bool) -> None:
    metadata = points.metadata

    def columns_in(cloud: PointCloud, scans: list[int]) -> Columns:
        columns = flattened(columns_of(cloud, metadata, aliases=True))
        return {name: values for name, values in columns.items() if name != SCAN or not scans}

    style = Style.of(metadata.verbatim, suffix, columns_in(points.template, []), points.count)
    if not style or (style.scans and style.scans != scan_sizes(points)):
        points, scans = (_as_leica_has_them(points), scan_sizes(points)) if suffix == ".pts" else (points, [])
        style = Style.usual(suffix, columns_in(points.template, scans), points.count, scans, metadata)
    write_rows(file, style, (columns_in(chunk, style.scans) for chunk in points), LongNumbers(metadata))


def write_rows(file: BinaryIO, style: Style, chunks: Iterable[Columns], long_numbers: LongNumbers) -> None:
    between = defaultdict(list)
    for rows, line in style.between:
        between[rows].append(line)

    def put(text: str) -> None:
        file.write(text.replace("\n", style.newline).encode(errors="replace"))

    put(style.head)
    done = 0
    for columns in chunks:
        for start in range(0, len(next(iter(columns.values()))), _ROWS_AT_ONCE):
            block = {name: values[start : start + _ROWS_AT_ONCE] for name, values in columns.items()}
            lines = _lines(block, style, done, long_numbers)
            for row in between.keys() & range(done, done + len(lines)) if between else ():
                lines[row - done] = "\n".join([*between[row], lines[row - done]])
            put("\n".join([*lines, ""]))
            done += len(lines)
    put("".join(f"{line}\n" for line in between[done]))


def _lines(columns: Columns, style: Style, first_row: int, long_numbers: LongNumbers) -> list[str]:
    table = []
    for place, (name, values) in enumerate(columns.items()):
        cells = long_numbers.put(name, style.spellings.get(place, Spelling()).cells(values, first_row), values)
        if style.decimal_comma and values.dtype.kind == "f":
            cells = [cell.replace(".", ",") for cell in cells]
        table.append(style.quoted(cells) if values.dtype.kind == "U" else cells)
    for place in style.unused:
        table.insert(place, [""] * len(table[0]))
    return list(map(style.delimiter.join, zip(*table)))


def scan_sizes(points: Outgoing) -> list[int]:
    """Empty unless there are several scans, numbered from 0, whose points follow one another."""
    if not has_scan_numbers(points.template):
        return []
    sizes: list[int] = []
    for chunk in points.preview():
        numbers = chunk.fields[SCAN].astype(np.int64)
        starts = np.flatnonzero(np.diff(numbers, prepend=numbers[0] - 1))
        for number, size in zip(numbers[starts].tolist(), np.diff(starts, append=len(numbers)).tolist()):
            if number == len(sizes):
                sizes.append(0)
            if number < 0 or number != len(sizes) - 1:
                return []
            sizes[-1] += size
    return sizes if len(sizes) > 1 else []


def _as_leica_has_them(points: Outgoing) -> Outgoing:
    points = conversions.with_8_bit_colour(conversions.with_usual_names(points, "las"))
    first = [name for name in ("intensity", *conversions.COLOURS) if name in points.template.fields]
    return points.with_fields(lambda fields: {name: fields[name] for name in first} | fields)

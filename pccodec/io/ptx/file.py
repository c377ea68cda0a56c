"""Leica's PTX: for each scan, ten lines with its grid and pose, and then a line for each place in the grid."""

import math
from collections.abc import Iterator
from itertools import accumulate, repeat
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pccodec.cloud.columns import Columns, default_names
from pccodec.cloud.metadata import Metadata, Scan
from pccodec.cloud.points import PointCloud, is_finite
from pccodec.cloud.scans import (
    SCAN,
    SCANNER_FRAMES,
    as_stored,
    matrix_of,
    placed,
    rows_by_scan,
    stored_xyz,
    to_common_frame,
    to_scanner_frame,
)
from pccodec.cloud.values import Values
from pccodec.errors import InputError
from pccodec.io import conversions
from pccodec.io.decimals import LongNumbers
from pccodec.io.outgoing import Outgoing
from pccodec.io.source import Source
from pccodec.io.text.cells import narrowest, read_cells
from pccodec.io.text.file import long_numbers_of, read_lines, spellings_of
from pccodec.io.text.style import Style
from pccodec.io.text.table import WHITESPACE, TextTable, is_blank
from pccodec.io.text.writer import scan_sizes, write_rows

_Frame = list[list[float]]  # a scanner's place, and its three axes
_HEADER_WIDTHS = [1, 1, 3, 3, 3, 3, 4, 4, 4, 4]  # columns, rows, the scanner's place and axes, the transposed pose
_NAMES = ["x", "y", "z", "intensity", *conversions.COLOURS]
_NO_INTENSITY = 0.5
_USUAL_DECIMALS = 6
_NEARLY_ZERO = 1e-30  # for a point at the scanner, which zeros would mark as missing


def _names(width: int) -> list[str]:
    return [*_NAMES[:width], *default_names(width)[len(_NAMES) :]]


def open_file(path: Path) -> Source:
    lines, newline = read_lines(path)
    rows = [line for line in lines if not is_blank(line)]
    scans, grids, frames, between, at, count = [], [], [], [], 0, 0
    while at < len(rows):
        header, end = rows[at : at + len(_HEADER_WIDTHS)], at + len(_HEADER_WIDTHS)
        scan, grid, frame = _parsed_header(header, at)
        if (size := math.prod(grid)) > len(rows) - end:
            raise InputError(f"line {at + 1} promises {size:,} points, but {len(rows) - end:,} lines follow its header")
        if size:
            scans.append(scan)
            grids.append(grid)
            frames.append(frame)
        between += [[count, line.rstrip("\n")] for line in header]
        rows[at:end] = ["\n"] * len(header)  # so that errors name the right line
        at, count = end + size, count + size
    if not count:
        return Source.of(PointCloud(np.empty((0, 3)), {"intensity": np.empty(0)}))
    width = max(len(next(filter(str.strip, rows)).split()), 3)
    cells = read_cells(rows, TextTable(WHITESPACE, _names(width), list(range(width)), 0, [], is_spelled_by_row=True))
    if cells.between:
        raise InputError(f"{cells.between[0][1][:40]!r} stands where a point belongs")
    fields = {name: values for name, values in zip(_names(width), cells.columns) if values is not None}
    fields |= {axis: fields[axis].astype(np.float64) for axis in "xyz"}
    spellings = spellings_of(cells, list(fields.values()))
    style = Style(newline=newline, decimal_comma=cells.decimal_comma, between=between, spellings=spellings)
    values = Values({} if frames == list(map(_frame_of, scans)) else {SCANNER_FRAMES: np.array(frames)})
    metadata = Metadata(
        scans=tuple(scans),
        scan_grids=tuple(grids),
        values=values,
        long_numbers=long_numbers_of(cells, _names(width)),
        verbatim=style.verbatim(".ptx", fields, count),
    )
    if len(scans) > 1:
        fields[SCAN] = narrowest(np.arange(len(scans))).repeat(list(map(math.prod, grids)))
    stored = PointCloud(np.stack([fields.pop(axis) for axis in "xyz"], axis=1), fields, as_stored(metadata))
    return Source.of(stored).mapped(placed)


def _parsed_header(lines: list[str], at: int) -> tuple[Scan, tuple[int, int], _Frame]:
    words = [line.replace(",", ".").split() for line in lines]
    try:
        if list(map(len, words)) != _HEADER_WIDTHS or not all(line[0].isdecimal() for line in words[:2]):
            raise ValueError
        matrix, grid = np.array(words[6:], np.float64), (int(words[0][0]), int(words[1][0]))
        frame = np.array(words[2:6], np.float64).tolist()
    except ValueError as error:
        raise InputError(f"line {at + 1} does not start a PTX scan: two counts, four lines of 3, four of 4") from error
    if not np.isfinite(matrix).all() or matrix[:3, 3].any() or not np.linalg.det(matrix[:3, :3]):
        raise InputError(f"line {at + 7}: the matrix is no pose with its translation in the last row")
    return Scan((*matrix[:3, :3].T.ravel().tolist(), *matrix[3, :3].tolist())), grid, frame


def _frame_of(scan: Scan) -> _Frame:
    return [list(scan.pose[-3:]), *matrix_of(scan).T.tolist()]


def _header(scan: Scan, grid: tuple[int, ...], frame: _Frame | None = None) -> list[str]:
    place, *axes = _frame_of(scan)
    lines = [grid[:1], grid[1:], *(frame or _frame_of(scan)), *([*axis, 0] for axis in axes), [*place, 1]]
    return [" ".join(map(str, line)) for line in lines]


def write(file: BinaryIO, suffix: str, points: Outgoing, ascii: bool) -> None:
    metadata = points.metadata
    sizes = list(map(math.prod, metadata.scan_grids))
    has_grids = sizes == (scan_sizes(points) or [points.count]) and len(sizes) == len(metadata.scans)
    if not has_grids:
        points = conversions.with_8_bit_colour(conversions.with_usual_names(points, "las"))
        points.notes.extend(["the scans were merged into one"] * (len(metadata.scans) > 1))
    fields = {name: values for name, values in points.template.fields.items() if name != SCAN or not metadata.scans}
    has_colour = set(conversions.COLOURS) <= fields.keys()
    names = _names(max(3 + len(fields.keys() | {"intensity"}), 4) if has_colour else 3 + max(len(fields), 1))
    if other := [name for name, values in fields.items() if name not in names or values.ndim > 1]:
        raise InputError(f".ptx holds only intensity and 8-bit colour, not {other}; write .e57 or .ply instead")
    if not (
        style := Style.of(metadata.verbatim, suffix, ["x", "y", "z", *fields], points.count) if has_grids else None
    ):
        frames = np.asarray(metadata.values.get(SCANNER_FRAMES, ()))
        stated = frames.tolist() if frames.shape == (len(sizes), 4, 3) else repeat(None)
        scans = zip(metadata.scans, metadata.scan_grids, stated) if has_grids else [(Scan(), (points.count, 1), None)]
        starts = accumulate(sizes, initial=0)
        style = Style(between=[[start, line] for start, scan in zip(starts, scans) for line in _header(*scan)])
    elif not fields:
        names = names[:3]

    def chunks() -> Iterator[Columns]:
        for chunk in points:
            given = chunk.fields | dict(zip("xyz", (_own_xyz(chunk) if has_grids else _marked(chunk.xyz)).T))
            yield {name: given.get(name, np.full(len(chunk), _NO_INTENSITY)) for name in names}

    write_rows(file, style, chunks(), LongNumbers(metadata))


def _marked(xyz: np.ndarray) -> np.ndarray:
    return np.where(is_finite(xyz)[:, None], np.where(xyz.any(1, keepdims=True), xyz, _NEARLY_ZERO), 0)


def _own_xyz(cloud: PointCloud) -> np.ndarray:
    """In each scanner's frame."""
    if (stored := stored_xyz(cloud)) is not None:
        return stored
    xyz = np.empty((len(cloud), 3))
    for number, rows in rows_by_scan(cloud):
        own = to_scanner_frame(cloud.xyz[rows], scan := cloud.metadata.scans[number])
        short = own.round(_USUAL_DECIMALS) + 0.0  # the sum turns -0 into 0
        xyz[rows] = np.where((to_common_frame(short, scan) == cloud.xyz[rows]).all(1, keepdims=True), short, own)
    return _marked(xyz)

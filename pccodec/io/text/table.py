"""Finding the table in a text file: its delimiter, its header row and the lines above it."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from pccodec.errors import InputError

WHITESPACE = " "
COLUMNS_ADVICE = "name the columns in a header row or with `columns`, such as id,y,x,z"
_DELIMITERS = (";", "\t", "|", ",", WHITESPACE)
_MOST_LINES_ABOVE = 1000
_NUMBER = re.compile(r"[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|nan|inf(inity)?)", re.IGNORECASE | re.ASCII)
_COMMENT = re.compile(r"\s*(//|#(?!N/A|[A-Z/0]+[!?]))")  # but not a spreadsheet's #DIV/0! and the like
_UNIT = re.compile(r"\s*[(\[].*[)\]]$|[ _](m|mm|cm|ft)$")
_BARE_UNIT = re.compile(r"[(\[]?(-|°|[mck]?m|ft|deg(rees)?|feet|met(re|er)s?)[)\]]?", re.IGNORECASE)
_AXIS_NAMES = (
    ("x", "easting", "east", "longitude", "lon", "points:0", "pos_x", "position_x", "x_coord"),
    ("y", "northing", "north", "latitude", "lat", "points:1", "pos_y", "position_y", "y_coord"),
    ("z", "elevation", "elev", "height", "altitude", "alt", "points:2", "pos_z", "position_z", "z_coord"),
)


class TextTable(NamedTuple):
    delimiter: str
    names: list[str]  # empty without a header row
    axes: list[int]
    first_row: int  # an index into the lines
    titles: list[str]
    stated_points: int | None = None  # if a line above the rows counts them
    is_spelled_by_row: bool = False  # the coordinates too, as fields always are


def split_rows(lines: Iterable[str], delimiter: str, *, strict: bool = False) -> Iterator[list[str]]:
    if delimiter == WHITESPACE:
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.strip()))


def is_row(line: str, delimiter: str) -> bool:
    return sum(map(is_number, _cells(line, delimiter))) >= 3


def is_comment(line: str) -> bool:
    return bool(_COMMENT.match(line))


def is_blank(line: str) -> bool:
    return not line.strip(' \t\r\n,;|"\x1a')


def find_table(lines: list[str], names: Sequence[str] | None = None) -> TextTable:
    """`names` take the place of the header row's, if there is one."""
    table = _find_table(lines, is_named=names is not None)
    if names is not None:
        if not (axes := axis_places(list(names))):
            raise InputError(f"`columns` must name x, y and z, not only {list(names)[:12]}")
        table = table._replace(names=list(names), axes=axes)
    above = (line.strip().rstrip(table.delimiter) for line in reversed(lines[: table.first_row]))
    count = next((line for line in above if not is_blank(line) and not _is_header_or_comment(line, table)), "")
    return table._replace(stated_points=int(count) if count.isdecimal() and len(count) < 20 else None)


def _is_header_or_comment(line: str, table: TextTable) -> bool:
    return is_comment(line) or bool(axis_places(_header_names(line, table.delimiter)))


def _find_table(lines: list[str], is_named: bool) -> TextTable:
    above: list[tuple[int, str]] = []
    for index, line in enumerate(lines[:_MOST_LINES_ABOVE]):
        if not above and (numbered := _under_numbered_header(lines, index)):
            return numbered
        if not is_comment(line):
            for delimiter in _DELIMITERS:
                if is_row(line, delimiter):
                    return _table(above, delimiter, index, len(_cells(line, delimiter)), is_named)
        if not is_blank(line):
            above.append((index, line.strip("\r\n")))
    # No row has three numbers, so the table is empty or its errors are best told by line.
    for _, line in above:
        for delimiter in _DELIMITERS:
            if axis_places(_header_names(line, delimiter)):
                return _table(above, delimiter, len(lines), 0, is_named)
    if all(is_comment(line) or line.strip() == "0" for _, line in above) and len(lines) <= _MOST_LINES_ABOVE:
        return _table(above, WHITESPACE, len(lines), 0, is_named)
    raise InputError("no line has three numbers for x, y and z")


def _under_numbered_header(lines: list[str], index: int) -> TextTable | None:
    """pandas calls an array's columns 0, 1, 2, which would pass for a point, and its index nothing."""
    for delimiter in _DELIMITERS if "." in "".join(lines[index + 1 : index + 2]) else ():
        cells = _cells(lines[index], delimiter)
        start = int(cells[:1] == [""])
        if (start or delimiter == ",") and cells[start:] == list(map(str, range(max(len(cells) - start, 3)))):
            names = [*[""] * start, "x", "y", "z", *[""] * (len(cells) - start - 3)]
            return TextTable(delimiter, names, axis_places(names), index + 1, [])
    return None


def _table(above: list[tuple[int, str]], delimiter: str, first_row: int, width: int, is_named: bool) -> TextTable:
    for place, (index, line) in reversed(list(enumerate(above))):
        # A commented header often has spaces where the rows have commas.
        for names in (_header_names(line, delimiter), _header_names(line, WHITESPACE)):
            is_prose = is_comment(line) and width and len(names) != width
            if not is_prose and (axes := axis_places(names)):
                below = [x for x in above[place + 1 : place + 2] if _belongs_to_header(x[1], delimiter, axes)]
                index = below[0][0] if below else index
                return TextTable(delimiter, names, axes, index + 1, _titles(above[:place] + below, delimiter))
    for place, (index, line) in enumerate(above):
        cells = _cells(line, delimiter)
        if is_comment(line) or sum(map(bool, cells)) < 2:
            continue
        if all(map(is_number, filter(None, cells[:2]))) or (len(cells) == width and sum(map(is_number, cells)) > 1):
            return TextTable(delimiter, [], [0, 1, 2], index, _titles(above[:place], delimiter))  # a faulty first row
        if place == len(above) - 1 and len(cells) == width and not any(map(is_number, cells)):
            if is_named:
                return TextTable(delimiter, [], [], first_row, _titles(above[:place], delimiter))
            raise InputError(
                f"line {index + 1}: name the coordinates x, y and z in the header row {cells[:12]}, or with `columns`"
            )
    return TextTable(delimiter, [], [0, 1, 2], first_row, _titles(above, delimiter))


def _belongs_to_header(line: str, delimiter: str, axes: list[int]) -> bool:
    """CloudCompare puts the number of points below the names, and spreadsheets their units."""
    cells = _cells(line, delimiter)
    has_units = len(cells) > max(axes) and all(_BARE_UNIT.fullmatch(cells[axis]) for axis in axes)
    return line.strip().isdecimal() or (has_units and not any(map(is_number, cells)))


def _titles(above: list[tuple[int, str]], delimiter: str) -> list[str]:
    """Lines worth keeping: not a count of the points, nor Excel's hint at the delimiter."""
    titles = (line.strip().rstrip(delimiter) for _, line in above)
    return [title for title in titles if not re.fullmatch(r"\d+|sep=.?", title)]


def _cells(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(split_rows([line], delimiter), [])]


def _header_names(line: str, delimiter: str) -> list[str]:
    return _cells(re.sub(r"^\s*(#+|//)\s*", "", line), delimiter)


def axis_places(names: list[str]) -> list[int]:
    """The places of x, y and z, or an empty list."""
    plain = [_UNIT.sub("", name.lower()) for name in names]
    axes = []
    for spellings in _AXIS_NAMES:
        found = [plain.index(spelling) for spelling in spellings if spelling in plain]
        if not found:
            return []
        axes.append(names.index(spellings[0]) if spellings[0] in names else found[0])
    return axes

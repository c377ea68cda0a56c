"""All that a text file has besides its values: kept so that it comes back with the same lines."""

import json
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate

from pccodec.cloud.columns import Columns, default_names, hash_comments
from pccodec.cloud.metadata import Metadata, Verbatim
from pccodec.errors import InputError
from pccodec.io.conversions import COLOURS
from pccodec.io.text.spelling import Spelling
from pccodec.io.text.table import WHITESPACE


@dataclass(frozen=True)
class Style:
    head: str = ""  # the lines above the first row
    delimiter: str = WHITESPACE
    newline: str = "\n"
    decimal_comma: bool = False
    unused: list[int] = field(default_factory=list)  # the places of columns with no name and no values
    between: list[list] = field(default_factory=list)  # [rows before it, line] for lines that are not points
    scans: list[int] = field(default_factory=list)  # their sizes, if count lines take the place of a scan column
    spellings: dict[int, Spelling] = field(default_factory=dict)  # by place among the columns, unless the default

    def __post_init__(self) -> None:
        texts = [self.head, self.delimiter, self.newline, *(line for _, line in self.between)]
        numbers = [*self.unused, *self.scans, *(rows for rows, _ in self.between)]
        if not (all(type(x) is str for x in texts) and all(type(x) is int and 0 <= x < 1 << 63 for x in numbers)):
            raise ValueError("its layout is not lines and counts")

    @classmethod
    def usual(cls, suffix: str, columns: Columns, count: int, scans: list[int], metadata: Metadata) -> "Style":
        style = cls(delimiter={".csv": ",", ".tsv": "\t"}.get(suffix, WHITESPACE))
        names = style.delimiter.join(style.quoted(list(columns)))
        lines = hash_comments(metadata)
        if style.delimiter != WHITESPACE:
            lines.append(names)
        elif list(columns) != implied_names(suffix, list(columns.values())) or not count:
            lines.append(f"# {names}")  # most readers of .xyz skip comments, but not a header row
        if suffix == ".pts":
            lines.insert(0, str(scans[0] if scans else count))
            between = [[rows, str(size)] for rows, size in zip(accumulate(scans), scans[1:])]
            style = replace(style, between=between, scans=scans)
        return replace(style, head="".join(f"{line}\n" for line in lines))

    def quoted(self, cells: list[str]) -> list[str]:
        special = {self.delimiter, '"', "\n", "\r"}

        def needs_quotes(cell: str) -> bool:
            return not special.isdisjoint(cell) or cell[:1] == " " or (not cell and self.delimiter == WHITESPACE)

        return ['"' + cell.replace('"', '""') + '"' if needs_quotes(cell) else cell for cell in cells]

    def verbatim(self, suffix: str, names: Iterable[str], count: int) -> Verbatim:
        default = vars(Style())
        stated = {name: value for name, value in vars(self).items() if value != default[name] and name != "spellings"}
        spellings = [[place, x.decimals, x.missing, x.printf] for place, x in self.spellings.items()]
        outline = json.dumps([suffix, _identity(names, count), stated, spellings], separators=(",", ":"))
        return Verbatim("text", (outline.encode(), *(spelling.decimals_by_row for spelling in self.spellings.values())))

    @classmethod
    def of(cls, verbatim: Verbatim, suffix: str, names: Iterable[str], count: int) -> "Style | None":
        """The original's style, if it had this suffix, these columns and this many points."""
        if verbatim.format != "text":
            return None
        try:
            original, identity, stated, spellings = json.loads(verbatim.parts[0])
            pairs = zip(spellings, verbatim.parts[1:], strict=True)
            by_place = {
                place: Spelling(decimals, missing, printf, by_row)
                for (place, decimals, missing, printf), by_row in pairs
            }
            style = cls(**stated, spellings=by_place)
        except (ValueError, TypeError, IndexError, AttributeError, OverflowError, RecursionError) as error:
            raise InputError(f"the style kept from the original file is damaged: {error}") from error
        return style if (original, identity) == (suffix, _identity(names, count)) else None


def _identity(names: Iterable[str], count: int) -> int:
    return zlib.crc32("\n".join([str(count), *names]).encode())


def implied_names(suffix: str, columns: Sequence) -> list[str]:
    """The names of columns where no line gives them. Leica's .pts has intensity, then 8-bit colour."""
    has_colour = len(columns) in (6, 7) and all(values.dtype == "u1" for values in columns[-3:])
    if suffix == ".pts" and (has_colour or len(columns) == 4):
        return ["x", "y", "z", *["intensity"] * (len(columns) != 6), *COLOURS * has_colour]
    return default_names(len(columns))

"""PCD's rows as text and as LZF, and its packed colour. pypcd4's own reader of rows loses digits in ASCII."""

import math
import struct
import zlib
from collections.abc import Iterable
from itertools import starmap

import lzf
import numpy as np

from pccodec.cloud.columns import Columns, cast_if_exact, check_holds
from pccodec.cloud.metadata import Element, Property, type_code
from pccodec.errors import InputError
from pccodec.io import ascii_rows
from pccodec.io.ascii_rows import SAMPLE, AsciiElement, AsciiTables, Declaration
from pccodec.io.ascii_style import RowStyle
from pccodec.io.decimals import printf_of, texts
from pccodec.io.pcd.header import PADDING, PcdHeader

_SHIFTS = {"red": 16, "green": 8, "blue": 0, "alpha": 24}
_PACKED_NAMES = ("rgb", "rgba")
_SIZES = struct.Struct("<II")  # of the compressed data, and of the plain
_MOST_LZF_EXPANSION = 88


def read_text(data: bytes, header: PcdHeader) -> tuple[Columns, AsciiTables, bool]:
    """The columns, their table, and whether a colour that is declared as a float was written as an integer."""
    declared = []
    for name, dtype in header.columns:
        is_float_colour = name in _PACKED_NAMES and dtype == np.float32
        declared += [Declaration(name, np.dtype("f8") if is_float_colour else dtype.base)] * math.prod(dtype.shape)
    table = ascii_rows.read_elements(data, [AsciiElement("point", header.points, declared)])
    values = (column.values for column in table.elements[0].properties)
    columns, integer_colour = {}, False
    for name, dtype in header.columns:
        column = np.stack([next(values) for _ in range(*dtype.shape)], axis=1) if dtype.shape else next(values)
        if name in _PACKED_NAMES and dtype == np.float32:
            bits = cast_if_exact(column, np.dtype(np.uint32))
            integer_colour = bits is not None
            if bits is None:
                table.styles[0] = _as_float32(table.styles[0], [x.name for x in declared].index(name), column)
            column = column.astype(np.float32) if bits is None else bits.view(np.float32)
        columns[name] = column
    columns.pop(PADDING, None)
    return columns, table, integer_colour


@np.errstate(over="ignore")
def _as_float32(style: RowStyle, place: int, values: np.ndarray) -> RowStyle:
    """For a column that was read as doubles, whose shortest text need not be that of its float32s."""
    printf, sample = [*style.printf, *[""] * (place + 1 - len(style.printf))], values[:: len(values) // SAMPLE + 1]
    printf[place] = printf[place] or printf_of(texts(sample), sample.astype(np.float32))
    return style._replace(printf=tuple(printf)) if printf[place] else style


def element_of(columns: Columns, header: PcdHeader) -> Element:
    """The values of each line of an ASCII file."""
    count, named = len(next(iter(columns.values()))), iter(columns.values())
    arrays = (np.zeros((count, *dtype.shape), "u1") if x == PADDING else next(named) for x, dtype in header.columns)
    parts = ((name, part) for (name, _), array in zip(header.columns, arrays) for part in np.atleast_2d(array.T))
    return Element("point", count, tuple(starmap(Property, parts)))


def decompress(data: bytes, header: PcdHeader) -> tuple[np.ndarray, int]:
    """The records, and the size of their block: two sizes, then LZF of one whole column after another."""
    count, row = header.points, header.row
    if not count:
        return np.empty(0, row), 0
    check_holds(len(data), _SIZES.size + count * row.itemsize // _MOST_LZF_EXPANSION, f"{count:,} points")
    packed_size, size = _SIZES.unpack_from(data)
    try:
        plain = lzf.decompress(data[_SIZES.size :][:packed_size], size) if size == count * row.itemsize else None
    except ValueError as error:
        raise InputError("the compressed points are damaged or cut short") from error
    if plain is None or len(plain) != size:
        raise InputError(f"the compressed data is not the size of the {count:,} points that the header promises")
    flat = np.frombuffer(plain, np.uint8)
    raw = np.hstack([flat[start * count : end * count].reshape(count, -1) for start, end in header.spans])
    return raw.reshape(-1).view(row), _SIZES.size + packed_size


def checksum(block: bytes) -> bytes:
    return zlib.crc32(block).to_bytes(4, "little")


def compress(rows: list[np.ndarray], header: PcdHeader, wanted: bytes) -> bytes:
    """The block whose checksum is `wanted`, or if no known compressor makes it, an equivalent one."""
    from pccodec.io.pcd.lzf_variants import compressions  # loads numba

    if not header.points:
        return b""
    plain = b"".join(raw[:, start:end].tobytes() for start, end in header.spans for raw in rows)
    for packed in compressions(plain):
        if checksum(block := _SIZES.pack(len(packed), len(plain)) + packed) == wanted:
            break
    return block


def packing_of(columns: Columns) -> tuple[str, ...]:
    """PCL packs colour into the bits of one number, which no codec could treat as colour. Its name and type."""
    names = [name for name in _PACKED_NAMES if name in columns]
    if len(names) != 1 or columns.keys() & _SHIFTS or columns[names[0]].ndim > 1 or columns[names[0]].itemsize != 4:
        return ()
    return names[0], type_code(columns[names[0]].dtype)


def uses_alpha(packed: str, chunks: Iterable[Columns]) -> bool:
    return packed == "rgba" or any((columns[packed].view("<u4") >> _SHIFTS["alpha"]).any() for columns in chunks)


def unpack_colour(columns: Columns, packed: str, with_alpha: bool) -> Columns:
    bits = columns[packed].view("<u4")
    channels = {name: (bits >> shift).astype(np.uint8) for name, shift in list(_SHIFTS.items())[: 3 + with_alpha]}
    unpacked: Columns = {}
    for name, values in columns.items():
        unpacked |= channels if name == packed else {name: values}
    return unpacked


def pack_colour(columns: Columns, packed_colour: tuple[str, ...], as_integer: bool) -> Columns:
    channels = [name for name in _SHIFTS if name in columns and columns[name].dtype == "u1" and columns[name].ndim == 1]
    if channels[:3] != ["red", "green", "blue"] or columns.keys() & set(_PACKED_NAMES):
        return columns
    packed, code = packed_colour or (("rgba", "u4") if "alpha" in channels else ("rgb", "f4"))
    bits = np.bitwise_or.reduce([columns[name].astype(np.uint32) << _SHIFTS[name] for name in channels])
    colour = bits if as_integer and code == "f4" else bits.view(code)
    kept = (name for name in columns if name not in channels[1:])
    return dict((packed, colour) if name == "red" else (name, columns[name]) for name in kept)

"""The Point Cloud Library's PCD."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from pccodec.cloud.columns import Columns, columns_in, find_axes, one_word_names, record_type, widely_known
from pccodec.cloud.metadata import Metadata, Verbatim
from pccodec.cloud.points import PointCloud, cloud_of, columns_of
from pccodec.io import conversions
from pccodec.io.ascii_rows import rows_text
from pccodec.io.ascii_style import RowStyle, pack_styles, unpack_styles
from pccodec.io.decimals import LongNumbers
from pccodec.io.outgoing import Outgoing
from pccodec.io.pcd import rows as pcd_rows
from pccodec.io.pcd.header import MAX_HEADER_BYTES, PcdHeader, format_header, parse_header
from pccodec.io.records import kept_trailer, padded_records, padding_of, read_records, stream_records, trailer
from pccodec.io.source import Source

_NORMALS = ("normal_x", "normal_y", "normal_z")
_NOTICEABLE_ERROR, _NOTICEABLE_SHARE_OF_EXTENT = 1e-4, 2.0**-20  # a tenth of a millimetre, and a millionth
_INTEGER_COLOUR, _ONLY_AS_TEXT = b"i", b"t"


class _Kept(NamedTuple):
    """The parts of `Metadata.verbatim`."""

    header: bytes
    trailer: bytes = b""
    padding: bytes = b""  # for ASCII, the style of the rows
    detail: bytes = b""  # the checksum of compressed points, or for ASCII, whichever of the two flags apply


def open_file(path: Path) -> Source:
    with path.open("rb") as file:
        header = parse_header(file.read(MAX_HEADER_BYTES))
        start, row = file.seek(len(header.text)), header.row
        data = b"" if header.encoding == "binary" else file.read()
    if header.encoding == "binary":
        rest = trailer(path, start, row, header.points)
        kept = _Kept(header.text, rest, padding_of(row, read_records(path, start, row, header.points)))
        is_usual = kept == _Kept(_usual_header(columns_in(np.empty(0, row)), header.points, "binary", header.metadata))
        chunks = map(columns_in, read_records(path, start, row, header.points))
        reader = _PcdReader(header, columns_in(np.empty(0, row)), chunks, None if is_usual else kept)
        return stream_records(path, start, row, header.points, lambda records: reader.cloud(columns_in(records)))
    if header.encoding == "ascii":
        return Source.of(_read_text(data, header))
    records, size = pcd_rows.decompress(data, header)
    kept = _Kept(header.text, data[size:], padding_of(row, [records]), pcd_rows.checksum(data[:size]))
    columns = columns_in(records)
    return Source.of(_PcdReader(header, columns, [columns], kept).cloud(columns))


def _read_text(data: bytes, header: PcdHeader) -> PointCloud:
    columns, (_, (style,), long_numbers), integer_colour = pcd_rows.read_text(data, header)
    header = header._replace(metadata=replace(header.metadata, long_numbers=long_numbers))
    # Other tools would not read these columns from a binary file as they read the original's.
    is_widened = any(values.dtype != header.row[name].base for name, values in columns.items())
    only_as_text = integer_colour or is_widened or bool(_not_floats(columns))
    usual = _usual_header(columns, header.points, "ascii", header.metadata)
    flags = _INTEGER_COLOUR * integer_colour + _ONLY_AS_TEXT * only_as_text
    is_usual = (usual, style, flags) == (header.text, RowStyle(), b"") and not pcd_rows.packing_of(columns)
    kept = None if is_usual else _Kept(header.text, b"", pack_styles([style], usual), flags)
    return _PcdReader(header, columns, [columns], kept).cloud(columns)


class _PcdReader:
    def __init__(self, header: PcdHeader, template: Columns, chunks: Iterable[Columns], kept: _Kept | None) -> None:
        packing = pcd_rows.packing_of(template)
        self._with_alpha = bool(packing) and pcd_rows.uses_alpha(packing[0], chunks)
        verbatim = Verbatim("pcd", tuple(kept)) if kept else Verbatim()
        rest = kept_trailer("pcd", kept.trailer if kept else b"")
        self._metadata = replace(header.metadata, packed_colour=packing, trailer=rest, verbatim=verbatim)
        empty = self.cloud({name: values[:0] for name, values in template.items()})
        if conversions.would_convert(empty, "pcd") or (header.encoding != "ascii" and _not_floats(template)):
            self._metadata = replace(self._metadata, origin="pcd")

    def cloud(self, columns: Columns) -> PointCloud:
        if self._metadata.packed_colour:
            columns = pcd_rows.unpack_colour(columns, self._metadata.packed_colour[0], self._with_alpha)
        return cloud_of(columns, self._metadata)


def _not_floats(columns: Columns) -> list[str]:
    """The coordinates and normals that PCL and Open3D would not read from a binary file."""
    names = [*find_axes(list(columns)), *(name for name in _NORMALS if name in columns)]
    return [name for name in names if columns[name].dtype != np.float32]


def _usual_header(
    columns: Columns, count: int, encoding: str, metadata: Metadata, as_floats: Sequence[str] = ()
) -> bytes:
    row = record_type(columns)
    return format_header([(name, row[name]) for name in columns], count, encoding, metadata, as_floats)


def _stored(chunks: Iterable[PointCloud], metadata: Metadata, integer_colour: bool) -> Iterator[Columns]:
    for chunk in chunks:
        columns = pcd_rows.pack_colour(columns_of(chunk, metadata), metadata.packed_colour, integer_colour)
        yield {name: widely_known(values) for name, values in columns.items()}


def write(file: BinaryIO, suffix: str, points: Outgoing, ascii: bool) -> None:
    style = RowStyle()
    if original := _original(points, ascii):
        kept, style, integer_colour = original
        chunks = _stored(points, points.metadata, integer_colour)
    else:
        kept, chunks = _converted(points, ascii)
    header = parse_header(kept.header)
    file.write(kept.header)
    if header.encoding == "ascii":
        parts = (pcd_rows.element_of(columns, header) for columns in chunks)
        file.writelines(rows_text(parts, style, LongNumbers(points.metadata)))
        return
    renamed = (dict(zip(header.row.names or (), columns.values())) for columns in chunks)
    rows = padded_records(header.row, kept.padding, points.count, renamed)
    if header.encoding == "binary":
        file.writelines(raw.data for raw in rows)
    else:
        file.write(block := pcd_rows.compress(list(rows), header, kept.detail))
        if pcd_rows.checksum(block) != kept.detail:
            points.notes.append("every value is as given, but the LZF-compressed bytes are not the original's")
    file.write(kept.trailer)


def _original(points: Outgoing, ascii: bool) -> tuple[_Kept, RowStyle, bool] | None:
    """The original's parts and style, and whether its colour is an integer, if they still describe the points."""
    metadata = points.metadata
    if not (parts := metadata.verbatim.of("pcd", len(_Kept._fields))):
        return None
    kept, header = _Kept(*parts), parse_header(parts[0])
    (columns,) = _stored([points.template], metadata, False)
    usual = _usual_header(columns, points.count, header.encoding, metadata)
    if header.encoding == "ascii":
        styles = unpack_styles(kept.padding, usual, 1) if ascii or _ONLY_AS_TEXT in kept.detail else None
        return (kept, styles[0], _INTEGER_COLOUR in kept.detail) if styles else None
    stated = _usual_header(columns_in(np.empty(0, header.row)), header.points, header.encoding, header.metadata)
    return (kept, RowStyle(), False) if stated == usual and not ascii else None


def _converted(points: Outgoing, ascii: bool) -> tuple[_Kept, Iterator[Columns]]:
    metadata, types, as_floats = points.metadata, {}, []
    if metadata.origin != "pcd":
        points = conversions.with_8_bit_colour(conversions.with_usual_names(points, "pcd"))
        metadata = points.metadata
        (columns,) = _stored([points.template], metadata, ascii)
        wide = _not_floats(columns)
        types = conversions.first_exact_types(dict.fromkeys(wide, ("f4",)), _stored(points.preview(), metadata, ascii))
        if left := [name for name in wide if name not in types]:
            ascii = True  # Open3D reads binary doubles as zeros, and text with all its digits
            axes = find_axes(list(columns))
            types = {name: code for name, code in types.items() if name not in axes or not set(left) & set(axes)}
            doubles = [name for name in wide if name not in types]
            as_floats = doubles if _nearly_floats(doubles, _stored(points.preview(), metadata, ascii)) else []
            warning = "" if as_floats else "; PCL's float point types will not load it"
            points.notes.append(f"float32 cannot hold {', '.join(left)}, so the file is ASCII{warning}")
    # As a float, an opaque colour may be a NaN, whose bits text cannot hold. PCL writes integers too.
    (columns,) = _stored([points.template], metadata, integer_colour=ascii)
    names, notes = one_word_names(columns, unwanted=r"[^\w.\-]|^_$")
    points.notes.extend(notes)
    template = dict(zip(names, conversions.in_types(columns, types).values()))
    chunks = (conversions.in_types(columns, types) for columns in _stored(points, metadata, ascii))
    header = _usual_header(template, points.count, "ascii" if ascii else "binary", metadata, as_floats)
    return _Kept(header, *metadata.trailer.of("pcd", 1)), chunks


def _nearly_floats(names: list[str], chunks: Iterable[Columns]) -> bool:
    """Whether a reader that takes these columns as float32 loses no digit that matters."""
    return all(chunk[name].dtype == np.float64 and not _needs_double(chunk[name]) for chunk in chunks for name in names)


def _needs_double(values: np.ndarray) -> bool:
    """Whether float32 would change digits that matter, as it does far from the origin: 7027198.37 to 7027198.5."""
    values = values[np.isfinite(values)]
    if not values.size:
        return False
    with np.errstate(over="ignore", invalid="ignore"):
        single = values.astype(np.float32).astype(np.float64)
        tolerance = min(_NOTICEABLE_ERROR, np.ptp(values) * _NOTICEABLE_SHARE_OF_EXTENT)
        error = np.abs(single - values)
        values, error = values[error > tolerance], error[error > tolerance]
        # A float32 printed with few digits differs from its text too, but by at most half of the last digit.
        finest_digit = 10.0 ** np.ceil(np.log10(2 * error) - 1e-6)
        digits = values / finest_digit
        return not (np.isfinite(error) & (np.abs(digits - np.rint(digits)) <= np.abs(digits) * 2.0**-48)).all()

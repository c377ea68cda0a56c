"""LAS and LAZ through laspy. Every dimension of the point format is a field."""

import io
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

import laspy
import lazrs
import numpy as np
from laspy.vlrs.vlrlist import VLRList

from pccodec.cloud import PointCloud, concatenate
from pccodec.errors import InputError
from pccodec.io.columns import check_holds, refuse_text
from pccodec.io.las_header import read_metadata
from pccodec.io.las_layout import Layout, is_scaled
from pccodec.io.source import Source
from pccodec.metadata import Metadata

# A LAZ header's count cannot be checked in advance, so memory is taken only as points really arrive.
_MOST_POINTS_A_READ = 1 << 20
_LAYERS = {6: 9, 7: 10, 8: 11, 9: 10, 10: 12}  # by point format; each extra byte adds one


def open_file(path: Path) -> Source:
    size = path.stat().st_size
    with path.open("rb") as file, _plain_errors("the file is damaged"):
        metadata = read_metadata(file, size)
        file.seek(0)
        header = laspy.LasHeader.read_from(file)
        count = header.point_count
        if not header.are_points_compressed:
            check_holds(size - header.offset_to_point_data, count * header.point_format.size, f"{count:,} points")
        elif count:
            _check_chunk_table(file, header, size)
        template = _cloud_of(laspy.PackedPointRecord.zeros(0, header.point_format), header, metadata)

    def chunks(size: int) -> Iterator[PointCloud]:
        with _plain_errors("the points are damaged or cut short"), laspy.open(path, read_evlrs=False) as reader:
            for first in range(0, count, size):
                wanted = min(size, count - first)
                reads = (min(_MOST_POINTS_A_READ, wanted - done) for done in range(0, wanted, _MOST_POINTS_A_READ))
                chunk = concatenate(_cloud_of(reader.read_points(n), header, metadata) for n in reads)
                if len(chunk) < wanted:
                    raise InputError("the file shrank while it was being read")
                yield chunk

    return Source(count, template, chunks)


def _check_chunk_table(file: BinaryIO, header: laspy.LasHeader, file_size: int) -> None:
    """lazrs allocates whatever the table claims, and a failed allocation ends the process."""
    file.seek(header.offset_to_point_data)
    (start,) = struct.unpack("<q", file.read(8))
    if start == -1:  # the writer could not seek back, and put the position last
        file.seek(-8, io.SEEK_END)
        (start,) = struct.unpack("<q", file.read(8))
    check_holds(file_size, start + 8, "compressed points")
    file.seek(start + 4)
    check_holds(file_size, int.from_bytes(file.read(4), "little"), "its chunks")
    file.seek(header.offset_to_point_data)
    compression = lazrs.LazVlr(header.vlrs[header.vlrs.index("LasZipVlr")].record_data_bytes())
    table = lazrs.read_chunk_table(file, compression)
    check_holds(file_size, sum(size for _, size in table), "its chunks")
    counts = [points for points, _ in table]
    if sum(counts) < header.point_count or max(counts) > max(header.point_count, 1 << 24):
        raise InputError(f"the compressed chunks do not match the {header.point_count:,} points of the header")
    if compression.item_size() != header.point_format.size:
        raise InputError("the compressed points are not the size that the header gives")
    if header.point_format.id in _LAYERS:
        _check_layers(file, header, [size for _, size in table])


def _check_layers(file: BinaryIO, header: laspy.LasHeader, chunk_sizes: list[int]) -> None:
    """A chunk starts with one raw point, its count, and the size of each layer, which lazrs allocates too."""
    layers = struct.Struct(f"<{_LAYERS[header.point_format.id] + header.point_format.num_extra_bytes}I")
    start = header.offset_to_point_data + 8
    for size in chunk_sizes:
        file.seek(start + header.point_format.size + 4)
        if size > header.point_format.size:  # writers may end with an empty chunk
            check_holds(size, sum(layers.unpack(file.read(layers.size))), "a chunk of points")
        start += size


def _cloud_of(points: laspy.PackedPointRecord, header: laspy.LasHeader, metadata: Metadata) -> PointCloud:
    xyz = np.empty((len(points), 3))
    for axis, name in enumerate("XYZ"):
        xyz[:, axis] = points.array[name] * header.scales[axis] + header.offsets[axis]
    fields = {}
    for dimension in header.point_format.dimensions[3:]:
        values = np.array((points if dimension.is_standard else points.array)[dimension.name])
        fields[dimension.name] = values * dimension.scales + dimension.offsets if is_scaled(dimension) else values
    return PointCloud(xyz, fields, metadata)


def write(
    file: BinaryIO, suffix: str, template: PointCloud, count: int, chunks: Iterable[PointCloud], ascii: bool
) -> list[str]:
    refuse_text(template, "LAS")
    if not file.seekable():
        raise InputError("LAS and LAZ cannot be written to a pipe")
    with _previewed(template, count, iter(chunks)) as (preview, points), _plain_errors("LAS cannot hold this cloud"):
        layout = Layout(template, preview)
        compress = suffix == ".laz"
        writer = laspy.LasWriter(file, layout.header, compress, closefd=False, encoding_errors="surrogateescape")
        for chunk in points:
            writer.write_points(layout.records_of(chunk))
        if layout.extended_records:
            writer.write_evlrs(VLRList(layout.extended_records))
        writer.close()
    return layout.notes()


@contextmanager
def _previewed(
    template: PointCloud, count: int, chunks: Iterator[PointCloud]
) -> Iterator[tuple[Iterable[PointCloud], Iterable[PointCloud]]]:
    """Points from which to choose the header, and then all the points. Without a header to follow, all are seen."""
    first = list(islice(chunks, 1))
    if template.metadata.las_header or sum(map(len, first)) == count:
        yield first, chain(first, chunks)
        return
    with TemporaryFile() as spool:

        def save() -> Iterator[PointCloud]:
            for chunk in chain(first, chunks):
                for values in (chunk.xyz, *chunk.fields.values()):
                    np.save(spool, values)
                yield chunk

        def load() -> Iterator[PointCloud]:
            end = spool.tell()
            spool.seek(0)
            while spool.tell() < end:
                yield PointCloud(np.load(spool), {name: np.load(spool) for name in template.fields})

        yield save(), load()


@contextmanager
def _plain_errors(cause: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (laspy.LaspyException, lazrs.LazrsError, ValueError, LookupError, ArithmeticError, struct.error) as error:
        raise InputError(f"{cause} ({type(error).__name__}: {error})") from error
    except BaseException as error:
        if type(error).__name__ != "PanicException":  # Rust's panics have no class that can be imported
            raise
        raise InputError(f"{cause} ({error})") from error

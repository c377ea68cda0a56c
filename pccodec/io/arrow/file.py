"""Parquet and Feather tables with a row for each point, through pyarrow."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from pccodec.cloud.columns import NULL_SUFFIX, POINT_NAMES, Columns, check_distinct, exactly
from pccodec.cloud.metadata import Metadata, Verbatim
from pccodec.cloud.points import PointCloud, cloud_of, columns_of, concatenate
from pccodec.cloud.values import Values
from pccodec.errors import InputError
from pccodec.io.arrow.columns import array_of, fields_of
from pccodec.io.outgoing import LAID_OUT_ANEW, Outgoing
from pccodec.io.source import Source
from pccodec.io.text.table import axis_places

_POINT_NAMES = (*POINT_NAMES, "position", "point", "geometry")


@contextmanager
def _arrow_errors(cause: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, UnicodeError) as error:
        raise InputError(f"{cause} ({str(error).strip().splitlines()[0]})") from error


def _packed(table: pa.Table) -> bytes:
    """Arrow's stream format. One batch is written even of no rows, since the dictionaries go with it."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_batch(pa.record_batch([column.combine_chunks() for column in table.columns], schema=table.schema))
    return sink.getvalue().to_pybytes()


def _unpacked(data: bytes) -> pa.RecordBatch:
    batch = next(iter(pa.ipc.open_stream(data)), None)
    if batch is None:
        raise InputError("the schema kept from the original file is damaged")
    batch.validate(full=True)
    return batch


@_arrow_errors("not a whole Parquet or Feather file")
def open_file(path: Path) -> Source:
    with pa.OSFile(str(path)) as file:
        if path.suffix.lower() == ".parquet":
            table = parquet.ParquetFile(file, page_checksum_verification=True).read(use_threads=False)
        else:
            table = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()
    table.validate(full=True)
    check_distinct(table.column_names)
    columns: Columns = {}
    arrays, others = [column.combine_chunks() for column in table.columns], {}
    for name, array in zip(table.column_names, arrays):
        if (fields := fields_of(name, array)) is None:
            others[name] = _packed(pa.table([array], [name]))
        else:
            check_distinct([*columns, *fields])
            columns |= fields
    columns, axes = _with_axes(columns)
    empty = pa.table([array.take(pa.array([], pa.int64())) for array in arrays], schema=table.schema)
    metadata = Metadata(arrow=_packed(empty), values=Values(others), indexing_values=tuple(others))
    return Source.of(cloud_of(columns, replace(metadata, verbatim=Verbatim("arrow")), axes))


def _with_axes(columns: Columns) -> tuple[Columns, list[str]]:
    """The coordinates' names: such as x, y and z, alone or after one prefix; or else those of a list's three items."""
    groups: dict[str, list[str]] = {}
    for name in columns:
        groups.setdefault(name.rpartition(".")[0], []).append(name)
    places = {prefix: axis_places([name.rpartition(".")[2] for name in names]) for prefix, names in groups.items()}
    found = {prefix: [groups[prefix][place] for place in own] for prefix, own in places.items() if own}
    lists = [name for name, values in columns.items() if name.lower() in _POINT_NAMES and values.shape[1:] == (3,)]
    if usual := [prefix for prefix in sorted(found) if not prefix or prefix.lower() in _POINT_NAMES]:
        axes = found[usual[0]]
    elif lists:
        axes = [f"{lists[0]}.{axis}" for axis in "xyz"]
        columns = dict(zip(axes, columns.pop(lists[0]).T)) | columns
    elif len(found) == 1:
        (axes,) = found.values()
    else:
        raise InputError(f"it is not clear which of the columns {list(columns)[:12]} are x, y and z")
    for name in axes:
        if name + NULL_SUFFIX in columns and columns[name].dtype.kind != "f":  # 0 would be a place
            columns[name] = np.where(columns[name + NULL_SUFFIX], np.nan, exactly(columns[name], np.dtype("f8"), name))
    return columns, axes


def _table_of(cloud: PointCloud, metadata: Metadata) -> pa.Table:
    """The original's columns in their order, and then any others."""
    fields = columns_of(cloud, metadata, aliases=bool(metadata.arrow))
    original = _unpacked(metadata.arrow) if metadata.arrow else pa.record_batch([], [])
    declared: list[pa.Field] = []
    arrays: list[pa.Array] = []
    for field, like in zip(original.schema, original.columns):
        axes = [f"{field.name}.{axis}" for axis in "xyz"]
        if field.name in metadata.indexing_values:
            array = _unpacked(metadata[field.name]).column(0)
            if len(array) != len(cloud):
                raise InputError(f"the column {field.name!r} was kept for {len(array):,} points, not {len(cloud):,}")
        else:
            if hasattr(field.type, "value_field") and fields.keys() >= set(axes):
                fields[field.name] = np.stack([fields.pop(axis) for axis in axes], axis=1)
            array = array_of(field.name, like, fields, original.schema.names)
        if array is not None:
            declared.append(field.with_type(array.type))
            arrays.append(array)
    while fields:
        name = next(iter(fields))
        arrays.append(array_of(name, None, fields, [*original.schema.names, name]))
        declared.append(pa.field(name, arrays[-1].type))
    return pa.table(arrays, schema=pa.schema(declared, original.schema.metadata))


@_arrow_errors("Arrow cannot hold this cloud")
def write(file: BinaryIO, suffix: str, points: Outgoing, ascii: bool) -> None:
    metadata = points.metadata
    table = _table_of(concatenate([points.template, *points]), metadata)
    points.notes.extend([LAID_OUT_ANEW] if metadata.verbatim.format == "arrow" else [])
    if suffix == ".parquet":
        parquet.write_table(table, file)
    else:
        with pa.ipc.new_file(file, table.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
            writer.write_table(table)

"""NumPy's .npy: an (N, 3 or more) array, or a structured one with columns x, y and z."""

import struct
from collections.abc import Iterable
from pathlib import Path
from tokenize import TokenError
from typing import BinaryIO

import numpy as np

from pccodec.cloud import PointCloud
from pccodec.container.header import MOST_COLUMNS
from pccodec.errors import InputError
from pccodec.io.columns import cloud_of, columns_in, columns_of, default_names, record_type, records_of, stream_records
from pccodec.io.source import Source
from pccodec.metadata import Metadata

_MAX_HEADER_BYTES = 1 << 18


def open_file(path: Path) -> Source:
    try:
        # Mapping checks the header against the file's size and touches no data.
        array = np.lib.format.open_memmap(path, "r", max_header_size=_MAX_HEADER_BYTES)
    except (ValueError, OverflowError, SyntaxError, TypeError, TokenError) as error:
        raise InputError(f"not a whole .npy file of numbers ({error})") from error
    if array.dtype.names and array.ndim == 1:
        return stream_records(path, array.offset, array.dtype, len(array), _named_cloud)
    if array.ndim != 2 or not 3 <= array.shape[1] <= 3 + MOST_COLUMNS or (len(array) == 3 and array.shape[1] > 16):
        raise InputError(f"the array has shape {array.shape}; it needs a row for each point, starting with x, y, z")
    if not array.flags.c_contiguous:
        return Source.of(_plain_cloud(np.array(array)))
    row = np.dtype([("row", array.dtype, array.shape[1:])])
    return stream_records(path, array.offset, row, len(array), lambda records: _plain_cloud(records["row"]))


def _named_cloud(records: np.ndarray) -> PointCloud:
    return cloud_of(columns_in(records), Metadata())


def _plain_cloud(rows: np.ndarray) -> PointCloud:
    return cloud_of(dict(zip(default_names(rows.shape[1]), rows.T)), Metadata())


def write(
    file: BinaryIO, suffix: str, template: PointCloud, count: int, chunks: Iterable[PointCloud], ascii: bool
) -> list[str]:
    columns = columns_of(template, template.metadata)
    row = record_type(columns)
    if list(columns) == default_names(len(columns)) and all(row[name] == row["x"] for name in columns):
        file.write(_header(row["x"], (count, len(columns))))
    else:
        file.write(_header(row, (count,)))
    for chunk in chunks:
        records = records_of(columns_of(chunk, template.metadata))
        if not np.can_cast(records.dtype, row):
            raise InputError("a chunk has longer text than the template's type holds")
        file.write(records.astype(row, copy=False).view(np.uint8).data)
    return []


def _header(dtype: np.dtype, shape: tuple[int, ...]) -> bytes:
    """NumPy's public header writers refuse names outside Latin-1; escaped, they suit any version."""
    text = ascii({"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": shape})
    version, length = (1, struct.Struct("<H")) if len(text) < 65000 else (2, struct.Struct("<I"))
    magic = np.lib.format.magic(version, 0)
    text += " " * (-(len(magic) + length.size + len(text) + 1) % 64) + "\n"
    return magic + length.pack(len(text)) + text.encode()

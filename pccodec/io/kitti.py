"""KITTI's .bin: no header, and float32 x, y, z and intensity for each point."""

from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pccodec.cloud import PointCloud
from pccodec.errors import InputError
from pccodec.io.columns import cloud_of, columns_in, exactly, records_of, refuse_text, stream_records
from pccodec.io.source import Source
from pccodec.metadata import Metadata

_NAMES = ["x", "y", "z", "intensity"]


def open_file(path: Path) -> Source:
    is_nuscenes = path.name.lower().endswith(".pcd.bin")
    row = np.dtype([(name, "<f4") for name in ([*_NAMES, "ring"] if is_nuscenes else _NAMES)])
    count, left_over = divmod(path.stat().st_size, row.itemsize)
    if left_over:
        raise InputError(f"not a whole number of {row.itemsize}-byte points (float32 {', '.join(row.names or ())})")
    return stream_records(path, 0, row, count, lambda records: cloud_of(columns_in(records), Metadata()))


def write(
    file: BinaryIO, suffix: str, template: PointCloud, count: int, chunks: Iterable[PointCloud], ascii: bool
) -> list[str]:
    refuse_text(template, "KITTI .bin")
    if len(template.fields) > 1 or any(values.ndim > 1 for values in template.fields.values()):
        raise InputError(f"KITTI .bin holds only an intensity, not {list(template.fields)}; write .ply instead")
    for chunk in chunks:
        columns = dict(zip("xyz", chunk.xyz.T)) | (chunk.fields or {"intensity": np.zeros(len(chunk))})
        file.write(records_of({name: exactly(v, np.dtype(np.float32), name) for name, v in columns.items()}).data)
    return [f"{name!r} written as intensity" for name in template.fields if name != "intensity"]

"""KITTI's .bin and its relatives: no header, and the same number of float32 values for each point."""

from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pccodec.cloud.columns import columns_in, exactly, flattened, records_of
from pccodec.cloud.metadata import Metadata
from pccodec.cloud.points import cloud_of, columns_of
from pccodec.errors import InputError
from pccodec.io import NUSCENES_SUFFIX, suffix_of
from pccodec.io.outgoing import Outgoing
from pccodec.io.records import stream_records
from pccodec.io.source import Source

_USUAL = {".bin": ["x", "y", "z", "intensity"], NUSCENES_SUFFIX: ["x", "y", "z", "intensity", "ring"]}
_WIDTHS = range(3, 13)
_SAMPLE = 1 << 14  # values


def open_file(path: Path, columns: Sequence[str] | None = None) -> Source:
    usual = _USUAL[suffix_of(path)]
    names = list(columns or usual)
    row = np.dtype([(name, "<f4") for name in names])
    count, left_over = divmod(path.stat().st_size, row.itemsize)
    advice = "name them with `columns`, such as x,y,z,intensity,ring"
    if left_over:
        raise InputError(
            f"not a whole number of {row.itemsize}-byte points (float32 {', '.join(names)}); if it has other columns, "
            + advice
        )
    total = count * len(names)
    sample = np.fromfile(path, "<f4", _SAMPLE, offset=max(total - _SAMPLE, 0) // 4 * 8)
    if _are_doubles(sample):
        raise InputError("its values are float64, and a .bin file holds float32; save it with numpy.save instead")
    if not columns and (width := _likely_width(sample, total, len(names))) != len(names):
        raise InputError(f"its values repeat in rows of {width}, not {len(names)} ({', '.join(names)}); {advice}")
    metadata = Metadata(origin="" if names == usual else "bin")
    return stream_records(path, 0, row, count, lambda records: cloud_of(columns_in(records), metadata))


def _are_doubles(values: np.ndarray) -> bool:
    """The lower halves of doubles are no measurements, but the upper halves, which hold the exponents, look it."""
    lower, upper = values[: len(values) // 2 * 2].reshape(-1, 2).T
    with np.errstate(invalid="ignore"):
        is_modest = (upper == 0) | (np.abs(upper) > 0.01) & (np.abs(upper) < 32)
        is_wild = (np.abs(lower) > 1e15) & (np.abs(lower) < 1e38)
    return len(values) >= 64 and is_modest.mean() > 0.9 and is_wild.mean() > 0.05


def _likely_width(values: np.ndarray, total: int, usual: int) -> int:
    """With the right width each column holds one kind of value; with another, each is a mixture."""
    if len(values) < 16 * usual:
        return usual
    with np.errstate(invalid="ignore"):
        _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
        rank = ((np.cumsum(counts) - counts / 2) / len(values))[inverse]
        traits = np.stack([rank, np.abs(2 * rank - 1), values == np.rint(values)])

    def spread(width: int) -> float:
        return float(traits[:, : len(values) // width * width].reshape(3, -1, width).var(axis=1).mean())

    expected, chance = spread(usual), 0.02 + 40 / len(values)
    # Two returns of each pulse make pairs of rows repeat too, so a multiple of the usual width must fit far better.
    limits = {width: expected * (1 - chance if width % usual else 0.5) for width in _WIDTHS if not total % width}
    better = {width: found for width, limit in limits.items() if (found := spread(width)) < limit}
    return next((width for width, found in better.items() if found <= min(better.values()) * (1 + chance)), usual)


def write(file: BinaryIO, suffix: str, points: Outgoing, ascii: bool) -> None:
    usual, given = _USUAL[suffix], list(flattened(columns_of(points.template, points.metadata)))
    fields = list(flattened(points.template.fields))
    if points.metadata.origin == "bin" or given in _USUAL.values():
        names = usual if given == usual[:-1] and points.metadata.origin != "bin" else given
    elif set(fields) <= set(usual):
        names = usual
    elif len(fields) == 1:
        names = ["x", "y", "z", *fields, *usual[4:]]
    else:
        raise InputError(f"{suffix} holds only {' and '.join(usual[3:])}, not {fields}; write .ply instead")
    if len(names) != len(usual):
        points.notes.append(f"{len(names)} columns written; to read them, give `columns` as {','.join(names)}")
    elif points.metadata.origin != "bin":
        points.notes.extend(f"{name!r} written as {place}" for name, place in zip(names, usual) if name != place)
    for chunk in points:
        columns = flattened(columns_of(chunk, points.metadata))
        if points.metadata.origin != "bin":
            columns |= dict(zip("xyz", chunk.xyz.T))  # whatever they are called
        zeros = np.zeros(len(chunk), np.float32)
        file.write(records_of({name: exactly(columns.get(name, zeros), zeros.dtype, name) for name in names}).data)

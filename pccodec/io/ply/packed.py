"""Between the elements of SuperSplat's compressed PLY and a cloud of packed splats."""

from dataclasses import replace
from itertools import accumulate

import numpy as np

from pccodec.cloud.columns import Columns, check_distinct
from pccodec.cloud.metadata import Element, Metadata, Property
from pccodec.cloud.packed_splats import CHUNK, POSITION, WIDTHS, nearest_steps, positions
from pccodec.cloud.points import PointCloud
from pccodec.cloud.scans import as_stored, placed, stored_xyz
from pccodec.io.ascii_rows import AsciiElement

_CHUNK_SPLATS = 256
_HARMONICS = "sh"  # the element that has a row of bytes for each splat


def has_packed_splats(vertices: AsciiElement) -> bool:
    words = {column.name: column.dtype for column in vertices.columns if column.length_dtype is None}
    return len(vertices.columns) == len(WIDTHS) and words == dict.fromkeys(WIDTHS, np.dtype("u4"))


def _shifts(word: str) -> np.ndarray:
    return np.array([32 - end for end in accumulate(WIDTHS[word])], np.uint32)


def _masks(word: str) -> np.ndarray:
    return (1 << np.array(WIDTHS[word], np.uint32)) - 1


def _chunk_numbers(count: int) -> np.ndarray:
    return np.arange(count, dtype=np.uint32) // _CHUNK_SPLATS


def packed_cloud(words: Columns, metadata: Metadata) -> PointCloud:
    fields = {word: (words[word][:, None] >> _shifts(word) & _masks(word)).astype("u2") for word in WIDTHS}
    steps, last = fields.pop(POSITION), metadata.elements[-1:]
    fields[CHUNK] = _chunk_numbers(len(steps))
    if [(element.name, element.count) for element in last] == [(_HARMONICS, len(steps))]:
        check_distinct([*fields, *(column.name for column in last[0].properties)])
        fields |= {column.name: column.values for column in last[0].properties}
        metadata = replace(metadata, elements=metadata.elements[:-1])
    return placed(PointCloud(steps, fields, as_stored(metadata)))


def packed_tables(cloud: PointCloud) -> tuple[Columns, Metadata] | None:
    """The inverse of `packed_cloud`. None if splats have been moved, reordered or left out."""
    steps = nearest_steps(cloud) if (stored := stored_xyz(cloud)) is None else stored
    parts = {word: steps if word == POSITION else cloud.fields[word] for word in WIDTHS}
    rest = {name: values for name, values in cloud.fields.items() if name not in (*WIDTHS, CHUNK)}
    if not (
        np.array_equal(cloud.fields[CHUNK], _chunk_numbers(len(cloud)))
        and np.array_equal(positions(steps, cloud), cloud.xyz, equal_nan=True)
        and all(values.dtype.kind == "u" and (values <= _masks(word)).all() for word, values in parts.items())
        and all(name.startswith("f_rest_") and values.ndim == 1 for name, values in rest.items())
    ):
        return None
    harmonics = [Element(_HARMONICS, len(cloud), tuple(map(Property, rest, rest.values())))] if rest else []
    words = {word: (values << _shifts(word)).sum(1, np.uint32) for word, values in parts.items()}
    return words, replace(cloud.metadata, elements=(*cloud.metadata.elements, *harmonics))

"""From a tile's parts to its lossy fields."""

from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum
from functools import cache

import numpy as np

from pccodec.codecs.fields.groups import Fields, Group, find_groups
from pccodec.codecs.fields.labels import code_labels
from pccodec.codecs.fields.literals import from_literals, read_rows, width_of
from pccodec.codecs.fields.quantities import decode_quantity
from pccodec.codecs.fields.tree import RahtTree
from pccodec.entropy.bulk.coder import BulkDecoder
from pccodec.errors import CorruptStreamError


class Mode(IntEnum):
    """A part's first byte. From JOINED up, which version 1 lacks, all the groups in one mode are coded together."""

    CONSTANT = 0
    RAW = 1
    LABELS = 2
    QUANTITY = 3
    JOINED = 4
    ALSO_JOINED = 5


def are_constant(parts: Iterable[bytes]) -> bool:
    """Such fields do not depend on the points."""
    return all(part[0] == Mode.CONSTANT for part in parts if part)


def decode_fields(
    parts: Sequence[bytes], positions: np.ndarray, templates: Fields, version: int = 2
) -> dict[str, np.ndarray]:
    """`templates` has an empty array for each field, with its type and trailing shape."""
    if len(parts) != len(templates):
        raise CorruptStreamError(f"there are {len(parts)} parts for {len(templates)} fields")
    tree, part_of = cache(lambda: RahtTree(positions)), dict(zip(templates, parts))
    decoded: dict[str, np.ndarray] = {}
    together: dict[int, tuple[bytes, list[Group]]] = {}
    for group in find_groups(templates):
        data, *others = (bytes(part) for name, part in part_of.items() if name in group.names)
        if not data or any(others) or (data[0] in together and data[1:]):
            raise CorruptStreamError(f"the field {group.names[0]!r} has its bytes in the wrong part")
        if version > 1 and Mode.JOINED <= data[0] <= Mode.ALSO_JOINED and width_of(group.dtype, group.columns):
            together.setdefault(data[0], (data[1:], []))[1].append(group)
        else:
            decoded |= group.scatter(_decode_rows(data, group, len(positions), tree), templates)
    for data, groups in together.values():
        width = sum(width_of(group.dtype, group.columns) for group in groups)
        joined = tree().unsort(code_labels(BulkDecoder(data), tree(), np.dtype(np.uint8), width))
        for group, rows in zip(groups, split_joined(joined, groups)):
            decoded |= group.scatter(rows, templates)
    return {name: decoded[name] for name in templates}


def split_joined(literals: np.ndarray, groups: Sequence[Group]) -> list[np.ndarray]:
    """Each group's rows, from their literals side by side."""
    ends = np.cumsum([width_of(group.dtype, group.columns) for group in groups])
    return [from_literals(own, group.dtype) for own, group in zip(np.split(literals, ends[:-1], 1), groups)]


def _decode_rows(data: bytes, group: Group, count: int, tree: Callable[[], RahtTree]) -> np.ndarray:
    mode, body = data[0], data[1:]
    if not width_of(group.dtype, group.columns):
        return np.zeros((count, group.columns), group.dtype)
    if mode == Mode.CONSTANT:
        return read_rows(body, 1, group.dtype, group.columns).repeat(count, 0)
    if mode == Mode.RAW:
        return read_rows(body, count, group.dtype, group.columns)
    if mode == Mode.LABELS:
        return tree().unsort(code_labels(BulkDecoder(body), tree(), group.dtype, group.columns))
    if mode == Mode.QUANTITY:
        return tree().unsort(decode_quantity(tree(), group, body))
    raise CorruptStreamError(f"the field {group.names[0]!r} has the unknown mode {mode}")

"""Shares a budget among the fields, and picks how each is coded."""

import re
from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import cache
from typing import NamedTuple

import numpy as np

from pccodec.entropy.coder import Decoder, Encoder
from pccodec.errors import CorruptStreamError, InputError
from pccodec.tiles.fields.groups import Fields, Group, Kind, find_groups
from pccodec.tiles.fields.labels import code_labels, encode_labels
from pccodec.tiles.fields.literals import longest, read_rows, to_literals
from pccodec.tiles.fields.quantities import decode_quantity, encode_quantity
from pccodec.tiles.fields.scaling import cast_within, unit_length
from pccodec.tiles.fields.tree import RahtTree

_SAMPLE = 4096  # rows that a constant is chosen from


class _Mode(IntEnum):
    """A part's first byte."""

    CONSTANT = 0
    RAW = 1
    LABELS = 2
    QUANTITY = 3


class _Part(NamedTuple):
    data: bytes
    exact: bool


def smallest_size(fields: Fields) -> int:
    """A budget that `encode_fields` meets for these fields, and for any choice of their rows."""
    return sum(1 + longest(group.gather(fields)) for group in find_groups(fields))


def encode_fields(tree: RahtTree, fields: Fields, budget: int) -> list[bytes]:
    """One part for each field, of `budget` bytes in all. A group's bytes are all in its first field's part."""
    jobs = [_GroupCoder(group, group.gather(fields), tree) for group in find_groups(fields)]
    spare = budget - sum(len(job.part.data) for job in jobs)
    if spare < 0:
        raise InputError(f"these fields need at least {budget - spare} bytes, not {budget}")
    # Those likeliest to become exact go first, so that what they leave goes to the rest.
    waiting = sorted((job for job in jobs if not job.part.exact), key=lambda job: (not job.labels, job.appetite))
    for index, job in enumerate(waiting):
        spare -= job.grow(int(spare * (job.weight / sum(later.weight for later in waiting[index:]))))
    for job in sorted(waiting, key=lambda job: -job.weight):
        if spare > max(2, budget // 64) and not job.part.exact:
            spare -= job.grow(spare)
    parts = {min(job.group.names, key=list(fields).index): job.part.data for job in jobs}
    return [parts.get(name, b"") for name in fields]


def decode_fields(parts: Sequence[bytes], positions: np.ndarray, templates: Fields) -> dict[str, np.ndarray]:
    """`templates` has an empty array for each field, with its type and trailing shape."""
    if len(parts) != len(templates):
        raise CorruptStreamError(f"there are {len(parts)} parts for {len(templates)} fields")
    tree, part_of = cache(lambda: RahtTree(positions)), dict(zip(templates, parts))
    decoded: dict[str, np.ndarray] = {}
    for group in find_groups(templates):
        data, *others = (bytes(part) for name, part in part_of.items() if name in group.names)
        if not data or any(others):
            raise CorruptStreamError(f"the field {group.names[0]!r} has its bytes in the wrong part")
        decoded |= group.scatter(_decode_rows(data, group, len(positions), tree), templates)
    return {name: decoded[name] for name in templates}


def _decode_rows(data: bytes, group: Group, count: int, tree: Callable[[], RahtTree]) -> np.ndarray:
    mode, body = data[0], data[1:]
    if not group.columns * group.dtype.itemsize:
        return np.zeros((count, group.columns), group.dtype)
    if mode == _Mode.CONSTANT:
        return read_rows(body, 1, group.dtype, group.columns).repeat(count, 0)
    if mode == _Mode.RAW:
        return read_rows(body, count, group.dtype, group.columns)
    if mode == _Mode.LABELS:
        return tree().unsort(code_labels(Decoder(body), tree(), group.dtype, group.columns))
    if mode == _Mode.QUANTITY:
        return tree().unsort(decode_quantity(tree(), group, body))
    raise CorruptStreamError(f"the field {group.names[0]!r} has the unknown mode {mode}")


class _GroupCoder:
    """A group and its best part so far, which starts as a constant."""

    def __init__(self, group: Group, rows: np.ndarray, tree: RahtTree) -> None:
        self.group, self._rows, self._tree = group, rows, tree
        self.labels = group.holds_labels(rows)
        self.weight = _weight(group)
        self.appetite = rows.nbytes / (self.weight or 1)
        constant = rows[1:].tobytes() == rows[:-1].tobytes()
        row = rows[:1] if constant else _typical_row(group, rows, self.labels)
        self.part = _Part(bytes([_Mode.CONSTANT]) + _literal(row), constant)

    def grow(self, extra: int) -> int:
        """Codes the group again with up to `extra` more bytes, and returns how many it took."""
        before = len(self.part.data)
        budget = before + extra - 1
        if extra > 0:
            self.part = self._coded(min(budget, self._rows.nbytes)) or self.part
        if not self.part.exact and self._rows.nbytes <= budget:
            self.part = _Part(bytes([_Mode.RAW]) + to_literals(self._rows).tobytes(), True)
        return len(self.part.data) - before

    def _coded(self, budget: int) -> _Part | None:
        tree = self._tree
        rows = self._rows.take(tree.order, 0)
        if not self.labels:
            coded = encode_quantity(tree, self.group, rows, budget)
            return coded and _Part(bytes([_Mode.QUANTITY]) + coded[0], coded[1])
        encoder = Encoder()
        exact = encode_labels(encoder, 8 * budget, tree, rows).tobytes() == rows.tobytes()
        data = encoder.finish()
        return _Part(bytes([_Mode.LABELS]) + data, exact) if len(data) <= budget else None


def _weight(group: Group) -> float:
    """The group's claim on the budget."""
    if group.is_colour:
        return 6
    name = group.names[0].lower()
    if re.search("intensity|reflect|class|label", name):
        return 3
    if name.startswith("f_rest_"):  # a splat's 45 view-dependent terms are small corrections to its colour
        return 0.125
    return 2 if group.kind is Kind.NORMAL else group.columns


def _literal(row: np.ndarray) -> bytes:
    return to_literals(row).tobytes().rstrip(b"\0") if row.nbytes else b""


def _typical_row(group: Group, rows: np.ndarray, labels: bool) -> np.ndarray:
    """The commonest label, or the mean where that is no longer than the rows themselves."""
    sample = rows[:: 1 + len(rows) // _SAMPLE]
    finite = sample if labels else sample[np.isfinite(sample).all(1)]
    if labels or not len(finite):
        _, first, counts = np.unique(to_literals(sample), return_index=True, return_counts=True, axis=0)
        return sample[first[counts.argmax()], None]
    means = (finite.astype(np.float64) / len(finite)).sum(0, keepdims=True)
    row = np.stack([cast_within(mean, column.min(), column.max()) for mean, column in zip(means.T, finite.T)], 1)
    row = unit_length(row) if group.kind is Kind.NORMAL else row
    if len(_literal(row)) <= longest(rows):
        return row
    return finite[np.abs(finite / 2 - means / 2).max(1).argmin(), None]

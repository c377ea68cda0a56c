"""A group, or several groups of labels as one, and the best parts found for them so far."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from pccodec.codecs.fields.decoding import Mode, split_joined
from pccodec.codecs.fields.groups import Group, Kind
from pccodec.codecs.fields.literals import longest, to_literals
from pccodec.codecs.fields.scaling import cast_within, unit_length
from pccodec.codecs.fields.tree import RahtTree
from pccodec.encoder.fields.labels import encode_labels, row_keys
from pccodec.encoder.fields.quantities import encode_quantity
from pccodec.encoder.fields.roles import Role, holds_labels, role_of, weight_of
from pccodec.encoder.fields.truth import Tally, label_allowance, label_tally, measure_tally
from pccodec.entropy.bulk.coder import BulkEncoder

_SAMPLE = 4096  # rows that a constant is chosen from


class VaryingGroup:
    """A group that varies, with its rows in the tree's order."""

    def __init__(self, group: Group, rows: np.ndarray) -> None:
        self.group, self.rows, self.role = group, rows, role_of(group, rows)

    @cached_property
    def allowance(self) -> float:
        return label_allowance(self.role, self.rows)

    def tally(self, decoded: np.ndarray) -> Tally:
        if self.role is Role.VISUAL:
            return Tally()
        if self.role is Role.MEASURE:
            return measure_tally(self.group, self.rows, decoded)
        return label_tally(self.rows, decoded, self.allowance)


class GroupJob:
    """Its `parts`, one for each member, start as constants. Members are in the order of their fields."""

    _tallies: list[Tally] | None

    def __init__(self, members: Sequence[VaryingGroup], tree: RahtTree) -> None:
        first = members[0]
        self.members, self.role, self._tree = members, first.role, tree
        self.weight, self.raw_size = weight_of(first.role, first.group), sum(x.rows.nbytes + 1 for x in members)
        self.holds_labels = self.role < Role.MEASURE or holds_labels(first.group, first.rows)
        self._rows = first.rows if len(members) == 1 else np.hstack([to_literals(x.rows) for x in members])
        row = _commonest(self._rows) if self.holds_labels else _mean(first.group, first.rows)
        self._settle([constant_part(own) for own in self._split(row)], row.repeat(tree.size, 0))

    @property
    def size(self) -> int:
        return sum(map(len, self.parts))

    @property
    def decoded(self) -> list[np.ndarray]:
        """Each member's rows."""
        return self._split(self._decoded)

    @property
    def tallies(self) -> list[Tally]:
        if self._tallies is None:
            self._tallies = [member.tally(rows) for member, rows in zip(self.members, self.decoded)]
        return self._tallies

    @property
    def is_true(self) -> bool:
        return self.is_exact or all(tally.is_true for tally in self.tallies)

    def grow(self, extra: int) -> int:
        """Codes the members again with up to `extra` more bytes, and returns how many it took."""
        before = self.size
        if extra > 0:
            self._code(min(before + extra, self.raw_size) - len(self.members))
        if not self.is_exact and self.raw_size <= before + extra:
            raw = (to_literals(self._tree.unsort(member.rows)).tobytes() for member in self.members)
            self._settle([bytes([Mode.RAW]) + data for data in raw], self._rows)
        return self.size - before

    def _code(self, budget: int) -> None:
        if not self.holds_labels:
            if coded := encode_quantity(self._tree, self.members[0].group, self._rows, budget):
                self._settle([bytes([Mode.QUANTITY]) + coded[0]], coded[1])
            return
        encoder, others = BulkEncoder(), len(self.members) - 1
        decoded = encode_labels(encoder, 8 * budget, self._tree, self._rows)
        if len(data := encoder.finish()) <= budget:
            mode = bytes([Mode.JOINED + (self.role is Role.RECORD) if others else Mode.LABELS])
            self._settle([mode + data, *[mode] * others], decoded)

    def _settle(self, parts: list[bytes], decoded: np.ndarray) -> None:
        self.parts, self._decoded = parts, decoded
        self.is_exact = decoded.tobytes() == self._rows.tobytes()
        self._tallies = None

    def _split(self, rows: np.ndarray) -> list[np.ndarray]:
        return [rows] if len(self.members) == 1 else split_joined(rows, [member.group for member in self.members])


def constant_part(row: np.ndarray) -> bytes:
    return bytes([Mode.CONSTANT]) + (to_literals(row).tobytes().rstrip(b"\0") if row.nbytes else b"")


def _commonest(rows: np.ndarray) -> np.ndarray:
    sample = np.ascontiguousarray(rows[:: 1 + len(rows) // _SAMPLE])
    _, first, counts = np.unique(row_keys(sample), return_index=True, return_counts=True)
    return sample[first[counts.argmax()], None]


def _mean(group: Group, rows: np.ndarray) -> np.ndarray:
    """Or the row nearest to it, if it is longer than any of them."""
    sample = rows[:: 1 + len(rows) // _SAMPLE]
    if not len(finite := sample[np.isfinite(sample).all(1)]):
        return _commonest(rows)
    means = (finite.astype(np.float64) / len(finite)).sum(0, keepdims=True)
    row = np.stack([cast_within(mean, column.min(), column.max()) for mean, column in zip(means.T, finite.T)], 1)
    row = unit_length(row) if group.kind is Kind.NORMAL else row
    if len(constant_part(row)) <= 1 + longest(rows):
        return row
    return finite[np.abs(finite / 2 - means / 2).max(1).argmin(), None]

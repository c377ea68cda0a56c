"""Labels from the root down: a node has its commonest label, and at most one of its children has another.

Where the bytes run out, nodes hand their labels down to all their points, so no value is ever invented.
"""

from typing import NamedTuple

import numpy as np

from pccodec.codecs.fields.literals import from_literals, lengths, to_literals
from pccodec.codecs.fields.signals import affordable, code_count, room
from pccodec.codecs.fields.tree import Batch, RahtTree
from pccodec.entropy.bulk.coder import BulkCoder, BulkEncoder, pick
from pccodec.entropy.bulk.counts import Counts
from pccodec.errors import CorruptStreamError

_LEFT, _RIGHT = 1, 2  # the child that changes; 0 for neither
_NEIGHBOUR, _NEW, _FIRST_KNOWN, _SOURCES = 0, 1, 2, 16  # where the changed label comes from
_LISTED = _SOURCES - _FIRST_KNOWN - 1  # palette entries with a symbol of their own
_CONTEXTS = 2 * 2 * 3 * 4 * 2


class _LabelChanges(NamedTuple):
    """What the encoder has to say. Labels are numbered in the order in which the stream first uses them."""

    encoder: BulkEncoder
    limit: float
    palette: np.ndarray  # literals
    changes: list[tuple[np.ndarray, np.ndarray]]  # for each batch: which child changes, and to what


def row_keys(rows: np.ndarray) -> np.ndarray:
    """A value for each row, equal where their bytes are. Integers sort far more quickly than strings of bytes."""
    data = np.ascontiguousarray(rows).view(np.uint8)
    if (width := data.shape[1]) > 8:
        return data.view(f"V{width}").ravel()
    padded = 1 << (width - 1).bit_length()
    return (np.pad(data, ((0, 0), (0, padded - width))) if padded > width else data).view(f"u{padded}").ravel()


def encode_labels(encoder: BulkEncoder, limit: float, tree: RahtTree, rows: np.ndarray) -> np.ndarray:
    """Codes rows, which are in the tree's order, until the stream has `limit` bits. Returns them as decoded."""
    _, examples, labels = np.unique(row_keys(rows), return_index=True, return_inverse=True)
    changes = _vote(tree, labels)
    uses = np.concatenate([labels[:1], *(label[side > 0] for side, label in changes)])
    by_first_use = np.argsort(np.unique(uses, return_index=True)[1])
    number = np.argsort(by_first_use)
    palette = to_literals(rows[examples[by_first_use]])
    plan = _LabelChanges(encoder, limit, palette, [(side, number.take(label)) for side, label in changes])
    return code_labels(encoder, tree, rows.dtype, rows.shape[1], plan)


def _vote(tree: RahtTree, labels: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """From the leaves up, a node takes the label of the child with more votes. Leaves the root's in `labels[0]`."""
    votes, changes = np.ones(tree.size, np.int32), []
    for batch in reversed(tree.batches):
        left, right = labels.take(batch.left), labels.take(batch.right)
        for_left, for_right = votes.take(batch.left), votes.take(batch.right)
        right_wins = for_right > for_left
        labels[batch.left] = np.where(right_wins, right, left)
        votes[batch.left] = np.where(left == right, for_left + for_right, np.maximum(for_left, for_right))
        changes.append(((left != right) * np.where(right_wins, _LEFT, _RIGHT), np.where(right_wins, left, right)))
    return changes[::-1]


def code_labels(
    coder: BulkCoder, tree: RahtTree, dtype: np.dtype, columns: int, plan: _LabelChanges | None = None
) -> np.ndarray:
    stream = _LabelStream(coder, columns * dtype.itemsize, plan)
    labels, stopped = np.zeros(tree.size, np.int32), False
    for index, batch in enumerate(tree.batches):
        labels[batch.right] = labels.take(batch.left)
        if not stopped:
            stopped = stream.code_batch(index, batch, labels) < len(batch.left)
    return from_literals(np.concatenate(stream.palette), dtype).take(labels, 0)


def _look_around(batch: Batch, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each node's context, and the first label among its neighbours that is not its own (or -1)."""
    around = labels.take(batch.links)
    differs = around != labels.take(batch.left)
    sizes = np.where(batch.points == 2, 3, 1 + np.sign(0.5 - batch.right_share).astype(int))
    context = differs[0] + 2 * differs[1] + 4 * np.minimum(differs[2:].sum(0), 2) + 12 * sizes + 48 * batch.phase
    neighbour = np.full(len(context), -1, np.int32)
    for label, other in zip(around[::-1], differs[::-1]):
        np.copyto(neighbour, label, where=other)
    return context, neighbour


class _LabelStream:
    def __init__(self, coder: BulkCoder, width: int, plan: _LabelChanges | None) -> None:
        self._coder, self._width, self._plan = coder, width, plan
        self._sides = Counts(np.tile([256, 64, 64], (_CONTEXTS, 1)))
        self._sources = Counts(np.array([[1, 256] + [32] * (_LISTED + 1), [512, 128] + [16] * (_LISTED + 1)]))
        self.palette: list[np.ndarray] = []
        self._known = 0
        self._extend_palette(1)

    def code_batch(self, index: int, batch: Batch, labels: np.ndarray) -> int:
        """Changes the labels of the batch's children, and returns how many of its nodes were coded."""
        context, neighbour = _look_around(batch, labels)
        sides = sources = changed = None
        if self._plan:
            sides, sources, changed = self._choose(self._plan, index, context, neighbour)
        count = code_count(self._coder, len(context), None if sides is None else len(sides))
        sides = self._sides.code(self._coder, context[:count], sides)
        at = np.flatnonzero(sides)
        sources = self._sources.code(self._coder, (neighbour[at] >= 0).astype(np.intp), sources)
        new, unlisted = sources == _NEW, sources == _SOURCES - 1
        label = np.where(sources == _NEIGHBOUR, neighbour[at], sources - _FIRST_KNOWN)
        label[new] = self._known + np.arange(new.sum())
        if new.any():
            self._extend_palette(int(new.sum()))
        if unlisted.any():
            sizes = np.full(unlisted.sum(), self._known - _LISTED)
            label[unlisted] += self._coder.uniform(sizes, None if changed is None else changed[unlisted] - _LISTED)
        if label.min(initial=0) < 0 or label.max(initial=0) >= self._known:
            raise CorruptStreamError("a field uses a label that it has not defined")
        labels[np.where(sides[at] == _LEFT, batch.left[at], batch.right[at])] = label
        return count

    def _choose(
        self, plan: _LabelChanges, index: int, context: np.ndarray, neighbour: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """The batch's symbols, as far as they fit."""
        sides, label = plan.changes[index]
        at = np.flatnonzero(sides)
        label = label[at]
        highest = np.maximum.accumulate(np.concatenate([[self._known - 1], label]))
        new = label > highest[:-1]
        sources = np.where(label == neighbour[at], _NEIGHBOUR, _FIRST_KNOWN + np.minimum(label, _LISTED))
        sources[new] = _NEW
        costs = self._sides.costs()[context, sides]
        costs[at] += self._sources.costs()[(neighbour[at] >= 0).astype(np.intp), sources]
        costs[at[new]] += np.log2(self._width + 1) + 8 * lengths(plan.palette[label[new]])
        costs[at[sources == _SOURCES - 1]] += np.log2(max(highest[-1] + 1 - _LISTED, 1))
        count = affordable(costs, room(plan.encoder, plan.limit))
        return sides[:count], sources[at < count], label[at < count]

    def _extend_palette(self, count: int) -> None:
        given = self._plan.palette[self._known : self._known + count] if self._plan else None
        sizes = self._coder.uniform(np.full(count, self._width + 1), None if given is None else lengths(given))
        sent = np.arange(self._width) < sizes[:, None]
        literals = np.zeros(sent.shape, np.uint8)
        literals[sent] = self._coder.uniform(np.full(sizes.sum(), 256), pick(given, sent))
        self.palette.append(literals)
        self._known += count

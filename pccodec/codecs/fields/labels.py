"""Labels from the root down: a node has its commonest label, and at most one of its children has another.

Where the bytes run out, nodes hand their labels down to all their points, so no value is ever invented.
"""

from typing import Protocol

import numpy as np

from pccodec.codecs.fields.literals import from_literals, lengths
from pccodec.codecs.fields.signals import code_count
from pccodec.codecs.fields.tree import Batch, RahtTree
from pccodec.entropy.bulk.coder import BulkCoder, pick
from pccodec.entropy.bulk.counts import Counts
from pccodec.errors import CorruptStreamError

LEFT, RIGHT = 1, 2  # the child that changes; 0 for neither
NEIGHBOUR, NEW, FIRST_KNOWN, SOURCES = 0, 1, 2, 16  # where the changed label comes from
LISTED = SOURCES - FIRST_KNOWN - 1  # palette entries with a symbol of their own
_CONTEXTS = 2 * 2 * 3 * 4 * 2


class LabelChoices(Protocol):
    """What an encoder has to say. Labels are numbered in the order in which the stream first uses them."""

    palette: np.ndarray  # literals

    def choose(
        self, stream: "LabelStream", index: int, context: np.ndarray, neighbour: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """For as much of a batch as fits: which child changes, where its label comes from, and that label."""


def code_labels(
    coder: BulkCoder, tree: RahtTree, dtype: np.dtype, columns: int, plan: LabelChoices | None = None
) -> np.ndarray:
    stream = LabelStream(coder, columns * dtype.itemsize, plan)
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


class LabelStream:
    def __init__(self, coder: BulkCoder, width: int, plan: LabelChoices | None) -> None:
        self._coder, self._width, self._plan = coder, width, plan
        self.sides = Counts(np.tile([256, 64, 64], (_CONTEXTS, 1)))
        self.sources = Counts(np.array([[1, 256] + [32] * (LISTED + 1), [512, 128] + [16] * (LISTED + 1)]))
        self.palette: list[np.ndarray] = []
        self.known = 0
        self._extend_palette(1)

    def code_batch(self, index: int, batch: Batch, labels: np.ndarray) -> int:
        """Changes the labels of the batch's children, and returns how many of its nodes were coded."""
        context, neighbour = _look_around(batch, labels)
        sides = sources = changed = None
        if self._plan:
            sides, sources, changed = self._plan.choose(self, index, context, neighbour)
        count = code_count(self._coder, len(context), None if sides is None else len(sides))
        sides = self.sides.code(self._coder, context[:count], sides)
        at = np.flatnonzero(sides)
        sources = self.sources.code(self._coder, (neighbour[at] >= 0).astype(np.intp), sources)
        new, unlisted = sources == NEW, sources == SOURCES - 1
        label = np.where(sources == NEIGHBOUR, neighbour[at], sources - FIRST_KNOWN)
        label[new] = self.known + np.arange(new.sum())
        if new.any():
            self._extend_palette(int(new.sum()))
        if unlisted.any():
            sizes = np.full(unlisted.sum(), self.known - LISTED)
            label[unlisted] += self._coder.uniform(sizes, None if changed is None else changed[unlisted] - LISTED)
        if label.min(initial=0) < 0 or label.max(initial=0) >= self.known:
            raise CorruptStreamError("a field uses a label that it has not defined")
        labels[np.where(sides[at] == LEFT, batch.left[at], batch.right[at])] = label
        return count

    def _extend_palette(self, count: int) -> None:
        given = self._plan.palette[self.known : self.known + count] if self._plan else None
        sizes = self._coder.uniform(np.full(count, self._width + 1), None if given is None else lengths(given))
        sent = np.arange(self._width) < sizes[:, None]
        literals = np.zeros(sent.shape, np.uint8)
        literals[sent] = self._coder.uniform(np.full(sizes.sum(), 256), pick(given, sent))
        self.palette.append(literals)
        self.known += count

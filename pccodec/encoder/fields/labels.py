"""Which label each node of the tree takes, and how many of the changes a budget pays for."""

from dataclasses import dataclass

import numpy as np

from pccodec.codecs.fields.labels import (
    FIRST_KNOWN,
    LEFT,
    LISTED,
    NEIGHBOUR,
    NEW,
    RIGHT,
    SOURCES,
    LabelStream,
    code_labels,
)
from pccodec.codecs.fields.literals import lengths, to_literals
from pccodec.codecs.fields.tree import RahtTree
from pccodec.encoder.fields.stopping import affordable, room
from pccodec.entropy.bulk.coder import BulkEncoder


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
        changes.append(((left != right) * np.where(right_wins, LEFT, RIGHT), np.where(right_wins, left, right)))
    return changes[::-1]


@dataclass
class _LabelChanges:
    encoder: BulkEncoder
    limit: float
    palette: np.ndarray
    changes: list[tuple[np.ndarray, np.ndarray]]  # for each batch: which child changes, and to what

    def choose(
        self, stream: LabelStream, index: int, context: np.ndarray, neighbour: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        sides, label = self.changes[index]
        at = np.flatnonzero(sides)
        label = label[at]
        highest = np.maximum.accumulate(np.concatenate([[stream.known - 1], label]))
        new = label > highest[:-1]
        sources = np.where(label == neighbour[at], NEIGHBOUR, FIRST_KNOWN + np.minimum(label, LISTED))
        sources[new] = NEW
        costs = stream.sides.costs()[context, sides]
        costs[at] += stream.sources.costs()[(neighbour[at] >= 0).astype(np.intp), sources]
        costs[at[new]] += np.log2(self.palette.shape[1] + 1) + 8 * lengths(self.palette[label[new]])
        costs[at[sources == SOURCES - 1]] += np.log2(max(highest[-1] + 1 - LISTED, 1))
        count = affordable(costs, room(self.encoder, self.limit))
        return sides[:count], sources[at < count], label[at < count]

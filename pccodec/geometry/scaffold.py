"""The scaffold's stream: an octree of occupied cells, root first."""

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np
import torch
from torch import Tensor

from pccodec.entropy.coder import Coder, pick
from pccodec.errors import CorruptStreamError
from pccodec.geometry.learner import Learner
from pccodec.geometry.masks import FEWEST_NODES, Truth, code_allowed_children
from pccodec.models import Networks
from pccodec.models.exact import UNIT, gather
from pccodec.models.octree import Level, occupancies
from pccodec.models.scaffold import WIDTH, Context, Scaffold

_SMALLEST_BATCH, _LARGEST_BATCH = 256, 4096


def _impossible_symbols() -> tuple[np.ndarray, np.ndarray]:
    """Symbols by each byte of allowed children: low [16, 256], and high for each low one [16, 256 * 16]."""
    byte = np.arange(16)[:, None] | np.arange(16) << 4
    impossible = (byte == 0) | (byte & ~np.arange(256)[:, None, None] > 0)
    return impossible.all(2).T.copy(), impossible.reshape(-1, 16).T.copy()


_NO_LOW, _NO_HIGH = _impossible_symbols()


class _OctreeCoder:
    def __init__(self, coder: Coder, model: Scaffold) -> None:
        self._coder, self._model, self._coded = coder, model, 0
        self._low, self._high = Learner(model.low), Learner(model.high)

    def level(self, context: Context, truth: np.ndarray | None) -> tuple[Tensor, Tensor]:
        """Code a level, and return its nodes' hidden features and occupancy."""
        level, device = context.level, context.level.device
        if truth is None:
            occupancy = torch.zeros(len(level), dtype=torch.uint8, device=device)
            hidden = torch.empty(len(level), WIDTH, dtype=torch.int8, device=device)
        else:
            occupancy = torch.from_numpy(truth).to(device)
            hidden = self._model.reveal_all(context, occupancy)
        allowed = np.full(len(level), 0xFF, np.int32)
        if len(level) >= FEWEST_NODES:
            known = None if truth is None else Truth(truth, self._saving(hidden, truth))
            allowed[:] = code_allowed_children(self._coder, level, known)
        for batch in self._batches(level.octant.cpu().numpy()):
            nodes = torch.from_numpy(batch).to(device)
            if truth is None:
                features = self._model.hidden(context, nodes)
                found = torch.from_numpy(self._bytes(features, allowed[batch], None)).to(device)
                context.surroundings.reveal(nodes, found)
                occupancy[nodes] = found
                hidden.view(torch.int64).index_copy_(0, nodes, features.view(torch.int64))
            else:
                self._bytes(gather(hidden, nodes), allowed[batch], truth[batch])
        return hidden, occupancy

    def _saving(self, hidden: Tensor, truth: np.ndarray) -> Callable[[np.ndarray], float]:
        """A function from allowed children to the bits that they save, judged on a sample of the nodes."""
        sample = slice(None, None, len(truth) // 1024 | 1)
        low = (truth[sample] & 15).astype(np.int32)

        @cache
        def probabilities() -> list[np.ndarray]:
            features = hidden[sample].contiguous()
            given = self._model.given(features, torch.from_numpy(low).to(hidden.device))
            logits = self._model.low(features), self._model.high(given)
            return [(sums / UNIT).softmax(1).T.cpu().numpy() for sums in logits]

        def saving(allowed: np.ndarray) -> float:
            children = allowed[sample].astype(np.int32)
            ruled_out = _NO_LOW.take(children, 1), _NO_HIGH.take(16 * children + low, 1)
            left = [(chance * ~out).sum(0) + 1e-9 for chance, out in zip(probabilities(), ruled_out)]
            return float(-np.log2(left).sum() * len(truth) / len(low))

        return saving

    def _batches(self, octant: np.ndarray) -> Iterator[np.ndarray]:
        """Group after group. Batches grow, as the learners have less and less to learn from each."""
        for group in range(8):
            members = np.flatnonzero(octant == group)
            while len(members):
                size = min(max(self._coded // 16, _SMALLEST_BATCH), _LARGEST_BATCH)
                batch, members = members[:size], members[size:]
                self._coded += len(batch)
                yield batch

    def _bytes(self, hidden: Tensor, allowed: np.ndarray, truth: np.ndarray | None) -> np.ndarray:
        high, low = (None, None) if truth is None else np.divmod(truth, 16)
        low = self._low.code(self._coder, hidden, _NO_LOW.take(allowed, 1), low)
        given = self._model.given(hidden, torch.from_numpy(low).to(hidden.device))
        high = self._high.code(self._coder, given, _NO_HIGH.take(16 * allowed + low, 1), high)
        return (low | high << 4).astype(np.uint8)


def walk(coder: Coder, networks: Networks, depth: int, points: int, leaves: np.ndarray | None) -> Iterator[Level]:
    """Yield the root, then code and yield each level below it. The caller must be `networks.running()`."""
    tree = None if leaves is None else occupancies(leaves, depth)
    model, level, above = networks.scaffold, Level.roots(1, networks.device), None
    octree = _OctreeCoder(coder, model)
    yield level
    for index in range(depth):
        above = octree.level(model.context(level, index, [points], above), pick(tree, index))
        level = level.descend(above[1])
        if not above[1].all() or len(level) > points:
            raise CorruptStreamError("the octree has an empty node, or more cells than the file has points")
        yield level


def code_levels(
    coder: Coder, networks: Networks, depth: int, points: int, leaves: np.ndarray | None
) -> Iterator[np.ndarray]:
    """Code one level a step, and yield the sorted Morton keys of its occupied cells."""
    levels, keys = walk(coder, networks, depth, points, leaves), np.zeros(1, np.int64)
    for step in range(depth + 1):
        with networks.running():
            level = next(levels)
        if step:
            keys = keys[level.parent.cpu().numpy()] << 3 | level.octant.cpu().numpy()
            yield keys

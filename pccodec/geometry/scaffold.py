"""The scaffold's stream: an octree of occupied cells, root first."""

from collections.abc import Iterator
from itertools import count

import numpy as np
import torch
from torch import Tensor

from pccodec.entropy.coder import Coder, pick
from pccodec.errors import CorruptStreamError
from pccodec.geometry.learner import Learner
from pccodec.geometry.slabs import code_allowed_children
from pccodec.models import Networks
from pccodec.models.exact import by_rows
from pccodec.models.octree import Level, occupancies
from pccodec.models.scaffold import Context, Scaffold

_BATCH = 512


def _possible_symbols() -> tuple[np.ndarray, np.ndarray]:
    """For each byte of allowed children: the low symbols [256, 16]; and given the low one, the high [256, 16, 16]."""
    byte = np.arange(16)[:, None] | np.arange(16) << 4
    possible = (byte > 0) & (byte & ~np.arange(256)[:, None, None] == 0)
    return possible.any(2), possible.reshape(-1, 16)


_POSSIBLE_LOW, _POSSIBLE_HIGH = _possible_symbols()


class _OctreeCoder:
    def __init__(self, coder: Coder, model: Scaffold) -> None:
        self._coder, self._model = coder, model
        self._low, self._high = Learner(model.low), Learner(model.high)

    def level(self, context: Context, truth: np.ndarray | None) -> tuple[Tensor, Tensor]:
        """Code a level's occupancy, and return its hidden features with it."""
        level, device = context.level, context.level.device
        allowed = code_allowed_children(self._coder, level, truth).astype(np.int32)
        occupancy, octant = np.zeros(len(level), np.uint8), level.octant.cpu().numpy()
        hidden = torch.empty(len(level), self._model.low.in_features, dtype=torch.int8, device=device)
        for group in range(8):
            members = np.flatnonzero(octant == group)
            for start in range(0, len(members), _BATCH):
                batch = members[start : start + _BATCH]
                nodes = torch.from_numpy(batch).to(device)
                features = self._model.hidden(context, nodes)
                occupancy[batch] = self._bytes(features, allowed[batch], pick(truth, batch))
                hidden.index_copy_(0, nodes, features)
                context.surroundings.reveal(nodes, torch.from_numpy(occupancy[batch]).to(device))
        return hidden, torch.from_numpy(occupancy).to(device)

    def _bytes(self, hidden: Tensor, allowed: np.ndarray, truth: np.ndarray | None) -> np.ndarray:
        low = self._low.code(self._coder, hidden, _POSSIBLE_LOW[allowed], None if truth is None else truth & 15)
        given = self._model.given(hidden, torch.from_numpy(low).to(hidden.device))
        high = self._high.code(self._coder, given, _POSSIBLE_HIGH[16 * allowed + low], None if truth is None else truth >> 4)
        return low | high << 4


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

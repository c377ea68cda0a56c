"""The scaffold network as training sees it. `occupancy.py` runs its weights, and gets the same integers."""

import math
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pccodec.models.exact import ONE, UNIT, Embedding, Linear, around, gather, relu8, with_absent
from pccodec.models.occupancy import GIVEN, LEGACY, MARK, MESSAGE, WIDTH, situation_of
from pccodec.models.octree import BITS, Level, depth_of, occupancies
from pccodec.models.surroundings import AFAR, CHILD_CODES, UNKNOWN, Surroundings, look

_CHILDREN = 27 * 8


class _Nodes(NamedTuple):
    """One level of some octrees, a row a node."""

    cloud: np.ndarray
    situation: np.ndarray
    origin: np.ndarray
    neighbours: np.ndarray
    seen: np.ndarray
    occupancy: np.ndarray


def _levels(cloud: int, keys: np.ndarray, points: int) -> Iterator[_Nodes]:
    level, surroundings = Level.root(), None
    for depth, occupancy in enumerate(occupancies(keys, max(depth_of(keys), 1))):
        surroundings, nodes = Surroundings.of(level, surroundings), np.arange(len(level))
        surroundings.reveal(nodes, occupancy)
        octant, children = level.origin & 7, np.vstack([CHILD_CODES[occupancy], CHILD_CODES[:1]])[level.neighbours]
        children[np.append(octant, -1)[level.neighbours] >= octant[:, None]] = UNKNOWN
        look(surroundings, nodes, seen := np.pad(children.reshape(-1, _CHILDREN), ((0, 0), (0, AFAR))))
        situation = np.full(len(level), situation_of(depth, points, len(level)))
        yield _Nodes(np.full(len(level), cloud), situation, level.origin, level.neighbours, seen, occupancy.astype(int))
        level = level.descend(occupancy)


def _joined_levels(clouds: Sequence[np.ndarray], points: Sequence[int]) -> Iterator[_Nodes]:
    """Cloud after cloud in each level, with the nodes numbered throughout."""
    parents_start = np.zeros(len(clouds), int)
    for levels in zip_longest(*map(_levels, range(len(clouds)), clouds, points)):
        sizes = np.array([len(level.cloud) if level else 0 for level in levels])
        nodes, start = _Nodes(*map(np.concatenate, zip(*filter(None, levels)))), sizes.cumsum() - sizes
        is_absent = nodes.neighbours == sizes[nodes.cloud, None]
        neighbours = np.where(is_absent, sizes.sum(), nodes.neighbours + start[nodes.cloud, None]).astype(np.int32)
        yield nodes._replace(origin=nodes.origin + 8 * parents_start[nodes.cloud], neighbours=neighbours)
        parents_start = start


class Scaffold(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.bequeath = Linear(WIDTH + 8, LEGACY)
        self.inherit = Linear(LEGACY, 8 * 32)
        self.situation = Embedding(8 * 24, 32)
        self.first_message = Linear(32, MESSAGE)
        self.first = Linear(27 * MESSAGE + 32, 64)
        self.second_message = Linear(64, MESSAGE)
        self.second = Linear(27 * MESSAGE + _CHILDREN + 64 + AFAR, WIDTH)
        self.mix, self.remix = Linear(WIDTH, WIDTH), Linear(WIDTH, WIDTH)
        self.low = Linear(WIDTH, 16)
        self.given_low = Linear(WIDTH + 16, GIVEN)
        self.high = Linear(GIVEN, 16)

    def hidden(self, legacy: Tensor, situation: Tensor, origin: Tensor, neighbours: Tensor, seen: Tensor) -> Tensor:
        """The features from which `low` predicts. `legacy` has a row for each node of the level above."""
        alone = relu8(gather(self.inherit(legacy).view(-1, 32), origin) + gather(self.situation.frozen, situation))
        own = self.first.relu8(around(with_absent(self.first_message.signed8(alone)), neighbours), alone)
        heard = around(with_absent(self.second_message.signed8(own)), neighbours)
        x = self.second.relu8(heard, seen[:, :_CHILDREN], own, seen[:, _CHILDREN:])
        return relu8(self.remix(self.mix.relu8(x)).add(x, alpha=UNIT // ONE))

    def forward(self, clouds: Sequence[np.ndarray], points: Sequence[int]) -> Tensor:
        """The ideal bits of the octree over each cloud's sorted, distinct Morton keys, with no learning on the way."""
        device = self.low.weight.device
        children, lows = (torch.tensor(MARK * marks, dtype=torch.int8, device=device) for marks in (BITS, np.eye(16)))
        legacy, nats = children.new_zeros(1, LEGACY), torch.zeros(len(clouds), device=device)
        for nodes in _joined_levels(clouds, points):
            cloud, *inputs, occupancy = (torch.from_numpy(x).to(device) for x in nodes)
            hidden, low = self.hidden(legacy, *inputs), occupancy & 15
            given = self.given_low.relu8(hidden, gather(lows, low))
            nats = nats.index_add(0, cloud, _nats(self.low(hidden), low) + _nats(self.high(given), occupancy >> 4))
            legacy = self.bequeath.relu8(hidden, gather(children, occupancy))
        return nats / math.log(2)


def _nats(sums: Tensor, symbols: Tensor) -> Tensor:
    return F.cross_entropy(sums.float() / UNIT, symbols, reduction="none")

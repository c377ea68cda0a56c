"""The occupancy model of the octree. A node's byte is two 16-way symbols: its low bits, then its high bits."""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pccodec.models.exact import (
    ONE,
    UNIT,
    Linear,
    Table,
    around,
    by_rows,
    gather,
    half_octaves,
    relu8,
    with_absent,
)
from pccodec.models.octree import BITS, Leaves, Level, depth_of, occupancies
from pccodec.models.surroundings import Surroundings

WIDTH, GIVEN, MESSAGE, LEGACY = 128, 64, 16, 64


class Context(NamedTuple):
    """All that is known of a level before any of it is coded."""

    level: Level
    own: Tensor
    messages: Tensor
    surroundings: Surroundings


class Scaffold(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.bequeath = Linear(WIDTH + 8, LEGACY)
        self.inherit = Linear(LEGACY, 8 * 32)
        self.situation = Table(8 * 24, 32)
        self.first_message = Linear(32, MESSAGE)
        self.first = Linear(27 * MESSAGE + 32, 64)
        self.second_message = Linear(64, MESSAGE)
        self.second = Linear(27 * (MESSAGE + 8) + 64 + 8 + 80, WIDTH)
        self.mix, self.remix = Linear(WIDTH, WIDTH), Linear(WIDTH, WIDTH)
        self.low = Linear(WIDTH, 16)
        self.given_low = Linear(WIDTH + 16, GIVEN)
        self.high = Linear(GIVEN, 16)

    def context(self, level: Level, depth: int, points: Sequence[int], above: tuple[Tensor, Tensor] | None) -> Context:
        """`above` is the `hidden` features and the occupancy of the level above; `points` is each cloud's count."""
        situations = [0] * len(points)
        for cloud, nodes in level.rows.items():
            situations[cloud] = min(depth, 7) * 24 + half_octaves(points[cloud], nodes.stop - nodes.start, 23)
        situation = gather(self.situation.frozen, level.cloud.new_tensor(situations))

        def inherit(rows: slice) -> Tensor:
            parent = level.parent[rows]
            first, last = int(parent[0]), int(parent[-1]) + 1
            if above is None:
                legacy = level.cloud.new_zeros(last - first, LEGACY, dtype=torch.int8)
            else:
                legacy = self.bequeath.relu8(
                    above[0][first:last], gather(_marks(level.device)[0], above[1][first:last].int())
                )
            inherited = gather(self.inherit(legacy).view(-1, 32), (parent - first) * 8 + level.octant[rows])
            return relu8(inherited + gather(situation, level.cloud[rows]))

        def messages(layer: Linear, x: Tensor) -> Tensor:
            return with_absent(by_rows(lambda rows: layer.signed8(x[rows]), len(level), level.device))

        alone = by_rows(inherit, len(level), level.device)
        heard = messages(self.first_message, alone)
        own = by_rows(
            lambda rows: self.first.relu8(around(heard, level.neighbours[rows]), alone[rows]), len(level), level.device
        )
        return Context(level, own, messages(self.second_message, own), Surroundings(level))

    def hidden(self, context: Context, nodes: Tensor) -> Tensor:
        """The features from which `low` predicts. The groups before these nodes' must have been revealed."""
        neighbours = gather(context.level.neighbours, nodes)
        seen, afar = context.surroundings.of(nodes, neighbours)
        x = self.second.relu8(around(context.messages, neighbours), seen, gather(context.own, nodes), afar)
        return relu8(self.remix(self.mix.relu8(x)).add(x, alpha=UNIT // ONE))

    def given(self, hidden: Tensor, low: Tensor) -> Tensor:
        """The features from which `high` predicts."""
        return self.given_low.relu8(hidden, gather(_marks(hidden.device)[1], low))

    def reveal_all(self, context: Context, occupancy: Tensor) -> Tensor:
        """`hidden` for a whole level in one pass, as only an encoder can."""
        nodes = torch.arange(len(occupancy), device=occupancy.device)
        context.surroundings.reveal(nodes, occupancy)
        return by_rows(lambda rows: self.hidden(context, nodes[rows]), len(nodes), nodes.device)

    def forward(self, clouds: Sequence[np.ndarray], points: Sequence[int]) -> tuple[Tensor, list[Leaves]]:
        """Ideal bits [level, cloud] of the octrees over each cloud's sorted, distinct Morton keys; and their leaves."""
        trees = [occupancies(keys, max(depth_of(keys), 1)) for keys in clouds]
        descent, bits = Descent(self, list(map(len, trees)), points), []
        while not descent.is_over:
            occupancy = torch.from_numpy(descent.level_of(trees)).to(descent.level.device)
            hidden = self.reveal_all(descent.context(), occupancy)
            low, high = (occupancy & 15).long(), (occupancy >> 4).long()
            nats = _nats(self.low(hidden), low) + _nats(self.high(self.given(hidden, low)), high)
            bits.append(nats.new_zeros(len(clouds)).index_add(0, descent.level.cloud, nats) / math.log(2))
            descent.descend(hidden, occupancy)
        return torch.stack(bits), descent.leaves


class Descent:
    """Several clouds' octrees, from their roots down, each to a depth of its own that is at least 1."""

    def __init__(self, model: Scaffold, depths: Sequence[int], points: Sequence[int]) -> None:
        self._model, self._depths, self._points = model, depths, points
        self.level, self.depth = Level.roots(len(depths), model.low.weight.device), 0
        self._above: tuple[Tensor, Tensor] | None = None
        self._ended: list[Level] = []

    @property
    def is_over(self) -> bool:
        return self.depth == max(self._depths)

    def context(self) -> Context:
        return self._model.context(self.level, self.depth, self._points, self._above)

    def level_of(self, trees: Sequence[Sequence[np.ndarray]]) -> np.ndarray:
        return np.concatenate([trees[cloud][self.depth] for cloud in self.level.rows])

    def descend(self, hidden: Tensor, occupancy: Tensor) -> None:
        self._above, self.depth = (hidden, occupancy), self.depth + 1
        if self.depth in self._depths and not self.is_over:
            ends = gather(self.level.cloud.new_tensor(self._depths), self.level.cloud) == self.depth
            self._ended.append(self.level.descend(occupancy * ends))
            occupancy = occupancy * ~ends
        self.level = self.level.descend(occupancy)

    @property
    def leaves(self) -> list[Leaves]:
        """Of each cloud, as far as it has got."""
        found = {cloud: own for level in (*self._ended, self.level) for cloud, own in level.leaves().items()}
        return [found[cloud] for cloud in range(len(self._depths))]


@cache
def _marks(device: torch.device) -> tuple[Tensor, ...]:
    """As codes of 0 or 4: the bits of each byte, and the place of each low symbol."""
    return tuple(torch.tensor(4 * ONE * table, dtype=torch.int8, device=device) for table in (BITS, np.eye(16)))


def _nats(sums: Tensor, symbols: Tensor) -> Tensor:
    return F.cross_entropy(sums.float() / UNIT, symbols, reduction="none")

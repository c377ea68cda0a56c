"""The occupancy model of the octree. A node's byte is two 16-way symbols: its low bits, then its high bits."""

import math
from collections.abc import Sequence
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
    signed8,
    with_absent,
)
from pccodec.models.octree import Level, depth_of, occupancies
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
        nodes = torch.bincount(level.cloud, minlength=len(points)).tolist()
        rows = [min(depth, 7) * 24 + half_octaves(*counts, 23) for counts in zip(points, nodes)]
        situation = self.situation.frozen[rows]

        def inherit(rows: slice) -> Tensor:
            parent = level.parent[rows]
            first, last = int(parent[0]), int(parent[-1]) + 1
            if above is None:
                legacy = level.cloud.new_zeros(last - first, LEGACY, dtype=torch.int8)
            else:
                legacy = relu8(self.bequeath(above[0][first:last], _marks(above[1][first:last], 8)))
            inherited = gather(self.inherit(legacy).view(-1, 32), (parent - first) * 8 + level.octant[rows])
            return relu8(inherited + gather(situation, level.cloud[rows]))

        def messages(layer: Linear, x: Tensor) -> Tensor:
            return with_absent(by_rows(lambda rows: signed8(layer(x[rows])), len(level), level.device))

        alone = by_rows(inherit, len(level), level.device)
        heard = messages(self.first_message, alone)
        own = by_rows(
            lambda rows: relu8(self.first(around(heard, level.neighbours[rows]), alone[rows])), len(level), level.device
        )
        return Context(level, own, messages(self.second_message, own), Surroundings(level))

    def hidden(self, context: Context, nodes: Tensor) -> Tensor:
        """The features from which `low` predicts. The groups before these nodes' must have been revealed."""
        neighbours = gather(context.level.neighbours, nodes)
        seen, afar = context.surroundings.of(nodes, neighbours)
        x = relu8(self.second(around(context.messages, neighbours), seen, gather(context.own, nodes), afar))
        return relu8(self.remix(relu8(self.mix(x))).add(x, alpha=UNIT // ONE))

    def given(self, hidden: Tensor, low: Tensor) -> Tensor:
        """The features from which `high` predicts."""
        return relu8(self.given_low(hidden, _marks(1 << low.int(), 16)))

    def reveal_all(self, context: Context, occupancy: Tensor) -> Tensor:
        """`hidden` for a whole level in one pass, as only an encoder can."""
        nodes = torch.arange(len(occupancy), device=occupancy.device)
        context.surroundings.reveal(nodes, occupancy)
        return by_rows(lambda rows: self.hidden(context, nodes[rows]), len(nodes), nodes.device)

    def forward(self, clouds: Sequence[np.ndarray], points: Sequence[int]) -> Tensor:
        """Ideal bits [level, cloud] of the octrees over each cloud's sorted, distinct Morton keys."""
        device = self.low.weight.device
        trees = [occupancies(leaves, max(depth_of(leaves), 1)) for leaves in clouds]
        level, above, bits = Level.roots(len(clouds), device), None, []
        for depth in range(max(map(len, trees))):
            occupancy = torch.from_numpy(np.concatenate([tree[depth] for tree in trees if depth < len(tree)])).to(
                device
            )
            hidden = self.reveal_all(self.context(level, depth, points, above), occupancy)
            low, high = (occupancy & 15).long(), (occupancy >> 4).long()
            nats = _nats(self.low(hidden), low) + _nats(self.high(self.given(hidden, low)), high)
            bits.append(nats.new_zeros(len(clouds)).index_add(0, level.cloud, nats) / math.log(2))
            goes_on = torch.tensor([depth + 1 < len(tree) for tree in trees], device=device)
            level, above = level.descend(occupancy * goes_on[level.cloud]), (hidden, occupancy)
        return torch.stack(bits)


def _marks(flags: Tensor, count: int) -> Tensor:
    """The low `count` bits of each flag word, as codes of 0 or 4."""
    place = torch.arange(count, dtype=torch.int32, device=flags.device)
    return (flags[:, None] >> place & 1).to(torch.int8) * (4 * ONE)


def _nats(sums: Tensor, symbols: Tensor) -> Tensor:
    return F.cross_entropy(sums.float() / UNIT, symbols, reduction="none")

"""What the scaffold network can see of a node's level, as input codes.

A level is coded in eight groups, one for each octant that a node can have in its parent. Of the level's
own occupancy, a node sees only that of earlier groups. Everything else here is worked out once a level.
"""

from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from pccodec.models.exact import ONE, by_rows, gather
from pccodec.models.octree import BITS, COUSIN, HALVES, Level

_FAR = 38
_LENGTHS = np.array([((1 + length) ** 48).bit_length() // 2 for length in range(_FAR + 1)])  # 24 log2(1 + length)


@cache
def _tables(device: torch.device) -> tuple[Tensor, ...]:
    companded = np.concatenate([-_LENGTHS[:0:-1], _LENGTHS]).astype(np.int8)
    children = (ONE * np.vstack([BITS, np.full(8, -1)])).astype(np.int8).view(np.int64)[:, 0]
    not_yet_coded = (np.arange(8)[:, None] <= COUSIN).astype(np.int32)
    octants = ONE * np.eye(8, dtype=np.int8)
    halves = np.repeat(HALVES.T, 6, 1)
    return tuple(torch.tensor(x, device=device) for x in (companded, children, not_yet_coded, octants, halves))


def _beside(padded: Tensor, rows: slice, reach: int) -> tuple[Tensor, Tensor]:
    """From [..., n + 2 * reach]: the rows [..., 1, m] and the entries on either side of them [..., 2 * reach, m]."""
    windows = padded[..., rows.start : rows.stop + 2 * reach].unfold(-1, rows.stop - rows.start, 1)
    return windows[..., reach : reach + 1, :], torch.cat([windows[..., :reach, :], windows[..., reach + 1 :, :]], -2)


class Surroundings:
    def __init__(self, level: Level) -> None:
        self._level = level
        self._companded, self._children, self._not_yet_coded, self._octants, self._halves = _tables(level.device)
        distances, self._slab_mates = self._in_slabs()
        self._fixed = torch.cat([gather(self._octants, level.octant), self._along_curve(), distances], 1)
        self._occupancy = level.cloud.new_zeros(len(level) + 1, dtype=torch.uint8)
        # Two entries a node: its children's codes, and "unknown". An absent node has no children in both.
        self._seen = self._children.new_zeros(len(level) + 1, 2)
        self._seen[:-1, 1] = self._children[-1]

    def _compand(self, lengths: Tensor) -> Tensor:
        return gather(self._companded, lengths.clamp_(-_FAR, _FAR).add_(_FAR))

    def _along_curve(self) -> Tensor:
        """[n, 24]: offsets to the eight nodes beside each in Morton order."""
        level = self._level
        padded = F.pad(torch.cat([level.cloud[None], level.corner.T]), (4, 4), value=-1)

        def offsets(rows: slice) -> Tensor:
            own, others = _beside(padded, rows, 4)
            others -= own
            return self._compand(others[1:] * (others[0] == 0)).flatten(0, 1).T

        return by_rows(offsets, len(level), level.device)

    def _in_slabs(self) -> tuple[Tensor, Tensor]:
        """[n, 18] each: how far off the six nodes beside each in its three slabs are, and those coded before it."""
        level, slabs, count = self._level, self._level.slabs, len(self._level)
        columns = [slabs.slab, *(gather(x.contiguous(), slabs.node) for x in (level.octant, *level.corner.T))]
        padded = F.pad(torch.stack([slabs.node, *columns]), (3, 3), value=-1)

        def look(rows: slice) -> Tensor:
            own, others = _beside(padded, rows, 3)
            others[1:] -= own[1:]
            shared = others[1] == 0
            distance = others[3:].abs_().amax(0).clamp_(max=_FAR) * shared
            return (torch.where(shared & (others[2] < 0), others[0], count) << 6 | distance).T

        both = gather(by_rows(look, 3 * count, level.device).contiguous(), slabs.place).view(count, 18)
        return self._compand(both & 63), both >> 6

    def reveal(self, nodes: Tensor, occupancy: Tensor) -> None:
        self._occupancy[nodes] = occupancy
        self._seen[nodes, 0] = gather(self._children, occupancy.int())

    def of(self, nodes: Tensor, neighbours: Tensor) -> tuple[Tensor, Tensor]:
        """The neighbours' children [m, 216]; then octant, offsets, distances and the slab mates' halves [m, 88]."""
        entry = gather(self._not_yet_coded, gather(self._level.octant, nodes)).add_(neighbours, alpha=2)
        mates = gather(self._occupancy, gather(self._slab_mates, nodes))
        halves = (mates[:, None] & self._halves).clamp_(max=1).mul_(2 * ONE).view(torch.int8).flatten(1)
        afar = torch.cat([gather(self._fixed, nodes), halves, halves.new_zeros(len(nodes), 2)], 1)
        return gather(self._seen.view(-1), entry).view(torch.int8), afar

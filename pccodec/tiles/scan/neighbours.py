"""Each point's nearest earlier points in space, among those beside it on three space-filling curves."""

from typing import Any

import numpy as np

from pccodec import morton
from pccodec.entropy.compiling import compiled
from pccodec.entropy.maths import size
from pccodec.entropy.vectors import F32, I32, I64, Lanes, Memory, gather, vectorised
from pccodec.tiles.scan.model import HINTS, NEIGHBOURS, Geometry

_CURVES, _REACH = 3, 5  # candidates on each side along each curve
_CANDIDATES = 32
_ROW_BITS = 20


def curve_cells(cells: np.ndarray) -> np.ndarray:
    """[3, n] indices, cut to what a Morton key holds."""
    return cells >> max(int(cells.max()).bit_length() - morton.DEEPEST + 1, 0)


def morton_order(cells: np.ndarray) -> np.ndarray:
    return morton.sort(morton.interleave(curve_cells(cells).T))[1]


def spatial_geometry(xyz: np.ndarray, cells: np.ndarray, fast: bool = False) -> Geometry:
    """What the field coder needs, for any points. `cells` are their [3, n] non-negative int64 coordinates."""
    count, cells = cells.shape[1], curve_cells(cells)
    third = (1 << int(cells.max()).bit_length()) // 3
    # Doubly linked rings, one along each curve.
    links = np.empty((1 if fast else _CURVES, count, 2), np.int32)
    for curve, link in enumerate(links):
        order = morton.sort(morton.interleave((np.roll(cells, curve, 0) + curve * third).T))[1]
        link[order, 0], link[order, 1] = np.roll(order, 1), np.roll(order, -1)
    places = np.zeros((count, 4), np.float32)
    places[:, :3] = cells.T
    near, hints = np.zeros((count, NEIGHBOURS), np.int32), np.zeros((count, HINTS), np.float32)
    kind = np.zeros(count, np.uint8)
    _search(links, places, np.zeros(_CANDIDATES, np.int32), near, kind, hints)
    return Geometry(xyz, near, kind, hints)


@vectorised()
def _choose(candidates: Memory, places: Memory, row: Lanes, near: Memory, kind: Memory, hints: Memory) -> None:
    rows, here = candidates.load(_CANDIDATES), places.load(4, row * 4)
    offsets = [places.load(4, rows[each].to(I64) * 4) - here for each in range(_CANDIDATES)]
    squares = gather([(each * each).fold() for each in offsets])
    # A key is the distance's bits, and then how recent the row is. A row that is found twice has one key.
    keys = (squares.view(I32).to(I64) << _ROW_BITS) | (row - rows.to(I64))
    found = [keys.fold(Lanes.at_most)]
    for _ in range(NEIGHBOURS - 1):
        least = (keys > found[-1]).where(keys, 1 << 62).fold(Lanes.at_most)
        found.append(least.equals(1 << 62).where(found[-1], least))
    best = gather(found)
    near.store((row - (best & (1 << _ROW_BITS) - 1)).to(I32), row * NEIGHBOURS)
    distances = (best >> _ROW_BITS).to(I32).view(F32)
    sizes = size.body(distances)
    ties = (distances[0:4] <= distances[0] * 1.5).count() - 1
    kind.store(
        (distances[0] > 0).where(ties + (distances[3] > distances[0] * 3.5).to(I64) * 4, 7).to(kind[0].kind), row
    )
    rise = places[(row - (found[0] & (1 << _ROW_BITS) - 1)) * 4 + 2] - here[2]
    spread = gather([rise / (distances[0].sqrt() + 1) * 2, sizes[0] * 0.25, sizes[2] - sizes[0], sizes[7] - sizes[2]])
    hints.store(spread.clip(-2, 2), row * HINTS)


@compiled
def _search(links: Any, places: Any, candidates: Any, near: Any, kind: Any, hints: Any) -> None:
    """From the last row back, taking each out of the lists, so that those left beside it are all earlier."""
    for row in range(len(near) - 1, 0, -1):
        for place in range(_CANDIDATES):
            candidates[place] = row - 1
        for curve in range(len(links)):
            before, after = links[curve, row, 0], links[curve, row, 1]
            links[curve, before, 1], links[curve, after, 0] = after, before
            for step in range(_REACH):
                candidates[(curve * _REACH + step) * 2], candidates[(curve * _REACH + step) * 2 + 1] = before, after
                before, after = links[curve, before, 0], links[curve, after, 1]
        _choose(candidates, places, row, near, kind, hints)

"""Each point's nearest earlier points in space, among those beside it on three space-filling curves."""

from typing import Any

import numpy as np

from pccodec.codecs.scan.model import HINTS, NEIGHBOURS, Geometry
from pccodec.jit.compiling import compiled
from pccodec.jit.maths import size
from pccodec.jit.vectors import F32, I32, I64, FlatArray, Lanes, constant, gather, vectorised
from pccodec.spatial import morton

_CURVES, _REACH = 3, 5  # candidates on each side along each curve
_CANDIDATES = 32


def curve_cells(cells: np.ndarray) -> np.ndarray:
    """[3, n] indices, cut to what a Morton key holds."""
    return cells >> max(int(cells.max()).bit_length() - morton.DEEPEST + 1, 0)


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
    return Geometry(xyz, near, kind, hints, name="scattered")


def _dot(a: list[Lanes], b: list[Lanes]) -> Lanes:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@vectorised()
def _choose(
    candidates: FlatArray, places: FlatArray, row: Lanes, near: FlatArray, kind: FlatArray, hints: FlatArray
) -> None:
    """A row's eight neighbours among the candidates, and its kind and hints from their distances."""
    rows, here = candidates.load(_CANDIDATES), places.load(4, row * 4)
    offsets = [
        gather([places[rows[each].to(I64) * 4 + axis] for each in range(_CANDIDATES)]) - here[axis] for axis in range(3)
    ]
    squares, free, chosen, found = _dot(offsets, offsets), rows.equals(rows), [], []

    def choose(costs: Lanes) -> list[Lanes]:
        """The cheapest row that is not chosen yet, or the first candidate if none is left. Returns its offset."""
        nonlocal free
        keys = free.where(costs.view(I32) & -_CANDIDATES, 0x7F00_0000) | list(range(_CANDIDATES))
        place = (key := keys.fold(Lanes.at_most)) & _CANDIDATES - 1
        chosen.append(candidates[place])
        found.append((key & -_CANDIDATES).view(F32))
        free &= rows.equals(chosen[-1]).where(0, constant(row, 1, I32)) > 0
        return [places[chosen[-1].to(I64) * 4 + axis] - here[axis] for axis in range(3)]

    def choose_near(target: list[Lanes]) -> None:
        apart = [offset - aim for offset, aim in zip(offsets, target)]
        choose(_dot(apart, apart) + squares * 0.5)

    # Each neighbour lies as it would in an image, if it can, so that one set of weights follows any slope.
    last = choose(squares)
    along = _dot(offsets, last)
    side = choose(squares + along * along / (_dot(last, last) + 2.0**-10))
    choose_near([a + b for a, b in zip(last, side)])
    choose_near([b - a for a, b in zip(last, side)])
    choose(squares)
    choose_near([a + a for a in last])
    choose_near([b + b for b in side])
    choose(squares)
    near.store(gather([chosen[place] for place in (0, 5, 1, 2, 3, 6, 4, 7)]), row * NEIGHBOURS)
    distances = gather(found)
    sizes = size.body(distances)
    unit = distances[0]
    sort = (
        (distances[1] > unit * 1.5).to(I64)
        + (distances[2] > unit * 1.5).to(I64) * 2
        + (distances[4] > unit * 2.5).to(I64) * 4
    )
    kind.store((unit > 2.0**-20).where(sort, 7).to(kind[0].kind), row)
    spread = gather([last[2] / (unit.sqrt() + 1) * 2, sizes[0] * 0.25, sizes[1] - sizes[0], sizes[7] - sizes[1]])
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

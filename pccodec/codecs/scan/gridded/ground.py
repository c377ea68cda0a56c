"""A map of a survey's earlier points, for finding those of the scan line before."""

from typing import Any

import numpy as np

from pccodec.entropy.serial.range_coder import aligned_zeros
from pccodec.jit.maths import nearest
from pccodec.jit.vectors import F32, I32, I64, FlatArray, Lanes, constant, gather, vectorised

FOUND = 4
_SLOTS = 4  # the latest points of each cell are kept
_MOST_CELLS = 1 << 16

# What a search found: the nearest rows, their squared distances, and the least z of all that it looked at.
SEARCH = np.dtype([("rows", "i8", FOUND), ("squares", "f4", FOUND), ("lowest", "f8"), ("scale", "f8"), ("mask", "i8")])


def new_ground(count: int, side: float) -> tuple[np.ndarray, Any]:
    """Each cell has its points' x, their y, their z and their rows, which are never 0."""
    cells = min(1 << count.bit_length(), _MOST_CELLS)
    search = np.zeros(1, SEARCH)[0]
    search["scale"], search["mask"] = 1 / side, cells - 1
    return aligned_zeros(cells * 4 * _SLOTS, np.dtype(np.float32)), search


def _cell(search: Any, u: Lanes, v: Lanes) -> Lanes:
    return (u + v * 0x9E37 & search.mask[0]) * (4 * _SLOTS)


def _joined(first: Lanes, second: Lanes) -> Lanes:
    places = constant(first, range(2 * first.width), I32).value
    return Lanes(first.builder, first.builder.shuffle_vector(first.value, second.value, places))


@vectorised()
def insert(ground: FlatArray, search: Any, xyz: FlatArray, row: Lanes) -> None:
    """Put a point first in its cell of the map, and drop the cell's oldest."""
    point = [xyz[3 * row + axis] for axis in range(3)]
    at = _cell(search, *(nearest.body(each * search.scale[0]) for each in point[:2]))
    is_first = constant(row, range(_SLOTS), I32).equals(0)
    for place, value in enumerate([*(each.to(F32) for each in point), row.to(F32)]):
        ground.store(
            is_first.where(value, ground.load(_SLOTS, at + place * _SLOTS).pick([0, 0, 1, 2])), at + place * _SLOTS
        )


@vectorised()
def find(
    ground: FlatArray, search: Any, x: Lanes, y: Lanes, z: Lanes, slopes: FlatArray, steep: Lanes, spare: Lanes
) -> None:
    """The points nearest a ray, in the 2 x 2 cells around (x, y). A rise counts `steep` times its square.

    `slopes` is a track's state. The row `spare` stands in for points that are missing.
    """
    u, v = (nearest.body(each * search.scale[0] - 0.5) for each in (x, y))
    cells = [_cell(search, u + (cell & 1), v + (cell >> 1)) for cell in range(4)]
    parts = [[ground.load(_SLOTS, at + place * _SLOTS) for at in cells] for place in range(4)]
    xs, ys, zs, rows = (_joined(_joined(*each[:2]), _joined(*each[2:])) for each in parts)
    rises = zs - z.to(F32)
    east, north = xs - x.to(F32) - rises * slopes[4].to(F32), ys - y.to(F32) - rises * slopes[5].to(F32)
    flat = east * east + north * north + 2.0**-4
    present = (rows > 0) & (flat * (search.scale[0] * search.scale[0]).to(F32) < 16)
    missing = constant(x, 0x7000_0000, I32)
    squares = (flat + rises * rises * steep.to(F32)).view(I32)
    keys = present.where(squares & -16 | list(range(16)), missing)
    found, least = [], constant(x, -1, I32)
    for place in range(FOUND):
        least = (keys > least).where(keys, missing).fold(Lanes.at_most)
        row = Lanes(x.builder, x.builder.extract_element(rows.value, (least & 15).value)).to(I64)
        spare = (least < missing).where(row, spare)
        search.rows.store(spare, place)
        found.append(least)
    search.squares.store(gather(found).view(F32))
    search.lowest.store(present.where(zs, z.to(F32)).fold(Lanes.at_most).to(x.kind))

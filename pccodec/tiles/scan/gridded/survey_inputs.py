"""What the survey model tells its networks, and the field coder, about each point."""

from typing import Any

import numpy as np

from pccodec.entropy.maths import exp2, lean, log2, size
from pccodec.entropy.vectors import F32, F64, I32, U8, Lanes, Memory, constant, gather, vectorised
from pccodec.tiles.scan.gridded.ground import FOUND
from pccodec.tiles.scan.model import HINTS, NEIGHBOURS

POINT = np.dtype(
    [
        ("row", "i8"),
        ("anchor", "i8"),  # the channel's latest row
        ("last", "i8"),  # the latest row of the same sort of echo
        ("second", "i8"),  # the one before that
        ("third", "i8"),
        ("beside", "i8"),  # the nearest to `last` on an earlier line
        ("floor", "i8"),  # the latest of the last echoes
        ("sort", "i8"),
        ("follows", "i8"),  # it is the next echo of the anchor's pulse
        ("returns", "i8"),
        ("last_returns", "i8"),
        ("pulses", "f8"),  # since the anchor
        ("side", "f8"),
        ("tops", "f8", 3),
        ("upright", "f8", 6),  # a track's state, with no slope
        ("latest", "i8", 16),  # for each channel: a row of each sort, and the anchor
    ]
)


def _heights(xyz: Memory, rows: list[Lanes]) -> Lanes:
    return gather([xyz[3 * row + 2] for row in rows])


def _reals(*values: Lanes) -> Lanes:
    return gather([value.to(F32) for value in values])


@vectorised()
def expect_height(net: Any, point: Any, xyz: Memory, misses: Memory) -> None:
    rows = [point.last[0], point.second[0], point.third[0], point.beside[0]]
    z, errors = _heights(xyz, rows), abs(gather([misses[row] for row in rows]))
    step, before = z[0] - z[1], z[1] - z[2]
    gentler = step.at_most(before).at_least(step.at_least(before).at_most(0))
    net.centre.store(z[0] + gentler * 0.5)
    net.base.store((log2.body(errors + 0.5) * [0.375, 0.25, 0.1875, 0.1875]).fold() + 0.25)


@vectorised()
def describe_height(net: Any, point: Any, search: Any, xyz: Memory, misses: Memory, echoes: Memory) -> None:
    found, last, base = [search.rows[place] for place in range(FOUND)], point.last[0], net.base[0]
    z = xyz[3 * last + 2]
    steps = (_heights(xyz, [*found, point.second[0], point.beside[0], point.anchor[0], point.floor[0]]) - z).to(F32)
    follows, usual = point.follows[0] > 0, exp2.body(base)
    beside, lowest = steps[0] - steps[5], (search.lowest[0] - z).to(F32)
    apart = gather([beside, follows.where(steps[6], steps[4]), steps[0]])
    net.centre.store(gather([net.centre[0], *(z + apart[place].to(F64) for place in range(3))]))
    wide = log2.body(abs(apart) * 0.25 + usual)
    net.base.store(gather([base, base, wide[1], wide[2]]))

    trend, before = (net.centre[0] - z).to(F32), (xyz[3 * point.second[0] + 2] - xyz[3 * point.third[0] + 2]).to(F32)
    sizes = [steps[0], steps[4], steps[5], steps[0] - steps[1], misses[last], misses[found[0]], lowest, steps[6]]
    leans = [beside, before, misses[last], misses[found[0]]]
    remote = size.body((search.squares[0] * (search.scale[0] * search.scale[0] * 16).to(F32)).at_most(256))
    counts = _reals(point.returns[0], point.last_returns[0], echoes[found[0]] & 15, echoes[found[1]] & 15)
    kinds = _reals(follows, point.sort[0].equals(0), point.sort[0].equals(1), point.sort[0].equals(2))
    waited = size.body(point.pulses[0].clip(-4096, 4096))
    net.x.store(gather([constant(last, 1, F32), base * 0.25, remote, waited]).clip(-4, 4))
    net.x.store(counts.at_most(4) * 0.5 - 0.5, 4)
    net.x.store(lean.body(steps - trend, usual), 8)
    net.x.store((size.body(gather(sizes)) - base * 0.25).clip(-4, 4), 16)
    net.x.store(lean.body(gather(leans), usual), 24)
    net.x.store(gather([kinds[0], kinds[1], kinds[2], size.body(point.row[0] - last)]), 28)


@vectorised()
def expect_place(net: Any, point: Any, track: Any, xyz: Memory, axis: Lanes) -> None:
    """The filter's x or y. For y, `centre[1]` adds what x missed by, as if that were along the scan line."""
    along = track.state[2]
    missed = xyz[3 * point.row[0]] - track.state[0]
    across = axis.equals(0).where(0, missed * (track.state[3] * along / (along * along + 1)))
    net.centre.store(gather([track.state[axis], track.state[axis] + across]))
    net.base.store(log2.body(track.variance[axis].sqrt().at_most(2.0**40) * (track.usual[axis] + 0.3)))


@vectorised()
def describe_place(net: Any, point: Any, track: Any, xyz: Memory, misses: Memory, axis: Lanes) -> None:
    row, anchor, base, centre = point.row[0], point.anchor[0], net.base[0], net.centre[0]
    spread, is_y, speed = exp2.body(base), axis > 0, track.state[2 + axis]
    stride = (xyz[3 * point.last[0] + axis] - xyz[3 * point.second[0] + axis]).to(F32)
    rise, leap = (xyz[3 * row + 2] - xyz[3 * anchor + 2]).to(F32), track.leap[axis]
    across, missed = net.centre[1] - centre, is_y.where(xyz[3 * row] - track.state[0], 0)
    net.centre.store(gather([xyz[3 * anchor + axis], centre + leap]), 2)
    wide = log2.body(gather([abs(stride) + abs(rise) * 0.2 + 1, spread + abs(leap.to(F32)) * 0.2]))
    net.base.store(gather([base, base, wide[0], wide[1]]))

    pulses, miss = point.pulses[0].clip(-4096, 4096), track.miss[axis]
    surprise = missed / track.variance[0].sqrt()
    sizes = size.body(
        _reals(pulses, rise, speed, stride, misses[row], miss, surprise, across).clip(-(2.0**40), 2.0**40)
    )
    leans = _reals(miss, across, missed, track.miss[1 - axis], rise, pulses - 1, speed, centre - xyz[3 * anchor + axis])
    one = constant(row, 1, F32)
    scales = gather([spread, spread, spread, spread, one * 100, one * 0.1, one * 10, spread * 4])
    lost = track.lost.load(2).at_most(3)
    plain = _reals(
        one, base * 0.25, point.follows[0], lost[0], lost[1], track.usual[axis], abs(pulses) > 30, point.sort[0] > 0
    )
    net.x.store(plain.clip(-4, 4))
    net.x.store(
        (
            sizes * [1, 0.5, 0.5, 0.5, 0.5, 1, 1, 1] - base * gather([one * 0] * 5 + [one * 0.25, one * 0, one * 0.25])
        ).clip(-4, 4),
        8,
    )
    leans = leans.clip(-(2.0**40), 2.0**40)
    net.x.store(lean.body((abs(leans) > 2.0**-10).where(leans, 0), scales), 16)


@vectorised()
def describe_point(
    near: Memory, kinds: Memory, hints: Memory, point: Any, search: Any, xyz: Memory, misses: Memory
) -> None:
    row, last, found = point.row[0], point.last[0], [search.rows[place] for place in range(FOUND)]
    rows = [last, point.second[0], found[0], point.beside[0], found[1], found[2], point.anchor[0], found[3]]
    near.store(gather(rows).to(I32), row * NEIGHBOURS)
    several = (point.returns[0] > 1).to(I32) * 2 + (point.last_returns[0] > 1).to(I32)
    kinds.store(point.sort[0].equals(0).where(several, point.sort[0].to(I32) + 3).to(U8), row)
    z, unit = xyz[3 * row + 2], (point.side[0] * 0.2).to(F32)
    remote = (search.squares[0] * (search.scale[0] * search.scale[0] * 16).to(F32)).at_most(256)
    sizes = size.body(gather([(z - search.lowest[0]).to(F32) / unit * 8, remote, misses[row] / unit * 8]))
    rise = lean.body(z - xyz[3 * last + 2], unit)
    hints.store(gather([rise, sizes[0], sizes[1], sizes[2]]).clip(-2, 2), row * HINTS)

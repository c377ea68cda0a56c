"""What the survey model tells its networks, and the field coder, about each point."""

from typing import Any

import numpy as np

from pccodec.codecs.scan.gridded.ground import FOUND
from pccodec.codecs.scan.model import HINTS, NEIGHBOURS
from pccodec.jit.maths import exp2, lean, log2, size
from pccodec.jit.vectors import F32, F64, I32, I64, U8, FlatArray, Lanes, constant, gather, vectorised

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
        ("skipped", "i8"),  # pulses that the times do not tell of
        ("skips", "i8"),
        ("behind", "i8"),
        ("drift", "f8"),
        ("busy", "f8"),
        ("axis", "i8"),  # x or y, which is coded as (its value - origin) * sign
        ("sign", "f8"),
        ("origin", "f8"),
        ("overshoot", "f8"),  # by the filter, along the major axis
        ("level", "f4"),  # log2 of the filter's variance
        ("bias", "f4", 3),  # log2 of how much greater the residuals have been, for the major axis and the minor
        ("older", "f4", (2, 4)),  # their latest residuals
        ("side", "f8"),
        ("tops", "f8", 3),
        ("upright", "f8", 6),  # a track's state, with no slope
        ("latest", "i8", 16),  # for each channel: a row of each sort, and the anchor
    ]
)


def _heights(xyz: FlatArray, rows: list[Lanes]) -> Lanes:
    return gather([xyz[3 * row + 2] for row in rows])


def _reals(*values: Lanes) -> Lanes:
    return gather([value.to(F32) for value in values])


@vectorised()
def expect_height(net: Any, point: Any, xyz: FlatArray, residuals: FlatArray) -> None:
    """z from the gentler of the last two steps, and the likely size of its residual from the neighbours'."""
    rows = [point.last[0], point.second[0], point.third[0], point.beside[0]]
    z, errors = _heights(xyz, rows), abs(gather([residuals[row] for row in rows]))
    step, before = z[0] - z[1], z[1] - z[2]
    gentler = step.at_most(before).at_least(step.at_least(before).at_most(0))
    net.centre.store(z[0] + gentler * 0.5)
    net.base.store((log2.body(errors + 0.5) * [0.375, 0.25, 0.1875, 0.1875]).fold() + 0.25)


@vectorised()
def describe_height(net: Any, point: Any, search: Any, xyz: FlatArray, residuals: FlatArray, echoes: FlatArray) -> None:
    """The network's inputs and other centres for z, from the points found on the line before."""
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
    sizes = [steps[0], steps[4], steps[5], steps[0] - steps[1], residuals[last], residuals[found[0]], lowest, steps[6]]
    leans = [beside, before, residuals[last], residuals[found[0]]]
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
def expect_place(net: Any, point: Any, track: Any, xyz: FlatArray, minor: Lanes) -> None:
    """The filter's x or y: first the axis along which the line runs faster, and then the `minor` one.

    Each is mirrored so that the line runs forwards, and counted from the anchor.
    """
    major = (abs(track.state[3]) > abs(track.state[2])).to(I64)
    axis = major ^ minor
    sign, origin = (track.state[2 + axis] < 0).where(-1, constant(minor, 1, F64)), xyz[3 * point.anchor[0] + axis]
    overshoot = minor.equals(0).where(0, xyz[3 * point.row[0] + major] - track.state[major])
    centre = track.state[axis] - origin
    together = overshoot * (track.moments[2] / (track.moments[major] + 0.03125))
    along = overshoot * (track.state[2] * track.state[3] / (track.state[2 + major] * track.state[2 + major] + 1))
    excess = log2.body((overshoot * overshoot / track.variance[major]).at_most(2.0**40) + 1)
    point.axis.store(axis)
    point.sign.store(sign)
    point.origin.store(origin)
    point.overshoot.store(overshoot)
    point.level.store(log2.body(track.variance[axis].at_most(2.0**80)) * 0.5 + excess * 0.25)
    net.centre.store(gather([centre + together, centre + along]) * sign)
    net.base.store(point.level[0] + point.bias[minor])


@vectorised()
def record_place(net: Any, point: Any, xyz: FlatArray, minor: Lanes, value: Lanes) -> None:
    """Keep a coded x or y, and learn how large the filter's residuals are."""
    axis, residual = point.axis[0], (value.to(F64) - net.centre[0]).clip(-(2.0**40), 2.0**40).to(F32)
    xyz.store((point.origin[0] + value.to(F64) * point.sign[0]).clip(0, point.tops[axis]), 3 * point.row[0] + axis)
    off = (log2.body(abs(residual) + 0.25) - point.level[0]).clip(-6, 3)
    point.bias.store(point.bias[minor] + (off + 0.3125 - point.bias[minor]) * 0.125, minor)
    older = point.older.load(4, 4 * minor).pick([0, 0, 1, 2])
    newest = (abs(residual) > 2.0**-10).where(residual * point.sign[0].to(F32), 0)
    point.older.store(constant(minor, range(4), I32).equals(0).where(newest, older), 4 * minor)


@vectorised()
def describe_place(net: Any, point: Any, track: Any, xyz: FlatArray, residuals: FlatArray, minor: Lanes) -> None:
    """The network's inputs and other centres for x or y, from the filter's state and its latest residuals."""
    row, axis, sign, base, centre = point.row[0], point.axis[0], point.sign[0], net.base[0], net.centre[0]
    spread, speed, leap = exp2.body(base), abs(track.state[2 + axis]), track.leap[axis] * sign
    stride = (xyz[3 * point.last[0] + axis] - xyz[3 * point.second[0] + axis]) * sign
    rise, pulses = xyz[3 * row + 2] - xyz[3 * point.anchor[0] + 2], point.pulses[0].clip(-4096, 4096)
    filtered, overshoot = (track.state[axis] - point.origin[0]) * sign, point.overshoot[0]
    is_major = minor.equals(0)
    net.centre.store(
        gather([centre, is_major.where(centre + speed, net.centre[1]), is_major.where(0, filtered), filtered + leap])
    )
    wide = gather([is_major.where(abs(stride) + abs(rise) * 0.2, 0), abs(leap) * 0.2]).at_most(2.0**40).to(F32)
    wide = log2.body(wide + spread)
    net.base.store(gather([base, base, wide[0], wide[1]]))

    def tamed(values: Lanes) -> Lanes:
        return (abs(values) > 2.0**-10).where(values.clip(-(2.0**40), 2.0**40), 0).to(F32)

    one, lost, older = constant(row, 1, F32), track.lost.load(2).at_most(3), point.older.load(4, 4 * minor)
    apart = net.centre[1] - centre
    plain = [one, base * 0.25, point.follows[0], lost[0] + lost[1], point.bias[minor] * 0.5, abs(point.skipped[0]) > 0]
    net.x.store(_reals(*plain, point.sort[0] > 0, size.body(pulses)).clip(-4, 4))
    reals = [rise, speed, stride, apart, overshoot, leap, centre - filtered, track.residual[axis]]
    net.x.store((size.body(tamed(gather(reals))) * 0.5 - base * 0.125).clip(-4, 4), 8)
    other = point.older[4 - 4 * minor]
    shifts = tamed(gather([apart, centre - filtered, track.state[4 + axis] * rise * sign, stride - speed]))
    scales = gather([spread, spread, spread * 8, spread * 2])
    net.x.store(lean.body(older * sign.to(F32), spread), 16)
    net.x.store(lean.body(shifts, scales), 20)
    sizes = size.body(gather([older[0], older[1], other, residuals[row]])) - base * 0.25
    net.x.store(sizes.clip(-4, 4), 24)
    ahead = (xyz[3 * point.beside[0] + axis] - xyz[3 * point.last[0] + axis]) * sign
    others = tamed(gather([rise, pulses - 1, track.residual[axis] * sign, ahead]))
    net.x.store(lean.body(others, gather([one * 100, one * 0.125, spread, spread * 8])), 28)


@vectorised()
def describe_point(
    near: FlatArray, kinds: FlatArray, hints: FlatArray, point: Any, search: Any, xyz: FlatArray, residuals: FlatArray
) -> None:
    """A coded point's neighbours, kind and hints, for the fields."""
    row, last, found = point.row[0], point.last[0], [search.rows[place] for place in range(FOUND)]
    rows = [last, point.second[0], found[0], point.beside[0], found[1], found[2], point.anchor[0], found[3]]
    near.store(gather(rows).to(I32), row * NEIGHBOURS)
    several = (point.returns[0] > 1).to(I32) * 2 + (point.last_returns[0] > 1).to(I32)
    kinds.store(point.sort[0].equals(0).where(several, point.sort[0].to(I32) + 3).to(U8), row)
    z, unit = xyz[3 * row + 2], (point.side[0] * 0.2).to(F32)
    remote = (search.squares[0] * (search.scale[0] * search.scale[0] * 16).to(F32)).at_most(256)
    sizes = size.body(gather([(z - search.lowest[0]).to(F32) / unit * 8, remote, residuals[row] / unit * 8]))
    rise = lean.body(z - xyz[3 * last + 2], unit)
    hints.store(gather([rise, sizes[0], sizes[1], sizes[2]]).clip(-2, 2), row * HINTS)

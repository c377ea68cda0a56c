"""The small network that shapes a mixture of four distributions for each number, and learns as it codes.

Each part is Student's t with 4 degrees of freedom, whose distribution function needs only a square root.
"""

from typing import Any

import numba
import numpy as np

from pccodec.entropy.serial.range_coder import aligned_zeros
from pccodec.entropy.serial.residuals import BINS, EVEN, SHARED, TABLE
from pccodec.jit.maths import exp2, nearest
from pccodec.jit.vectors import F32, F64, I32, I64, FlatArray, Lanes, constant, gather, vectorised

INPUTS, HIDDEN, PARTS, OUTPUTS = 32, 32, 4, 16
LEVELS = 40  # tables that stand in for the network when coding fast
LEAK = 0.125

NET = np.dtype(
    [
        ("first", "f4", (INPUTS, HIDDEN)),
        ("second", "f4", (HIDDEN, OUTPUTS)),
        ("second_t", "f4", (OUTPUTS, HIDDEN)),
        ("bias", "f4", OUTPUTS),
        ("x", "f4", INPUTS),  # set by the caller, as are the next two
        ("centre", "f8", PARTS),
        ("base", "f4", PARTS),  # log2 of each centre's likely error
        ("share", "f4", PARTS),
        ("hidden", "f4", HIDDEN),
        ("gradient", "f4", OUTPUTS),
        ("cumulative", "i4", BINS),
        ("mean", "f4", PARTS),  # counted from `start`
        ("sharpness", "f4", PARTS),
        ("reach", "f4", PARTS),  # how far one unit of output moves a mean
        ("best", "f8"),  # the likeliest part's mean, for the caller to read afterwards
        ("start", "i8"),
        ("stride", "i8"),
        ("flat", "i8"),  # the mixture is nearly level across this many values
        ("coded", "i8"),
        ("streak", "i8"),
        ("chances", "i4", 2),
        ("rate", "f4"),
        ("eager", "i4"),  # it learns from every value, and not only from a share
        ("spare", "f4", 4),
        ("tables", TABLE, LEVELS),
    ],
    align=True,
)
Net = numba.from_dtype(NET)


def _blank() -> np.ndarray:
    net = np.zeros(1, NET)
    scattered = (np.arange(INPUTS * HIDDEN + HIDDEN * OUTPUTS) ** 3 % 2039 - 1019).astype(np.float32)
    net["first"] = scattered[: INPUTS * HIDDEN].reshape(INPUTS, HIDDEN) / 4096
    net["second"] = scattered[INPUTS * HIDDEN :].reshape(HIDDEN, OUTPUTS) / 32768
    net["second_t"] = net["second"].transpose(0, 2, 1)
    net["bias"][:, PARTS : 2 * PARTS] = -1, 0, 1, 3
    net["tables"]["tokens"] = net["tables"]["lengths"] = EVEN
    net["rate"] = 2.0**-8
    return net.view(np.uint8)


_BLANK = _blank()


def new_nets(count: int) -> np.ndarray:
    """Networks that have learned nothing."""
    nets = aligned_zeros(count, NET)
    nets.view(np.uint8).reshape(count, NET.itemsize)[:] = _BLANK
    return nets


def _product(x: FlatArray, rows: int, matrix: FlatArray, width: int) -> Lanes:
    """x @ matrix, as four interleaved sums."""
    sums = [matrix.load(width, row * width) * x[row] for row in range(4)]
    for row in range(4, rows):
        sums[row % 4] += matrix.load(width, row * width) * x[row]
    return (sums[0] + sums[1]) + (sums[2] + sums[3])


def _add_outer(matrix: FlatArray, x: FlatArray, rows: int, y: Lanes) -> None:
    for row in range(rows):
        matrix.store(matrix.load(y.width, row * y.width) + y * x[row], row * y.width)


def _twice_above_half(t: Lanes) -> Lanes:
    """2 F(t) - 1"""
    s = t / (t * t + 1).sqrt()
    return s * (1.5 - s * s * 0.5)


@vectorised()
def shape(net: Any) -> None:
    """Run the network, and set the mixture from its outputs."""
    hidden = _product(net.x, INPUTS, net.first, HIDDEN)
    net.hidden.store(hidden.at_least(hidden * LEAK))
    out = (_product(net.hidden, HIDDEN, net.second, OUTPUTS) + net.bias.load(OUTPUTS)).clip(-64, 64)
    logits, base = out[:PARTS], net.base.load(PARTS).clip(-8, 44)
    top = logits.fold(Lanes.at_least)
    shares = exp2.body((logits - top).at_least(-16))
    shares /= shares.fold()
    scales, reach = exp2.body((base + out[PARTS : 2 * PARTS]).clip(-6, 44)), exp2.body(base - 1)
    means = net.centre.load(PARTS).clip(-(2.0**61), 2.0**61) + (out[2 * PARTS : 3 * PARTS] * reach).to(F64)
    best, scale = means[PARTS - 1], scales[PARTS - 1]
    for part in reversed(range(PARTS - 1)):
        leads = logits[part].equals(top)
        best, scale = leads.where(means[part], best), leads.where(scales[part], scale)
    start = nearest.body(best)
    net.best.store(best)
    net.start.store(start)
    net.stride.store((scale * 0.3125 + 1).at_most(2.0**40).to(I64))
    net.flat.store(((shares > 2.0**-4).where(scales, 2.0**44).fold(Lanes.at_most) * 0.5 + 1).at_most(2.0**20).to(I64))
    net.mean.store((means - start.to(F64)).clip(-(2.0**56), 2.0**56).to(F32))
    net.sharpness.store(1 / scales)
    net.share.store(shares)
    net.reach.store(reach)


def _below(net: Any, edges: Lanes) -> Lanes:
    """The mixture's mass under each edge, out of SHARED. Rounding may lower a later one, by less than FLOOR."""
    terms = [
        _twice_above_half(((edges - 0.5 - net.mean[part]) * net.sharpness[part]).clip(-4096, 4096)) * net.share[part]
        for part in range(PARTS)
    ]
    return ((((terms[0] + terms[1]) + (terms[2] + terms[3])) + 1) * (SHARED / 2)).to(I32)


@vectorised()
def tabulate(net: Any, origin: Lanes, step: Lanes, multiples: FlatArray, low: Lanes, high: Lanes) -> None:
    """Set `cumulative` at the sixteen edges origin + step * multiples, between the masses `low` and `high`."""
    below = _below(net, multiples.load(BINS).to(F32) * step.to(F32) + origin.to(F32)).clip(low.to(I32), high.to(I32))
    net.cumulative.store(constant(low, range(BINS), I32).equals(0).where(low.to(I32), below))


@vectorised()
def learn(net: Any, offset: Lanes) -> None:
    """One step of gradient descent on the cost of the value `start + offset`."""
    shares, sharpness = net.share.load(PARTS), net.sharpness.load(PARTS)
    t, half = ((offset.to(F32) - net.mean.load(PARTS)) * sharpness).clip(-4096, 4096), sharpness * 0.5
    # A narrow or distant bin is taken as a point; the ends of any other are evaluated.
    point = (half < 0.125) | (abs(t) > half + 4)
    q = 1 / (t * t + 1)
    a, b = t - half, t + half
    qa, qb = 1 / (a * a + 1), 1 / (b * b + 1)
    da, db = qa * qa * qa.sqrt() * 0.75, qb * qb * qb.sqrt() * 0.75
    between = ((_twice_above_half(b) - _twice_above_half(a)) * 0.5).at_least(2.0**-20)
    mass = point.where((q * q * q.sqrt()).at_least(2.0**-40) * half * 1.5, between) * shares
    wider = point.where(t * t * q * 5 - 1, (a * da - b * db) / between)
    wider = (sharpness < 64).where(wider, wider.at_least(0))
    further = point.where(t * q * 5, (da - db) / between) * (sharpness * net.reach.load(PARTS)).at_most(1)
    responsibility = mass / mass.fold()
    likelier = ((shares > 2.0**-15) | (responsibility > 2.0**-10)).where(responsibility - shares, 0)
    zero = constant(offset, 0, F32)
    gradient = gather(
        [each[k] for each in (likelier, wider * responsibility, further * responsibility) for k in range(PARTS)]
        + [zero] * 4
    )
    rate = net.rate[0] * (1 + 4096 / (net.coded[0].to(F32) + 1024))
    gradient = (abs(gradient) > 2.0**-20).where(gradient.clip(-4, 4) * rate, 0)
    net.gradient.store(gradient)
    net.bias.store(net.bias.load(OUTPUTS) + gradient)
    back, hidden = _product(net.gradient, 3 * PARTS, net.second_t, HIDDEN), net.hidden.load(HIDDEN)
    _add_outer(net.second, net.hidden, HIDDEN, gradient)
    _add_outer(net.second_t, net.gradient, 3 * PARTS, hidden)
    _add_outer(net.first, net.x, INPUTS, (hidden > 0).where(back, back * LEAK))

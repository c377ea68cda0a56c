"""The scaffold network's output layers, which go on learning node by node, so that they fit sensors never seen.

A node's byte is two 16-way symbols: its low bits, then its high bits. A symbol's log odds are its layer's, plus a
*term* for each context feature, times a gain that says how well that feature has predicted. All three are learned by
gradient descent, in float32 and in a fixed order, so that encoder and decoder take the same steps on any machine.
"""

from typing import Any

import numpy as np
from numba import types

from pccodec.codecs.scaffold.contexts import CONTEXTS, FEATURES, SIDES, FilledSides, find_contexts, note
from pccodec.entropy.serial.range_coder import aligned_zeros, narrow
from pccodec.jit.compiling import compiled, inner
from pccodec.jit.maths import exp2, quotient
from pccodec.jit.vectors import F32, I32, I64, FlatArray, Lanes, constant, gather, vectorised
from pccodec.models.occupancy import GIVEN, WIDTH, OccupancyNetwork
from pccodec.models.products import Total, loop
from pccodec.models.surroundings import Surroundings

_BITS_A_SUM = np.float32(1477 / 2**21)  # the network's sums are 2048ths of a nat
# A feature has a term for each of four classes of symbol: its number of children for x, and its sides for y and z.
_CLASSES = np.stack([np.bitwise_count(np.arange(16)).clip(max=3), SIDES[:16, 1], SIDES[:16, 2]]).astype(np.uint8)
_MEMBERS = np.pad(_CLASSES.T[:, :, None] == np.arange(4), ((0, 0), (0, 1), (0, 0))).reshape(16, 16)  # [symbol, lane]
_STAGES = 5  # the low symbol; and the high one, after each class of low
_EAGER = 4096  # nodes. After these, the layers learn from one in four, which saves time and loses little

_LAYER = np.dtype(
    [
        ("weights", "f4", (WIDTH, 16)),
        ("bias", "f4", 16),
        ("gains", "f4", (FEATURES, 16)),
        ("symbol_variance", "f4", 16),  # the mean variance of each symbol's indicator
        ("mean", "f4", WIDTH),
        ("variance", "f4", WIDTH),
        ("by_low", "i4", (16, GIVEN)),  # what each low symbol adds to the sums that predict the high one
        # Of the symbol at hand:
        ("x", "f4", WIDTH),
        ("terms", "f4", (FEATURES, 16)),  # four classes for each axis, and four lanes unused
        ("chances", "f4", 16),
        ("cumulative", "i4", 32),  # after each symbol, from entry 16 on
        ("rows", "i4", (FEATURES, 3)),
        ("lessons", "f4"),
        ("coded", "i4", 3),
    ],
    align=True,
)


class Learner:
    """What one stream has learned."""

    def __init__(self, network: OccupancyNetwork) -> None:
        self._network, self._layers = network, aligned_zeros(2, _LAYER)
        # A row has four terms, and then the evidence that each rests on.
        self._terms = np.zeros((FEATURES * 3 * CONTEXTS * _STAGES, 8), np.float32)
        self._layers["gains"], self._layers["by_low"][1] = 0.5, network.by_low
        for layer, (weight, bias) in zip(self._layers, (network.low, network.high)):
            layer["weights"][: weight.shape[1]] = weight.T * _BITS_A_SUM
            layer["bias"] = bias.astype(np.float32) * _BITS_A_SUM

    def code(
        self,
        coder: Any,
        level: Surroundings,
        filled: FilledSides,
        nodes: np.ndarray,
        hidden: np.ndarray,
        occupancy: np.ndarray,
    ) -> None:
        """An encoder gives these nodes' `occupancy`, and a decoder finds it there afterwards."""
        given = self._network.given.sums(hidden)
        _code_nodes(coder, self._layers, self._terms, level, filled, nodes, hidden, given, occupancy)


def _by_class(terms: FlatArray, layer: Any, feature: int, start: int) -> Lanes:
    parts = [terms.load(4, 8 * layer.rows[3 * feature + axis] + start) for axis in range(3)]
    return gather([part[lane] for part in (*parts, parts[0]) for lane in range(4)])


def _predict(layer: Any, terms: FlatArray, width: int, lowest: Lanes) -> None:
    totals = [Total(layer.weights.load(16, 16 * row) * layer.x[row]) for row in range(4)]
    with loop(constant(lowest, width // 4 - 1, I64)) as step:  # unrolled, it would take far longer to compile
        for row, partial in enumerate(totals, 4):
            partial.lanes += layer.weights.load(16, 16 * (4 * step + row)) * layer.x[4 * step + row]
    sums = [partial.lanes for partial in totals]
    trusted = []
    for feature in range(FEATURES):
        layer.terms.store(own := _by_class(terms, layer, feature, 0), 16 * feature)
        trusted.append(own * layer.gains.load(16, 16 * feature))
    total = (trusted[0] + trusted[1]) + (trusted[2] + trusted[3])
    x, y, z = (total.pick((4 * axis + _CLASSES[axis]).tolist()) for axis in range(3))
    odds = ((sums[0] + sums[1]) + (sums[2] + sums[3])) + ((x + y) + (z + layer.bias.load(16)))
    places = constant(odds, range(16), I32)
    is_possible = places >= lowest.to(I32)
    odds = is_possible.where(odds.clip(-4096, 4096), -8192)
    masses = is_possible.where((exp2.body(odds - odds.fold(Lanes.at_least)) * 2.0**20).to(I32) + 1, 0)
    layer.chances.store(masses.to(F32) / masses.fold().to(F32))
    for reach in (1, 2, 4, 8):
        masses += (places >= reach).where(masses.pick([max(place - reach, 0) for place in range(16)]), 0)
    layer.cumulative.store(masses, 16)


@vectorised()
def _predict_low(layer: Any, terms: FlatArray, hidden: FlatArray, row: Lanes) -> None:
    """The low symbol's chances, from the network's hidden features and the terms of the node's contexts."""
    layer.x.store(hidden.load(WIDTH, row * WIDTH).to(F32))
    _predict(layer, terms, WIDTH, constant(row, 0, I32))


@vectorised()
def _predict_high(layer: Any, terms: FlatArray, given: FlatArray, row: Lanes, low: Lanes) -> None:
    """The high symbol's chances, from the same and the low symbol."""
    sums = given.load(GIVEN, row * GIVEN) + layer.by_low.load(GIVEN, low * GIVEN)
    layer.x.store((sums + 64 >> 7).clip(0, 127).to(F32))
    _predict(layer, terms, GIVEN, low.equals(0))  # no node is empty


@vectorised()
def _learn_terms(layer: Any, terms: FlatArray, symbol: Lanes) -> None:
    """Each term takes part of a Newton step, which shrinks as evidence gathers."""
    parts = [layer.chances[each] * _MEMBERS[each].astype(float).tolist() for each in range(16)]
    while len(parts) > 1:
        parts = [a + b for a, b in zip(parts[::2], parts[1::2])]
    truth = constant(symbol, ((1 << np.arange(16)) @ _MEMBERS).tolist(), I32) >> symbol.to(I32) & 1
    errors, curvature = truth.to(F32) - parts[0], (parts[0] * (1 - parts[0])).at_least(2.0**-20)
    for feature in range(FEATURES):
        own, evidence = (
            layer.terms.load(16, 16 * feature),
            _by_class(terms, layer, feature, 4) * (127 / 128) + curvature,
        )
        slope = errors * own
        slope += slope.pick([lane ^ 1 for lane in range(16)])
        slope += slope.pick([lane ^ 2 for lane in range(16)])
        layer.gains.store((layer.gains.load(16, 16 * feature) + slope * 0.25).clip(0.125, 12), 16 * feature)
        own += (errors - own * curvature) / (evidence * 8 + 16)
        own = (abs(own) > 2.0**-30).where(own, 0)  # a processor might flush a tiny number to zero
        for axis in range(3):
            at, lanes = 8 * layer.rows[3 * feature + axis], slice(4 * axis, 4 * axis + 4)
            terms.store(own[lanes], at)
            terms.store(evidence[lanes], at + 4)


def _learn_layer(layer: Any, symbol: Lanes, width: int) -> None:
    """A normalised step on centred, scaled features."""
    chances, lessons = layer.chances.load(16), layer.lessons[0] + 1
    errors = constant(symbol, range(16), I32).equals(symbol.to(I32)).to(F32) - chances
    pace = (1 / lessons).at_least(2.0**-9)

    def followed(average: FlatArray, value: Lanes) -> Lanes:
        old = average.load(value.width)
        average.store(new := (old + (value - old) * pace).at_least(2.0**-10))
        return new

    mean = followed(layer.mean, x := layer.x.load(width))
    x -= mean
    step, spread = x / followed(layer.variance, x * x + 16), followed(layer.symbol_variance, chances * (1 - chances))
    change = errors / (spread + 2.0**-5) * (0.5 / ((lessons + 2048).sqrt() * ((step * x).fold() + 32)))
    layer.lessons.store(lessons)
    layer.bias.store(layer.bias.load(16) + change * (4 - (step * mean).fold()))
    layer.x.store(step)
    with loop(constant(symbol, width, I64)) as row:
        layer.weights.store(layer.weights.load(16, 16 * row) + change * layer.x[row], 16 * row)


@vectorised()
def _learn_layers(first: Any, low: Lanes, second: Any, high: Lanes) -> None:
    """Both output layers step towards the symbols that came."""
    _learn_layer(first, low, WIDTH)
    _learn_layer(second, high, GIVEN)


@vectorised(types.int64)
def _find(layer: Any, target: Lanes) -> Lanes:
    """The symbol whose cumulative masses enclose `target`."""
    return (layer.cumulative.load(16, 16) <= target.at_most(layer.cumulative[31].to(I64) - 1).to(I32)).count()


@inner
def _code_symbol(coder: Any, layer: Any, terms: np.ndarray, symbol: int) -> int:
    """One symbol with the chances just predicted. Its terms then learn from it."""
    unit = quotient(coder.range, layer.cumulative[31])
    if coder.decoding:
        symbol = _find(layer, quotient(coder.low, unit))
    start = layer.cumulative[15 + symbol]
    narrow(coder, unit * start, unit * (layer.cumulative[16 + symbol] - start))
    _learn_terms(layer, terms, symbol)
    return symbol


@compiled
def _code_nodes(
    coder: Any,
    layers: np.ndarray,
    terms: np.ndarray,
    level: Surroundings,
    filled: FilledSides,
    nodes: np.ndarray,
    hidden: np.ndarray,
    given: np.ndarray,
    occupancy: np.ndarray,
) -> None:
    """Each node's occupancy, predicted from its `hidden` features and from the nodes coded before it."""
    first, second = layers[0], layers[1]
    for row in range(len(nodes)):
        node, byte = np.uint32(nodes[row]), np.int64(occupancy[row])
        find_contexts(level, filled, node, first.rows)
        for feature in range(FEATURES):
            for axis in range(3):
                first.rows[feature, axis] = ((3 * feature + axis) * CONTEXTS + first.rows[feature, axis]) * _STAGES
        _predict_low(first, terms, hidden, row)
        low = _code_symbol(coder, first, terms, byte & 15)
        for feature in range(FEATURES):
            for axis in range(3):
                second.rows[feature, axis] = first.rows[feature, axis] + 1 + _CLASSES[axis, low]
        _predict_high(second, terms, given, row, low)
        high = _code_symbol(coder, second, terms, byte >> 4)
        if first.coded[0] < _EAGER or first.coded[0] & 3 == 0:
            _learn_layers(first, low, second, high)
        first.coded[0] += 1
        occupancy[row] = low | high << 4
        note(level, filled, node, low | high << 4)

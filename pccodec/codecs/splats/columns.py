"""A number or a label for each splat, predicted from its earlier columns and from the splats near it."""

from typing import Any

import numpy as np

from pccodec.codecs.scan.model import HINTS, NEIGHBOURS
from pccodec.codecs.scan.neighbours import spatial_geometry
from pccodec.codecs.splats.positions import Positions
from pccodec.entropy.serial.network import new_nets
from pccodec.entropy.serial.numbers import code_number
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.entropy.serial.symbols import code_symbol, new_counts
from pccodec.jit.compiling import compiled, inner
from pccodec.jit.maths import lean, log2, size

_ONE = 256  # of a weight
_LARGEST = 1024.0  # no column reaches it
_SAMPLE = 1 << 14
_INNOVATIONS = 12  # the most earlier columns whose residuals a network sees
_FIRST_INNOVATION = 20


def drawn_in(xyz: np.ndarray) -> np.ndarray:
    """[3, n] cells for curves to run through. Far splats are drawn in, or the cells would be too coarse for others."""
    ordered = np.sort(xyz[:: 1 + len(xyz) // _SAMPLE].T)
    low, middle, high = ordered[:, np.array([1, 4, 7]) * ordered.shape[1] // 8].T
    offsets = np.ascontiguousarray((xyz - middle).T)
    offsets /= np.abs(offsets).max(0) + max(4 * (high - low).max(), 2.0**-400)
    return ((offsets + 1) * 2**19).astype(np.int64)


class SplatContext:
    """What a tile's streams know so far of each splat, and of its earlier neighbours."""

    def __init__(self, positions: Positions) -> None:
        found = spatial_geometry(positions.xyz, drawn_in(positions.xyz))
        self.count, self.near, self._hints = len(found.near), found.near, found.hints
        # How much each neighbour has differed. A splat's twin, the one that differed least, is often its clone.
        self.unlike = np.tile(np.arange(NEIGHBOURS, dtype=np.float32) / 8 + 0.5, (self.count, 1))
        self._earlier = [np.ones(self.count), positions.heights.astype(np.float64)]
        self._innovations = np.zeros((self.count, _INNOVATIONS), np.float32)

    def code_numbers(self, coder: SerialCoder, steps: np.ndarray, values: np.ndarray | None) -> np.ndarray:
        """Each value to the nearest multiple of its step."""
        decoded = np.zeros(self.count) if values is None else np.rint(values / steps) * steps
        weights = coder.integers(len(self._earlier) + 1, None if values is None else self._fitted(decoded))
        *weights, spread = weights.clip(-(1 << 20), 1 << 20) / _ONE
        trend = sum(weight * column for weight, column in zip(weights, self._earlier))
        spread = max(spread, 1 / _ONE)
        coder.reserve(self.count)
        known = self.near, self._hints, self.unlike, self._innovations
        _code_numbers(coder.state, new_nets(1)[0], decoded, steps, trend, spread, known)
        coder.check()
        self._innovations[:, len(self._earlier) - 2] = ((decoded - trend) / (2 * spread)).clip(-2, 2)
        self._earlier.append(decoded)
        return decoded

    def code_labels(self, coder: SerialCoder, width: int, labels: np.ndarray | None, context: np.ndarray) -> np.ndarray:
        """Of `width` bits each."""
        decoded = np.zeros(self.count, np.int64) if labels is None else labels.astype(np.int64)
        coder.reserve(self.count)
        _code_labels(coder.state, new_counts(1, self.count)[0], decoded, width, context, self.near, self.unlike)
        coder.check()
        return decoded

    def _fitted(self, values: np.ndarray) -> np.ndarray:
        """The earlier columns' weights, by least squares, and the usual size of what they leave."""
        sample = slice(None, None, 1 + self.count // _SAMPLE)
        terms, target = np.array([column[sample] for column in self._earlier]), values[sample]
        weights = np.rint(_ONE * np.linalg.solve(terms @ terms.T + np.eye(len(terms)) / 16, terms @ target))
        return np.append(weights, np.rint(np.abs(_ONE * target - weights @ terms).mean()))


@inner
def _twin(unlike: Any, row: int) -> int:
    """The place of the neighbour that has differed least."""
    best = 0
    for place in range(1, NEIGHBOURS):
        best = place if unlike[row, place] < unlike[row, best] else best
    return best


@compiled
def _code_numbers(coder: Any, net: Any, values: Any, steps: Any, trend: Any, spread: float, known: Any) -> None:
    """Each value, predicted from its `trend`, from how its neighbours left theirs, and from its twin."""
    near, hints, unlike, innovations = known
    net.x[0] = 1
    for row in range(len(values)):
        own, per_step, mean, scatter = values[row], 1 / steps[row], 0.0, spread
        values[row] = 0  # the first splat is its own neighbour
        for place in range(NEIGHBOURS):
            mean += values[near[row, place]] - trend[near[row, place]]
        mean /= NEIGHBOURS
        for place in range(NEIGHBOURS):
            apart = values[near[row, place]] - trend[near[row, place]] - mean
            scatter += abs(apart) * 0.25
            net.x[8 + place] = lean(apart, spread)
        scatter /= 3
        twin = _twin(unlike, row)
        local, copied, nearest = trend[row] + mean, values[near[row, twin]], values[near[row, 0]]
        net.centre[0], net.centre[1] = local * per_step, copied * per_step
        net.centre[2], net.centre[3] = nearest * per_step, trend[row] * per_step
        base = log2(scatter * per_step + 0.25)
        net.base[0], net.base[1], net.base[2], net.base[3] = base, base - 1, base - 1, base
        net.x[1], net.x[2] = min(base * 0.25, 4), min(size(unlike[row, twin]) * 2, 4)
        net.x[3] = min(size(scatter / spread) * 4, 4)
        for hint in range(HINTS):
            net.x[4 + hint] = hints[row, hint]
        net.x[16], net.x[17] = lean(copied - local, spread), lean(mean, spread)
        net.x[18], net.x[19] = lean(abs(copied - local), spread), lean(local, spread)
        for column in range(_INNOVATIONS):
            net.x[_FIRST_INNOVATION + column] = innovations[row, column]
        own = code_number(coder, net, np.int64(np.rint(own * per_step))) * steps[row]
        values[row] = own = min(max(own, -_LARGEST), _LARGEST)
        for place in range(NEIGHBOURS):
            gap = min(abs(own - values[near[row, place]]) / spread, 3.0)
            unlike[row, place] = np.float32(np.float64(unlike[row, place]) + gap)


@compiled
def _code_labels(coder: Any, counts: Any, labels: Any, width: int, context: Any, near: Any, unlike: Any) -> None:
    """Each label, predicted by its twin's, in the context of how many neighbours agree with that."""
    for row in range(len(labels)):
        own, twin = labels[row], _twin(unlike, row)
        labels[row] = 0
        predicted, likeness = labels[near[row, twin]], min(np.int64(unlike[row, twin]), 8)
        votes, pair = 0, labels[near[row, 0]] * 16 + labels[near[row, 1]]
        for place in range(NEIGHBOURS):
            votes += labels[near[row, place]] == predicted
        same = context[row] * 2 + (context[row] == context[near[row, twin]])
        labels[row] = own = code_symbol(coder, counts, predicted, width, own, likeness, votes, same, pair)
        for place in range(NEIGHBOURS):
            unlike[row, place] += np.float32(own != labels[near[row, place]])

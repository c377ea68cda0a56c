"""Coding a column's indices as misses of a linear prediction, in the context of the miss that is expected.

Arithmetic is int64 and may wrap. That makes a poor prediction, but the same one on both sides.
"""

from dataclasses import dataclass

import numpy as np

from pccodec.entropy.adaptive import AdaptiveIntegers, unzigzag, zigzag
from pccodec.entropy.coder import Coder, pick
from pccodec.tiles.exact.neighbours import FRACTION, NEIGHBOURS, OCTAVE, Neighbourhood, log_size
from pccodec.tiles.exact.scalars import code_flag, code_signed, member

REMEMBERED = 3  # earlier columns that help to predict the next
WEIGHT_FRACTION, WEIGHT_BITS = 8, 15
CLUE_FRACTION, CLUE_BITS = 5, 15
_SLOPE_FRACTION = 10
_CONTEXT_SHIFT = 2  # contexts are half an octave apart


@dataclass(frozen=True)
class Model:
    width: int  # bits in an index
    centre: int = 0  # a missing neighbour's index
    weights: np.ndarray | None = None  # of the terms; None when indices are written raw
    clue_weights: np.ndarray | None = None


class Trace:
    """One column in coding order, as far as it is known."""

    def __init__(self, points: Neighbourhood, earlier: list["Trace"], centre: int) -> None:
        self._points, self._earlier = points, earlier[::-1][:REMEMBERED]
        size = len(points.order) + 1
        self.indices = np.zeros(size, np.int64)
        self.indices[-1] = centre
        self._surprises, self._misses = np.zeros((2, size), np.int64)  # fixed point: less the guess, the prediction
        self._unrest = np.zeros(size, np.int16)  # the log of the neighbours' misses
        self.term_count = NEIGHBOURS + 1 + 2 * len(self._earlier) + bool(earlier)
        self.clue_count = 6 + len(self._earlier) + bool(earlier)

    def forget_earlier(self) -> None:
        """Otherwise each column would keep all those before it in memory."""
        self._earlier = []

    def look(self, step: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The nearest neighbour's index; the terms whose weighted sum is added to it, the guess first; and clues."""
        neighbours = self._points.neighbours[:, step].astype(np.intp)
        around = self.indices.take(neighbours)
        nearest = around[0]
        terms = np.empty((self.term_count, len(nearest)), np.int64)
        np.subtract(self.indices[-1], nearest, out=terms[1])
        offsets = np.subtract(around[1:], nearest, out=terms[2 : NEIGHBOURS + 1])
        terms[0] = self._points.guess(step, offsets)
        clues = self._clues(step, neighbours, offsets)
        terms[1 : NEIGHBOURS + 1] <<= FRACTION
        for number, other in enumerate(self._earlier):
            terms[NEIGHBOURS + 1 + 2 * number] = other._surprises[step]
            terms[NEIGHBOURS + 2 + 2 * number] = other._misses[step]
        if self._earlier:
            # How this column followed the last one's surprises nearby: along a laser's ray, or between two colours.
            theirs, ours = self._earlier[0]._surprises.take(neighbours), self._surprises.take(neighbours)
            power = np.maximum(np.einsum("ij,ij->j", theirs, theirs), 0) >> _SLOPE_FRACTION
            slope = np.einsum("ij,ij->j", theirs, ours) // (power + 1)
            terms[-1] = slope * terms[NEIGHBOURS + 1] >> _SLOPE_FRACTION
        return nearest, terms, clues

    def _clues(self, step: slice, neighbours: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Logarithms of what foretells the size of a miss, after a constant."""
        spread, around = np.abs(offsets), np.abs(self._misses.take(neighbours))
        sizes = np.empty((4 + len(self._earlier), len(offsets[0])), np.int64)
        spread.sum(0, out=sizes[0])
        sizes[1] = spread[0] << 1
        sizes[2] = around.sum(0) >> FRACTION
        sizes[3] = around[0] >> FRACTION - 1
        for number, other in enumerate(self._earlier):
            sizes[4 + number] = np.abs(other._misses[step]) >> FRACTION - 1
        clues = np.empty((self.clue_count, sizes.shape[1]), np.int32)
        clues[0], clues[1], clues[2 : 2 + len(sizes)] = OCTAVE, self._points.remoteness[step], log_size(sizes)
        self._unrest[step] = clues[4]
        if self._earlier:
            clues[-1] = self._earlier[0]._unrest[step]
        return clues

    def record(
        self, step: slice, indices: np.ndarray, nearest: np.ndarray, guess: np.ndarray, lead: np.ndarray
    ) -> None:
        moved = indices - nearest << FRACTION
        self.indices[step], self._surprises[step], self._misses[step] = indices, moved - guess, moved - lead


def weigh(weights: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """The prediction's lead over the nearest neighbour, in fixed point."""
    return np.einsum("i,ij->j", weights, terms) >> WEIGHT_FRACTION


def rounded(nearest: np.ndarray, lead: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The predicted index, and the sign that makes a miss on the likelier side negative."""
    lead = lead + (1 << FRACTION - 1)
    return nearest + (lead >> FRACTION), 1 - (lead >> FRACTION - 2 & 2)


def fold(misses: np.ndarray, width: int) -> np.ndarray:
    """Modulo 2**width, so that they take no more bits than the indices do."""
    return zigzag(misses << 64 - width >> 64 - width)


def context_count(width: int) -> int:
    return (width + 2) * OCTAVE >> _CONTEXT_SHIFT


def contexts(clue_weights: np.ndarray, clues: np.ndarray, width: int) -> np.ndarray:
    expected = np.einsum("i,ij->j", clue_weights.astype(np.int32), clues) >> CLUE_FRACTION + _CONTEXT_SHIFT
    return np.minimum(np.maximum(expected, 0), context_count(width) - 1)


class Predictor:
    """Codes columns of the same points one after another, each with the help of those before it."""

    def __init__(self, points: Neighbourhood) -> None:
        self._points = points
        self._earlier: list[Trace] = []

    def code(self, coder: Coder, model: Model | None, indices: np.ndarray | None) -> np.ndarray:
        order = self._points.order
        width = coder.number(65, member(model, "width"))
        if not width or not code_flag(coder, member(model, "weights") is not None):
            return coder.bits(np.full(len(order), width), indices).view(np.int64)
        centre = coder.bits(np.array([width]), None if model is None else np.array([model.centre])).view(np.int64)[0]
        trace = Trace(self._points, self._earlier, centre)
        weights = code_signed(coder, member(model, "weights"), trace.term_count, WEIGHT_BITS)
        clue_weights = code_signed(coder, member(model, "clue_weights"), trace.clue_count, CLUE_BITS)
        largest = None if model is None else (1 << width) - 1
        integers = AdaptiveIntegers(coder, context_count(width), largest, ordered=True)
        wanted, mask = pick(indices, order), np.int64(-1 if width == 64 else (1 << width) - 1)
        for step in self._points.steps:
            nearest, terms, clues = trace.look(step)
            lead = weigh(weights, terms)
            predicted, sign = rounded(nearest, lead)
            folded = None if wanted is None else fold((wanted[step] - predicted) * sign, width)
            folded = integers.code(contexts(clue_weights, clues, width), folded)
            trace.record(step, predicted + unzigzag(folded) * sign & mask, nearest, terms[0], lead)
        trace.forget_earlier()
        self._earlier = [*self._earlier, trace][-REMEMBERED:]
        coded = np.empty(len(order), np.int64)
        coded[order] = trace.indices[:-1]
        return coded

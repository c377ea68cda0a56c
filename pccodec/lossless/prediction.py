"""Coding a column's indices as misses of a linear prediction, in the context of the miss that is expected.

Arithmetic is int64 and may wrap. That makes a poor prediction, but the same one on both sides.
"""

from dataclasses import dataclass

import numpy as np

from pccodec.entropy.adaptive import AdaptiveIntegers, unzigzag, zigzag
from pccodec.entropy.coder import Coder, pick
from pccodec.lossless.neighbours import FRACTION, NEIGHBOURS, Neighbourhood
from pccodec.lossless.scalars import code_flag, code_signed, member

REMEMBERED = 3  # earlier columns that help to predict the next
WEIGHT_FRACTION, WEIGHT_BITS = 8, 15
CLUE_FRACTION, CLUE_BITS = 5, 15
_SLOPE_FRACTION = 10
_OCTAVE = 8  # in the units of `log_size`
_CONTEXT_SHIFT = 2  # contexts are half an octave apart


@dataclass(frozen=True)
class Model:
    width: int  # bits in an index
    centre: int = 0  # a missing neighbour's index
    weights: np.ndarray | None = None  # of the terms; None when indices are written raw
    clue_weights: np.ndarray | None = None


def log_size(sizes: np.ndarray) -> np.ndarray:
    """8 log2(1 + size), linear within each octave and rounded down. The conversion to float is exact."""
    bounded = np.minimum(sizes.view(np.uint64), (1 << 52) - 1).view(np.int64)
    return ((bounded + 1).astype(np.float64).view(np.int64) >> 49) - 1023 * _OCTAVE


class Trace:
    """One column in coding order, as far as it is known. Fixed point, but for `indices`."""

    def __init__(self, points: Neighbourhood, earlier: list["Trace"], centre: int) -> None:
        self._points, self._earlier = points, earlier[::-1][:REMEMBERED]
        self.indices, self.surprises, self.misses = np.zeros((3, len(points.order) + 1), np.int64)
        self.indices[-1] = centre
        self.term_count = NEIGHBOURS + 1 + 2 * len(self._earlier) + bool(earlier)
        self.clue_count = 6 + len(self._earlier) + bool(earlier)

    def forget_earlier(self) -> None:
        """Otherwise each column would keep all those before it in memory."""
        self._earlier = []

    def terms(self, step: slice) -> tuple[np.ndarray, np.ndarray]:
        """The nearest neighbour's index, and the terms whose weighted sum is added to it. The first is the guess."""
        neighbours = self._points.neighbours[:, step]
        around = self.indices.take(neighbours)
        nearest, offsets = around[0], around[1:] - around[0]
        terms = np.empty((self.term_count, len(nearest)), np.int64)
        terms[0] = self._points.guess(step, offsets)
        terms[1] = self.indices[-1] - nearest << FRACTION
        np.left_shift(offsets, FRACTION, out=terms[2 : NEIGHBOURS + 1])
        for number, other in enumerate(self._earlier):
            terms[NEIGHBOURS + 1 + 2 * number] = other.surprises[step]
            terms[NEIGHBOURS + 2 + 2 * number] = other.misses[step]
        if self._earlier:
            # How this column followed the last one's surprises nearby: along a laser's ray, or between two colours.
            theirs, ours = self._earlier[0].surprises.take(neighbours), self.surprises.take(neighbours)
            power = np.maximum(np.einsum("ij,ij->j", theirs, theirs), 0) >> _SLOPE_FRACTION
            slope = np.einsum("ij,ij->j", theirs, ours) // (power + 1)
            terms[-1] = slope * self._earlier[0].surprises[step] >> _SLOPE_FRACTION
        return nearest, terms

    def clues(self, step: slice, terms: np.ndarray) -> np.ndarray:
        """Logarithms of what foretells the size of a miss, after a constant."""
        neighbours = self._points.neighbours[:, step]
        around = np.abs(self.misses.take(neighbours))
        sizes = np.empty((self.clue_count, terms.shape[1]), np.int64)
        sizes[0] = 1
        sizes[1] = self._points.remoteness[step]
        sizes[2] = np.abs(terms[2 : NEIGHBOURS + 1]).sum(0) >> FRACTION
        sizes[3] = np.abs(terms[2]) >> FRACTION - 1
        sizes[4] = around.sum(0) >> FRACTION
        sizes[5] = around[0] >> FRACTION - 1
        for number, other in enumerate(self._earlier):
            sizes[6 + number] = np.abs(other.misses[step]) >> FRACTION - 1
        if self._earlier:
            sizes[-1] = np.abs(self._earlier[0].misses.take(neighbours)).sum(0) >> FRACTION
        return log_size(sizes)

    def record(
        self, step: slice, indices: np.ndarray, nearest: np.ndarray, guess: np.ndarray, lead: np.ndarray
    ) -> None:
        moved = indices - nearest << FRACTION
        self.indices[step], self.surprises[step], self.misses[step] = indices, moved - guess, moved - lead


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
    return (width + 2) * _OCTAVE >> _CONTEXT_SHIFT


def contexts(clue_weights: np.ndarray, clues: np.ndarray, width: int) -> np.ndarray:
    expected = np.einsum("i,ij->j", clue_weights, clues) >> CLUE_FRACTION + _CONTEXT_SHIFT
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
        integers = AdaptiveIntegers(coder, context_count(width), None if model is None else (1 << width) - 1)
        wanted, mask = pick(indices, order), np.int64(-1 if width == 64 else (1 << width) - 1)
        for step in self._points.steps:
            nearest, terms = trace.terms(step)
            lead = weigh(weights, terms)
            predicted, sign = rounded(nearest, lead)
            folded = None if wanted is None else fold((wanted[step] - predicted) * sign, width)
            folded = integers.code(contexts(clue_weights, trace.clues(step, terms), width), folded)
            trace.record(step, predicted + unzigzag(folded) * sign & mask, nearest, terms[0], lead)
        trace.forget_earlier()
        self._earlier = [*self._earlier, trace][-REMEMBERED:]
        coded = np.empty(len(order), np.int64)
        coded[order] = trace.indices[:-1]
        return coded

"""A column's indices, as residuals of a linear prediction in the context of the residual that is expected.

Arithmetic is int64 and may wrap. That makes a poor prediction, but the same one that the encoder made.
"""

import numpy as np

from pccodec.codecs.version1.adaptive import AdaptiveIntegers, unzigzag
from pccodec.codecs.version1.exact.columns import read_signed
from pccodec.codecs.version1.exact.neighbours import FRACTION, NEIGHBOURS, OCTAVE, Neighbourhood, log_size
from pccodec.entropy.bulk.coder import BulkDecoder
from pccodec.entropy.bulk.scalars import code_flag

_REMEMBERED = 3  # earlier columns that help to predict the next
_WEIGHT_FRACTION, _FEATURE_FRACTION, _WEIGHT_BITS = 8, 5, 15
_SLOPE_FRACTION = 10
_CONTEXT_SHIFT = 2  # contexts are half an octave apart


class Trace:
    """One column in coding order, as far as it is known."""

    def __init__(self, points: Neighbourhood, earlier: list["Trace"], centre: int) -> None:
        self._points, self._earlier = points, earlier[::-1][:_REMEMBERED]
        size = len(points.order) + 1
        self.indices = np.zeros(size, np.int64)
        self.indices[-1] = centre
        self._innovations, self._residuals = np.zeros(
            (2, size), np.int64
        )  # fixed point: less the guess, the prediction
        self._activity = np.zeros(size, np.int16)  # the log of the neighbours' residuals
        self.term_count = NEIGHBOURS + 1 + 2 * len(self._earlier) + bool(earlier)
        self.feature_count = 6 + len(self._earlier) + bool(earlier)

    def forget_earlier(self) -> None:
        """Otherwise each column would keep all those before it in memory."""
        self._earlier = []

    def look(self, step: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The nearest neighbour's index; terms whose weighted sum is added to it, the guess first; context features."""
        neighbours = self._points.neighbours[:, step].astype(np.intp)
        around = self.indices.take(neighbours)
        nearest = around[0]
        terms = np.empty((self.term_count, len(nearest)), np.int64)
        np.subtract(self.indices[-1], nearest, out=terms[1])
        offsets = np.subtract(around[1:], nearest, out=terms[2 : NEIGHBOURS + 1])
        terms[0] = self._points.guess(step, offsets)
        features = self._features(step, neighbours, offsets)
        terms[1 : NEIGHBOURS + 1] <<= FRACTION
        for number, other in enumerate(self._earlier):
            terms[NEIGHBOURS + 1 + 2 * number] = other._innovations[step]
            terms[NEIGHBOURS + 2 + 2 * number] = other._residuals[step]
        if self._earlier:
            # How this column followed the last one's innovations nearby: along a laser's ray, or between two colours.
            theirs, ours = self._earlier[0]._innovations.take(neighbours), self._innovations.take(neighbours)
            power = np.maximum(np.einsum("ij,ij->j", theirs, theirs), 0) >> _SLOPE_FRACTION
            slope = np.einsum("ij,ij->j", theirs, ours) // (power + 1)
            terms[-1] = slope * terms[NEIGHBOURS + 1] >> _SLOPE_FRACTION
        return nearest, terms, features

    def _features(self, step: slice, neighbours: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Logarithms of what foretells the size of a residual, after a constant."""
        spread, around = np.abs(offsets), np.abs(self._residuals.take(neighbours))
        sizes = np.empty((4 + len(self._earlier), len(offsets[0])), np.int64)
        spread.sum(0, out=sizes[0])
        sizes[1] = spread[0] << 1
        sizes[2] = around.sum(0) >> FRACTION
        sizes[3] = around[0] >> FRACTION - 1
        for number, other in enumerate(self._earlier):
            sizes[4 + number] = np.abs(other._residuals[step]) >> FRACTION - 1
        features = np.empty((self.feature_count, sizes.shape[1]), np.int32)
        features[0], features[1], features[2 : 2 + len(sizes)] = OCTAVE, self._points.remoteness[step], log_size(sizes)
        self._activity[step] = features[4]
        if self._earlier:
            features[-1] = self._earlier[0]._activity[step]
        return features

    def record(
        self, step: slice, indices: np.ndarray, nearest: np.ndarray, guess: np.ndarray, lead: np.ndarray
    ) -> None:
        moved = indices - nearest << FRACTION
        self.indices[step], self._innovations[step], self._residuals[step] = indices, moved - guess, moved - lead


class ColumnReader:
    """Reads columns of the same points one after another, each with the help of those before it."""

    def __init__(self, points: Neighbourhood) -> None:
        self._points = points
        self._earlier: list[Trace] = []

    def read(self, decoder: BulkDecoder) -> np.ndarray:
        order, width = self._points.order, decoder.number(65)
        if not width or not code_flag(decoder):
            return decoder.bits(np.full(len(order), width)).view(np.int64)
        trace = Trace(self._points, self._earlier, decoder.bits(np.array([width])).view(np.int64)[0])
        weights = read_signed(decoder, trace.term_count, _WEIGHT_BITS)
        feature_weights = read_signed(decoder, trace.feature_count, _WEIGHT_BITS).astype(np.int32)
        contexts, mask = (width + 2) * OCTAVE >> _CONTEXT_SHIFT, np.int64(-1 if width == 64 else (1 << width) - 1)
        integers = AdaptiveIntegers(decoder, contexts, ordered=True)
        for step in self._points.steps:
            nearest, terms, features = trace.look(step)
            lead = np.einsum("i,ij->j", weights, terms) >> _WEIGHT_FRACTION  # over the nearest, in fixed point
            halves = lead + (1 << FRACTION - 1)
            sign = 1 - (halves >> FRACTION - 2 & 2)  # makes a residual on the likelier side negative
            expected = np.einsum("i,ij->j", feature_weights, features) >> _FEATURE_FRACTION + _CONTEXT_SHIFT
            residuals = unzigzag(integers.read(np.minimum(np.maximum(expected, 0), contexts - 1)))
            trace.record(step, nearest + (halves >> FRACTION) + residuals * sign & mask, nearest, terms[0], lead)
        trace.forget_earlier()
        self._earlier = [*self._earlier, trace][-_REMEMBERED:]
        indices = np.empty(len(order), np.int64)
        indices[order] = trace.indices[:-1]
        return indices

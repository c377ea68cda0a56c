"""The encoder's choice of each column's model, and its cost, from a sample. Floats are harmless here."""

from dataclasses import dataclass, replace

import numpy as np

from pccodec.entropy.adaptive import RAW_BITS, bit_length, tokenise, zigzag
from pccodec.tiles.exact import prediction
from pccodec.tiles.exact.neighbours import (
    FRACTION,
    LONGEST_PERIOD,
    Lanes,
    Levels,
    Neighbourhood,
    curve_order,
    lane_length,
    log_size,
    threaded,
)
from pccodec.tiles.exact.prediction import Model, Trace

_SAMPLE = 1 << 13
_RUN = 256  # points in a row along the Morton curve
_FEWEST = 12  # points that can repay a model
_ROUNDS = 3


def _runs(count: int, length: int) -> np.ndarray:
    """Places in whole runs of `length`, spread evenly."""
    if count <= _SAMPLE:
        return np.arange(count)
    starts = np.linspace(0, count // length, _SAMPLE // length, endpoint=False).astype(int) * length
    return (starts[:, None] + np.arange(length)).ravel()


def find_period(cells: np.ndarray) -> int:
    """The lag at which points are closest: the number of beams, where a scanner's firings are stored in turn."""
    count = cells.shape[1]
    lags = np.arange(1, max(min(LONGEST_PERIOD, count // 64), 1) + 1)
    rows = np.linspace(lags[-1], count - 1, 256).astype(int) % count
    apart = np.abs(cells[:, rows, None].astype(float) - cells[:, rows[:, None] - lags])
    return int(lags[np.argmin(np.log2(apart + 1).sum(0).mean(0) + (lags > 1))])


@dataclass(frozen=True)
class Rehearsal:
    """A `Predictor` on a sample of the rows, with all steps at once."""

    rows: np.ndarray
    points: Neighbourhood
    earlier: tuple[Trace, ...] = ()

    @staticmethod
    def of_lanes(count: int, period: int) -> "Rehearsal":
        length = min(lane_length(count), _RUN)
        rows = threaded(count, period)[_runs(count, length)]
        return Rehearsal(rows, Lanes(np.arange(len(rows)), length))

    @staticmethod
    def of_levels(cells: np.ndarray) -> "Rehearsal":
        rows = curve_order(cells)[_runs(cells.shape[1], 2 * _RUN)]
        return Rehearsal(rows, Levels(cells[:, rows]))

    def fit(self, columns: list[np.ndarray]) -> tuple[list[Model], float, "Rehearsal"]:
        """Each column's model, the bits that all are expected to take, and the rehearsal that follows them."""
        models, bits, earlier = [], 0.0, list(self.earlier)
        for indices in columns:
            width = int(indices.view(np.uint64).max()).bit_length()
            model, cost = Model(width), float(width * len(indices))
            if width and len(indices) >= _FEWEST:
                fitted, fitted_cost, trace = self._fit(indices, width, earlier)
                if fitted_cost < cost:
                    model, cost, earlier = fitted, fitted_cost, [*earlier, trace][-prediction.REMEMBERED :]
            models.append(model)
            bits += cost
        return models, bits, replace(self, earlier=tuple(earlier))

    def _fit(self, indices: np.ndarray, width: int, earlier: list[Trace]) -> tuple[Model, float, Trace]:
        known, everything = indices[self.rows[self.points.order]], slice(0, len(self.rows))
        centre = int(np.sort(known)[len(known) // 2])
        trace = Trace(self.points, earlier, centre)
        trace.indices[:-1] = known
        nearest, terms, _ = trace.look(everything)
        trace.record(everything, known, nearest, terms[0], terms[0])
        terms = trace.look(everything)[1]  # again, now that the neighbours' surprises are known
        trials = []
        for weights in _weight_choices(terms, known - nearest << FRACTION):
            lead = prediction.weigh(weights, terms)
            predicted, sign = prediction.rounded(nearest, lead)
            folded = prediction.fold((known - predicted) * sign, width)
            cost = _cost(folded, np.zeros(len(known), int), len(indices)) + _side_bits(weights)
            trials.append((cost, weights, lead, folded))
        plain_cost, weights, lead, folded = min(trials, key=lambda trial: trial[0])
        trace.record(everything, known, nearest, terms[0], lead)
        clues = trace.look(everything)[2]
        trace.forget_earlier()
        target = log_size(folded) + 12.0  # the margin keeps low expectations apart
        fitted = _least_squares(clues.astype(float), target, np.ones(len(known)))
        clue_weights = _quantise(fitted, prediction.CLUE_FRACTION)
        cost = _cost(folded, prediction.contexts(clue_weights, clues, width), len(indices))
        cost += _side_bits(weights) + _side_bits(clue_weights)
        if cost > plain_cost + _side_bits(0 * clue_weights):
            cost, clue_weights = plain_cost + _side_bits(0 * clue_weights), 0 * clue_weights
        return Model(width, centre, weights, clue_weights), cost + width, trace


def _weight_choices(terms: np.ndarray, target: np.ndarray) -> list[np.ndarray]:
    """The nearest neighbour, the guess, the centre, and fits that care less and less about large misses."""
    choices = list(np.eye(3, len(terms), -1))
    rows, wanted = terms.astype(float), target.astype(float)
    misses = np.abs(wanted - rows[0])
    for power in (1, 2):
        for _ in range(_ROUNDS):
            floor = max(np.median(misses[::8]), 1 << FRACTION) / power
            weights = _least_squares(rows, wanted, (misses + floor) ** -power)
            misses = np.abs(wanted - weights @ rows)
        choices.append(weights)
    return [_quantise(weights, prediction.WEIGHT_FRACTION) for weights in choices]


def _least_squares(rows: np.ndarray, target: np.ndarray, importance: np.ndarray) -> np.ndarray:
    weighted = rows * importance
    gram = weighted @ rows.T
    scale = np.sqrt(gram.diagonal()) + 1e-150
    ridge = 1e-5 * np.eye(len(rows))  # terms may repeat each other
    return np.linalg.solve(gram / scale / scale[:, None] + ridge, weighted @ target / scale) / scale


def _quantise(weights: np.ndarray, fraction: int) -> np.ndarray:
    limit = (1 << prediction.WEIGHT_BITS - 1) - 1
    return np.rint(np.nan_to_num(weights) * (1 << fraction)).clip(-limit, limit).astype(np.int64)


def _side_bits(weights: np.ndarray) -> float:
    return float((4 + np.maximum(bit_length(zigzag(weights)) - 1, 0)).sum())


def _cost(folded: np.ndarray, context: np.ndarray, count: int) -> float:
    """Bits for `count` misses like these, with an allowance for learning their frequencies."""
    tokens = tokenise(folded)
    size = int(tokens.max()) + 1
    seen = np.bincount(context * size + tokens, minlength=(int(context.max()) + 1) * size).reshape(-1, size)
    entropy = (seen * np.log2(seen.sum(1, keepdims=True).clip(1) / seen.clip(1))).sum()
    raw = seen.sum(0) @ RAW_BITS[:size]
    used = np.count_nonzero(seen)
    return float((entropy + raw + used / 2) * count / len(folded) + 2 * used)

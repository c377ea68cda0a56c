"""A quantity's linear weights: how the encoder fits them, and how they are sent."""

from dataclasses import dataclass, replace
from typing import Any, final

import numpy as np

from pccodec.codecs.scan.fields.quantities import (
    CONSTANT_TERM,
    PARTNER_TERMS,
    TERMS,
    Predictor,
    code_quantities,
    new_trace,
    terms_at,
)
from pccodec.codecs.scan.lists import code_choice, code_flag, code_integer, code_list
from pccodec.codecs.scan.model import KINDS, LAST, Geometry
from pccodec.entropy.serial.streams import SerialCoder

_LARGEST = 1 << 20
_MOST_EXPONENT = 24
_FEWEST_ROWS = 48  # in a sample that is worth fitting
_NOISE = 2  # a survey's column whose steps are mostly this large is left to the linear prediction
_WEIGHT_BITS = 7  # about what one costs


@final
@dataclass(frozen=True)
class Weights:
    """Integers in units of 2**-precision, times 2**exponent for a partner's terms."""

    precision: int
    exponents: tuple[int, ...]
    shared: np.ndarray  # for the kinds that have none of their own
    by_kind: dict[int, np.ndarray]
    mode: int
    spike: bool = False
    is_noisy: bool = False  # a network would gain too little for its time

    def for_values(self, indices: np.ndarray) -> "Weights":
        """The same column's in the next frame."""
        mode, spike = _mode(indices[sample_rows(len(indices), 512)])
        return replace(self, mode=mode, spike=spike)


def _used(partners: int) -> list[int]:
    own = [*range(8), 24, 25, CONSTANT_TERM]
    return sorted(own + [term for terms in PARTNER_TERMS[:partners] for term in terms])


def _units(precision: int, exponents: tuple[int, ...]) -> np.ndarray:
    units = np.full(TERMS, 2.0**-precision)
    for terms, exponent in zip(PARTNER_TERMS, exponents):
        units[terms] *= 2.0**exponent
    return units[_used(len(exponents))]


def code_trace(
    coder: SerialCoder,
    net: Any,
    top: int,
    indices: np.ndarray | None,
    partners: tuple[np.ndarray, ...],
    points: Geometry,
    on_rays: bool = False,
    weights: Weights | None = None,
) -> np.ndarray:
    """A quantity's weights, its first index, and the rest."""
    trace = new_trace(len(points.kind), indices)
    weights = None if indices is None else weights or fit_weights(trace, partners, points, coder.fast)
    predictor = _code_weights(coder, top, partners, weights, on_rays)
    trace["value"][0] = code_choice(coder, top, trace["value"][0])
    with coder.without_networks(not coder.fast and code_flag(coder, weights and weights.is_noisy)):
        code_quantities(coder, net, trace, top, predictor, points)
    return trace


def _code_weights(
    coder: SerialCoder, top: int, partners: tuple[np.ndarray, ...], given: Weights | None, on_rays: bool
) -> Predictor:
    mode, precision = code_choice(coder, top, given and given.mode), code_choice(coder, 15, given and given.precision)
    exponents = [code_integer(coder, given and given.exponents[place]) for place in range(len(partners))]
    kinds = [kind for kind in range(KINDS) if code_flag(coder, given and kind in given.by_kind)]
    used = _used(len(partners))
    listed = None if given is None else np.concatenate([given.shared, *(given.by_kind[kind] for kind in kinds)])
    table = code_list(coder, (1 + len(kinds)) * len(used), listed).clip(-_LARGEST, _LARGEST).reshape(-1, len(used))
    table = table * _units(precision, tuple(max(min(each, _MOST_EXPONENT), -_MOST_EXPONENT) for each in exponents))
    weights = np.zeros((KINDS, TERMS), np.float32)
    weights[:, used] = table[[kinds.index(kind) + 1 if kind in kinds else 0 for kind in range(KINDS)]]
    return Predictor(partners, weights, mode, code_flag(coder, given and given.spike), on_rays)


def sample_rows(count: int, most: int) -> np.ndarray:
    """Rows after the first, evenly spread but in step with no scanner's period."""
    if count - 1 <= most:
        return np.arange(1, count)
    places = np.arange(most)
    return 1 + ((places + places * places * 0.6180339887 % 1) * ((count - 1) / most)).astype(np.int64)


def fit_weights(trace: np.ndarray, partners: tuple[np.ndarray, ...], points: Geometry, fast: bool) -> Weights:
    count, values = len(trace), trace["value"]
    rows = sample_rows(count, min(max(count // 48, 1024 + 512 * len(partners)), 8192) // (3 if fast else 1))
    mode, spike = _mode(values[rows] if len(rows) else values)
    used, precision = _used(len(partners)), min(max(count.bit_length() // 2 - 1, 3), 8)
    if len(rows) < _FEWEST_ROWS:
        return Weights(0, (0,) * len(partners), np.zeros(len(used), np.int64), {}, mode)
    terms, wanted = terms_at(rows, trace, partners, points.near, mode), values[rows] - values[points.near[rows, LAST]]
    spread = np.abs(wanted).mean() + 0.1
    ratios = [spread / (np.abs(terms[:, each[0]]).mean() + 0.1) for each in PARTNER_TERMS[: len(partners)]]
    exponents = tuple(int(np.clip(np.rint(np.log2(ratio)), -_MOST_EXPONENT, _MOST_EXPONENT)) for ratio in ratios)
    terms, kinds = terms[:, used] * _units(precision, exponents), points.kind[rows]

    shared = _solve(terms, wanted, wanted, 2 if fast else 3)
    errors, by_kind = wanted - terms @ shared, {}
    for kind in np.flatnonzero(np.bincount(kinds) >= 4 * len(used)).tolist():
        chosen = np.flatnonzero(kinds == kind)
        if len(chosen) < len(rows):
            own = _solve(terms[chosen], wanted[chosen], errors[chosen], 1 if fast else 2)
            saved = _bits(errors[chosen]) - _bits(wanted[chosen] - terms[chosen] @ own) - 0.6 * len(used)
            if saved * count / len(rows) > _WEIGHT_BITS * len(used):
                by_kind[kind] = own
    is_noisy = points.name == "survey" and not partners and np.quantile(np.abs(wanted), 0.4) >= _NOISE
    return Weights(precision, exponents, shared, by_kind, mode, spike, bool(is_noisy))


def _mode(sample: np.ndarray) -> tuple[int, bool]:
    """The commonest value, and whether it is a spike: common, while the values beside it are not."""
    distinct, repeats = np.unique(sample, return_counts=True)
    if (most := repeats.max()) <= 2 + len(sample) / 50:
        return int(distinct[len(distinct) // 2]), False
    mode = int(distinct[repeats.argmax()])
    return mode, bool(most > len(sample) / 16 + 8 and repeats[np.abs(distinct - mode) <= 4].sum() < 1.1 * most)


def _bits(errors: np.ndarray) -> float:
    return float(np.log2(np.abs(errors) + 0.3 + 0.5 * np.median(np.abs(errors))).sum())


def _solve(terms: np.ndarray, wanted: np.ndarray, errors: np.ndarray, rounds: int) -> np.ndarray:
    """Integer weights that make the errors' logarithms small, by reweighted least squares."""
    for _ in range(rounds):
        sizes = np.abs(errors)
        typical = np.partition(sizes, len(sizes) // 2)[len(sizes) // 2] + 0.3
        weighted = terms.T / (errors * errors + 4 * typical * typical)
        normal, target = weighted @ terms, weighted @ wanted
        normal[np.diag_indices_from(normal)] *= 1 + 1e-9
        normal[np.diag_indices_from(normal)] += 1e-5
        solution = np.linalg.solve(normal, target)
        errors = wanted - terms @ solution
    # Round one weight at a time, and let those that are left make up for it.
    upper, rounded = np.linalg.cholesky(normal).T, np.zeros(len(solution))
    for place in reversed(range(len(solution))):
        owed = upper[place, place + 1 :] @ (solution - rounded)[place + 1 :] / upper[place, place]
        rounded[place] = round(min(max(solution[place] + owed, -_LARGEST), _LARGEST))
    return rounded.astype(np.int64)

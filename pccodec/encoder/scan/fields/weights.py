"""Fitting a quantity's linear weights, on a sample of its rows."""

from dataclasses import replace

import numpy as np

from pccodec.codecs.scan.fields.quantities import (
    PARTNER_TERMS,
    terms_at,
)
from pccodec.codecs.scan.fields.weights import LARGEST_WEIGHT, MOST_EXPONENT, Weights, term_units, used_terms
from pccodec.codecs.scan.model import LAST, Geometry
from pccodec.encoder.choices import decided

_FEWEST_ROWS = 48  # in a sample that is worth fitting
_MANY_ROWS = 1 << 16  # in the sample that `best` also tries
_WEIGHT_BITS, _OVERFIT_BITS = 7, 0.6  # about what a weight costs, and what it seems to save on the sample by chance


def sample_rows(count: int, most: int) -> np.ndarray:
    """Rows after the first, evenly spread but in step with no scanner's period."""
    if count - 1 <= most:
        return np.arange(1, count)
    places = np.arange(most)
    return 1 + ((places + places * places * 0.6180339887 % 1) * ((count - 1) / most)).astype(np.int64)


def fit_weights(trace: np.ndarray, partners: tuple[np.ndarray, ...], points: Geometry, fast: bool) -> Weights:
    count, values = len(trace), trace["value"]
    enough = min(max(count // 48, 1024 + 512 * len(partners)), 8192) // (3 if fast else 1)
    rows = sample_rows(count, _MANY_ROWS if count > enough and decided("many rows", False) else enough)
    mode, spike = _mode(values[rows] if len(rows) else values)
    spike = decided("spike", spike)
    used, precision = used_terms(len(partners)), min(max(count.bit_length() // 2 - 1, 3), 8)
    if len(rows) < _FEWEST_ROWS:
        return Weights(0, (0,) * len(partners), np.zeros(len(used), np.int64), {}, mode)
    terms, wanted = terms_at(rows, trace, partners, points.near, mode), values[rows] - values[points.near[rows, LAST]]
    spread = np.abs(wanted).mean() + 0.1
    ratios = [spread / (np.abs(terms[:, each[0]]).mean() + 0.1) for each in PARTNER_TERMS[: len(partners)]]
    exponents = tuple(int(np.clip(np.rint(np.log2(ratio)), -MOST_EXPONENT, MOST_EXPONENT)) for ratio in ratios)
    terms, kinds = terms[:, used] * term_units(precision, exponents), points.kind[rows]
    shared = _solve(terms, wanted, wanted, 2 if fast else 3)
    errors, by_kind = wanted - terms @ shared, {}
    # A colour camera interpolates each place of its filter in another way. Other models' kinds differ too little.
    has_kinds = decided("kinds", points.name == "depth")
    for kind in np.flatnonzero(np.bincount(kinds) >= 4 * len(used)).tolist() if has_kinds else ():
        chosen = np.flatnonzero(kinds == kind)
        own = _solve(terms[chosen], wanted[chosen], errors[chosen], 2)
        saved = _bits(errors[chosen]) - _bits(wanted[chosen] - terms[chosen] @ own) - _OVERFIT_BITS * len(used)
        if saved * count / len(rows) > _WEIGHT_BITS * len(used):
            by_kind[kind] = own
    return Weights(precision, exponents, shared, by_kind, mode, spike)


def weights_again(weights: Weights, indices: np.ndarray) -> Weights:
    """The same column's in the next frame."""
    mode, spike = _mode(indices[sample_rows(len(indices), 512)])
    return replace(weights, mode=mode, spike=spike)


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
        rounded[place] = round(min(max(solution[place] + owed, -LARGEST_WEIGHT), LARGEST_WEIGHT))
    return rounded.astype(np.int64)

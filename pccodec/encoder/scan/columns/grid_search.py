"""Finding the grid that a column of floats lies on. It looks at a sample: values that miss are patched later."""

import math
from collections.abc import Iterator

import numpy as np

from pccodec.codecs.scan.columns.grids import (
    DIVISORS,
    HIGHEST_EXPONENT,
    LOWEST_EXPONENT,
    MOST_DIGITS,
    Binary,
    Decimal,
    Digits,
    Grid,
    decades,
    with_digits,
)
from pccodec.spatial import morton

_SAMPLE = 512
_WILD = 1 << 16  # times the median magnitude: a no-data marker, not a measurement
_PATCH_BITS = 5  # to say that a value is patched and by about how much
_OFFSET_BITS = 128
_TRIED_OFFSETS = 1 << 14
_NEARLY_ALL = 0.95  # of a sample; the rest are left to patches
_SAMPLING_ERROR = 5  # random bits end in one zero on average, and the mean of n is within this / sqrt(n) of that


def _sample(values: np.ndarray) -> np.ndarray:
    """Sorted, distinct, finite and not zero. Zero lies on every grid, so it is no evidence."""
    picked = values[:: len(values) // _SAMPLE | 1]
    picked = morton.runs(np.sort(picked[np.isfinite(picked) & (picked != 0)]))[0]
    if len(picked) < 16 < len(values):
        picked = np.unique(values[np.isfinite(values) & (values != 0)])
        picked = picked[:: len(picked) // _SAMPLE | 1]
    return picked


def tame_limit(values: np.ndarray) -> float:
    """The largest magnitude that a grid should cover: finite, and not wildly larger than the rest."""
    magnitudes = np.sort(np.abs(_sample(values)))
    typical = float(magnitudes[(len(magnitudes) - 1) // 2]) if len(magnitudes) else 0.0
    return min(typical * _WILD, float(np.finfo(values.dtype).max), 2.0**HIGHEST_EXPONENT)


def find_grid(values: np.ndarray, low: float, high: float, finest: float, decimals: bool = True) -> Grid:
    """The cheapest grid for tame values from `low` to `high`. A binary grid's step is at least about `finest`."""
    sample = _sample(values)
    if not len(sample):
        return Decimal()
    wide = sample.astype(np.float64)
    binary = _binary(wide, max(-low, high), finest)
    ulps = np.spacing(np.abs(sample)).astype(np.float64)
    # Costs are bits a value, less a term that all grids share.
    floating: list[tuple[float, Grid]] = [
        (-log_spacing(binary, wide), binary),
        *(_digits(sample, max(-low, high)) if decimals else ()),
    ]
    least, best = min(floating, key=lambda each: each[0])
    for divisor in _likely_divisors(sample) if decimals else ():
        if np.log2(divisor) - 8 > least or max(-low, high) * divisor >= 1 << 52:
            break
        for grid in _decimals(values, sample, divisor, (low, high)):
            if not grid.storable:
                continue
            counts = grid.nearest(wide)
            error = np.abs(grid.values(counts).astype(sample.dtype) - wide) / ulps
            if (error > 2).mean() > 0.5:
                continue  # patches are not predicted, so they must be the exception
            stride = max(int(np.gcd.reduce(counts - counts[0])), 1) if len(sample) > 16 else 1
            cost = np.log2(grid.divisor / grid.scale / stride)
            cost += np.where(error > 0, np.log2(error + 1) + _PATCH_BITS, 0).mean()
            cost += (grid != Decimal(divisor)) * _OFFSET_BITS / len(values)
            if cost < least + (not isinstance(best, Decimal)) * 1e-6:
                best, least = grid, cost
            if not error.any():
                if best is grid and len(sample) > 16:
                    return best  # with its stride, no finer grid can do better
                break
    return best


def _binary(sample: np.ndarray, largest: float, finest: float) -> Binary:
    """Precision is measured, because a float64 often holds a float32."""
    fractions, exponents = np.frexp(sample)
    significands = np.ldexp(np.abs(fractions), 53).astype(np.int64)
    spare = np.frexp((significands & -significands).astype(np.float64))[1] - 1
    precision = 53 - int(spare.min())
    exponent = max(int(np.frexp(largest)[1]) - precision, int(np.frexp(finest)[1]) - 1 if finest else LOWEST_EXPONENT)
    lowest_set_bit = int((exponents - 53 + spare).min())
    exponent = max(exponent, LOWEST_EXPONENT)
    if lowest_set_bit >= exponent:
        return Binary(lowest_set_bit, 0)  # fixed point: there are no low bits
    zeros = np.minimum(
        spare - spare.min(), Binary(exponent, precision).low_widths(np.ldexp(sample, -exponent).astype(np.int64))
    )
    return Binary(exponent, precision, bool(zeros.mean() > 1 + _SAMPLING_ERROR / np.sqrt(len(sample))))


def _digits(sample: np.ndarray, largest: float) -> Iterator[tuple[float, Digits]]:
    """The grid of the fewest significant digits that nearly all the values have, if there is one, and its cost."""
    wide, precisions = (
        sample.astype(np.float64),
        np.arange(1, min(np.finfo(sample.dtype).precision + 1, MOST_DIGITS) + 1),
    )
    some = slice(None, None, len(wide) // 64 | 1)
    fits = (with_digits(wide[some], precisions[:, None]).astype(sample.dtype) == sample[some]).mean(1) > _NEARLY_ALL
    if fits.any() and np.ptp(decades(wide)):
        precision = int(precisions[fits][0])
        grid = Digits(int(decades(np.array(largest))) + 1 - precision, precision)
        patched = (with_digits(wide, precision).astype(sample.dtype) != sample) | (grid.nearest(wide) == 0)
        yield 8 * sample.itemsize * float(patched.mean()) - log_spacing(grid, wide), grid


def _likely_divisors(sample: np.ndarray) -> list[float]:
    """Those that make most differences between the values whole, or are too fine to tell."""
    divisors, some = np.sort(DIVISORS), sample[:: len(sample) // 64 | 1]
    steps = (some.astype(np.float64) - float(some[len(some) // 2])) * divisors[:, None]
    slack = 4 * float(np.spacing(np.abs(sample).max())) * divisors[:, None] + 1e-7
    return divisors[(np.abs(steps - np.rint(steps)) < slack).mean(1) > 0.25].tolist()


def log_spacing(grid: Grid, reals: np.ndarray) -> float:
    """The mean log2 of the gap between the values that a grid can tell apart, around these."""
    if isinstance(grid, Decimal):
        return float(np.log2(abs(grid.step)))
    widths = float(grid.low_widths(grid.nearest(reals)).mean())
    return float(np.log2(grid.step)) - widths * (math.log2(10) if isinstance(grid, Digits) else 1)


def _decimals(values: np.ndarray, sample: np.ndarray, divisor: float, ends: tuple[float, float]) -> Iterator[Decimal]:
    """Grids with a step of 1 / divisor or a multiple of it, the simplest first."""
    yield Decimal(divisor)
    wide = sample.astype(np.float64)
    steps = (wide - wide[len(wide) // 2]) * divisor
    slack = 4 * float(np.spacing(np.abs(sample).max())) * divisor + 1e-7
    on_grid = np.abs(steps - np.rint(steps)) < slack
    stride = int(np.gcd.reduce(np.rint(steps[on_grid]).astype(np.int64)))
    if slack > 0.2 or on_grid.mean() < 0.8 or not stride:
        return
    for scale in dict.fromkeys((1 / divisor, stride / divisor)):
        yield Decimal(scale=scale)
        if sample.itemsize < 8:
            yield Decimal(scale=float(sample.dtype.type(scale)))
        yield _guess_offset(values, sample[on_grid], scale, *ends)


def _guess_offset(values: np.ndarray, sample: np.ndarray, scale: float, low: float, high: float) -> Decimal:
    """Writers choose a round number or a value within the data. Each sample in turn weeds out wrong ones.

    If the true offset is neither, some value of the data rounds much as it does, and patches mend the rest.
    """
    units = 10.0 ** np.arange(8)[:, None]
    round_numbers = ((np.floor(low / units) + np.arange(-9, 11)) * units).ravel()
    offsets = np.concatenate([round_numbers, [low, high, (low + high) / 2]])
    for tried in (sample[:: len(sample) // 16 + 1], sample):
        near = np.rint((tried - offsets[:, None]) / scale) * scale + offsets[:, None]
        offsets = offsets[(near.astype(sample.dtype) == tried).all(1)]
    if len(offsets):
        return Decimal(scale=scale, offset=float(offsets[0]))
    offsets = values[:_TRIED_OFFSETS].astype(np.float64)
    for value in sample[:: len(sample) // 24 + 1]:
        fits = (np.rint((value - offsets) / scale) * scale + offsets).astype(sample.dtype) == value
        offsets = offsets[fits][: None if fits.mean() < 0.99 else _SAMPLE] if fits.any() else offsets
    offsets = offsets[:_SAMPLE, None]
    fits = (np.rint((sample - offsets) / scale) * scale + offsets).astype(sample.dtype) == sample
    return Decimal(scale=scale, offset=float(offsets[fits.sum(1).argmax(), 0]))

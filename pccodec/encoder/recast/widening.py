"""Whether doubles were once narrower floats, which were cast or went through text."""

import numpy as np

from pccodec.codecs.recast.steps import HALF, SINGLE, SURE_DIGITS, Style, Widening
from pccodec.codecs.scan.columns.grids import decades, with_decimals, with_digits

_SAMPLE = 192
_FEWEST_VALUES = 4  # a table of fewer takes less than a recipe
_NEARLY_ALL, _MANY = 0.95, 0.25  # of a sample; the rest are left to patches
_EVIDENCE = 8  # bits by which a sample's text must be finer than the narrow type: coarser text fits any type
# Our own rounding to 15 digits may be one off, which a small patch mends. Such text is 20 bits finer than float32.
_MISROUNDED, _LONG_TEXT = 2.0**-46, 20
_PLACES = np.arange(1, 16)[:, None]  # text with more holds the double itself


def find_widening(values: np.ndarray) -> Widening | None:
    sample = values[:: values.size // _SAMPLE | 1].ravel()
    sample = sample[np.isfinite(sample) & (sample != 0)]
    if len(np.unique(sample)) < _FEWEST_VALUES:
        return None
    if np.mean(sample.astype(SINGLE) == sample) > _NEARLY_ALL:
        return Widening(SINGLE)
    for dtype in (HALF, SINGLE):
        narrow, found = sample.astype(dtype), []
        spacing = np.log2(np.spacing(np.abs(narrow)).astype(np.float64))
        for style, printed, decimals in (
            (Style.DECIMALS, with_decimals, _PLACES),
            (Style.DIGITS, with_digits, _PLACES - 1 - decades(sample)),
        ):
            errors = np.abs(printed(narrow.astype(np.float64), _PLACES) / sample - 1)
            finer = np.maximum(spacing + decimals * np.log2(10), 0)
            fits = (errors == 0) | (errors < _MISROUNDED) & (finer > _LONG_TEXT)
            evidence = np.where(fits, finer, -_EVIDENCE * (finer > 0)).sum(1)
            if (likely := np.flatnonzero(fits.mean(1) > _NEARLY_ALL)).size and evidence[likely[0]] > _EVIDENCE:
                found.append((np.mean(errors[likely[0]] == 0), Widening(dtype, style, int(_PLACES[likely[0], 0]))))
        if found:
            return max(found, key=lambda each: each[0])[1]
    shortest, is_long = Widening(SINGLE, Style.SHORTEST), with_digits(sample, SURE_DIGITS + 1) != sample
    is_shortest = is_long.sum() > _EVIDENCE and np.mean(shortest.apply(sample.astype(SINGLE)) == sample) > _NEARLY_ALL
    return shortest if is_shortest else None


def loses_bits(step: Widening, values: np.ndarray) -> bool:
    """Whether the text was too coarse for many of the narrow values, which then do not come back as they were."""
    if step.style != Style.DECIMALS:
        return False
    spacings = np.spacing(np.abs(values[:: values.size // _SAMPLE | 1]).astype(step.dtype))
    return bool(np.mean(spacings < 10.0**-step.places) > _MANY)

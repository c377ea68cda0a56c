"""What the colours of a picture or a page stand for."""

import math
from typing import NamedTuple

import numpy as np

BEYOND = "#ff2d95"  # for values past either end of a scale; no colour of the scale is near it
_ERROR_PERCENTILE = 99  # the very worst points would leave all the others one colour
_TAIL = 2  # percent of the values, at each end, that may be outliers
_MARGIN = 0.5  # of the range between the tails: a value that is no further out than this is no outlier
_FEWEST = 20  # values: among fewer, none can be called an outlier
_SAMPLE = 1 << 16
_LONGEST_MIDDLE_TICK = 12  # characters


class Legend(NamedTuple):
    title: str
    low: float
    high: float
    remark: str = ""

    @classmethod
    def of_errors(cls, errors: np.ndarray, unit: str) -> "Legend":
        title, worst = f"Distance to the other cloud, in {unit}", float(errors.max())
        if not worst:
            return cls(title, 0, 0, "Every distance is 0.")
        ceiling = float(np.percentile(errors, _ERROR_PERCENTILE)) or worst
        clipped = f" Clipped at the {_ERROR_PERCENTILE}th percentile: pink is above it." if worst > ceiling else ""
        return cls(title, 0, ceiling, f"Worst: {plain(worst, worst)}.{clipped}")

    @classmethod
    def of_values(cls, title: str, values: np.ndarray) -> "Legend":
        """A scale over the finite `values`, less any outliers."""
        finite = values[np.isfinite(values)].astype(np.float64)
        if not len(finite):
            return cls(title, 0, 0, "No value is finite.")
        least, most = float(finite.min()), float(finite.max())
        low, high = _usual_range(finite)
        remarks = ["Grey is not finite."] if len(finite) < len(values) else []
        if (low, high) != (least, most):
            ends = " to ".join(plain(end, high - low) for end in (least, most))
            remarks.append(f"Clipped: pink is outside the scale. Values run from {ends}.")
        return cls(title, low, high, " ".join(remarks))

    def ticks(self) -> list[str]:
        """Labels to spread evenly from one end to the other."""
        span = self.high - self.low
        low, middle, high = (plain(value, span) for value in (self.low, self.low + span / 2, self.high))
        if not span:
            return [low]
        return [low, middle, high] if len(middle) <= _LONGEST_MIDDLE_TICK else [low, high]


@np.errstate(over="ignore")
def _usual_range(values: np.ndarray) -> tuple[float, float]:
    """Tails are taken of the distinct values too, which finds a stand-in for "none", such as -9999, however common."""
    sample = values if len(values) <= _SAMPLE else np.random.default_rng(0).choice(values, _SAMPLE)
    for each in (sample, np.unique(sample)):
        low, high = np.percentile(each, _TAIL, method="higher"), np.percentile(each, 100 - _TAIL, method="lower")
        margin = _MARGIN * (high - low)
        is_usual = (low - margin <= values) & (values <= high + margin)
        if len(each) >= _FEWEST and low < high and is_usual.any():
            values = values[is_usual]
    return float(values.min()), float(values.max())


def plain(value: float, span: float) -> str:
    """With no prefix such as k or μ, and with the decimals that show a thousandth of `span` or so."""
    if not 1e-9 < span < 1e20:
        return f"{value:,.15g}" if not span else f"{value:.4g}"
    decimals = max(0, 2 - math.floor(math.log10(span)))
    text = f"{value:z,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text

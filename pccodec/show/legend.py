"""What the colours of a picture or a page stand for."""

import math
from typing import NamedTuple

import numpy as np

BEYOND = "#ff2d95"  # for values past either end of a scale; no colour of the scale is near it
UNITS = "in the cloud's units"
_ERROR_PERCENTILE = 99  # the very worst points would leave all the others one colour
_LONGEST_MIDDLE_TICK = 12  # characters


class Legend(NamedTuple):
    title: str
    low: float
    high: float
    remark: str = ""

    @classmethod
    def of_errors(cls, errors: np.ndarray) -> "Legend":
        title, worst = f"Distance to the other cloud, {UNITS}", float(errors.max())
        if not worst:
            return cls(title, 0, 0, "Every distance is 0.")
        ceiling = float(np.percentile(errors, _ERROR_PERCENTILE)) or worst
        clipped = f" Clipped at the {_ERROR_PERCENTILE}th percentile: pink is above it." if worst > ceiling else ""
        return cls(title, 0, ceiling, f"Worst: {plain(worst, worst)}.{clipped}")

    @classmethod
    def of_values(cls, title: str, values: np.ndarray, scaled_to: np.ndarray | None = None) -> "Legend":
        """A scale over all finite `values`, or only over those `scaled_to`."""
        finite = values[np.isfinite(values)]
        if not len(finite):
            return cls(title, 0, 0, "No value is finite.")
        least, most = float(finite.min()), float(finite.max())
        low, high = (least, most) if scaled_to is None else (float(scaled_to.min()), float(scaled_to.max()))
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


def plain(value: float, span: float) -> str:
    """With no prefix such as k or μ, and with the decimals that show a thousandth of `span` or so."""
    if not 1e-9 < span < 1e20:
        return f"{value:,.15g}" if not span else f"{value:.4g}"
    decimals = max(0, 2 - math.floor(math.log10(span)))
    text = f"{value:z,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text

"""Between decimal text and numbers, without losing digits."""

import re

import numpy as np

from pccodec.cloud.columns import cast_if_exact
from pccodec.cloud.metadata import require_valid

_NOTICEABLE_ERROR = 1e-4
_NOTICEABLE_SHARE_OF_EXTENT = 2.0**-20
_PRINTF = re.compile(r"%\.[12]?\d[feEg]")


def as_declared(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Parsed numbers in the type that their header declares, or in a wider one if they do not fit it."""
    if dtype == np.float32:
        return values if needs_double(values) else values.astype(dtype)
    for candidate in (dtype, np.dtype(np.int32)):
        if (cast := cast_if_exact(values, candidate)) is not None:
            return cast
    return values


def needs_double(values: np.ndarray) -> bool:
    """Whether float32 would change digits that matter, as it does far from the origin: 7027198.37 to 7027198.5."""
    values = values[np.isfinite(values)]
    if not values.size:
        return False
    with np.errstate(over="ignore", invalid="ignore"):
        single = values.astype(np.float32).astype(np.float64)
        tolerance = min(_NOTICEABLE_ERROR, np.ptp(values) * _NOTICEABLE_SHARE_OF_EXTENT)
        error = np.abs(single - values)
        values, error = values[error > tolerance], error[error > tolerance]
        # A float32 printed with few digits differs from its text too, but by at most half of the last digit.
        finest_digit = 10.0 ** np.ceil(np.log10(2 * error) - 1e-6)
        digits = values / finest_digit
        return not (np.isfinite(error) & (np.abs(digits - np.rint(digits)) <= np.abs(digits) * 2.0**-48)).all()


def printf_of(cells: list[str], values: np.ndarray) -> str:
    """The conversion that printed these floats, or "" if they are as `texts` writes them or no conversion fits."""
    if values.dtype.kind != "f" or cells == texts(values):
        return ""
    mantissas = [re.split("[eE]", cell)[0] for cell in cells]
    decimals = max(len(mantissa.partition(".")[2]) for mantissa in mantissas)
    digits = max(len(mantissa.replace(".", "").lstrip("+-0")) for mantissa in mantissas)
    conversions = [f"%.{max(digits, 6)}g", *(f"%.{decimals}{letter}" for letter in "feE")]
    return next((printf for printf in conversions if _PRINTF.fullmatch(printf) and texts(values, printf) == cells), "")


def texts(values: np.ndarray, printf: str = "") -> list[str]:
    """Text that reads back as each value: by `printf` where that is exact, and otherwise the shortest."""
    if printf and values.dtype.kind == "f":
        require_valid(bool(_PRINTF.fullmatch(printf)), "a column's format")
        cells = [printf % value for value in values.tolist()]
        with np.errstate(over="ignore"):
            inexact = np.flatnonzero(np.array(cells, np.float64).astype(values.dtype) != values)
        for place, cell in zip(inexact.tolist(), texts(values[inexact])):
            cells[place] = cell
        return cells
    if values.dtype.kind == "b":
        values = values.astype(np.uint8)
    if values.dtype.kind == "f" and values.itemsize < 8:
        return values.astype(str).tolist()
    return list(map(str, values.tolist()))

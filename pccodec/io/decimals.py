"""Between decimal text and numbers, without losing digits."""

import re
from collections import defaultdict, deque
from decimal import Decimal

import numpy as np

from pccodec.cloud.metadata import Metadata, require_valid
from pccodec.errors import InputError

SINGLE_DIGITS, DOUBLE_DIGITS = 6, 15  # that float32 and float64 always give back
_TELLING_DIGITS = {4: 9, 8: 17}  # that tell any two floats of so many bytes apart
_PRINTF = re.compile(r"%\.[12]?\d[feEg]")
_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_BLOCK = 1 << 14  # values printed at a time, so that a check can stop early


@np.errstate(all="ignore")
def prints_from_float32(values: np.ndarray, printf: str) -> bool:
    """Whether `texts` gives every one of these parsed numbers again from its float32, as it does not 540.973524."""
    values = values[np.isfinite(values) & (values != 0)]
    digits, letter = (int(printf[2:-1]), printf[-1]) if printf else (SINGLE_DIGITS, "g")
    decimals = digits if letter == "f" else digits - (letter == "g") - np.floor(np.log10(np.abs(values)))
    scale = np.power(10.0, decimals)
    steps = np.rint(values * scale)
    # Most lie well within half a last digit of their float32, and need not be printed to tell.
    unsure = values[~((steps / scale == values) & (np.abs(values.astype(np.float32) * scale - steps) < 0.49))]
    blocks = (unsure[start : start + _BLOCK] for start in range(0, len(unsure), _BLOCK))
    return all(np.array_equal(np.array(texts(block.astype(np.float32), printf), float), block) for block in blocks)


def has_long_numbers(text: bytes) -> bool:
    return b"0" * (DOUBLE_DIGITS + 1) in text.translate(_AS_ZEROS, b".")


def long_numbers(words: list[str], printed: list[str], values: np.ndarray) -> bytes:
    """The words that are printed as another number, and any others that have the same floats."""
    pairs = enumerate(zip(words, printed)) if words != printed else ()
    rows = [row for row, (x, cell) in pairs if x != cell and len(x) > DOUBLE_DIGITS and Decimal(x) != Decimal(cell)]
    return " ".join(words[row] for row in np.flatnonzero(np.isin(values, values[rows]))).encode()


class LongNumbers:
    """Gives a file's long numbers to the rows that have their floats, each once, wherever those rows are now."""

    def __init__(self, metadata: Metadata) -> None:
        self._stated = dict(metadata.long_numbers)
        self._unused: dict[str, dict[float, deque[str]]] = defaultdict(dict)

    @np.errstate(over="ignore")
    def put(self, column: str, cells: list[str], values: np.ndarray) -> list[str]:
        if values.dtype.kind != "f":
            return cells
        unused = self._unused[column]
        try:
            for word in self._stated.pop(column, b"").decode("ascii").split():
                unused.setdefault(float(values.dtype.type(float(word))), deque()).append(word)
        except ValueError as error:
            raise InputError(f"the digits kept from the original file are damaged: {error}") from error
        if not unused:
            return cells
        return [own.popleft() if (own := unused.get(value)) else cell for cell, value in zip(cells, values.tolist())]


def printf_of(cells: list[str], values: np.ndarray) -> str:
    """The conversion that printed these floats, or "" if they are as `texts` writes them or no conversion fits."""
    if values.dtype.kind != "f" or cells == texts(values):
        return ""
    mantissas = [re.split("[eE]", cell)[0] for cell in cells]
    decimals = max(len(mantissa.partition(".")[2]) for mantissa in mantissas)
    digits = max(len(mantissa.replace(".", "").lstrip("+-0")) for mantissa in mantissas)
    conversions = [f"%.{max(digits, SINGLE_DIGITS)}g", *(f"%.{decimals}{letter}" for letter in "feE")]
    if _TELLING_DIGITS[4] < digits < _TELLING_DIGITS[8]:  # perhaps float32s in full, and other rows have more digits
        conversions.insert(0, f"%.{_TELLING_DIGITS[8]}g")
    return next((printf for printf in conversions if _PRINTF.fullmatch(printf) and texts(values, printf) == cells), "")


def texts(values: np.ndarray, printf: str = "") -> list[str]:
    """Text that reads back as each value: by `printf` where that is exact, and otherwise the shortest."""
    if printf and values.dtype.kind == "f":
        require_valid(bool(_PRINTF.fullmatch(printf)), "a column's format")
        cells = [printf % value for value in values.tolist()]
        if printf[-1] != "f" and int(printf[2:-1]) >= _TELLING_DIGITS[max(values.itemsize, 4)]:
            return cells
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

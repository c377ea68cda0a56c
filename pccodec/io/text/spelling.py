"""How a text file spells a column of numbers, and when the spelling is the value."""

from typing import NamedTuple

import numpy as np

from pccodec.io.decimals import DOUBLE_DIGITS, printf_of, texts

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None")
SAMPLE = 1000  # rows from which the spelling of coordinates is taken; their values are kept in any case
_MOST_DECIMALS = 20


class Spelling(NamedTuple):
    """The default is Python's: the fewest digits that identify the value, and at least one decimal."""

    decimals: int = 1  # at least
    missing: str = "nan"
    printf: str = ""  # in place of the above, for a column with exponents
    decimals_by_row: bytes = b""  # where some values have further zeros at their end

    def cells(self, values: np.ndarray, first_row: int) -> list[str]:
        if values.dtype != np.float64 or self.printf or self == Spelling():
            return texts(values, self.printf)
        places = np.frombuffer(self.decimals_by_row, np.uint8)[first_row : first_row + len(values)]
        places = places if len(places) else np.full(len(values), self.decimals)
        with np.errstate(invalid="ignore", over="ignore"):
            fits = (np.rint(values * 10.0**places) / 10.0**places == values) & (np.abs(values) < 1e16)
        return [
            f"{value:.{decimals}f}" if fit else repr(value) if value == value else self.missing
            for value, decimals, fit in zip(values.tolist(), places.tolist(), fits.tolist())
        ]


def _decimals(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which cells are digits with at most one point, and how many follow the point."""
    point = np.strings.find(cells, b".")
    is_plain = np.strings.str_len(np.strings.strip(cells, b"+-.0123456789")) == 0
    return is_plain & (cells != b""), np.where(point < 0, 0, np.strings.str_len(cells) - point - 1)


def spelling_of(cells: np.ndarray, values: np.ndarray, by_row: bool) -> Spelling:
    """`cells` are bytes with no spaces and a point for a decimal comma."""
    is_plain, decimals = _decimals(cells)
    fewest = min(int(decimals[is_plain].min()), _MOST_DECIMALS) if is_plain.any() else 1
    ends_in_zero = is_plain & np.strings.endswith(cells, b"0")
    if fewest > 1 and not ends_in_zero.any():
        fewest = 1  # no value was padded
    is_padded = ends_in_zero & (decimals > fewest) & (decimals <= _MOST_DECIMALS) & by_row
    if is_padded.any() and (decimals[decimals > fewest] == decimals[is_padded][0]).all():
        is_padded = decimals > fewest  # as where "0" stands among "1.250000": runs of one count compress well
    by_rows = np.where(is_padded, decimals, fewest).astype(np.uint8).tobytes() if is_padded.any() else b""
    gaps = cells[np.isnan(values)]
    spelling = Spelling(fewest, gaps[0].decode() if len(gaps) else "nan", "", by_rows)
    sample, numbers = cells[:SAMPLE].astype(str).tolist(), values[:SAMPLE]
    printf = "" if spelling.cells(numbers, 0) == sample else printf_of(sample, numbers)
    return Spelling(printf=printf) if printf else spelling


def _has_lettered_code(cells: np.ndarray) -> bool:
    """Programs that print an exponent give it a sign, or the number a point."""
    lettered = cells[np.strings.find(cells, b"E") > 0]
    return bool(len(lettered) and np.strings.isdigit(np.strings.replace(lettered, b"E", b"")).any())


def is_code(cells: np.ndarray, values: np.ndarray) -> bool:
    """Whether numbers would not do: for 007 and 12E4, for 1.10 beside 1.1, and for more digits than float64 has."""
    digits = np.strings.lstrip(cells, b"+-")
    lengths = np.strings.str_len(digits)
    if (np.strings.startswith(digits, b"0") & (lengths > 1) & np.strings.isdigit(digits)).any():
        return True
    if values.dtype.kind != "f":
        return False
    if (np.strings.isdigit(digits) & (np.abs(values) >= 2**53)).any() or _has_lettered_code(digits):
        return True
    is_plain, decimals = _decimals(cells)
    is_fraction = is_plain & (values != np.rint(values))
    is_padded = is_fraction & np.strings.endswith(cells, b"0")
    if is_padded.any() and np.isin(values[is_fraction & ~is_padded], values[is_padded]).any():
        return True
    long = is_plain & (lengths > DOUBLE_DIGITS + (decimals > 0))
    return any(
        cell.rstrip("0") != repr(value).rstrip("0") and cell.lstrip("0") != f"{value:.{places}f}".lstrip("0")
        for cell, value, places in zip(
            digits[long].astype(str).tolist(), np.abs(values[long]).tolist(), decimals[long].tolist()
        )
    )

"""Whether coded fields still tell the truth about their points. Only the encoder asks."""

import re
from typing import NamedTuple

import numpy as np

from pccodec.codecs.fields.groups import Group
from pccodec.encoder.fields.labels import row_keys
from pccodec.encoder.fields.roles import Role

_MOST_WRONG = {Role.CLASS: 1 / 3, Role.RECORD: 0.1, Role.MEASURE: 0.1}  # of the points
_OF_A_CONSTANT = {Role.CLASS: 0.9, Role.RECORD: 0.5}  # of the errors that the commonest label alone would make
_MOST_IN_GAPS = 0.01  # of a measure's values; no time may be
_TIME = re.compile(r"time|stamp|^ts?$")
_SAMPLE = 1 << 16


class Tally(NamedTuple):
    """Counts of points, which add up over tiles."""

    wrong: float = 0
    allowed: float = 0

    @property
    def is_true(self) -> bool:
        return self.wrong <= self.allowed

    def plus(self, other: "Tally") -> "Tally":
        return Tally(self.wrong + other.wrong, self.allowed + other.allowed)


def label_allowance(role: Role, rows: np.ndarray) -> float:
    """How many may be wrong. A rare flag that comes back unset everywhere is nearly always right, and still false."""
    keys = row_keys(rows)
    values, counts = np.unique(keys[:: 1 + len(keys) // _SAMPLE], return_counts=True)
    others = np.count_nonzero(keys != values[counts.argmax()])
    return min(_MOST_WRONG[role] * len(rows), _OF_A_CONSTANT[role] * others)


def label_tally(rows: np.ndarray, decoded: np.ndarray, allowance: float) -> Tally:
    return Tally(int(np.count_nonzero(row_keys(rows) != row_keys(decoded))), allowance)


@np.errstate(over="ignore", invalid="ignore")
def measure_tally(group: Group, rows: np.ndarray, decoded: np.ndarray) -> Tally:
    """A value is wrong if it is out by more than the usual distance between deciles.

    That distance ignores gaps, such as the hours between two flight lines, and values in a gap count many times over.
    """
    wrong, share = 0.0, _MOST_WRONG[Role.MEASURE]
    gap_weight = len(rows) if _TIME.search(group.names[0].lower()) else share / _MOST_IN_GAPS
    for true, got in zip(rows.T.astype(np.float64), decoded.T.astype(np.float64)):
        finite = np.isfinite(true) & np.isfinite(got)
        far = np.count_nonzero(~finite & (true != got) & ~(np.isnan(true) & np.isnan(got)))
        true, got, in_gaps = true[finite], got[finite], 0
        if len(occurring := np.unique(true)):
            reach = _decile(true, occurring)
            far += np.count_nonzero(np.abs(true - got) > reach)
            at = np.searchsorted(occurring, got := np.sort(got))
            above, below = occurring.take(at, mode="clip"), occurring.take(at - 1, mode="clip")
            in_gaps = int(np.count_nonzero(np.minimum(np.abs(above - got), np.abs(got - below)) > reach / 8))
        wrong += max(far, gap_weight * in_gaps) / group.columns
    return Tally(wrong, share * len(rows))


def _decile(values: np.ndarray, distinct: np.ndarray) -> float:
    """Among the distinct values, if one of them is most of the values."""
    for ordered in (np.sort(values[:: 1 + len(values) // _SAMPLE]), distinct):
        if reach := float(np.median(np.diff(ordered[np.arange(11) * (len(ordered) - 1) // 10]))):
            return reach
    return 0.0

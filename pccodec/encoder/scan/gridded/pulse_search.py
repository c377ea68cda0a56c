"""How the encoder finds a survey's pulses among its fields."""

import re

import numpy as np

from pccodec.codecs.scan.columns.column import WIDE_BITS, Column
from pccodec.codecs.scan.gridded.pulses import MOST_CHOICES, TIME_TYPES, Clock, Pulses
from pccodec.codecs.scan.lists import magnitude_bits
from pccodec.encoder.choices import decided
from pccodec.encoder.scan.columns.describing import describe
from pccodec.spatial import morton

_TIMES = ("gpstime", "timestamp", "time", "t")
_CHANNELS = ("scannerchannel", "userdata", "pointsourceid", "scandirectionflag")
_SAMPLE = 1 << 14
_MOST_CHANNELS = 4  # that the format has
_LONGEST_TURN = 200  # rows on average: a field that changes less often marks flight lines, not interleaved channels
_OVERLAP = 0.05  # of the rows, whose times must lie within another stretch for a trial in the order of time
_RARE_WAIT = 6  # a wait that occurs no more often does not pay for its place in the list
_FINE_SHARE = 0.6  # of the pulses must have a time of their own, for times to count pulses
_OFF_BEAT = 0.15  # of a beat, that a wait may be from a multiple of it


def _named(fields: dict[str, np.ndarray], *names: str) -> list[np.ndarray]:
    """LAS's names, however PDAL or CloudCompare spell them."""
    plain = {re.sub(r"^scalar|[^a-z]", "", name.lower()): values for name, values in fields.items()}
    return [plain[name] for name in names if name in plain and plain[name].ndim == 1 and plain[name].dtype.kind != "U"]


def is_from_las(fields: dict[str, np.ndarray]) -> bool:
    return bool(_named(fields, "numberofreturns"))


def find_time(fields: dict[str, np.ndarray]) -> Column | None:
    for values in _named(fields, *_TIMES):
        if values.dtype in TIME_TYPES and (values != values[0]).any():
            time = describe(np.ascontiguousarray(values), bits=WIDE_BITS, tables=False)
            return time if time.mapping.top else None
    return None


def find_echoes(fields: dict[str, np.ndarray], count: int) -> np.ndarray:
    """Without their channels."""
    echoes = np.zeros(count, np.int16)
    for name, shift in (("returnnumber", 4), ("numberofreturns", 0)):
        echoes |= next(((values.astype(np.int16) & 15) << shift for values in _named(fields, name)), 1 << shift)
    return (
        echoes
        if echoes.max() < MOST_CHOICES or np.count_nonzero(np.bincount(echoes)) <= MOST_CHOICES
        else echoes & 0x77
    )


def is_interleaved(time: Column) -> bool:
    """Whether stretches of the rows overlap in time, as a COPC file's levels do. Sorting them then fills their gaps."""
    ticks = time.indices
    ends = np.append(np.flatnonzero(ticks[1:] < ticks[:-1]), len(ticks) - 1)
    sample, starts = ticks[:: len(ticks) // 256 | 1], np.append(0, ends[:-1] + 1)
    stretches = np.searchsorted(np.sort(ticks[starts]), sample, "right") - np.searchsorted(np.sort(ticks[ends]), sample)
    return bool(np.mean(stretches > 1) > _OVERLAP)


def time_order(time: Column, echoes: np.ndarray) -> np.ndarray:
    order = morton.sort((echoes >> 4).astype(np.int64))[1]
    return order[morton.sort(time.indices[order])[1]]


def with_channels(echoes: np.ndarray, fields: dict[str, np.ndarray], cells: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Where a field tells apart scan lines that alternate in `rows`, each is followed on its own."""

    def stride_bits(order: np.ndarray) -> float:
        return magnitude_bits(np.diff(cells[:2, rows[order]], 2))

    best, least = None, None
    for values in _named(fields, *_CHANNELS):
        sample = values[rows]
        changes = np.count_nonzero(sample[1:] != sample[:-1])
        if changes > len(rows) / _LONGEST_TURN and len(np.unique(sample)) <= _MOST_CHANNELS:
            least = stride_bits(np.arange(len(rows))) - 0.02 if least is None else least
            if (bits := stride_bits(np.argsort(sample, kind="stable"))) < least:
                best, least = values, bits
    if best is None:
        return echoes
    channels = np.searchsorted(np.unique(best[rows]), best).astype(np.int16) & 3
    both = echoes | channels << 8
    return both if np.count_nonzero(np.bincount(both)) <= MOST_CHOICES else echoes


def fit_pulses(echoes: np.ndarray, time: Column | None) -> Pulses:
    if time is None or len(echoes) < 2:
        return Pulses(echoes, None)
    step = len(echoes) // _SAMPLE | 1
    sample, is_first = time.indices[1::step] - time.indices[:-1:step], echoes[1::step] >> 4 & 15 <= 1
    waits, repeats = np.unique(sample, return_counts=True)
    common = np.argsort(-repeats, kind="stable")[
        : min(np.count_nonzero(repeats > max(_RARE_WAIT // step, 1)), MOST_CHOICES - 1)
    ]
    moved = np.abs(sample[sample != 0]).astype(np.float64)
    beat, regular = _beat(moved[:: len(moved) // 2048 | 1]) if len(moved) else (1.0, False)
    fine = bool(np.count_nonzero(sample[is_first]) > _FINE_SHARE * np.count_nonzero(is_first))
    return Pulses(echoes, Clock(time, waits[common], beat, decided("fine times", fine), regular))


def _beat(waits: np.ndarray) -> tuple[float, bool]:
    """The longest time that most waits are multiples of, and whether that is worth saying."""
    ordered = np.sort(waits)
    best, most = float(ordered[len(waits) // 2]), 0.3
    for beat in dict.fromkeys(ordered[[len(waits) // share for share in (2, 4, 16, 64, 512)]].tolist()):
        for reach in (1, 4, 32, 256):
            beats = np.rint(waits / beat)
            close = (beats >= 1) & (beats <= reach) & (np.abs(waits - beats * beat) <= max(_OFF_BEAT * beat, 1.25))
            beat = float(waits[close].sum() / beats[close].sum()) if close.any() else beat
        beats = np.rint(waits / beat)
        share = np.mean((beats >= 1) & (np.abs(waits - beats * beat) <= max(0.1 * beat, 1)))
        if share > most + 0.1:
            best, most = beat, share
    return max(best, 1.0), bool(most > 0.6 and best > 4)

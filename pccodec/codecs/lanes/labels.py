"""A column of integers of which a few are nearly all, each from its lane's last few and from a guide."""

from typing import Any

import numpy as np

from pccodec.codecs.lanes.layout import PADDING, Deal, deliver, fetch
from pccodec.codecs.scan.lists import code_choice, code_list, code_rows
from pccodec.entropy.lanes.streams import LanesCoder
from pccodec.entropy.lanes.tokens import LANES, TOKENS, code_tokens, new_tables
from pccodec.entropy.serial.range_coder import aligned_zeros
from pccodec.jit.compiling import compiled
from pccodec.jit.vectors import I32, FlatArray, Lanes, vectorised
from pccodec.spatial import morton

RARE = TOKENS - 1  # the rank of every value that is not listed
HISTORIES, SHORT_HISTORIES = 192, 4  # contexts that a lane's last ranks give; and those beside a guide of many values
MOST_GUIDES, FEW_GUIDES = 1024, 8
_SAMPLE, _SMALL_SAMPLE = 2048, 256
_DOMINANT, _FAR = 4, 16  # a value is worth a flag if one row in so many has it, and most others are this far from it
_SPARSE = 64  # rows for each that is not the commonest value: a list of those is then quicker, and no larger
_HASH_BITS = 12

_PAST = np.dtype([*((name, "i4", LANES) for name in ("last", "second", "third", "run", "guide")), ("histories", "i4")])
_NO_GUIDE = np.zeros(0, np.uint16)


def common_values(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By a sample: the values that may be listed, the commonest first, and their shares."""
    sample = values[:: len(values) // _SAMPLE | 1]
    distinct, counts = morton.runs(np.sort(sample))
    common = np.argsort(-counts, kind="stable")[:RARE]
    return distinct[common].astype(np.int64), counts[common] / len(sample)


def code_labels(
    coder: LanesCoder,
    lanes: Deal,
    given: np.ndarray | None,
    dtype: Any,
    guide: np.ndarray | None = None,
    guides: int = 1,
) -> np.ndarray:
    """Integers of any type. Each row's `guide` is below `guides`; without one, the row above guides."""
    count, common, ranks = len(lanes.order), None, np.empty(len(lanes.order), np.uint8)
    if given is not None:
        common, shares = common_values(given)
        common = common[: 1 if (1 - shares[0]) * _SPARSE < 1 or count < _SPARSE else RARE]
    common = code_list(coder, code_choice(coder, RARE - 1, common is not None and len(common) - 1) + 1, common)
    if len(common) == 1:
        rare = code_rows(coder, count, None if given is None else np.flatnonzero(given != common[0]))
        values = np.full(count, common.astype(dtype)[0]) if given is None else given
    else:
        if given is not None:
            _rank(given.astype(np.int64, copy=False), common, np.zeros(1 << _HASH_BITS, np.uint8), ranks)
        _code_ranks(coder, lanes, len(common), ranks, guide, guides)
        rare = np.flatnonzero(ranks == RARE)
        values = common.astype(dtype).take(ranks, mode="clip") if given is None else given
    listed = code_list(coder, len(rare), None if given is None else given[rare])
    if given is None:
        values[rare] = listed
    return values


def dominant_value(values: np.ndarray) -> int | None:
    """One that many rows have, and that is far from the others, as a mark for "no data" is."""
    sample = np.sort(values[:: len(values) // _SMALL_SAMPLE | 1])
    reach = len(sample) // _DOMINANT
    if not reach or not len(long := np.flatnonzero(sample[reach:] == sample[:-reach])):
        return None
    distances = np.abs(sample - sample[long[0]])
    return int(sample[long[0]]) if np.count_nonzero(distances > _FAR) > 0.8 * np.count_nonzero(distances) else None


def _code_ranks(coder: LanesCoder, lanes: Deal, listed: int, ranks: np.ndarray, guide: Any, guides: int) -> None:
    lag = lanes.lag if guide is None else 0
    past, guides = aligned_zeros(1, _PAST)[0], 4 if lag else guides
    past["histories"] = histories = HISTORIES if guides <= FEW_GUIDES else SHORT_HISTORIES
    prior = np.zeros(TOKENS, np.int32)
    prior[:listed], prior[RARE] = np.maximum(24 >> np.minimum(np.arange(listed) >> 1, 8), 2), 1
    guide = _NO_GUIDE if guide is None else guide.astype(np.uint16, copy=False)
    laid, tables = np.zeros(lanes.rows.shape if lag else (0, LANES), np.uint8), new_tables(guides * histories + 1)
    coder.run(_code, lanes.rows.size, prior, tables, past, lanes.rows, lanes.kinds, guide, ranks, laid, lag)


@compiled
def _rank(values: Any, common: Any, slots: Any, ranks: Any) -> None:
    """Each value's place among the common ones, by a hash table. Of two that collide, the rarer is not found."""
    for rank in range(len(common) - 1, -1, -1):
        slots[np.uint64(common[rank] * 0x1E3779B97F4A7C15) >> np.uint64(64 - _HASH_BITS)] = rank
    for row in range(len(values)):
        rank = slots[np.uint64(values[row] * 0x1E3779B97F4A7C15) >> np.uint64(64 - _HASH_BITS)]
        ranks[row] = rank if common[rank] == values[row] else RARE


@vectorised()
def _choose_tables(coder: Any, past: Any, kinds: FlatArray, idle: Lanes) -> None:
    """The context is the guide, and the last three ranks or else the length of their run."""
    last, second, third, run = (each.load(LANES) for each in (past.last, past.second, past.third, past.run))
    recent = last.at_most(15) * 8 + second.at_most(3) * 2 + third.at_most(1)
    history = (run < 2).where(recent, last.at_most(3) * 16 + (run - 2).at_most(15) + 128)
    history = (past.histories[0] < HISTORIES).spread(LANES).where(last.at_most(SHORT_HISTORIES - 1), history)
    is_padding = kinds.load(LANES).equals(PADDING)
    coder.context.store(is_padding.where(idle.to(I32), past.guide.load(LANES) * past.histories[0] + history))
    coder.token.store(is_padding.where(0, coder.token.load(LANES)))


@vectorised()
def _look_above(past: Any, laid: FlatArray) -> None:
    """The guide is whether the row above, and the one after that, have the commonest value."""
    past.guide.store(laid.load(LANES).to(I32).at_most(1) * 2 + laid.load(LANES, LANES).to(I32).at_most(1))


@vectorised()
def _remember(coder: Any, past: Any) -> None:
    """Moves each lane's history on."""
    rank, last = coder.token.load(LANES), past.last.load(LANES)
    past.run.store(rank.equals(last).where(past.run.load(LANES) + 1, 0))
    past.third.store(past.second.load(LANES))
    past.second.store(last)
    past.last.store(rank)


@compiled
def _code(
    coder: Any, tables: Any, past: Any, rows: Any, kinds: Any, guide: Any, ranks: Any, laid: Any, lag: int
) -> None:
    """Each row's rank."""
    for step in range(len(rows)):
        if not coder.decoding:
            fetch(coder.token, ranks, rows[step])
        if len(guide):
            fetch(past.guide, guide, rows[step])
        elif 0 < lag <= step:
            _look_above(past, laid[step - lag])
        _choose_tables(coder, past, kinds[step], len(tables) - 1)
        code_tokens(coder, tables)
        _remember(coder, past)
        if lag:
            for lane in range(LANES):
                laid[step, lane] = coder.token[lane]
        if coder.decoding:
            deliver(coder.token, ranks, rows[step])

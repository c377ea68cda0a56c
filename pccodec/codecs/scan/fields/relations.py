"""A column that follows what is already coded: a multiple of one source, plus tables that others look up."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import final

import numpy as np

from pccodec.codecs.scan.columns.column import Column, code_listed
from pccodec.codecs.scan.columns.ordinals import as_reals, ordinals
from pccodec.codecs.scan.lists import code_choice, code_flag, code_real
from pccodec.codecs.scan.model import Geometry
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.errors import CorruptStreamError

KEY_BITS = 20
MOST_TABLES = 2
REACH = 3  # the source that is a point's distance from the origin

Listing = Callable[[np.ndarray], Column] | None  # the encoder's description of a table's entries


class Sources:
    """x, y, z, the distance from the origin, the geometry's keys and measures, and then each column as it is coded."""

    def __init__(self, points: Geometry) -> None:
        self._xyz = points.xyz
        self._columns = [*points.xyz.T, points.xyz[:, 0], *points.keys, *points.measures]
        self.given = len(self._columns)
        self.keys = range(REACH + 1, REACH + 1 + len(points.keys))

    def __len__(self) -> int:
        return len(self._columns)

    def copy(self) -> "Sources":
        other = copy.copy(self)
        other._columns = list(self._columns)
        return other

    def append(self, values: np.ndarray) -> None:
        self._columns.append(values)

    def keep_last(self, start: int) -> None:
        """Of the sources from `start` on."""
        del self._columns[start:-1]

    def dtype(self, source: int) -> np.dtype:
        return np.dtype(np.float64) if source == REACH else self._columns[source].dtype

    def at(self, source: int, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        if source != REACH:
            return self._columns[source][rows]
        x, y, z = as_reals(self._xyz[rows]).T
        return np.sqrt(x * x + y * y + z * z)

    def remainder(self, others: int, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The magnitude that makes a unit vector with the latest few sources."""
        squares = sum(as_reals(self.at(source, rows)) ** 2 for source in range(len(self) - others, len(self)))
        return np.sqrt(np.maximum(1 - squares, 0))

    def key(self, source: int) -> np.ndarray:
        return ordinals(self.at(source)) & (1 << KEY_BITS) - 1


@dataclass(frozen=True)
class Lookup:
    source: int
    key: np.ndarray  # each row's
    entries: np.ndarray  # float64, for every key up to the largest


@final
@dataclass(frozen=True)
class Relation:
    """scale * measure + offset + the tables' entries, then brought within one period above `low` if that is set."""

    measure: int = 0
    scale: float = 0.0
    offset: float = 0.0
    tables: tuple[Lookup, ...] = ()
    period: float = 0.0
    low: float = 0.0

    def predict(self, sources: Sources, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        values = sources.at(self.measure, rows)
        predicted = as_reals(values) * self.scale + self.offset if self.scale else np.full(len(values), self.offset)
        for table in self.tables:
            predicted += table.entries.take(table.key[rows])
        if self.period:
            predicted -= np.floor((predicted - self.low) / self.period) * self.period
        return predicted


def code_relation(coder: SerialCoder, sources: Sources, given: Relation | None, listing: Listing) -> Relation:
    scale, offset = code_real(coder, given and given.scale), code_real(coder, given and given.offset)
    measure = code_choice(coder, len(sources) - 1, given and given.measure) if scale else 0
    count = code_choice(coder, MOST_TABLES, given and len(given.tables))
    tables = tuple(
        _code_table(coder, sources, given.tables[place] if given else None, listing) for place in range(count)
    )
    if not code_flag(coder, given and given.period):
        return Relation(measure, scale, offset, tables)
    period, low = code_real(coder, given and given.period), code_real(coder, given and given.low)
    if period <= 0:
        raise CorruptStreamError("a field repeats with a period that is not positive")
    return Relation(measure, scale, offset, tables, period, low)


def _code_table(coder: SerialCoder, sources: Sources, given: Lookup | None, listing: Listing) -> Lookup:
    source = code_choice(coder, len(sources) - 1, given and given.source)
    key = sources.key(source) if given is None else given.key
    present = np.flatnonzero(np.bincount(key))
    listed = listing(given.entries[present]) if given and listing else None
    entries = np.zeros(present[-1] + 1)
    entries[present] = as_reals(code_listed(coder, entries.dtype, len(present), listed).values)
    return Lookup(source, key, entries)

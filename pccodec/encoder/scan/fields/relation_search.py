"""The encoder's search for a relation. It looks at a sample: a wrong guess only costs bits."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pccodec.codecs.scan.columns.ordinals import as_reals
from pccodec.codecs.scan.fields.relations import KEY_BITS, Lookup, Relation, Sources
from pccodec.codecs.scan.model import LAST, ROW, SECOND, Geometry
from pccodec.encoder.scan.fields.weights import sample_rows

_SAMPLE, _FITTED = 127, 8192
_RECENT = 8  # earlier columns that are tried
_SMALL_KEY = 512  # values of a second table's key
_ENTRY_BITS = 16  # about what an entry of a table costs
# In bits a row: a column that needs no relation; what one must save; and what calls for a second table.
_NEXT_TO_NOTHING, _LEAST_GAIN, _UNEXPLAINED = 0.25, 0.5, 1.5
_MOST_SHARE = 0.8  # of a column's bits that a relation may leave, since the estimate for neighbours is pessimistic


class LastPlaces(NamedTuple):
    """Of floats, whose relation leaves a residual in their type's last places."""

    dtype: np.dtype
    unused: int  # of the type's bits, which cost nothing without a relation
    raw: float  # bits a row that are sent as they are without one


class _Key:
    """A source whose values sort the rows into groups, and for each group one row that stands for it."""

    def __init__(self, source: int | None, key: np.ndarray) -> None:
        self.source, self.key, self.sizes = source, key, np.bincount(key)
        self.groups = int(np.count_nonzero(self.sizes))
        self.mates = np.zeros(len(self.sizes), np.int64)
        self.mates[key] = np.arange(len(key))
        self.moves: dict[int, np.ndarray] = {}  # each source in the sampled rows, less that in their mates


class RelationSearch:
    def __init__(self, points: Geometry, sources: Sources) -> None:
        self._near, self._sources, self._count = points.near, sources, len(points.near)
        self._rows = sample_rows(self._count, _SAMPLE)
        self._keys: dict[int | None, _Key | None] = {}

    def find(
        self,
        wanted: np.ndarray,
        exact: bool,
        floats: LastPlaces | None,
        earlier: Relation | None = None,
        eagerly: bool = False,
    ) -> Relation | None:
        """`wanted` is float64: indices, or else `floats`. If `exact`, only near certainty will do.

        If `eagerly`, it need promise no gain. With the relation that the frame before had, only its sources are tried.
        """
        rows, near = self._rows, self._near[self._rows]
        steps = np.ones(len(rows)) if floats is None else np.spacing(np.abs(wanted[rows]).astype(floats.dtype))
        steps = np.maximum(steps.astype(np.float64), np.abs(wanted[rows]).max() * 2.0**-53 + 1e-200)
        last, second, before = (wanted[near[:, place]] for place in (LAST, SECOND, ROW))
        plain = float(_bits(wanted[rows] - np.stack([last, before, 2 * last - second]), steps).min())
        if plain < _NEXT_TO_NOTHING:
            return None
        usual = plain - (floats.unused if floats else 0)
        most = min(_LEAST_GAIN if exact else usual - _LEAST_GAIN, usual * _MOST_SHARE)
        if floats and not exact:
            most = max(most, min(plain, floats.raw) + 1)
        most = plain + 1 if eagerly else most

        def cost(relation: Relation | None) -> float:
            if relation is None:
                return np.inf
            entries = sum(np.count_nonzero(table.entries) for table in relation.tables) + 8
            left = float(_bits(wanted[rows] - relation.predict(self._sources, rows), steps))
            return left + entries * min(_ENTRY_BITS, plain + 2) / self._count

        measures = sorted(
            {*range(self._sources.given), *range(max(len(self._sources) - _RECENT, 0), len(self._sources))}
        )
        keyed = measures
        if earlier is not None:
            if same := self._again(earlier, wanted, np.median(steps)):
                return same
            if cost(refitted := self._refitted(earlier, wanted, steps, exact)) < min(most, _UNEXPLAINED):
                return refitted
            measures, keyed = [earlier.measure], [table.source for table in earlier.tables]
        keys = [key for source in [None, *keyed] if (key := self._key(source, exact))]
        tried = [(*self._try(wanted, key, measures, steps), key) for key in keys]
        bits, measure, scale, key = min(tried, key=lambda each: each[0])
        found = self._fit(wanted, measure, scale, key, steps) if bits < most + 1 else None
        if (bits := cost(found)) > _UNEXPLAINED and not exact and plain > 1:
            other = self._two_tables(wanted, keys, steps, min(most, bits - _LEAST_GAIN))
            bits, found = min((bits, found), (cost(other), other), key=lambda each: each[0])
        return found if bits < most else None

    def _again(self, earlier: Relation, wanted: np.ndarray, step: float) -> Relation | None:
        """The very same, if it leaves next to nothing."""
        tables = tuple(replace(table, key=self._sources.key(table.source)) for table in earlier.tables)
        if any(table.key.max() >= len(table.entries) for table in tables):
            return None
        same, rows = replace(earlier, tables=tables), sample_rows(self._count, 1024)
        return same if (np.abs(wanted[rows] - same.predict(self._sources, rows)) <= step / 2).all() else None

    def _refitted(self, earlier: Relation, wanted: np.ndarray, steps: np.ndarray, exact: bool) -> Relation | None:
        """With new entries in the first of two tables, such as each firing's time. Solving for the second is slow."""
        if len(earlier.tables) < 2 or not (key := self._key(earlier.tables[0].source, exact)):
            return None
        second = replace(earlier.tables[1], key=self._sources.key(earlier.tables[1].source))
        if second.key.max() >= len(second.entries):
            return None
        entries = _rounded(_typical(wanted - second.entries[second.key], key), steps)
        return Relation(tables=(Lookup(earlier.tables[0].source, key.key, entries), second))

    def _key(self, source: int | None, exact: bool) -> _Key | None:
        if source not in self._keys:
            self._keys[source] = None
            if source is None:
                self._keys[source] = _Key(None, np.zeros(self._count, np.uint8))
            elif source >= self._sources.keys.start and self._sources.dtype(source).kind in "biu":
                sample = self._sources.at(source, self._rows)
                if 0 <= sample.min() < sample.max() < 1 << KEY_BITS and (not exact or source in self._sources.keys):
                    key = _Key(source, self._sources.key(source))
                    self._keys[source] = key if key.groups < self._count / 3 else None
        return self._keys[source]

    def _try(self, wanted: np.ndarray, key: _Key, measures: list[int], steps: np.ndarray) -> tuple[float, int, float]:
        """Within a group, a table cancels out. Returns the bits a row that are left, the measure and its scale."""
        mates = key.mates[key.key[self._rows]] if key.source else self._rows[::-1]
        for source in set(measures) - set(key.moves):
            values = as_reals(self._sources.at(source, np.concatenate([self._rows, mates])))
            key.moves[source] = values[: len(mates)] - values[len(mates) :]
        changes, moves = wanted[self._rows] - wanted[mates], np.array([key.moves[source] for source in measures])
        ratios = np.sort(np.where(moves != 0, changes / moves, np.inf), axis=1)
        scales = ratios[np.arange(len(measures)), np.minimum(np.count_nonzero(moves, axis=1) // 2, len(mates) - 1)]
        scales[~((np.abs(scales) > 1e-60) & (np.abs(scales) < 1e60))] = 0
        bits, alone = _bits(changes - scales[:, None] * moves, steps), float(_bits(changes, steps))
        best, table = int(bits.argmin()), key.groups * _ENTRY_BITS / self._count
        return (
            (alone + table, 0, 0.0) if alone <= bits[best] + 0.1 else (bits[best] + table, measures[best], scales[best])
        )

    def _fit(self, wanted: np.ndarray, measure: int, scale: float, key: _Key, steps: np.ndarray) -> Relation:
        left = wanted
        if scale:
            values, rows = as_reals(self._sources.at(measure)), sample_rows(self._count, _FITTED)
            mates = key.mates[key.key[rows]] if key.source else rows[::-1]
            moves, changes = values[rows] - values[mates], wanted[rows] - wanted[mates]
            for _ in range(2):
                errors = changes - scale * moves
                close = np.abs(errors) <= 6 * np.quantile(np.abs(errors), 0.7)
                scale += float(moves[close] @ errors[close] / max(moves[close] @ moves[close], 1e-200))
            left = wanted - scale * values
        entries = _rounded(_typical(left, key), steps)
        if key.source is None:
            return Relation(measure, scale, float(entries[0]))
        return Relation(measure, scale, 0.0, (Lookup(key.source, key.key, entries),))

    def _two_tables(self, wanted: np.ndarray, keys: list[_Key], steps: np.ndarray, most: float) -> Relation | None:
        """A firing's time plus its beam's delay, say. The second key is one of the geometry's, with few values."""
        rows, best = sample_rows(self._count, _FITTED), None
        overall = np.abs(wanted[self._rows] - wanted[self._rows[::-1]]).mean()
        for first in keys[1:]:
            mates = first.mates[first.key[rows]]
            changes = wanted[rows] - wanted[mates]
            if np.median(np.abs(changes)) > overall / 8:
                continue
            for second in keys[1:]:
                if second is not first and second.source in self._sources.keys and len(second.sizes) <= _SMALL_KEY:
                    delays = _solve_differences(second.key[rows], second.key[mates], changes, len(second.sizes))
                    left = changes - delays[second.key[rows]] + delays[second.key[mates]]
                    # Each difference has two rows' rounding errors, and a table's mean has next to none.
                    bits = _bits(left[mates != rows] / 2, np.median(steps)) + first.groups * _ENTRY_BITS / self._count
                    if bits < most:
                        most, best = float(bits), (first, second, delays)
        if best is None:
            return None
        first, second, delays = best
        delays = delays - delays[second.sizes > 0].min()  # the first beam fires at once, so entries are then true times
        left = wanted - _typical(wanted - delays[second.key], first)[first.key]
        delays = _rounded(_typical(left, second), steps)
        entries = _rounded(_typical(wanted - delays[second.key], first), steps)
        tables = Lookup(first.source or 0, first.key, entries), Lookup(second.source or 0, second.key, delays)
        return Relation(tables=tables)


def _bits(errors: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Roughly what errors cost each. Under half a step they round away."""
    sizes = np.abs(errors) / steps
    return np.where(sizes > 0.5, np.log2(sizes + 0.5) + 1.5, 0).mean(-1)


def _typical(values: np.ndarray, key: _Key) -> np.ndarray:
    """Each group's mean, less the strays: those far from the median of three of its rows."""
    picks = np.zeros((3, len(key.sizes)))
    picks[0] = picks[2] = values[key.mates]
    picks[1, key.key[::-1]] = values[::-1]
    half = len(values) // 2
    picks[2, key.key[:half]] = values[:half]
    middle = np.sort(picks, axis=0)[1]
    errors = values - middle[key.key]
    sample = np.abs(errors[:: len(errors) // 1024 | 1])
    close = np.abs(errors) <= 6 * np.quantile(sample, 0.8)
    means = middle + np.bincount(key.key, errors * close) / np.maximum(np.bincount(key.key, close), 1)
    return np.where(key.sizes > 0, means, 0)


def _rounded(entries: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """To a fraction of the finer values' last place."""
    unit = 2.0 ** np.floor(np.log2(np.quantile(steps, 0.25) / 8))
    coarse = np.abs(entries) * 2.0**-26 >= unit
    return as_reals(np.where(coarse | (entries != entries.astype(np.float32)), np.rint(entries / unit) * unit, entries))


def _solve_differences(first: np.ndarray, second: np.ndarray, differences: np.ndarray, size: int) -> np.ndarray:
    """The table whose entries at `first` less those at `second` are nearest `differences`."""
    weights = np.ones(len(first))
    for _ in range(4):
        pairs = np.bincount(first * size + second, weights, size * size).reshape(size, size)
        np.fill_diagonal(pairs, 0)
        pairs += pairs.T
        weighted = weights * differences
        target = np.bincount(first, weighted, size) - np.bincount(second, weighted, size)
        table = np.linalg.solve(np.diag(pairs.sum(1) * (1 + 1e-12) + 1e-30) - pairs, target)
        errors = np.abs(differences - table[first] + table[second])
        # Soft weights, so that an entry which one stray has pulled away is pulled back by its other pairs.
        weights = 1 / (1 + (errors / (4 * np.median(errors[::8]) + 1e-300)) ** 2) + 1e-18
    return table - table[first[0]]

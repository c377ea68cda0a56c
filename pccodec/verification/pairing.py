"""Pair the points of two clouds one for one, whatever their order."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from pccodec.encoder.tolerance import beyond_tolerance


def row_hashes(arrays: Iterable[np.ndarray], count: int) -> np.ndarray:
    """64 bits for each row, from the bits of its values. Text of unequal widths hashes unequally."""
    hashes = np.zeros(count, np.uint64)
    for array in arrays if count else ():
        words = (
            np.ascontiguousarray(array).reshape(count, -1).view(f"u{4 if array.dtype.kind == 'U' else array.itemsize}")
        )
        for column in words.T:
            hashes += column
            hashes += np.uint64(0x9E3779B97F4A7C15)
            for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):  # SplitMix64's mixer
                hashes ^= hashes >> np.uint64(shift)
                hashes *= np.uint64(factor)
    return hashes


def distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    x, y, z = np.subtract(first, second, dtype=np.float64).T
    return np.hypot(np.hypot(x, y), z)  # squares could overflow, or vanish


class Keyed(NamedTuple):
    """Finite points. Partners have equal `keys`; `loose` are the fields that need only be near."""

    xyz: np.ndarray
    keys: np.ndarray
    loose: Mapping[str, np.ndarray]

    def take(self, rows: np.ndarray) -> "Keyed":
        return Keyed(self.xyz[rows], self.keys[rows], {name: values[rows] for name, values in self.loose.items()})


class Bound(NamedTuple):
    radius: float
    tolerances: Mapping[str, float]

    def fields_fail(self, first: Keyed, ours: np.ndarray, second: Keyed, theirs: np.ndarray) -> np.ndarray:
        fail = np.zeros(len(ours), bool)
        for name, values in first.loose.items():
            fail |= beyond_tolerance(name, values[ours], second.loose[name][theirs], self.tolerances[name])
        return fail


def pair_within(first: Keyed, second: Keyed, bound: Bound) -> np.ndarray | None:
    """For each of the first points, the row of a second one of its own within the bound. None if there is no way."""
    ours, theirs = first.keys.argsort(), second.keys.argsort()
    keys = first.keys[ours]
    if not np.array_equal(keys, second.keys[theirs]):
        return None
    classes = np.cumsum(np.r_[False, keys[1:] != keys[:-1]])[: len(keys)]
    # A key that one point has, such as a time, settles its pair. Only the classes with a failing pair are left.
    fails = (distances(first.xyz[ours], second.xyz[theirs]) > bound.radius) | bound.fields_fail(
        first, ours, second, theirs
    )
    is_open = np.zeros(len(keys), bool)
    is_open[classes[fails]] = True
    if len(rest := np.flatnonzero(is_open[classes])):
        found = _search(first.take(ours[rest]), second.take(theirs[rest]), classes[rest], bound)
        if found is None:
            return None
        theirs[rest] = theirs[rest[found]]
    partners = np.empty_like(theirs)
    partners[ours] = theirs
    return partners


def _search(first: Keyed, second: Keyed, classes: np.ndarray, bound: Bound) -> np.ndarray | None:
    """Equal second points are one *site* with room for as many first ones. Classes lie apart on a fourth axis."""
    from scipy.spatial import cKDTree

    site_keys = row_hashes([second.xyz, classes, *second.loose.values()], len(classes))
    _, examples, sites, room = np.unique(site_keys, return_index=True, return_inverse=True, return_counts=True)
    none, queries = len(room), np.c_[first.xyz, 4 * bound.radius * classes]
    tree = cKDTree(np.c_[second.xyz[examples], queries[examples, 3]], 32, False, balanced_tree=False)
    count, taken = 1, None
    while taken is None:
        nearest = tree.query(queries, range(1, count + 1), distance_upper_bound=bound.radius * (1 + 1e-12), workers=-1)[
            1
        ]
        has_more = nearest[:, -1] < none
        for column in nearest.T if first.loose else ():
            rows = np.flatnonzero(column < none)
            column[rows[bound.fields_fail(first, rows, second, examples[column[rows]])]] = none
        if ((nearest == none).all(1) & ~has_more).any():  # a point has no site within reach
            return None
        taken = _place(nearest, room)
        if taken is None and not has_more.any():
            return None
        count *= 3
    partners = np.empty(len(classes), np.intp)
    partners[taken.argsort()] = sites.argsort()
    return partners


def _place(candidates: np.ndarray, room: np.ndarray) -> np.ndarray | None:
    """Each point's site among its candidates: a maximum flow from a source, through points and sites, to a sink."""
    if candidates.shape[1] == 1:  # on a grid, the nearest site is the one
        return candidates[:, 0] if np.array_equal(np.bincount(candidates[:, 0]), room) else None
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import maximum_flow

    points, is_edge = len(candidates), candidates < len(room)
    sink, source = points + len(room), points + len(room) + 1
    targets = np.r_[points + candidates[is_edge], np.full(len(room), sink), :points].astype(np.int32)
    capacities = np.r_[np.ones(is_edge.sum()), room, np.ones(points)].astype(np.int32)
    starts = np.cumsum(np.r_[0, is_edge.sum(1), np.ones(len(room)), 0, points]).astype(np.int32)
    result = maximum_flow(csr_array((capacities, targets, starts), shape=(source + 1, source + 1)), source, sink)
    if result.flow_value < points:
        return None
    flow = result.flow[:points]
    return flow.indices[flow.data > 0] - points

"""Carries fields from one cloud to another by nearest neighbours, which never invents a value."""

import numpy as np

from pccodec import morton
from pccodec.fields.groups import Fields

_MIXERS = (0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93)
_SLACK = 0.25  # a neighbour this much farther than the nearest serves a lossy field as well, and is found sooner


def transfer(original_xyz: np.ndarray, fields: Fields, decoded_xyz: np.ndarray) -> dict[str, np.ndarray]:
    """The fields' values at the decoded points."""
    if not fields:
        return {}
    source = nearest(original_xyz, decoded_xyz, _SLACK)
    return {name: values.take(source, 0) for name, values in fields.items()}


def nearest(points: np.ndarray, queries: np.ndarray, slack: float = 0) -> np.ndarray:
    """The index of the point nearest each query. Equal clouds in any order match one for one, duplicates included."""
    if np.array_equal(points, queries):
        return np.arange(len(points))
    points, queries = np.asarray(points, np.float64), np.asarray(queries, np.float64)
    (keys, order), query_keys = morton.sort(_hashes(points)), _hashes(queries)
    if len(points) == len(queries) and keys.sum() == query_keys.sum():
        source = np.empty_like(order)
        source[morton.sort(query_keys)[1]] = order
        if np.array_equal(points.take(source, 0), queries):
            return source

    from scipy.spatial import cKDTree  # slow to import, and decoding never needs it

    distinct = np.ones(len(points), bool)  # a heap of equal points would be searched one by one
    repeats = np.flatnonzero(keys[1:] == keys[:-1])
    distinct[order[repeats + 1]] = (points[order[repeats + 1]] != points[order[repeats]]).any(1)
    kept = np.flatnonzero(distinct)
    tree = cKDTree(points.take(kept, 0), leafsize=32, balanced_tree=False, compact_nodes=False)
    return kept.take(tree.query(queries, eps=slack, workers=-1)[1])


def _hashes(points: np.ndarray) -> np.ndarray:
    """42 bits, which leaves room for an index beside them in a fast sort."""
    mixed = np.zeros(len(points), np.uint64)
    for column, mixer in zip(points.T, _MIXERS):
        mixed ^= (column + 0.0).view(np.uint64)  # the sum turns -0 into 0
        mixed ^= mixed >> 32
        mixed *= mixer
    return (mixed >> 22).view(np.int64)

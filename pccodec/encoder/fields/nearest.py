"""Carries fields from one cloud to another by nearest neighbours, which never invents a value."""

import numpy as np

from pccodec.codecs.fields.groups import Fields
from pccodec.spatial import morton
from pccodec.spatial.distances import nearest

_MIXERS = (0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93)
_PROBES = 256


def recolour(original_xyz: np.ndarray, fields: Fields, decoded_xyz: np.ndarray) -> dict[str, np.ndarray]:
    """The fields' values at the decoded points."""
    if not fields:
        return {}
    source = match(decoded_xyz, original_xyz)
    return {name: values.take(source, 0) for name, values in fields.items()}


def match(queries: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The index of the point nearest each query. Equal clouds in any order match one for one, duplicates included."""
    if np.array_equal(points, queries):
        return np.arange(len(points))
    keys, order = morton.sort(_hashes(points))
    source, missing = np.zeros(len(queries), np.intp), np.arange(len(queries))
    probes = _hashes(queries[:: 1 + len(queries) // _PROBES])
    if (keys.take(np.searchsorted(keys, probes), mode="clip") == probes).mean() > 0.25:  # voxels mostly coincide
        query_keys, query_order = morton.sort(_hashes(queries))
        alike = np.array_equal(keys, query_keys)
        source[query_order] = order if alike else order.take(np.searchsorted(keys, query_keys), mode="clip")
        missing = np.flatnonzero(_differ(points.take(source, 0), queries))
    if len(missing):
        source[missing] = nearest(queries.take(missing, 0), points)[1]
    return source


def _differ(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    x, y, z = (first != second).T
    return x | y | z


def _hashes(points: np.ndarray) -> np.ndarray:
    """42 bits, which leaves room for an index beside them in a fast sort."""
    mixed = np.zeros(len(points), np.uint64)
    for column, mixer in zip(points.T, _MIXERS):
        mixed ^= np.add(column, 0.0, dtype=np.float64).view(np.uint64)  # the sum turns -0 into 0
        mixed ^= mixed >> 32
        mixed *= mixer
    return (mixed >> 22).view(np.int64)

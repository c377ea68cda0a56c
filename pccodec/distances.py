"""Nearest neighbours between two clouds."""

import numpy as np

_THREADED_FROM = 4096  # queries
_PROBES = 256


def nearest(queries: np.ndarray, among: np.ndarray, k: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Distances to, and indices of, the nearest of `among`. Both are [n, 3]."""
    from scipy.spatial import cKDTree

    distinct = None
    if _has_pile(among):  # a tree cannot split equal points, so each query near them would visit them all
        among, distinct = np.unique(among, axis=0, return_index=True)
    tree = cKDTree(among, leafsize=32, balanced_tree=False, compact_nodes=False)
    distances, indices = tree.query(queries, min(k, len(among)), workers=-1 if len(queries) >= _THREADED_FROM else 1)
    return distances, indices if distinct is None else distinct[indices]


def _has_pile(xyz: np.ndarray) -> bool:
    if len(xyz) < 16 * _PROBES:
        return False
    probes = xyz[:: len(xyz) // _PROBES]
    return len(set(map(tuple, probes.tolist()))) < len(probes) - 2

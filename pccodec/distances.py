"""Nearest neighbours between two clouds."""

import numpy as np

_THREADED_FROM = 20_000  # queries


def nearest(queries: np.ndarray, among: np.ndarray, k: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Distances to, and indices of, the nearest of `among`. Both are [n, 3]."""
    from scipy.spatial import cKDTree

    tree = cKDTree(among, leafsize=24, balanced_tree=False, compact_nodes=False)
    return tree.query(queries, k, workers=-1 if len(queries) >= _THREADED_FROM else 1)

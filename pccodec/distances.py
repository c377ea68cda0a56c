"""Nearest neighbours between two clouds."""

import numpy as np

_THREADED_FROM = 1 << 14  # queries
_PROBES = 256


class Searchable:
    """[n, 3] points, with a tree for searching them that is built once."""

    def __init__(self, xyz: np.ndarray) -> None:
        from scipy.spatial import cKDTree

        self.xyz, self._distinct = xyz, None
        if _has_pile(xyz):  # a tree cannot split equal points, so each query near them would visit them all
            xyz, self._distinct = np.unique(xyz, axis=0, return_index=True)
        self._tree = cKDTree(xyz, leafsize=32, balanced_tree=False, compact_nodes=False)

    @property
    def order(self) -> np.ndarray:
        """Every row, with neighbours in space together where that is known. Queries in this order stay in the cache."""
        return self._tree.indices if self._distinct is None else np.arange(len(self.xyz))

    def nearest(self, queries: np.ndarray, k: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Distances to, and indices of, the nearest points."""
        workers = -1 if len(queries) >= _THREADED_FROM else 1
        distances, indices = self._tree.query(queries, min(k, self._tree.n), workers=workers)
        return distances, indices if self._distinct is None else self._distinct[indices]


def nearest(queries: np.ndarray, among: np.ndarray, k: int = 1) -> tuple[np.ndarray, np.ndarray]:
    return Searchable(among).nearest(queries, k)


def _has_pile(xyz: np.ndarray) -> bool:
    if len(xyz) < 16 * _PROBES:
        return False
    probes = xyz[:: len(xyz) // _PROBES]
    return len(set(map(tuple, probes.tolist()))) < len(probes) - 2

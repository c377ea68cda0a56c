"""Nearest neighbours between two clouds."""

import numpy as np

from pccodec.spatial import kdtree

_NORMAL_NEIGHBOURS = 12


class Searchable:
    """[n, 3] finite points, with a tree for searching them that is built once."""

    def __init__(self, xyz: np.ndarray) -> None:
        if not (len(xyz) and np.isfinite(xyz).all()):
            raise ValueError("only finite points can be searched, and there must be some")
        self.xyz = xyz
        # Every row, and its point, with neighbours in space together. Queries in this order stay in the cache.
        self.order, self.in_order = np.arange(len(xyz)), np.array(xyz, np.float64, order="C")
        self._nodes = np.empty(len(xyz) // 6 + 16, kdtree.NODE)
        while not kdtree.build(self.in_order, self.order, self._nodes, np.empty(kdtree.DEEPEST, np.int64)):
            self._nodes = np.empty(2 * len(self._nodes), kdtree.NODE)

    def nearest(self, queries: np.ndarray, k: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Distances to, and indices of, the nearest points: [n] for one, or else [n, k] with the nearest first."""
        squares, found = (x[:, 0] if x.shape[1] == 1 else x for x in self._search(queries, k))
        return np.sqrt(squares, out=squares), self.order.take(found)

    def normals(self, rows: np.ndarray) -> np.ndarray:
        """The direction of least variance among each of these points' nearest neighbours."""
        normals = np.empty((len(rows), 3))
        kdtree.fit_normals(self.in_order, self._search(self.xyz[rows], _NORMAL_NEIGHBOURS)[1], normals)
        return normals

    def _search(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        shape = len(queries), min(k, len(self.xyz))
        results = np.empty(shape), np.empty(shape, np.int64)
        stack = np.empty(kdtree.DEEPEST, np.int64), np.empty(kdtree.DEEPEST)
        kdtree.search(self.in_order, self._nodes, np.require(queries, np.float64, ["C", "A", "W"]), *results, *stack)
        return results


def nearest(queries: np.ndarray, among: np.ndarray, k: int = 1) -> tuple[np.ndarray, np.ndarray]:
    return Searchable(among).nearest(queries, k)

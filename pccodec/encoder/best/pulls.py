"""How the two errors between clouds would change if decoded points moved, from a sample of each cloud."""

from typing import NamedTuple

import numpy as np

from pccodec.spatial.distances import Searchable


class Pulls(NamedTuple):
    """An entry for each sampled original point, and then for each sampled decoded one."""

    rows: np.ndarray  # the decoded point of the pair
    gaps: np.ndarray  # from the original point to it
    direction: np.ndarray  # 0 or 1, as above
    next_best: np.ndarray  # for the original points: the squared distance to the second nearest

    @classmethod
    def between(cls, original: Searchable, decoded: np.ndarray, own: slice, decoded_own: slice) -> "Pulls":
        """The slices are the samples."""
        sample, back = original.xyz[own], np.arange(len(decoded))[decoded_own]
        distances, there = (x.reshape(len(sample), -1) for x in Searchable(decoded).nearest(sample, 2))
        rows = np.concatenate([there[:, 0], back])
        targets = np.concatenate([sample, original.xyz.take(original.nearest(decoded[decoded_own])[1], 0)])
        direction = np.repeat([0, 1], [len(sample), len(back)])
        return cls(rows, decoded.take(rows, 0) - targets, direction, distances[:, -1] ** 2)

    @property
    def squares(self) -> np.ndarray:
        return np.einsum("ij,ij->i", self.gaps, self.gaps)

    @property
    def errors(self) -> np.ndarray:
        return np.bincount(self.direction, self.squares, 2)

    def gradient(self, weights: np.ndarray, points: int) -> np.ndarray:
        """Of the weighted errors, for each decoded point."""
        scale = 2 * weights.take(self.direction)
        return np.stack([np.bincount(self.rows, gaps * scale, points) for gaps in self.gaps.T], 1).astype(np.float32)

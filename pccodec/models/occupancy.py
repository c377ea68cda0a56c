"""The scaffold network as coders run it: compiled for the CPU, without torch. Training uses `scaffold.py`."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import numpy as np
import safetensors.numpy

from pccodec.entropy.compiling import compiled
from pccodec.errors import CorruptStreamError
from pccodec.models.dense import Dense
from pccodec.models.octree import BITS, Level
from pccodec.models.surroundings import AFAR, CHILDREN, Surroundings, listen, look

WIDTH, GIVEN, MESSAGE, LEGACY = 128, 64, 16, 64
MARK = 64  # the code that says yes, for a child or a symbol
_HEARD = 27 * MESSAGE
_ROWS = 512  # at a time, so that a chain of layers stays in the CPU's cache
_MARKS = (MARK * BITS).astype(np.int8)


class OccupancyNetwork:
    def __init__(self, tensors: dict[str, np.ndarray]) -> None:
        def parameters(name: str) -> tuple[np.ndarray, np.ndarray]:
            return tensors[f"scaffold.{name}.weight"], tensors[f"scaffold.{name}.bias"]

        def layer(name: str) -> Dense:
            return Dense(*parameters(name))

        self.bequeath, self.inherit, self.first, self.mix = map(layer, ("bequeath", "inherit", "first", "mix"))
        self.first_message, self.second_message, self.remix = map(layer, ("first_message", "second_message", "remix"))
        self.inherited_biases = self.inherit.bias + np.tile(tensors["scaffold.situation.table"], 8)
        weight, bias = parameters("second")
        heard, children, own, afar = np.split(weight, np.cumsum([_HEARD, CHILDREN, 64]), 1)
        self.second = Dense(np.hstack([heard, own, children, afar]), bias)
        weight, bias = parameters("given_low")
        self.given = Dense(weight[:, :WIDTH], bias)  # its sums lack the row of `by_low` for the low symbol
        self.by_low = np.ascontiguousarray(weight[:, WIDTH:].T, np.int32) * MARK
        self.low, self.high = parameters("low"), parameters("high")


@lru_cache(maxsize=4)
def shared_occupancy_network(weights: Path | None, fingerprint: int | None) -> OccupancyNetwork:
    """`fingerprint` tells apart the contents that one path has had."""
    if weights is None:
        return OccupancyNetwork(safetensors.numpy.load_file(Path(__file__).parent / "weights" / "scaffold.safetensors"))
    from pccodec.models.storage import load_network, serialise

    return OccupancyNetwork(safetensors.numpy.load(serialise({"scaffold": load_network("scaffold", weights)})))


def half_octaves(points: int, cells: int, most: int) -> int:
    """floor(2 * log2(points / cells)), clamped to [0, most]."""
    return min(max((points**2 // max(cells, 1) ** 2).bit_length() - 1, 0), most)


def situation_of(depth: int, points: int, nodes: int) -> int:
    return 24 * min(depth, 7) + half_octaves(points, nodes, 23)


def _pieces(nodes: np.ndarray) -> Iterator[np.ndarray]:
    return (nodes[start : start + _ROWS] for start in range(0, len(nodes), _ROWS))


class Descent:
    """One octree from its root down. For each level: `begin`, reveal the occupancy of all `batches`, and `descend`."""

    def __init__(self, network: OccupancyNetwork, points: int) -> None:
        self._network, self._points = network, points
        self.level, self.depth = Level.root(), 0
        self._legacy = np.zeros((1, LEGACY), np.int8)
        self._surroundings: Surroundings | None = None

    def begin(self) -> Surroundings:
        """Work out all that is known of the level before any of it is coded."""
        network, level, count = self._network, self.level, len(self.level)
        self._surroundings = Surroundings.of(level, self._surroundings)
        bias = network.inherited_biases[situation_of(self.depth, self._points, count)]
        alone, self._own = np.empty((count, 32), np.int8), np.empty((count, 64), np.int8)
        heard, self._messages = np.zeros((2, count + 1, MESSAGE), np.int8)  # an absent neighbour sends zeros
        pieces = [slice(start, min(start + _ROWS, count)) for start in range(0, count, _ROWS)]
        for rows in pieces:
            first, last = level.origin[rows.start] >> 3, level.origin[rows.stop - 1] >> 3
            children = network.inherit.relu8(self._legacy[first : last + 1], bias).reshape(-1, 32)
            alone[rows] = children.take(level.origin[rows] - 8 * first, 0)
            heard[rows] = network.first_message.signed8(alone[rows])
        for rows in pieces:
            x = np.empty((rows.stop - rows.start, _HEARD + 32), np.int8)
            listen(heard, alone, level.neighbours, np.arange(rows.start, rows.stop), x)
            self._own[rows] = network.first.relu8(x)
            self._messages[rows] = network.second_message.signed8(self._own[rows])
        self._legacy = np.empty((count, LEGACY), np.int8)
        return self._surroundings

    def groups(self) -> list[np.ndarray]:
        octant = self.level.origin.astype(np.uint8) & 7
        order, ends = octant.argsort(kind="stable"), np.bincount(octant).cumsum().tolist()
        return [order[start:end] for start, end in zip([0, *ends], ends) if end > start]

    def batches(self) -> Iterator[np.ndarray]:
        return (nodes for group in self.groups() for nodes in _pieces(group))

    def hidden(self, nodes: np.ndarray) -> np.ndarray:
        """The features from which occupancy is predicted. The groups before these nodes' must have been revealed."""
        network, x = self._network, np.empty((len(nodes), _HEARD + 64 + CHILDREN + AFAR), np.int8)
        listen(self._messages, self._own, self.level.neighbours, nodes, x)
        look(self._surroundings, nodes, x)
        x = network.second.relu8(x)
        _add_codes(x.ravel(), network.remix.signed8(network.mix.relu8(x)).ravel())
        return x

    def bequeath(self, nodes: np.ndarray, hidden: np.ndarray, occupancy: np.ndarray) -> None:
        """What these nodes' children will know of them. The last level that is coded needs none."""
        self._legacy[nodes] = self._network.bequeath.relu8(np.concatenate([hidden, _MARKS.take(occupancy, 0)], 1))

    def descend(self) -> Level:
        assert self._surroundings is not None
        children = np.bitwise_count(occupancy := self._surroundings.occupancy[:-1])
        if not children.all() or children.sum() > self._points:
            raise CorruptStreamError("the octree has an empty node, or more cells than the file has points")
        self.level, self.depth = self.level.descend(occupancy), self.depth + 1
        return self.level


@compiled
def _add_codes(x: np.ndarray, change: np.ndarray) -> None:
    for at in range(len(x)):
        x[at] = min(max(np.int16(x[at] + change[at]), np.int16(0)), np.int16(127))

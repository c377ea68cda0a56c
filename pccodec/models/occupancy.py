"""The scaffold network as coders run it: compiled for the CPU, without torch. Training uses `scaffold.py`."""

from collections.abc import Iterator

import numpy as np

from pccodec.errors import CorruptStreamError
from pccodec.jit.compiling import compiled
from pccodec.models.convolution import Convolution
from pccodec.models.dense import Dense
from pccodec.models.octree import BITS, Level
from pccodec.models.surroundings import AFAR, CHILD_CODES, UNKNOWN, Surroundings, look

WIDTH, GIVEN, MESSAGE, LEGACY = 128, 64, 16, 64
MARK = 64  # the code that says yes, for a child or a symbol
_ROWS = 512  # at a time, so that a chain of layers stays in the CPU's cache
_MARKS = (MARK * BITS).astype(np.int8)


class OccupancyNetwork:
    def __init__(self, tensors: dict[str, np.ndarray]) -> None:
        def parameters(name: str) -> tuple[np.ndarray, np.ndarray]:
            return tensors[f"scaffold.{name}.weight"], tensors[f"scaffold.{name}.bias"]

        def layer(name: str) -> Dense:
            return Dense(*parameters(name))

        self.bequeath, self.inherit, self.mix = map(layer, ("bequeath", "inherit", "mix"))
        self.first = Convolution(*parameters("first"), MESSAGE)
        self.first_message, self.second_message, self.remix = map(layer, ("first_message", "second_message", "remix"))
        self.inherited_biases = self.inherit.bias + np.tile(tensors["scaffold.situation.table"], 8)
        weight, bias = parameters("second")
        heard, children, own = np.split(weight, [27 * MESSAGE, 27 * (MESSAGE + 8)], 1)
        both = np.concatenate([x.reshape(WIDTH, 27, -1) for x in (heard, children)], 2)  # as one longer message
        self.second = Convolution(np.hstack([both.reshape(WIDTH, -1), own]), bias, MESSAGE + 8)
        weight, bias = parameters("given_low")
        self.given = Dense(weight[:, :WIDTH], bias)  # its sums lack the row of `by_low` for the low symbol
        self.by_low = np.ascontiguousarray(weight[:, WIDTH:].T, np.int32) * MARK
        self.low, self.high = parameters("low"), parameters("high")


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

    def begin(self) -> Surroundings:
        """Work out all that is known of the level before any of it is coded."""
        network, level, count = self._network, self.level, len(self.level)
        self._around: Surroundings = Surroundings.of(level, self._around if self.depth else None)
        bias = network.inherited_biases[situation_of(self.depth, self._points, count)]
        alone, self._own = np.empty((count, 32), np.int8), np.empty((count, 64), np.int8)
        heard, self._messages = np.empty((count, MESSAGE), np.int8), np.full((count, MESSAGE + 8), UNKNOWN, np.int8)
        pieces = [slice(start, min(start + _ROWS, count)) for start in range(0, count, _ROWS)]
        for rows in pieces:
            first, last = level.origin[rows.start] >> 3, level.origin[rows.stop - 1] >> 3
            children = network.inherit.relu8(self._legacy[first : last + 1], bias).reshape(-1, 32)
            alone[rows] = children.take(level.origin[rows] - 8 * first, 0)
            heard[rows] = network.first_message.signed8(alone[rows])
        for rows in pieces:
            self._own[rows] = network.first.relu8(heard, level.neighbours[rows], alone[rows])
            self._messages[rows, :MESSAGE] = network.second_message.signed8(self._own[rows])
        self._legacy = np.empty((count, LEGACY), np.int8)
        return self._around

    def groups(self) -> Iterator[np.ndarray]:
        """Each must have been revealed before the next is asked for."""
        octant = self.level.origin.astype(np.uint8) & 7
        order, ends = octant.argsort(kind="stable"), np.bincount(octant).cumsum().tolist()
        for nodes in (order[start:end] for start, end in zip([0, *ends], ends) if end > start):
            yield nodes
            self._messages.view(np.int64)[nodes, -1] = CHILD_CODES.view(np.int64).take(self._around.occupancy[nodes])

    def batches(self) -> Iterator[np.ndarray]:
        return (nodes for group in self.groups() for nodes in _pieces(group))

    def hidden(self, nodes: np.ndarray) -> np.ndarray:
        """The features from which occupancy is predicted, for nodes of the group at hand."""
        network, x = self._network, np.zeros((len(nodes), 64 + AFAR), np.int8)
        x[:, :64] = self._own.take(nodes, 0)
        look(self._around, nodes, x)
        x = network.second.relu8(self._messages, self.level.neighbours.take(nodes, 0), x)
        _add_codes(x.ravel(), network.remix.signed8(network.mix.relu8(x)).ravel())
        return x

    def bequeath(self, nodes: np.ndarray, hidden: np.ndarray, occupancy: np.ndarray) -> None:
        """What these nodes' children will know of them. The last level that is coded needs none."""
        self._legacy[nodes] = self._network.bequeath.relu8(np.concatenate([hidden, _MARKS.take(occupancy, 0)], 1))

    def descend(self) -> Level:
        children = np.bitwise_count(occupancy := self._around.occupancy)
        if not children.all() or children.sum() > self._points:
            raise CorruptStreamError("the octree has an empty node, or more cells than the file has points")
        self.level, self.depth = self.level.descend(occupancy), self.depth + 1
        return self.level


@compiled
def _add_codes(x: np.ndarray, change: np.ndarray) -> None:
    """A residual connection: `x` plus `change`, through a ReLU."""
    for at in range(len(x)):
        x[at] = min(max(np.int16(np.int16(x[at]) + np.int16(change[at])), np.int16(0)), np.int16(127))

"""The scaffold's stream: an octree of occupied cells, root first."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pccodec.codecs.scaffold.contexts import FilledSides
from pccodec.codecs.scaffold.learner import Learner
from pccodec.entropy.serial.range_coder import FINAL_BYTES
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.errors import CorruptStreamError
from pccodec.models import Networks
from pccodec.models.occupancy import Descent
from pccodec.models.octree import Level, occupancies


class CodedScaffold(NamedTuple):
    data: bytes
    level_bits: np.ndarray  # root first
    last: Level


def code_levels(
    coder: SerialCoder, depth: int, points: int, networks: Networks, keys: np.ndarray | None = None
) -> Iterator[Level]:
    """Code one level a step, and yield its children. An encoder gives its leaves' keys, sorted and distinct."""
    descent, learner = Descent(networks.scaffold, points), Learner(networks.scaffold)
    for truth in [None] * depth if keys is None else occupancies(keys, depth):
        filled = FilledSides.of(level := descent.begin())
        coder.reserve(len(descent.level) // 4 + 1)  # a node takes at most 7 bytes
        for nodes in descent.batches():
            hidden, occupancy = descent.hidden(nodes), level.occupancy[nodes] if truth is None else truth[nodes]
            learner.code(coder.state, level, filled, nodes, hidden, occupancy)
            if coder.state["overrun"]:
                raise CorruptStreamError("the octree's stream ends before its nodes do")
            if descent.depth < depth - 1:
                descent.bequeath(nodes, hidden, occupancy)
        yield descent.descend()


def finish_scaffold(encoder: SerialCoder) -> bytes:
    """The fewest bytes that decode rightly when zeros follow them. In an object's file each one counts."""
    low, width = int(encoder.state["low"]), int(encoder.state["range"])
    roundest = (-(-low >> shift) << shift for shift in (56, 48, 40, 32))
    encoder.state["low"] = next(value for value in roundest if value < low + width)
    data = encoder.finish()
    return data[:-FINAL_BYTES] + data[-FINAL_BYTES:].rstrip(b"\0")


def encode_scaffold(keys: np.ndarray, depth: int, points: int, networks: Networks) -> CodedScaffold:
    encoder, level, spent = SerialCoder.encoder(), Level.root(), [0.0]
    for level in code_levels(encoder, depth, points, networks, keys):  # noqa: B007
        spent.append(encoder.bits)
    return CodedScaffold(finish_scaffold(encoder), np.diff(spent), level)


def read_levels(data: bytes, depth: int, points: int, networks: Networks) -> Iterator[Level]:
    """The root, and then each level below it."""
    yield Level.root()
    yield from code_levels(SerialCoder.decoder(bytes(data) + bytes(FINAL_BYTES)), depth, points, networks)

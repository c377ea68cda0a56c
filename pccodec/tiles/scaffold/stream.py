"""The scaffold's stream: an octree of occupied cells, root first."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pccodec.entropy.coder import Coder, pick
from pccodec.errors import CorruptStreamError
from pccodec.lockstep import batched, slices
from pccodec.models import Networks
from pccodec.models.exact import UNIT, gather
from pccodec.models.octree import Leaves, Level, occupancies
from pccodec.models.scaffold import WIDTH, Context, Descent, Scaffold
from pccodec.tiles.scaffold.learner import Learner, code_batches
from pccodec.tiles.scaffold.planar import FEWEST_NODES, Truth, code_allowed_children

_SMALLEST_BATCH, _LARGEST_BATCH = 256, 4096


def _impossible_symbols() -> tuple[np.ndarray, np.ndarray]:
    """Symbols by each byte of allowed children: low [16, 256], and high for each low one [16, 256 * 16]."""
    byte = np.arange(16)[:, None] | np.arange(16) << 4
    impossible = (byte == 0) | (byte & ~np.arange(256)[:, None, None] > 0)
    return impossible.all(2).T.copy(), impossible.reshape(-1, 16).T.copy()


_NO_LOW, _NO_HIGH = _impossible_symbols()


class Scaffolding(NamedTuple):
    coder: Coder
    depth: int
    points: int
    keys: np.ndarray | None = None  # the encoder's: those of its leaves, sorted and distinct


class _Stream:
    """What one octree's stream has learned so far."""

    def __init__(self, coder: Coder, model: Scaffold) -> None:
        self.coder, self.low, self.high, self._coded = coder, Learner(model.low, coder), Learner(model.high, coder), 0

    def batches(self, octant: np.ndarray, rows: slice) -> Iterator[tuple["_Stream", np.ndarray]]:
        """Group after group. Batches grow, as the learners have less and less to learn from each."""
        nodes = octant[rows].argsort(kind="stable") + rows.start
        for group in slices(np.bincount(octant[rows]).tolist()):
            members = nodes[group]
            while len(members):
                size = min(max(self._coded // 16, _SMALLEST_BATCH), _LARGEST_BATCH)
                batch, members = members[:size], members[size:]
                self._coded += len(batch)
                yield self, batch


def _code_level(
    model: Scaffold, streams: Sequence[_Stream], context: Context, truth: np.ndarray | None
) -> tuple[Tensor, np.ndarray]:
    """The hidden features and the occupancy of a level's nodes. Each round takes a batch of every cloud."""
    level, device = context.level, context.level.device
    if truth is None:
        hidden = torch.empty(len(level), WIDTH, dtype=torch.int8, device=device)
    else:
        hidden = model.reveal_all(context, torch.from_numpy(truth).to(device))
    allowed, occupancy = np.full(len(level), 0xFF, np.int32), np.empty(len(level), np.uint8)
    for cloud, rows in level.rows.items():
        if rows.stop - rows.start >= FEWEST_NODES:
            known = None if truth is None else Truth(truth[rows], _saving(model, hidden[rows], truth[rows]))
            allowed[rows] = code_allowed_children(streams[cloud].coder, level, rows, known)
    octant = level.octant.to(torch.uint8).cpu().numpy()
    for turn in zip_longest(*(streams[cloud].batches(octant, rows) for cloud, rows in level.rows.items())):
        active, batches = zip(*filter(None, turn))
        batch, owners = np.concatenate(batches), list(zip(active, slices(map(len, batches))))
        nodes = torch.from_numpy(batch).to(device)
        features = model.hidden(context, nodes) if truth is None else gather(hidden, nodes)
        occupancy[batch] = found = _code_bytes(model, owners, features, allowed[batch], pick(truth, batch))
        if truth is None:
            context.surroundings.reveal(nodes, torch.from_numpy(found).to(device))
            hidden.view(torch.int64).index_copy_(0, nodes, features.view(torch.int64))
    return hidden, occupancy


def _code_bytes(
    model: Scaffold, owners: list[tuple[_Stream, slice]], hidden: Tensor, allowed: np.ndarray, truth: np.ndarray | None
) -> np.ndarray:
    high, low = (None, None) if truth is None else np.divmod(truth, 16)
    low = code_batches([(stream.low, rows) for stream, rows in owners], hidden, _NO_LOW.take(allowed, 1), low)
    given = model.given(hidden, torch.from_numpy(low).to(hidden.device))
    impossible = _NO_HIGH.take(16 * allowed + low, 1)
    high = code_batches([(stream.high, rows) for stream, rows in owners], given, impossible, high)
    return (low | high << 4).astype(np.uint8)


def _saving(model: Scaffold, hidden: Tensor, truth: np.ndarray) -> Callable[[np.ndarray], float]:
    """A function from allowed children to the bits that they save, judged on a sample of the nodes."""
    sample = slice(None, None, len(truth) // 1024 | 1)
    low = (truth[sample] & 15).astype(np.int32)

    @cache
    def probabilities() -> list[np.ndarray]:
        features = hidden[sample].contiguous()
        given = model.given(features, torch.from_numpy(low).to(hidden.device))
        logits = model.low(features), model.high(given)
        return [(sums.float() / UNIT).softmax(1).T.cpu().numpy() for sums in logits]

    def saving(allowed: np.ndarray) -> float:
        children = allowed[sample].astype(np.int32)
        ruled_out = _NO_LOW.take(children, 1), _NO_HIGH.take(16 * children + low, 1)
        left = [(chance * ~out).sum(0) + 1e-9 for chance, out in zip(probabilities(), ruled_out)]
        return float(-np.log2(left).sum() * len(truth) / len(low))

    return saving


def walk(scaffolds: Sequence[Scaffolding], networks: Networks) -> Iterator[Descent]:
    """Code one level of each octree a step. All are encoded, or all decoded, and none has depth 0."""
    model, (coders, depths, points, _) = networks.scaffold, zip(*scaffolds)
    trees = [occupancies(each.keys, each.depth) for each in scaffolds if each.keys is not None]
    with networks.running():
        descent, streams = Descent(model, depths, points), [_Stream(coder, model) for coder in coders]
    while not descent.is_over:
        with networks.running():
            rows, truth = descent.level.rows, descent.level_of(trees) if trees else None
            hidden, occupancy = _code_level(model, streams, descent.context(), truth)
            children = np.bitwise_count(occupancy)
            if not children.all() or any(children[own].sum() > points[cloud] for cloud, own in rows.items()):
                raise CorruptStreamError("the octree has an empty node, or more cells than the file has points")
            descent.descend(hidden, torch.from_numpy(occupancy).to(hidden.device))
        yield descent


def code_scaffold(scaffold: Scaffolding, networks: Networks) -> Leaves:
    if not scaffold.depth:
        return Level.roots(1, networks.device).leaves()[0]
    return _code_scaffolds([scaffold], networks, scaffold.keys is None)[0]


@batched
def _code_scaffolds(scaffolds: Sequence[Scaffolding], networks: Networks, _decoding: bool) -> list[Leaves]:
    """The last argument keeps encoders and decoders out of each other's batches."""
    *_, descent = walk(scaffolds, networks)
    with networks.running():
        return descent.leaves


@batched
def estimate_scaffolds(clouds: Sequence[tuple[np.ndarray, int]], networks: Networks) -> list[tuple[np.ndarray, Leaves]]:
    """From each cloud's keys and count of points: the bits of its levels with no masks or learning, and its leaves."""
    with networks.running():
        bits, leaves = networks.scaffold(*zip(*clouds))
    return list(zip(bits.T.cpu().numpy(), leaves))


def code_levels(scaffold: Scaffolding, networks: Networks) -> Iterator[np.ndarray]:
    """Code one level a step, and yield the sorted Morton keys of its occupied cells."""
    keys = np.zeros(1, np.int64)
    for descent in walk([scaffold], networks):
        keys = keys[descent.level.parent.cpu().numpy()] << 3 | descent.level.octant.cpu().numpy()
        yield keys

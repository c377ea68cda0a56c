"""Objects that share bits. Each takes one of a few cuts, so that saying which costs two or three bits."""

import heapq
import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from pccodec.codecs.shape import ShapeCodec
from pccodec.collection.batch.inputs import Input
from pccodec.collection.batch.objects import Object, errors_of, finite_columns
from pccodec.encoder.best.refining import refine_tile
from pccodec.encoder.encoding import Encoded
from pccodec.encoder.rate.shapes import QUALITIES, rank_qualities
from pccodec.format.blocks import Cut
from pccodec.format.file import CodedTile
from pccodec.format.modes import ShapeTile
from pccodec.models import Networks
from pccodec.models.batching import batches
from pccodec.work.tasks import Work

_SHARES = (0.3, 0.5, 0.72, 0.92, 1.12, 1.4, 1.75, 2.2)  # of the mean, that the cuts tried should cost
_CUT_BITS = 9  # about what the head spends on each cut
_SAMPLE = 128


class Menu(NamedTuple):
    cuts: list[Cut]
    bits: np.ndarray  # [objects, cuts]
    errors: np.ndarray


class Refinements(NamedTuple):
    """Each object as it was, and with its latents optimised. Those take about as many bits, but some take more."""

    files: list[tuple[Encoded, Encoded]]
    bits: np.ndarray  # [objects, 2]
    errors: np.ndarray

    def within(self, extra_bits: float) -> list[Encoded]:
        choices = allocate_bits(self.bits, self.errors, self.bits[:, 0].sum() + extra_bits)
        return [pair[choice] for pair, choice in zip(self.files, choices)]


class Pool(NamedTuple):
    objects: Sequence[Object]
    inputs: Sequence[Input]
    work: Work

    def bare(self) -> list[Encoded]:
        return [self._encoded(each, Cut()) for each in self.objects]

    def within(self, menu: Menu, bits: float) -> list[Encoded]:
        choices = allocate_bits(menu.bits, menu.errors, bits - _naming_bits(len(menu.cuts), len(self.objects)))
        return [self._encoded(each, menu.cuts[choice]) for each, choice in zip(self.objects, choices)]

    def _encoded(self, each: Object, cut: Cut) -> Encoded:
        tile = each.shape.at(cut.quality, self.work.networks).truncated(cut.prefix)
        return Encoded(replace(each.head, tiles=[tile]), each.notes)

    def refinements(self, plain: Sequence[Encoded]) -> Refinements:
        tasks = ((each.file.tiles[0], input, self.work.networks) for each, input in zip(plain, self.inputs))
        tiles, bits, errors = zip(*self.work.side_by_side(math.inf).map("optimising", _refine, tasks, len(plain)))
        files = [(each, each._replace(file=replace(each.file, tiles=[tile]))) for each, tile in zip(plain, tiles)]
        return Refinements(files, np.array(bits), np.array(errors))

    def menu(self, bits: float) -> Menu:
        """Decode every object at several cuts, and keep the set of cuts that makes the most of `bits`."""
        sample = slice(None, None, -(-len(self.objects) // _SAMPLE))
        cuts = _cuts_around(bits / len(self.objects), self.objects[sample], self.work.networks)
        tasks = [(*pair, cuts, self.work.networks) for pair in zip(batches(self.objects), batches(self.inputs))]
        costs, errors = np.hstack(list(self.work.map("measuring", _measure, tasks, len(tasks))))

        def error_with(chosen: list[int]) -> tuple[float, float]:
            cost, error = costs[sample, chosen], errors[sample, chosen]
            room = (bits - _naming_bits(len(chosen), len(costs))) * len(cost) / len(costs)
            taken = np.arange(len(cost)), allocate_bits(cost, error, room)
            return max(cost[taken].sum() - room, 0), error[taken].sum()

        sizes = {min(size, len(cuts)) for size in (1, 2, 4, 8)}
        best = min((list(x) for size in sorted(sizes) for x in combinations(range(len(cuts)), size)), key=error_with)
        return Menu([cuts[at] for at in best], costs[:, best], errors[:, best])


def _naming_bits(cuts: int, objects: int) -> int:
    return _CUT_BITS * (cuts - 1) + (cuts - 1).bit_length() * objects


def _cuts_around(bits: float, sample: Sequence[Object], networks: Networks) -> list[Cut]:
    reached = [
        np.mean([x.shape.at(quality, networks).latents.bits() for x in sample], 0).cumsum() for quality in QUALITIES
    ]
    cuts = set()
    for aim in bits * np.array(_SHARES):
        quality = rank_qualities([each[-1] for each in reached], aim)[0]
        # The last latents are idle, and a shorter prefix is quicker to read.
        cuts.add(Cut(quality, int(np.searchsorted(reached[quality], min(aim, 0.998 * reached[quality][-1]), "right"))))
    return sorted(cuts)


def _measure(objects: Sequence[Object], inputs: Sequence[Input], cuts: Sequence[Cut], networks: Networks) -> np.ndarray:
    """Bits and Chamfer distances, [2, objects, cuts]."""
    trials = [
        [
            (replace(x.shape.tile, quality=quality, prefix=prefix), x.shape.at(quality, networks).latents)
            for quality, prefix in cuts
        ]
        for x in objects
    ]
    bits = [[latents.bits()[: tile.prefix].sum() for tile, latents in own] for own in trials]
    return np.array([bits, np.sum(errors_of(inputs, trials, networks), 2)])


def _refine(
    coded: CodedTile[ShapeTile], input: Input, networks: Networks
) -> tuple[CodedTile[ShapeTile], np.ndarray, np.ndarray]:
    """At the same cut, or as it was if that is no nearer. With the bits and the error before and after."""
    if not coded.tile.prefix:
        return coded, np.zeros(2), np.zeros(2)
    xyz = finite_columns(input.open().read().xyz).T
    better = refine_tile(coded, xyz, 0.0, networks)
    trials = [(coded.tile, each.latents) for each in (ShapeCodec().untruncated(coded, networks), better)]
    bits = np.array([latents.bits()[: tile.prefix].sum() for tile, latents in trials])
    errors = np.sum(errors_of([input], [trials], networks)[0], 1)
    if errors[1] >= errors[0]:
        return coded, bits[[0, 0]], errors[[0, 0]]
    return coded._replace(latents=better.latents.to_bytes(coded.tile.prefix)), bits, errors


def allocate_bits(bits: np.ndarray, errors: np.ndarray, room: float) -> list[int]:
    """A column for each row. From the cheapest, take the step that gains most a bit, until none fits in `room`."""
    costs, losses, choices = bits.tolist(), errors.tolist(), bits.argmin(1).tolist()
    room -= float(bits.min(1).sum())
    steps: list[tuple[float, int, int]] = []

    def offer(row: int) -> None:
        cost, loss = costs[row][choices[row]], losses[row][choices[row]]
        slopes = [
            ((new_loss - loss) / max(new_cost - cost, 1e-9), row, column)
            for column, (new_cost, new_loss) in enumerate(zip(costs[row], losses[row]))
            if new_loss < loss and new_cost - cost <= room
        ]
        if slopes:
            heapq.heappush(steps, min(slopes))

    for row in range(len(choices)):
        offer(row)
    while steps:
        _, row, column = heapq.heappop(steps)
        if (extra := costs[row][column] - costs[row][choices[row]]) <= room:
            choices[row], room = column, room - extra
        offer(row)
    return choices

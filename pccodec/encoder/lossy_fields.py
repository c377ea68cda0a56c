"""The fields of a file at a rate: which of them it can carry truthfully, and their parts in each tile."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from pccodec.cloud.points import PointCloud, concatenate
from pccodec.codecs.codec import DecodedTile
from pccodec.codecs.fields.groups import find_groups
from pccodec.codecs.fields.tree import RahtTree
from pccodec.decoder.tiles import field_positions
from pccodec.encoder.budget import Attempt, search_budget
from pccodec.encoder.fields.encoding import constant_parts, smallest_size, unaffordable, varying
from pccodec.encoder.fields.roles import Role, counts_returns, role_of
from pccodec.encoder.fields.truth import Tally
from pccodec.encoder.tiles import add_fields
from pccodec.encoder.tiling import Piece
from pccodec.errors import InputError
from pccodec.format.file import EncodedFile
from pccodec.spatial import morton
from pccodec.work.tasks import Work

_SAMPLE, _PATCHES, _SAMPLED_PIECES = 1 << 15, 16, 4


class LossyFields:
    """It starts with all the head's fields, and leaves out those that prove untrue. `required` ones are errors."""

    def __init__(self, pieces: Sequence[Piece], head: EncodedFile, required: Collection[str], work: Work) -> None:
        self.head, self._pieces, self._required, self._work = head, pieces, required, work
        self._points = sum(piece.points for piece in pieces)
        self._first_rows: list[PointCloud] = []
        self._least: list[dict[str, int]] = []  # in each piece, by a group's first name
        self.varying: set[str] = set()
        for cloud in (self._own(piece.load()) for piece in pieces) if head.header.fields else ():
            self._first_rows.append(cloud[np.arange(1)])
            groups = (group.names for group in find_groups(cloud.fields))
            self._least.append({x[0]: smallest_size({name: cloud.fields[name] for name in x}) for x in groups})
            self.varying.update(varying(cloud.fields))

    def at_their_least(self, geometry: EncodedFile) -> EncodedFile:
        """The finished file if no field varies, and otherwise a stand-in with room for a constant in each."""
        geometry = replace(geometry, header=self.head.header)
        if self.varying:
            return _with_field_sizes(geometry, self._least_sizes())
        if not self.head.header.fields:
            return geometry
        parts = (constant_parts(self._own(row).fields) for row in self._first_rows)
        return replace(geometry, tiles=[tile._replace(fields=own) for tile, own in zip(geometry.tiles, parts)])

    def choose(self, budget: int) -> None:
        """Leaves out what a sample shows to be beyond `budget` bytes, which saves coding it all to find out."""
        if not self.varying:
            return
        sample = self._own(patches_of(self._pieces, _SAMPLE))
        roles = {role_of(x, x.gather(sample.fields)) for x in find_groups(sample.fields) if x.names[0] in self.varying}
        if roles != {Role.VISUAL}:
            tree = RahtTree(field_positions(DecodedTile(sample.xyz, {})))
            share = smallest_size(sample.fields) + budget * len(sample) // self._points
            self._leave_out(unaffordable(tree, sample.fields, share, self._required))

    def added_to(self, geometry: EncodedFile, budget: int) -> EncodedFile:
        """Fields take all that the geometry left, shared among the tiles by their points."""
        while self.varying:
            file, tallies = self._coded(replace(geometry, header=self.head.header), budget)
            if not (untrue := [name for name, tally in tallies.items() if not tally.is_true]):
                return file
            # What is only wanted goes first, since its bytes may save the rest.
            if not (wanted := [name for name in untrue if name not in self._required]):
                raise InputError(
                    f"this rate cannot carry {', '.join(untrue)} truthfully; raise `bpp` or `field_share`, name fewer"
                    " fields in `keep`, or use `max_error`, which keeps fields exact"
                )
            self._leave_out(wanted)
        return self.at_their_least(geometry)

    def _coded(self, geometry: EncodedFile, budget: int) -> tuple[EncodedFile, dict[str, Tally]]:
        least, pieces = self._least_sizes(), self._pieces

        def attempt(extra: float) -> Attempt[tuple[EncodedFile, dict[str, Tally]]]:
            shares = [size + int(extra) * piece.points // self._points for size, piece in zip(least, pieces)]
            file, tallies = _with_field_sizes(geometry, shares), {}
            if file.size <= budget or not extra:  # only then is it worth coding them
                tasks = (
                    (tile, self._own(piece.load()), share, self._required, self._work.networks)
                    for tile, piece, share in zip(geometry.tiles, pieces, shares)
                )
                tiles, each = zip(*self._work.map("encoding fields", add_fields, tasks, len(pieces)))
                file = replace(geometry, tiles=list(tiles))
                tallies = {name: reduce(Tally.plus, (x.get(name, Tally()) for x in each)) for name in self._names}
            return Attempt((file, tallies), budget - file.size, budget - file.size)

        return search_budget(attempt, max(budget - self.at_their_least(geometry).size, 0), least=0).result

    @property
    def _names(self) -> list[str]:
        return [field.name for field in self.head.header.fields]

    def _own(self, cloud: PointCloud) -> PointCloud:
        return PointCloud(cloud.xyz, {name: cloud.fields[name] for name in self._names})

    def _least_sizes(self) -> list[int]:
        return [sum(sizes.get(name, 0) for name in self._names) for sizes in self._least]

    def _leave_out(self, names: Collection[str]) -> None:
        if any(map(counts_returns, names)):
            names = {*names, *(name for name in self.varying if counts_returns(name) and name not in self._required)}
        kept = tuple(field for field in self.head.header.fields if field.name not in names)
        self.head = replace(self.head, header=replace(self.head.header, fields=kept))
        self.varying -= set(names)


def patches_of(pieces: Sequence[Piece], size: int) -> PointCloud:
    """About `size` points in compact patches, so that each has the neighbours that it has in the cloud."""
    if sum(piece.points for piece in pieces) <= size:
        return concatenate(piece.load() for piece in pieces)
    reached = np.cumsum([piece.points for piece in pieces])
    picked = np.unique(np.searchsorted(reached, (np.arange(_SAMPLED_PIECES) + 0.5) * reached[-1] / _SAMPLED_PIECES))
    return concatenate(_patches(pieces[index].load(), size // len(picked), _PATCHES // len(picked)) for index in picked)


def _patches(cloud: PointCloud, size: int, count: int) -> PointCloud:
    if len(cloud) <= size:
        return cloud
    order = morton.sort(morton.interleave(field_positions(DecodedTile(cloud.xyz, {})) >> 10))[1]
    return cloud[np.concatenate([run[: size // count] for run in np.array_split(order, count)])]


def _with_field_sizes(file: EncodedFile, sizes: Iterable[int]) -> EncodedFile:
    """A stand-in at least as large as the file would be with fields of these sizes, however they divide them."""
    count = len(file.header.fields)
    return replace(
        file,
        tiles=[
            tile._replace(fields=tuple(bytes(-(-size // count)) for _ in range(count)))
            for tile, size in zip(file.tiles, sizes)
        ],
    )

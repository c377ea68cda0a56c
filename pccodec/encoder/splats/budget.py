"""Gaussian splats at a rate. They are never resampled, and any other fields stay with their own splats."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from pccodec.cloud.points import PointCloud
from pccodec.codecs.splats.gaussians import broken, splat_names
from pccodec.decoder.tiles import template_of
from pccodec.encoder.budget import Attempt, budget_of, is_full, lowest_rate, search_budget
from pccodec.encoder.checks import filled_in_by_decoding, with_blank_checksums, with_blank_fingerprints
from pccodec.encoder.exactly import exact_cloud
from pccodec.encoder.lossy_fields import LossyFields
from pccodec.encoder.splats.encoding import CodedSplats, encode_splats
from pccodec.encoder.splats.precision import COARSEST, SplatScene
from pccodec.encoder.tiling import Piece
from pccodec.errors import BudgetError
from pccodec.format.file import CodedTile, EncodedFile
from pccodec.format.modes import SplatsTile
from pccodec.work.tasks import Work

_OTHERS_SHARE = 0.25  # of `field_share`, for the fields that do not describe splats
_TILE_BYTES = 104  # about, for a tile's bounds, and the sizes and checksums of its streams
_SAMPLE = 1 << 14
_LEAST_EXACT = 32  # bpp: a splat's own rotation alone takes more


def encode_splat_file(
    pieces: Sequence[Piece], head: EncodedFile, bpp: float, field_share: float, required: Collection[str], work: Work
) -> tuple[EncodedFile, list[str]]:
    """The file, and notes for the user."""
    points = sum(piece.points for piece in pieces)
    if not points:
        return head, []
    budget, own = budget_of(bpp, points), splat_names(template_of(head.header).fields)
    if bpp >= _LEAST_EXACT and (exact := exact_cloud(pieces, head, budget, work)):
        return exact, []
    head = with_blank_fingerprints(head)
    scene, unseen = _survey(pieces, 1 + points // _SAMPLE)
    rest = replace(head, header=replace(head.header, fields=tuple(x for x in head.header.fields if x.name not in own)))
    others = LossyFields(pieces, rest, required, work)
    others.choose(share := int(budget * field_share * _OTHERS_SHARE))

    def attempt(room: float) -> Attempt[EncodedFile]:
        tasks = ((_only(piece.load(), own), scene, int(room) * piece.points // points) for piece in pieces)
        coded = list(work.side_by_side(points).map("encoding splats", encode_splats, tasks, len(pieces)))
        paired = [Piece(piece.points, partial(_paired, piece, each, own)) for piece, each in zip(pieces, coded)]
        fields = LossyFields(paired, others.head, required, work)
        geometry = replace(others.head, tiles=[each.tile._replace(fields=()) for each in coded])
        file = _joined(head, coded, own, least := fields.at_their_least(geometry))
        if fields.varying and file.size <= budget:
            spare = max(budget - file.size - len(pieces) * _TILE_BYTES // 4, 0)
            file = _joined(head, coded, own, fields.added_to(geometry, least.size + spare))
        spare, is_coarsest = budget - file.size, all(each.coarseness == COARSEST for each in coded)
        if spare < 0:
            return Attempt(file, spare, spare - budget / 256, is_coarsest)
        return Attempt(file, spare, spare - _TILE_BYTES, is_full(file.size, budget) or not others.varying)

    bare = replace(head, tiles=[CodedTile(SplatsTile(piece.points)) for piece in pieces])
    room = budget - bare.size - _TILE_BYTES * (len(pieces) - 0.75) - share * bool(others.varying)
    file, spare, *_ = search_budget(attempt, max(room, 0), 2, least=0)
    if spare < 0:
        lowest = lowest_rate(file.size, points)
        raise BudgetError(
            f"{bpp:g} bpp is too low to keep each of these {points:,} Gaussian splats; the lowest rate that works is"
            f" {lowest:g} bpp. For a plain cloud of their centres, use `geometry_only`",
            lowest,
        )
    return filled_in_by_decoding(file, work), [
        f"{unseen:,} splat{'s' * (unseen > 1)} with non-finite values made invisible"
    ] * bool(unseen)


def _survey(pieces: Sequence[Piece], stride: int) -> tuple[SplatScene, int]:
    """The scene, and how many of its splats are broken."""
    clouds = (piece.load() for piece in pieces)
    samples, counts = zip(*((x.xyz[::stride].astype(np.float64), int(broken(x.fields).sum())) for x in clouds))
    return SplatScene.of(np.vstack(samples)), sum(counts)


def _only(cloud: PointCloud, names: Sequence[str]) -> PointCloud:
    return PointCloud(cloud.xyz, {name: cloud.fields[name] for name in names})


def _paired(piece: Piece, coded: CodedSplats, own: Collection[str]) -> PointCloud:
    """The other fields, at the decoded splats."""
    fields = piece.load().fields
    return PointCloud(coded.xyz, {name: fields[name].take(coded.order, 0) for name in fields if name not in own})


def _joined(head: EncodedFile, coded: Sequence[CodedSplats], own: Sequence[str], others: EncodedFile) -> EncodedFile:
    names = [*own, *(field.name for field in others.header.fields)]
    fields, tiles = tuple(field for field in head.header.fields if field.name in names), []
    for splats, rest in zip(coded, others.tiles):
        parts = dict(zip(names, (*splats.tile.fields, *rest.fields)))
        tiles.append(splats.tile._replace(fields=tuple(parts[field.name] for field in fields)))
    return with_blank_checksums(replace(head, header=replace(head.header, fields=fields), tiles=tiles), 2)

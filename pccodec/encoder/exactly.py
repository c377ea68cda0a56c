"""The exact cloud under the promise of a rate, where the budget pays for it."""

import math
from collections.abc import Sequence
from dataclasses import replace

from pccodec.cloud.points import PointCloud
from pccodec.encoder.overview import needs_overviews
from pccodec.encoder.rate.setting import Setting
from pccodec.encoder.rate.summary import Summary
from pccodec.encoder.tiles import encode_any_order, encode_geometry
from pccodec.encoder.tiling import Piece
from pccodec.format.file import EncodedFile
from pccodec.work.tasks import Work

_SAMPLE = 1 << 13  # points
# Of a sample's bits a point, the least that a whole cloud may take: its models learn for longer, and its
# points have nearer neighbours.
_HOPE = 0.5


def exact_geometry(pieces: Sequence[Piece], head: EncodedFile, work: Work) -> EncodedFile:
    return _coded(pieces, head, work, fields=False)


def exact_cloud(pieces: Sequence[Piece], head: EncodedFile, budget: int, work: Work) -> EncodedFile | None:
    """Every point with every field, or None if they take more than `budget` bytes."""
    if _HOPE * _sampled_bytes_a_point(pieces[0]) * sum(piece.points for piece in pieces) > budget:
        return None
    file = _coded(pieces, replace(head, header=replace(head.header, holds_everything=True)), work, fields=True)
    return file if file.size <= budget else None


def exact_voxels(
    pieces: Sequence[Piece], head: EncodedFile, whole: Summary, exact_size: int, room: int, work: Work
) -> EncodedFile | None:
    """Every distinct point of a voxelised cloud, each repeated about equally often, if that fits in `room` bytes."""
    distinct = whole.histogram.distinct
    if not whole.voxels or distinct >= whole.points:
        return None
    mean = whole.points / distinct
    dearest_repeats = distinct * (mean * math.log2(mean) - (mean - 1) * math.log2(mean - 1)) / 8  # geometric counts
    if exact_size - dearest_repeats > room:
        return None
    step, offset = whole.voxels
    setting = Setting(step, whole.anchor, bare=True, lattice=1, offset=offset)
    tasks = ((piece.load().xyz, setting, room, needs_overviews(whole.points), work.networks) for piece in pieces)
    file = replace(head, tiles=[x.coded for x in work.map("trying exactly", encode_geometry, tasks, len(pieces))])
    return file if file.size <= room else None


def _sampled_bytes_a_point(piece: Piece) -> float:
    from pccodec.codecs.scan.model import Options
    from pccodec.encoder.scan.encoding import encode_scan  # slow to import, and low rates do not need it

    if piece.points < 4 * _SAMPLE:
        return 0  # trying it all is about as quick
    sample = piece.load()[piece.points // 2 :][:_SAMPLE]
    scan = encode_scan(sample.xyz, sample.fields, Options(keep_order=False))
    # A run of a survey costs what the rest does. Other samples' geometry may be far dearer than their cloud's.
    return (sum(map(len, scan.parts)) + len(scan.geometry) * (scan.model == "survey")) / _SAMPLE


def _coded(pieces: Sequence[Piece], head: EncodedFile, work: Work, *, fields: bool) -> EncodedFile:
    common = 0, needs_overviews(sum(piece.points for piece in pieces)), work.networks
    tasks = ((piece.load() if fields else PointCloud(piece.load().xyz), *common) for piece in pieces)
    return replace(head, tiles=list(work.map("trying exactly", encode_any_order, tasks, len(pieces))))

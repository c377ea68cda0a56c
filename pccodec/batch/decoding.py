"""The clouds of many files."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from pccodec.batch import batches
from pccodec.cloud import PointCloud
from pccodec.codec.decoding import Selection, decode_source, gathered, matching
from pccodec.codec.tiles import stored_as
from pccodec.codec.work import Work
from pccodec.container.file import CodedTile, Stream, VpcFile, open_vpc
from pccodec.entropy.coder import Decoder
from pccodec.errors import naming
from pccodec.io import Source
from pccodec.models import Networks

_SMALL = 1 << 15  # points: a larger cloud keeps a device busy alone


class _Member(NamedTuple):
    label: str
    file: VpcFile


def decode_files(files: Iterable[tuple[str, Stream]], work: Work, max_bytes: int | None) -> Iterator[Source]:
    """In order. Each file comes with a label for errors. Small ones are tasks by the batch, large ones by the tile."""
    selection, work = Selection(max_bytes=max_bytes), replace(work, progress=None)
    for is_small, run in groupby((_opened(*file) for file in files), lambda each: each.file.header.points <= _SMALL):
        if is_small:
            tasks = (([_sendable(each) for each in batch], selection, work.networks) for batch in batches(run))
            for clouds in work.map("decoding", _decode_batch, tasks, 0):
                yield from map(Source.of, clouds)
        else:
            yield from (_labelled_source(member, work, selection) for member in run)


def _opened(label: str, stream: Stream) -> _Member:
    with naming(label):
        return _Member(label, open_vpc(stream))


def _sendable(member: _Member) -> tuple[str, bytes]:
    with naming(member.label):
        return member.label, member.file.opened.read_at(0, member.file.opened.size)


def _labelled_source(member: _Member, work: Work, selection: Selection) -> Source:
    with naming(member.label):
        source = decode_source(member.file, work, selection).source

    def chunks(size: int) -> Iterator[PointCloud]:
        with naming(member.label):
            yield from source.chunks(size)

    return replace(source, chunks=chunks)


def _decode_batch(files: Sequence[tuple[str, bytes]], selection: Selection, networks: Networks) -> list[PointCloud]:
    members = [_opened(*file) for file in files]
    sources = [_labelled_source(member, Work(networks), selection) for member in members]  # checked, not yet decoded
    alike: dict[tuple[str, Networks], list[int]] = {}
    for at, (_, file) in enumerate(members):
        if len(file.header.tiles) == 1 and not file.header.fields and file.header.tiles[0].mode in _TOGETHER:
            alike.setdefault((file.header.tiles[0].mode, matching(file.header, networks)), []).append(at)
    for (mode, own), places in alike.items():
        tiles = [(members[at].label, members[at].file.tile(0)) for at in places]
        for at, planes in zip(places, _TOGETHER[mode](tiles, own)):
            template = sources[at].template
            sources[at] = Source.of(PointCloud(stored_as(planes.T, template.xyz.dtype), {}, template.metadata))
    return [gathered(source) for source in sources]


def _shapes(tiles: Sequence[tuple[str, CodedTile]], networks: Networks) -> list[np.ndarray]:
    from pccodec.geometry.shape import read_shape, synthesise_shapes

    shapes = []
    for label, coded in tiles:
        with naming(label):
            shapes.append((coded.tile, read_shape(Decoder(coded.latents), coded.tile, networks).latents))
    return synthesise_shapes(shapes, networks)


def _cells(tiles: Sequence[tuple[str, CodedTile]], networks: Networks) -> list[np.ndarray]:
    """Each scaffold is read alone, since its stream decides its every step. The cells' features are found together."""
    import torch

    from pccodec import morton
    from pccodec.geometry.cells import in_frame, place_points, read_cells
    from pccodec.models.cells import Cells
    from pccodec.models.octree import leaf_level
    from pccodec.models.synthesis import kept_prefix

    with networks.running():
        read = []
        for label, coded in tiles:
            with naming(label):
                cells, values, _ = read_cells(coded, networks)
            read.append((cells, values, kept_prefix(len(values), coded.tile.prefix, networks.device)))
        each, latents, kept = zip(*read)
        level = leaf_level([morton.interleave(cells.level.corner.cpu().numpy()) for cells in each], networks.device)
        joined = Cells(level, torch.cat([cells.context for cells in each]))
        features = networks.cells.synthesis.features(torch.cat(latents), torch.cat(kept), joined)
        return [
            in_frame(place_points(networks, own, cells.level.corner, coded.tile), coded.tile.frame)
            for own, cells, (_, coded) in zip(features.split(list(map(len, latents))), each, tiles)
        ]


_TOGETHER = {"shape": _shapes, "cells": _cells}

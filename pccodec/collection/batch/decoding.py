"""The clouds of many files."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from pccodec.cloud.points import PointCloud
from pccodec.decoder.decoding import Selection, decode_source, gathered
from pccodec.errors import naming
from pccodec.format.file import Stream, VpcFile, open_vpc
from pccodec.io import Source
from pccodec.models import Networks
from pccodec.models.batching import batches
from pccodec.work.tasks import Work

_SMALL = 1 << 14  # points: fewer decode too quickly to be a task alone


class _LabelledFile(NamedTuple):
    label: str
    file: VpcFile


def decode_files(files: Iterable[tuple[str, Stream]], work: Work, max_bytes: int | None) -> Iterator[Source]:
    """In order. Each file comes with a label for errors.

    Small ones are tasks by the batch, those of one exact tile each alone, and large ones by the tile.
    """
    selection, work = Selection(max_bytes=max_bytes), replace(work, progress=None)
    for kind, run in groupby((_opened(*file) for file in files), _kind):
        if kind == "large":
            yield from (_labelled_source(member, work, selection) for member in run)
        else:
            yield from _in_tasks(run, kind == "small", work, selection)


def _in_tasks(members: Iterable[_LabelledFile], are_small: bool, work: Work, selection: Selection) -> Iterator[Source]:
    groups = batches(members) if are_small else ([member] for member in members)
    tasks = (([_sendable(each) for each in group], selection, work.networks) for group in groups)
    for clouds in (work if are_small else work.side_by_side(math.inf)).map("decoding", _decode_batch, tasks, 0):
        yield from map(Source.of, clouds)


def _kind(member: _LabelledFile) -> str:
    header = member.file.header
    return (
        "small" if header.points <= _SMALL else "exact" if len(header.tiles) == 1 and header.exact_fields else "large"
    )


def _opened(label: str, stream: Stream) -> _LabelledFile:
    with naming(label):
        return _LabelledFile(label, open_vpc(stream))


def _sendable(member: _LabelledFile) -> tuple[str, bytes]:
    with naming(member.label):
        return member.label, member.file.opened.read_at(0, member.file.opened.size)


def _labelled_source(member: _LabelledFile, work: Work, selection: Selection) -> Source:
    with naming(member.label):
        source = decode_source(member.file, work, selection).source

    def chunks(size: int) -> Iterator[PointCloud]:
        with naming(member.label):
            yield from source.chunks(size)

    return replace(source, chunks=chunks)


def _decode_batch(files: Sequence[tuple[str, bytes]], selection: Selection, networks: Networks) -> list[PointCloud]:
    return [gathered(_labelled_source(_opened(*file), Work(networks), selection)) for file in files]

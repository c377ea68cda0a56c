"""The clouds of many files."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import NamedTuple

from pccodec.cloud import PointCloud
from pccodec.container.file import Stream, VpcFile, open_vpc
from pccodec.datasets.batch import SMALL
from pccodec.errors import CorruptStreamError, naming
from pccodec.io import Source
from pccodec.lockstep import batches, in_lockstep
from pccodec.models import Networks
from pccodec.pipeline.decoding import Selection, decode_source, gathered
from pccodec.pipeline.work import Work


class _Member(NamedTuple):
    label: str
    file: VpcFile


def decode_files(files: Iterable[tuple[str, Stream]], work: Work, max_bytes: int | None) -> Iterator[Source]:
    """In order. Each file comes with a label for errors. Small ones are tasks by the batch, large ones by the tile."""
    selection, work = Selection(max_bytes=max_bytes), replace(work, progress=None)
    for is_small, run in groupby((_opened(*file) for file in files), lambda each: each.file.header.points <= SMALL):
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
    def decode(label: str, data: bytes) -> PointCloud:
        return gathered(_labelled_source(_opened(label, data), Work(networks), selection))

    try:
        return in_lockstep(partial(decode, *file) for file in files)
    except CorruptStreamError:
        return [decode(*file) for file in files]  # a shared pass cannot say whose stream was bad

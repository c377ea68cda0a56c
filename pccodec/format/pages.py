"""A long recording's index, in pages, so that finding a time or a frame reads one page however long the file is."""

import struct
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

from pccodec.format.bits import require, require_known
from pccodec.format.envelope import ReadAt
from pccodec.format.segments import (
    BLOCK,
    DEFINITIONS,
    FRAME,
    INDEX,
    KEY_FRAME,
    PAGES,
    Label,
    Segment,
    SegmentWriter,
    labelled,
    last_segment,
    listed_by,
    packed_labels,
)
from pccodec.format.stored import compress, decompress

PAGE_LABELS = 1024  # some 12 kB, which is one request and a millisecond
NEVER = (1 << 63) - 1
_MILLISECOND, _ENDLESS = 10**6, (1 << 32) - 1
_ROW = struct.Struct(">QIqqIIH")  # its first segment, its index's size, its reach, and the bytes of its tracks


def block_label(track: int, amount: int, times: Sequence[int]) -> Label:
    return Label(BLOCK, track, min(-((min(times) - max(times)) // _MILLISECOND), _ENDLESS), amount, min(times))


def latest_in(block: Label) -> int:
    """No message of the block is later."""
    return NEVER if block.number == _ENDLESS else min(block.time + block.number * _MILLISECOND, NEVER)


class Reach(NamedTuple):
    """What a page may list."""

    earliest: int = ~NEVER  # of its blocks of messages
    latest: int = NEVER
    first_frame: int = 0
    last_frame: int = _ENDLESS
    tracks: int = -1  # a bit for each that has such a block

    @classmethod
    def of(cls, segments: Sequence[Segment]) -> "Reach":
        blocks = [label for label, _ in segments if label.kind == BLOCK and label.track]
        frames = [label.number for label, _ in segments if label.kind in (KEY_FRAME, FRAME)]
        times = min((x.time for x in blocks), default=NEVER), max(map(latest_in, blocks), default=~NEVER)
        tracks = sum({1 << label.track for label in blocks})
        return cls(*times, min(frames, default=_ENDLESS), max(frames, default=0), tracks)


class Page(NamedTuple):
    segments: Callable[[], list[Segment]]  # read when first asked for
    reach: Reach = Reach()


def finish(writer: SegmentWriter, start: int) -> None:
    """Index the segments from `start` on. A short file has one index, and no table of pages."""
    rows: list[bytes] = []
    for page in _paged(labelled(bytes(writer.labels), start)):
        if not rows and page[-1].end == writer.position:
            break
        writer.add(Label(INDEX), index := compress(packed_labels(label for label, _ in page)))
        *reach, tracks = Reach.of(page)
        width = -(-tracks.bit_length() // 8)
        rows.append(_ROW.pack(page[0].start, len(index), *reach, width) + tracks.to_bytes(width))
    if rows:
        writer.end_with(Label(PAGES, amount=len(table := b"".join(rows))), compress(table))
    else:
        writer.finish()


def _paged(segments: Iterator[Segment]) -> Iterator[list[Segment]]:
    """No page divides a group, and the last has the definitions and the summary."""
    page: list[Segment] = []
    for segment in segments:
        if len(page) >= PAGE_LABELS and segment.label.kind in (KEY_FRAME, BLOCK):
            yield page
            page = []
        page.append(segment)
    yield from [page] * bool(page)


def known(segments: list[Segment]) -> list[Segment]:
    require_known(all(x.kind <= DEFINITIONS and x.kind != INDEX for x, _ in segments), "a kind of segment")
    return segments


def pages_of(read_at: ReadAt, start: int, size: int) -> list[Page]:
    """Of a closed file whose segments begin at `start`."""
    last = last_segment(read_at, start, size, INDEX, PAGES)
    if last.label.kind == INDEX:
        return [Page(cache(partial(_listed, read_at, last, start, last.start, None)))]
    table, rows, at = decompress(last.payload(read_at), min(last.label.amount, 64 * size), "the table of pages"), [], 0
    while at + _ROW.size <= len(table):
        first, index_size, *reach, width = _ROW.unpack_from(table, at)
        at += _ROW.size + width
        rows.append((first, index_size, Reach(*reach)._replace(tracks=int.from_bytes(table[at - width : at]))))
    indexes = [Segment(Label(INDEX, size=index_size), 0) for _, index_size, _ in rows]
    at, ends = last.start - sum(x.end for x in indexes), [first for first, *_ in rows[1:]]
    require(rows and rows[0][0] == start <= at and max(ends, default=0) <= at, "the pages do not describe the file")
    pages = []
    for (first, _, own), end, index in zip(rows, [*ends, at], indexes):
        pages.append(Page(cache(partial(_listed, read_at, index._replace(start=at), first, end, own)), own))
        at += index.end
    return pages


def _listed(read_at: ReadAt, index: Segment, start: int, end: int, reach: Reach | None) -> list[Segment]:
    segments = known(listed_by(index.payload(read_at), start, end))
    require(reach is None or reach == Reach.of(segments), "a page is not as its table says")
    return segments

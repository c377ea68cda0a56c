"""Magic, version and checksums around a head and its parts.

A small file is *compact*: one checksum ends it. A large one is *segmented*: the head and each part have
their own, so that a part can be read, checked or given up on alone.
"""

import binascii
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, TypeVar

from pccodec.errors import CorruptStreamError, UnsupportedError
from pccodec.format.bits import BitReader, Bits, BitWriter, require
from pccodec.format.versions import VERSIONS
from pccodec.format.virtual import START_BYTES, VIRTUAL, is_virtual


class Versioned(Protocol):
    @property
    def version(self) -> int: ...


T = TypeVar("T", bound=Versioned)
MAGIC = 0xB9C
SEGMENTED_FROM = 1 << 16  # bytes of parts
_WORTH_SKIPPING = 1 << 12  # bytes between two parts that are wanted
_SHORT = 256  # smaller files have a 16-bit checksum
_DAMAGED = "the file is damaged or cut short"

# Codes a head and the sizes of its parts (none when reading); told whether the file is segmented.
HeadLayout = Callable[[Bits, T, Sequence[int], bool], tuple[T, list[int]]]
ReadAt = Callable[[int, int], bytes]
REST = -1  # the size of a part that runs to the end of a compact file


def _crc32(data: bytes | memoryview) -> bytes:
    return binascii.crc32(data).to_bytes(4)


def _crc16(data: bytes | memoryview) -> bytes:
    return (binascii.crc_hqx(data, 0xFFFF) ^ 0xFFFF).to_bytes(2)  # inverted, or zeros could be cut off or added unseen


def _head(layout: HeadLayout[T], head: T, sizes: Sequence[int]) -> tuple[bytes, bool]:
    segmented, bits = sum(sizes) >= SEGMENTED_FROM, BitWriter()
    bits.fixed(17, (MAGIC << 4 | head.version) << 1 | segmented)
    if segmented:
        bits.fixed(39, 0)  # room for the head's length
    layout(bits, head, sizes, segmented)
    data = bits.to_bytes()
    if segmented:
        data = data[:3] + len(data).to_bytes(4) + data[7:]
    return data, segmented


def sealed_size(layout: HeadLayout[T], head: T, sizes: Sequence[int]) -> int:
    data, segmented = _head(layout, head, sizes)
    body = len(data) + sum(sizes)
    return body + (4 + 4 * sum(map(bool, sizes)) if segmented else 2 if body + 2 < _SHORT else 4)


def seal(layout: HeadLayout[T], head: T, parts: Sequence[bytes]) -> Iterator[bytes]:
    """The file, in pieces."""
    data, segmented = _head(layout, head, [len(part) for part in parts])
    if segmented:
        for segment in filter(None, [data, *parts]):
            yield from (segment, _crc32(segment))
    else:
        body = b"".join([data, *parts])
        yield body + (_crc16 if len(body) + 2 < _SHORT else _crc32)(body)


def seal_head(layout: HeadLayout[T], head: T) -> bytes:
    """The start of a segmented file, for a writer that adds the rest as it comes."""
    data, _ = _head(layout, head, [SEGMENTED_FROM])
    return data + _crc32(data)


class Span(NamedTuple):
    start: int
    size: int


@dataclass(frozen=True)
class Opened(Generic[T]):
    head: T
    spans: list[Span]
    size: int
    segmented: bool
    read_at: ReadAt

    def part(self, index: int) -> bytes:
        return self.parts([index])[0]

    def parts(self, indices: Iterable[int]) -> list[bytes]:
        """Given in rising order. Those that lie close together take one read."""
        runs: list[list[Span]] = []
        for span in (self.spans[index] for index in indices):
            if not runs or span.start - sum(runs[-1][-1]) > _WORTH_SKIPPING:
                runs.append([])
            runs[-1].append(span)
        return [part for run in runs for part in self._run(run)]

    def _run(self, spans: list[Span]) -> Iterator[bytes]:
        first = spans[0].start
        data = memoryview(self.read_at(first, sum(spans[-1]) + 4 * self.segmented - first))
        for start, size in spans:
            part = data[start - first : start - first + size]
            if self.segmented and size and _crc32(part) != data[start - first + size :][:4]:
                raise CorruptStreamError(f"the segment at byte {start:,} fails its checksum; {_DAMAGED}")
            yield bytes(part)

    def check(self) -> None:
        """The length and every checksum."""
        self.check_length()
        for index in range(len(self.spans)):
            self.part(index)

    def check_length(self) -> None:
        start, size = self.spans[-1]
        end = start + size + (4 if size else 0)
        if self.segmented and end != self.size:
            raise CorruptStreamError(f"it has {self.size:,} bytes, but its header describes {end:,}; {_DAMAGED}")


def has_magic(start: bytes) -> bool:
    return len(start) >= 2 and int.from_bytes(start[:2]) >> 4 == MAGIC


def unseal(layout: HeadLayout[T], blank: Callable[[int], T], read_at: ReadAt, size: int) -> Opened[T]:
    """Check the head's checksum before believing any of it. `blank` gives an empty head of a version."""
    start = read_at(0, 7)
    if not has_magic(start):
        if is_virtual(read_at(0, START_BYTES)):
            raise CorruptStreamError(f"it is {VIRTUAL}")
        raise CorruptStreamError("not a .vpc file" if start else "the file is empty")
    if (version := start[1] & 15) not in VERSIONS:
        raise UnsupportedError(
            f"format version {version} needs a newer pccodec (this reads up to {max(VERSIONS)}), or the file is damaged"
        )
    segmented = start[2:] >= b"\x80"
    end = int.from_bytes(start[3:]) + 4 if segmented else size
    checksum, width = (_crc16, 2) if not segmented and size < _SHORT else (_crc32, 4)
    data = read_at(0, min(end, size))
    if len(data) < max(end, 3 + width) or checksum(memoryview(data)[:-width]) != data[-width:]:
        raise CorruptStreamError(f"{'the header' if segmented else 'it'} fails its checksum; {_DAMAGED}")
    bits = BitReader(memoryview(data)[:-width])
    bits.fixed(56 if segmented else 17, 0)
    head, sizes = layout(bits, blank(version), (), segmented)
    position = end if segmented else bits.bytes_used
    if not segmented:
        rest = size - width - position - sum(size for size in sizes if size != REST)
        require(rest >= 0 if REST in sizes else rest == 0, "its parts do not fill the file")
        sizes = [rest if size == REST else size for size in sizes]
    spans = []
    for length in sizes:
        spans.append(Span(position, length))
        position += length + (4 if segmented and length else 0)
    return Opened(head, spans, size, segmented, read_at)

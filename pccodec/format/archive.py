"""An archive of blocks, whose clouds share a head to save bytes. formats/archive.md has every bit."""

import struct
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from pccodec.format.bits import Bits, require
from pccodec.format.blocks import BLOCK_CLOUDS, Block, Shared, code_shared, read_block
from pccodec.format.bounds import Bounds
from pccodec.format.catalogue import Catalogue, unpack_catalogue
from pccodec.format.envelope import Opened, ReadAt, seal, unseal
from pccodec.format.header import Header
from pccodec.format.kinds import code_kind
from pccodec.format.names import unpack_names
from pccodec.format.stored import SEGMENT_BYTES, StoredBytes

_METADATA, _NAMES, _FIRST_BLOCK = range(3)
_BOUNDS, _CATALOGUE, _FIRST_SEGMENT = range(3)  # counted from the part after the last block
_BOX = struct.Struct("<6d")


class ArchiveHead(NamedTuple):
    shared: Shared = Shared()
    points: int = 0
    counts: tuple[int, ...] = ()  # of each block's clouds
    stored_bytes: int = 0  # of the files that are stored as they are, before compression

    @classmethod
    def blank(cls, version: int) -> "ArchiveHead":
        return cls(Shared(Header(version=version)))

    @property
    def version(self) -> int:
        return self.shared.header.version


def _layout(bits: Bits, head: ArchiveHead, sizes: Sequence[int], segmented: bool) -> tuple[ArchiveHead, list[int]]:
    code_kind(bits, head.version, "an archive")
    shared = code_shared(bits, head.shared)
    after_blocks = sizes[_FIRST_BLOCK + len(head.counts) :]
    is_extended = head.version > 1 and bits.flag(any(after_blocks))

    def code_count(count: int) -> int:
        return BLOCK_CLOUDS if bits.flag(count == BLOCK_CLOUDS) else 1 + bits.fixed(6, count - 1)

    def code_size(size: int) -> int:
        return bits.natural(8, size)

    fewest = 0 if is_extended else 1
    counts = bits.each(fewest + bits.natural(0, max(len(head.counts) - fewest, 0)), code_count, head.counts, 1)
    points = shared.usual_points * sum(counts) if shared.all_usual else bits.large(head.points)
    coded = [shared.header.metadata_bytes, bits.natural(0, sizes[_NAMES] if sizes else 0)]
    # Even the last part has its size, so that a file cut short is refused whatever its checksum says.
    coded += bits.each(len(counts), code_size, sizes[_FIRST_BLOCK:], 0)
    if not is_extended:
        return ArchiveHead(shared, points, counts), [*coded, 0, 0]
    stored_bytes = bits.large(head.stored_bytes)
    coded += bits.each(_FIRST_SEGMENT + -(-stored_bytes // SEGMENT_BYTES), code_size, after_blocks, 0)
    return ArchiveHead(shared, points, counts, stored_bytes), coded


class Packed(NamedTuple):
    """An archive that is ready to be written."""

    head: ArchiveHead
    names: bytes
    blocks: Sequence[bytes]
    bounds: Sequence[Bounds] = ()  # around each block's points, if they are given

    def pieces(self) -> Iterator[bytes]:
        bounds = b"".join(_BOX.pack(*low, *high) for low, high in self.bounds)
        no_catalogue = b""  # other files are members, beside this archive
        return seal(_layout, self.head, [self.head.shared.metadata, self.names, *self.blocks, bounds, no_catalogue])


def open_envelope(read_at: ReadAt, size: int) -> Opened[ArchiveHead]:
    return unseal(_layout, ArchiveHead.blank, read_at, size)


class ArchiveFile:
    """An open archive. Its parts are read, and checked, only when asked for."""

    damage: Sequence[str] = ()  # what salvage found

    def __init__(self, opened: Opened[ArchiveHead]) -> None:
        self.opened, self.head, self.size = opened, opened.head, opened.size
        self.header, self.points = self.head.shared.header, self.head.points
        self._starts = list(accumulate(self.head.counts, initial=0))
        self._after_blocks = _FIRST_BLOCK + len(self.head.counts)
        first_segment = self._after_blocks + _FIRST_SEGMENT
        self.stored = StoredBytes(lambda number: opened.part(first_segment + number), self.head.stored_bytes)

    @classmethod
    def read_by(cls, read_at: ReadAt, size: int) -> "ArchiveFile":
        (opened := open_envelope(read_at, size)).check_length()
        return cls(opened)

    def __len__(self) -> int:
        return self._starts[-1]

    @cached_property
    def shared(self) -> Shared:
        return self.head.shared._replace(metadata=self.opened.part(_METADATA))

    @property
    def metadata(self) -> bytes:
        return self.shared.metadata

    @cached_property
    def names(self) -> dict[str, int] | None:
        """Each name's index."""
        packed = self.opened.part(_NAMES)
        return unpack_names(packed, len(self), self.head.version) if packed else None

    @cached_property
    def catalogue(self) -> Catalogue:
        return unpack_catalogue(self.opened.part(self._after_blocks + _CATALOGUE), len(self), self.head.stored_bytes)

    @cached_property
    def bounds(self) -> list[Bounds]:
        """Of each block, or an empty list."""
        data = self.opened.part(self._after_blocks + _BOUNDS)
        require(len(data) in (0, _BOX.size * len(self.head.counts)), "the bounds are not one box for each block")
        return [(box[:3], box[3:]) for box in _BOX.iter_unpack(data)]

    @property
    def part_sizes(self) -> dict[str, int]:
        metadata, names, *rest = (span.size for span in self.opened.spans)
        blocks, (bounds, *stored) = rest[: len(self.head.counts)], rest[len(self.head.counts) :]
        sizes = {"metadata": metadata, "names": names, "blocks": sum(blocks), "index": bounds, "files": sum(stored)}
        return {"header": self.opened.size - sum(sizes.values())} | sizes

    def check_stored(self) -> None:
        """The checksums of all that follows the blocks."""
        for part in range(self._after_blocks, len(self.opened.spans)):
            self.opened.part(part)

    def locate(self, index: int) -> tuple[int, int]:
        """A cloud's block, and its place there."""
        block = bisect_right(self._starts, index) - 1
        return block, index - self._starts[block]

    def block(self, number: int) -> Block:
        return read_block(self.opened.part(_FIRST_BLOCK + number), self.shared, self.head.counts[number])

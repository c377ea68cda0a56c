"""One frame of a live stream, with what a receiver needs to tell whether it can decode it."""

import binascii
from collections.abc import Sequence
from typing import NamedTuple

from pccodec.format.bits import Bits
from pccodec.format.envelope import REST, ReadAt, seal, unseal
from pccodec.format.header import NEWEST_VERSION
from pccodec.format.kinds import PACKET, code_kind


class Packet(NamedTuple):
    stream: int = 0  # drawn at random by each sender
    number: int = 0
    follows: int | None = None  # the `digest` of the packet before; None for a key frame
    frame: bytes = b""
    message: bytes = b""  # the compressed rest of the PointCloud2 that the frame came in, if it came in one
    version: int = NEWEST_VERSION

    @property
    def digest(self) -> int:
        """Of every frame since the key frame."""
        return binascii.crc32(self.frame, self.follows or 0)

    def to_bytes(self) -> bytes:
        return b"".join(seal(_layout, self, [self.message, self.frame]))

    @classmethod
    def read_by(cls, read_at: ReadAt, size: int) -> "Packet":
        opened = unseal(_layout, lambda version: cls(version=version), read_at, size)
        opened.check_length()
        return opened.head._replace(message=opened.part(0), frame=opened.part(1))


def _layout(bits: Bits, packet: Packet, sizes: Sequence[int], segmented: bool) -> tuple[Packet, list[int]]:
    code_kind(bits, packet.version, PACKET)
    stream, number = bits.fixed(32, packet.stream), bits.natural(8, packet.number)
    follows = bits.fixed(32, packet.follows or 0) if bits.flag(packet.follows is not None) else None
    message_size = bits.natural(0, len(packet.message))
    size = bits.natural(16, len(packet.frame)) if segmented else REST
    return Packet(stream, number, follows, version=packet.version), [message_size, size]

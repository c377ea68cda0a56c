"""A CRC-32 does more than notice one flipped bit: it says which. For salvage, which must report what it mended."""

import binascii

from pccodec.format.envelope import ReadAt
from pccodec.format.wording import plural

_POLYNOMIAL, _ONES = 0xEDB88320, 0xFFFFFFFF
_STRIDE = 256  # bytes
_LONGEST_HEAD = 1 << 12  # each longer guess at a head's length would be another chance to mend what is no head


def _advanced(register: int, zeros: int) -> int:
    return binascii.crc32(bytes(zeros), register ^ _ONES) ^ _ONES


def _flipped_bit(difference: int, size: int) -> int | None:
    """Its place, counting on into the checksum's value from its lowest bit, by Shanks' baby steps and giant steps.

    A flip at bit p makes a `difference` that p more steps of the CRC's register turn into the same value for every p.
    """
    register, babies = _advanced(1, size), {}
    for step in range(8 * _STRIDE):
        babies[register] = step
        register = register >> 1 ^ _POLYNOMIAL * (register & 1)
    for giant in range(0, size + 4 + _STRIDE, _STRIDE):
        if difference in babies and 0 <= (bit := 8 * giant - babies[difference]) < 8 * (size + 4):
            return bit
        difference = _advanced(difference, _STRIDE)
    return None


class Mender:
    """Reads a damaged file with the flipped bits that it has found put right.

    Worse damage to n bytes passes for one flip about n times in 2**29, so long runs need a second check within them.
    """

    def __init__(self, read_at: ReadAt, size: int) -> None:
        self._read_at, self.size = read_at, size
        self.flips: dict[int, int] = {}  # each one's mask, by the place of its byte

    @property
    def notes(self) -> list[str]:
        return [f"{plural(len(self.flips), 'flipped bit')} put right"] * bool(self.flips)

    def read_at(self, start: int, size: int) -> bytes:
        data = bytearray(self._read_at(start, size))
        for place, mask in self.flips.items():
            if 0 <= place - start < len(data):
                data[place - start] ^= mask
        return bytes(data)

    def mend(self, start: int, size: int) -> bool:
        """Whether these bytes, and the CRC-32 after them, are whole now."""
        if start + size + 4 > self.size:
            return False
        data = self.read_at(start, size + 4)
        if not (difference := binascii.crc32(memoryview(data)[:size]) ^ int.from_bytes(data[size:])):
            return True
        if (bit := _flipped_bit(difference, size)) is not None:
            place = bit // 8 if bit < 8 * size else 2 * size + 3 - bit // 8  # the checksum has its highest byte first
            self.flips[start + place] = 1 << bit % 8
        return bit is not None

    def mend_head(self) -> bool:
        """Of a segmented file. The flip may be in the head's own length."""
        stated = int.from_bytes(self.read_at(3, 4))
        others = [size for bit in range(32) if (size := stated ^ 1 << bit) < _LONGEST_HEAD]
        return any(self.mend(0, size) for size in [stated, *others] if size > 7)  # zeros pass for an empty head

"""LZF as PCL and Open3D compress it. Any decoder reads either, but the same file needs the same matches."""

from collections.abc import Iterator

import lzf
import numpy as np

from pccodec.jit.compiling import compiled

# Bits of the hash, its multiplier, and how many of a match's last places are hashed.
_PCL, _LIBLZF = (13, 1, 1), (16, 5, 2)
_FARTHEST, _LONGEST_MATCH, _LONGEST_RUN, _LONG_MATCH = 1 << 13, 264, 32, 7


def compressions(plain: bytes) -> Iterator[bytes]:
    """The data as each known compressor would have it, the commonest first."""
    data, out = np.frombuffer(bytearray(plain), np.uint8), np.empty(len(plain) + len(plain) // 16 + 64, np.uint8)
    for bits, multiplier, hashed in (_PCL, _LIBLZF):
        yield out[: _compress(data, out, np.zeros(1 << bits, np.int64), bits, multiplier, hashed)].tobytes()
    yield lzf.compress(plain, len(out))


@compiled
def _compress(data: np.ndarray, out: np.ndarray, last_seen: np.ndarray, bits: int, multiplier: int, hashed: int) -> int:
    """Writes LZF to `out`, taking each match from the last place with the same three-byte hash. Returns its size."""
    end, at, size, run, hash_from = len(data), 0, 1, 0, 0
    while at < end:
        earlier = 0
        if at < end - 2:
            for place in range(hash_from, at + 1):
                key = np.int64(data[place]) << 16 | np.int64(data[place + 1]) << 8 | np.int64(data[place + 2])
                slot = ((key >> (24 - bits)) - key * multiplier) & ((1 << bits) - 1)
                earlier, last_seen[slot] = last_seen[slot], place
        length = 0
        if earlier > 0 and at - earlier <= _FARTHEST:
            longest = min(end - at - 2, _LONGEST_MATCH)
            longest = max(longest, 19 if longest > 16 else 3)  # the originals compare 16 bytes before they look
            while length < longest and data[earlier + length] == data[at + length]:
                length += 1
        if length < 3:
            out[size] = data[at]
            at, size, run, hash_from = at + 1, size + 1, run + 1, at + 1
            if run == _LONGEST_RUN:
                out[size - run - 1] = run - 1
                size, run = size + 1, 0
            continue
        if run:
            out[size - run - 1] = run - 1
        else:
            size -= 1
        distance = at - earlier - 1
        out[size] = min(length - 2, _LONG_MATCH) << 5 | distance >> 8
        if length - 2 >= _LONG_MATCH:
            size += 1
            out[size] = length - 2 - _LONG_MATCH
        out[size + 1] = distance & 255
        at, size, run, hash_from = at + length, size + 3, 0, at + length - hashed
    if not run:
        return size - 1
    out[size - run - 1] = run - 1
    return size

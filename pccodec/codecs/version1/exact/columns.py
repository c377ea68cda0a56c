"""From a column's small unsigned integers, its *indices*, back to every bit of its values."""

from math import prod

import numpy as np

from pccodec.codecs.version1.adaptive import AdaptiveSymbols, read_list, unzigzag
from pccodec.entropy.bulk.coder import BulkDecoder
from pccodec.entropy.bulk.integers import bit_length
from pccodec.entropy.bulk.scalars import code_flag, code_real
from pccodec.errors import CorruptStreamError

_SIGN = np.int64(-(1 << 63))
_DIVISORS = (*(float(10**digits) for digits in range(16)), 127.0, 255.0, 32767.0, 65535.0)
_LOWEST_EXPONENT = -1074


def read_signed(decoder: BulkDecoder, count: int, longest: int = 64) -> np.ndarray:
    """`count` integers whose zigzag takes up to `longest` bits: their lengths, then the bits below each top one."""
    lengths = decoder.uniform(np.full(count, longest + 1))
    widths = np.maximum(lengths - 1, 0)
    return unzigzag((lengths > 0).astype(np.uint64) << widths.astype(np.uint64) | decoder.bits(widths))


def restore(data: bytes, count: int, template: np.ndarray) -> np.ndarray:
    """An array that was stored as its little-endian bytes."""
    if len(data) != count * prod(template.shape[1:]) * template.itemsize:
        raise CorruptStreamError("a stored field has the wrong length")
    if template.dtype.kind == "U" and np.frombuffer(data, "<u4").max(initial=0) > 0x10FFFF:
        raise CorruptStreamError("a string holds something other than characters")
    return np.ndarray((count, *template.shape[1:]), template.dtype.newbyteorder("<"), data).astype(template.dtype)


def read_values(decoder: BulkDecoder, indices: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """An index is a count on a grid, or a place in a table of the distinct values."""
    if dtype.kind != "U" and not (indices.any() and code_flag(decoder)):
        return _read_numbers(decoder, indices, dtype)
    if (size := int(indices.view(np.uint64).max()) + 1) > len(indices):
        raise CorruptStreamError("a table has more entries than there are points")
    if dtype.kind == "U":
        return _read_text(decoder, size, dtype)[indices]
    return _read_numbers(decoder, np.cumsum(unzigzag(read_list(decoder, size))), dtype)[indices]


def _read_numbers(decoder: BulkDecoder, indices: np.ndarray, dtype: np.dtype) -> np.ndarray:
    base = int(read_signed(decoder, 1)[0])
    counts = indices * (int(read_signed(decoder, 1)[0]) if code_flag(decoder) else 1) + base
    if dtype.kind != "f" or not code_flag(decoder):
        return _from_ordinals(counts, dtype)
    near = _on_binary_grid(decoder, counts) if code_flag(decoder) else _on_decimal_grid(decoder, counts)
    return _patched(decoder, near.astype(dtype))


def _on_binary_grid(decoder: BulkDecoder, counts: np.ndarray) -> np.ndarray:
    """Floats of some significant bits: a count of a power of two, then the bits below that."""
    exponent, precision = decoder.number(2098) + _LOWEST_EXPONENT, decoder.number(54)
    lengths = bit_length(np.abs(counts).view(np.uint64))
    widths = np.where(counts == 0, 0, np.maximum(precision - lengths, 0)).astype(np.int32)
    significands = np.abs(counts) << widths | decoder.bits(widths).view(np.int64)
    return np.ldexp((np.sign(counts) * significands).astype(np.float64), exponent - widths)


def _on_decimal_grid(decoder: BulkDecoder, counts: np.ndarray) -> np.ndarray:
    divisor = _DIVISORS[decoder.number(len(_DIVISORS))]
    scale, offset = (code_real(decoder), code_real(decoder)) if code_flag(decoder) else (1.0, 0.0)
    return counts * scale / divisor + offset


def _patched(decoder: BulkDecoder, near: np.ndarray) -> np.ndarray:
    """Corrects every value that the grid missed."""
    if not code_flag(decoder):
        return near
    count = decoder.number(len(near)) + 1
    rows = np.cumsum(np.minimum(read_list(decoder, count), len(near)).view(np.int64) + 1) - 1
    if rows[-1] >= len(near):
        raise CorruptStreamError("a patch lies beyond the last point")
    missed, changes = _in_order(near[rows].view(f"i{near.itemsize}")).astype(np.int64), read_list(decoder, count)
    source = np.maximum.accumulate(np.where(changes != 0, np.arange(count), 0))  # 0 means "as the last patch"
    near[rows] = _from_ordinals((missed + unzigzag(changes))[source], near.dtype)
    return near


def _in_order(bits: np.ndarray) -> np.ndarray:
    """Between floats' bits and integers that rise as the floats do, in either direction."""
    return bits ^ (bits >> 8 * bits.itemsize - 1) & np.iinfo(bits.dtype).max


def _from_ordinals(ordinals: np.ndarray, dtype: np.dtype) -> np.ndarray:
    bits = ordinals.astype(f"i{dtype.itemsize}")
    return (_in_order(bits) if dtype.kind == "f" else bits ^ _SIGN if dtype == np.uint64 else bits).view(dtype)


def _read_text(decoder: BulkDecoder, count: int, dtype: np.dtype) -> np.ndarray:
    """Byte by byte across all entries, each less the same byte of the entry before."""
    symbols, changes = AdaptiveSymbols(2, 256), np.zeros((dtype.itemsize, count), np.uint8)
    differs = np.zeros(count, np.intp)
    for place in range(dtype.itemsize):
        if code_flag(decoder):
            changes[place] = symbols.read(decoder, differs)
            differs |= changes[place] != 0
    return restore(np.cumsum(changes, 1, np.uint8).T.tobytes(), count, np.zeros(0, dtype))

"""The range coder.

`BulkEncoder` and `BulkDecoder` have the same methods. Each takes the values (None when decoding) and returns
them, so one function that takes a `BulkCoder` describes a stream for both directions.
"""

from abc import ABC, abstractmethod
from functools import cache
from typing import Any

import numpy as np

from pccodec.errors import CorruptStreamError, require_installed

PRECISION = 24
TOTAL = 1 << PRECISION
_PIECE = 16  # raw bits a symbol


@cache
def _constriction() -> tuple[Any, Any, Any]:
    """Its range coders and two models. Most exact files need none, so it is imported on first use."""
    require_installed("this file", "constriction")
    import constriction

    stream = constriction.stream
    return stream.queue, stream.model.Categorical(perfect=False), stream.model.Uniform()


def normalise(masses: np.ndarray) -> np.ndarray:
    """Rows of K non-negative integers, each with a sum below 2**32, to weights that sum to 2**24 - K.

    A symbol's frequency is its weight plus one, so every symbol can be coded.
    """
    room = TOTAL - masses.shape[1]
    scale = (room << 32) // np.maximum(np.einsum("ij->i", masses, dtype=np.int64), 1)
    weights = masses * scale[:, None]
    weights >>= 32
    weights[:, -1] += room - np.einsum("ij->i", weights)
    return weights.astype(np.float32)  # exact below 2**24, and the type that constriction takes


class BulkCoder(ABC):
    def __init__(self) -> None:
        self._queue, self._categorical, self._uniform = _constriction()

    @abstractmethod
    def _code(self, model: Any, parameters: np.ndarray, values: np.ndarray | None) -> np.ndarray: ...

    def symbols(self, weights: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        """One symbol for each row of `normalise`d weights."""
        if not len(weights):
            return np.zeros(0, np.int32)
        return self._code(self._categorical, np.ascontiguousarray(weights), values)

    def uniform(self, sizes: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        """One value below each size, which is at most 2**24. A size of 1 costs nothing."""
        coded, open_ = np.zeros(len(sizes), np.int32), np.flatnonzero(sizes > 1)
        if len(open_):
            coded[open_] = self._code(self._uniform, sizes[open_].astype(np.int32), pick(values, open_))
        return coded

    def bits(self, widths: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        """The low `widths` bits (0 to 64) of each value, as uint64: everyone's lowest 16, then the next 16."""
        coded = np.zeros(len(widths), np.uint64)
        for shift in range(0, int(widths.max(initial=0)), _PIECE):
            at = np.flatnonzero(widths > shift)
            sizes = 1 << np.minimum(widths[at] - shift, _PIECE).astype(np.int32)
            piece = None if values is None else (values[at] >> shift).astype(np.int32) & (sizes - 1)
            coded[at] |= self._code(self._uniform, sizes, piece).astype(np.uint64) << shift
        return coded

    def number(self, size: int, value: int | None = None) -> int:
        """A single value below `size`."""
        return int(self.uniform(np.array([size]), None if value is None else np.array([value]))[0])


def pick(values: Any, index: Any) -> Any:
    """`values[index]` when encoding, None when decoding."""
    return None if values is None else values[index]


class BulkEncoder(BulkCoder):
    def __init__(self) -> None:
        super().__init__()
        self._coder = self._queue.RangeEncoder()

    def _code(self, model: Any, parameters: np.ndarray, values: np.ndarray | None) -> np.ndarray:
        symbols = np.ascontiguousarray(values, np.int32)
        self._coder.encode(symbols, model, parameters)
        return symbols

    def bits_used(self) -> float:
        words, (_, width) = self._coder.pos()
        return float(32 * words + 64 - np.log2(float(width)))

    def finish(self) -> bytes:
        """Bytes that, followed by zeros, decode to the symbols so far. Coding may go on."""
        words, (low, width) = self._coder.pos()
        sealed = self._coder.get_compressed()[:words].astype(">u4").tobytes()
        # constriction seals with the first multiple of 2**32 in the interval, and its carry is already in `sealed`.
        sealed_carry = (low + (1 << 32) - 1) >> 64
        for shift in range(64, -8, -8):
            value = -(-low >> shift) << shift
            if value < low + width:
                break
        whole = (int.from_bytes(sealed) - sealed_carry << 64) + value
        data = whole.to_bytes(4 * words + 8)
        return data[:-8] + data[-8:].rstrip(b"\0")


class BulkDecoder(BulkCoder):
    def __init__(self, data: bytes) -> None:
        super().__init__()
        padded = np.frombuffer(bytes(data) + bytes(8 + -len(data) % 4), ">u4")
        self._coder = self._queue.RangeDecoder(padded.astype(np.uint32))
        self._bits_left = 8.01 * len(data) + 64

    def _code(self, model: Any, parameters: np.ndarray, values: np.ndarray | None) -> np.ndarray:
        try:
            symbols = self._coder.decode(model, parameters)
        except AssertionError as error:  # constriction's word for a value outside every interval
            raise CorruptStreamError("a coded stream is invalid") from error
        # The coder would read zeros past the end for ever, so a few bytes could ask for minutes of work.
        if model is self._uniform:
            self._bits_left -= float(np.log2(parameters, dtype=np.float32).sum())
        else:
            weights = parameters.take(np.arange(0, parameters.size, parameters.shape[1]) + symbols)
            self._bits_left += float(np.log2((weights + 1) / TOTAL).sum())
        if self._bits_left < 0:
            raise CorruptStreamError("a coded stream ends before its symbols do")
        return symbols

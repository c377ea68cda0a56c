"""A stream of the compiled range coder, as Python sees it: its buffer, and side information."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Self

import numpy as np

from pccodec.entropy.serial.range_coder import FINAL_BYTES, FULL, NARROW, STATE, WINDOW_BYTES, code_raw, shift_bytes
from pccodec.entropy.serial.residuals import code_residual, new_tables
from pccodec.errors import CorruptStreamError
from pccodec.jit.compiling import compiled
from pccodec.jit.maths import bit_length

MOST_BYTES_A_VALUE = 40  # no primitive can spend more
SIDE_TABLES = 8
_FIRST_BYTES = 1 << 14  # most streams of side information then never move


class SerialCoder:
    """One direction of one stream. Pass `state` to compiled code. Methods ignore their value when decoding."""

    def __init__(self, buffer: np.ndarray, decoding: bool, fast: bool) -> None:
        self.decoding, self.fast = decoding, fast
        self.state = np.zeros(1, STATE)[0]
        self.state["range"], self.state["decoding"], self.state["fast"] = FULL, decoding, fast
        self._use(buffer)

    @classmethod
    def encoder(cls, values: int = 0, fast: bool = False) -> Self:
        """Compiled code may then code this many values; `reserve` makes room for more."""
        return cls(np.empty(MOST_BYTES_A_VALUE * values + _FIRST_BYTES, np.uint8), False, fast)

    @classmethod
    def decoder(cls, data: bytes | memoryview, fast: bool = False) -> Self:
        coder = cls(np.frombuffer(data, np.uint8), True, fast)
        coder.state["low"] = int.from_bytes(bytes(data[:WINDOW_BYTES]).ljust(WINDOW_BYTES, b"\0"), "big")
        coder.state["at"] = WINDOW_BYTES
        return coder

    def reserve(self, values: int) -> None:
        """Make room for this many more values. Room that is not used is never touched, and so takes no memory."""
        if self.decoding:
            return
        used = int(self.state["at"])
        if (needed := used + MOST_BYTES_A_VALUE * values + 64) > len(self._buffer):
            larger = np.empty(needed + used, np.uint8)
            larger[:used] = self._buffer[:used]
            self._use(larger)

    @property
    def bits(self) -> float:
        """Spent so far. For measuring: encoder and decoder may round it differently."""
        written = int(self.state["at"]) - WINDOW_BYTES * self.decoding
        return 8 * written + float(np.log2(FULL / self.state["range"]))

    @contextmanager
    def without_networks(self, wanted: bool) -> Iterator[None]:
        """If `wanted`, compiled code behaves for a while as it does in a fast stream."""
        self.state["fast"] = self.fast or wanted
        yield
        self.state["fast"] = self.fast

    def check(self) -> None:
        """Call this after each compiled loop. Such a loop may stop early once `state.overrun` is set."""
        if self.state["overrun"]:
            if self.decoding:
                raise CorruptStreamError("a scan stream ends before its values do")
            raise AssertionError("more values were coded than were reserved")

    def finish(self) -> bytes:
        """The encoder's bytes. A decoder checks that it has read all of its own."""
        self.check()
        if self.decoding:
            if self.state["at"] != len(self._buffer) + WINDOW_BYTES - FINAL_BYTES:
                raise CorruptStreamError("a scan stream's length does not match its values")
            return b""
        self.reserve(0)
        self.state["low"] = (self.state["low"] + NARROW - 1) // NARROW * NARROW
        shift_bytes.dispatcher(self.state)  # type: ignore[attr-defined]
        return self._buffer[: self.state["at"]].tobytes()

    def raw(self, width: int, value: int = 0) -> int:
        """An unsigned value of up to 63 bits, as it is."""
        self.reserve(1)
        value = code_raw.dispatcher(self.state, width, value)  # type: ignore[attr-defined]
        self.check()
        return value

    def number(self, limit: int, value: int = 0) -> int:
        """A value from 0 to `limit`. The decoder refuses any other."""
        value = self.raw(limit.bit_length(), value)
        if value > limit:
            raise CorruptStreamError(f"a scan stream has {value} where {limit} is the most allowed")
        return value

    def integers(self, count: int, values: Any = None) -> np.ndarray:
        """Any int64 values, each at about the cost of the recent ones' size. Pass differences if they are smaller."""
        result = np.zeros(count, np.int64) if self.decoding else np.array(values, np.int64).reshape(count)
        self.reserve(count)
        _code_integers(self.state, self._tables, result)
        self.check()
        return result

    def floats(self, count: int, values: Any = None) -> np.ndarray:
        """Finite float64 values, in 64 bits each. None is so small that a processor might flush it to zero."""
        given = np.zeros(count) if self.decoding else np.asarray(values, np.float64).reshape(count)
        halves = np.where(np.abs(given) < 1e-100, 0.0, given).astype("<f8").view("<u4").tolist()
        result = np.array([self.raw(32, half) for half in halves], "<u4").view("<f8")
        if not np.all((result.view("<u8") == 0) | (np.abs(result) >= 1e-100) & (np.abs(result) <= 1e100)):
            raise CorruptStreamError("a scan stream has a parameter that is out of range")
        return result

    @cached_property
    def _tables(self) -> np.ndarray:
        return new_tables(SIDE_TABLES)

    def _use(self, buffer: np.ndarray) -> None:
        self._buffer = buffer
        self.state["address"], self.state["size"] = buffer.ctypes.data, len(buffer)


@compiled
def _code_integers(coder: Any, tables: np.ndarray, values: np.ndarray) -> None:
    """Each value as a residual, in the context of the recent ones' bit length."""
    usual = 0  # sixteen times the recent values' bit length
    for place in range(len(values)):
        shift = min(max((usual >> 4) - 2, 0), 56)
        values[place] = code_residual(coder, tables[min(usual >> 3, SIDE_TABLES - 1)], shift, values[place])
        usual += (16 * bit_length(abs(values[place])) - usual) >> min(bit_length(place), 2)

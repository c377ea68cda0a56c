"""Bit fields, highest bit first.

Each method takes a value and returns it. A reader ignores the value given and returns the one read, so one
function describes a header for both directions.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TypeVar

from pccodec.errors import CorruptStreamError, UnsupportedError

T = TypeVar("T")
_LONGEST = 1200  # bits in a number: enough for the largest double counted in the smallest cells


def require(condition: object, what: str) -> None:
    if not condition:
        raise CorruptStreamError(f"the header is invalid: {what}")


def require_known(condition: object, what: str) -> None:
    """For codes that are left free for later releases. The checksum has passed, so this is not damage."""
    if not condition:
        raise UnsupportedError(f"it needs a newer pccodec: it uses {what} that this release does not know")


class Bits(ABC):
    @abstractmethod
    def fixed(self, width: int, value: int) -> int: ...

    def flag(self, value: object) -> bool:
        return bool(self.fixed(1, bool(value)))

    def choice(self, options: Sequence[T], value: T) -> T:
        index = self.fixed((len(options) - 1).bit_length(), options.index(value))
        require(index < len(options), "an unknown code")
        return options[index]

    def natural(self, order: int, value: int) -> int:
        """Exponential Golomb: a zero for each bit that `value + 2**order` has beyond `order + 1`, then that number."""
        biased, width = value + (1 << order), order
        while not self.flag(biased >> width == 1):
            width += 1
            require(width <= 64, "a number is too long")
        return (1 << width | self.fixed(width, biased)) - (1 << order)

    def large(self, value: int) -> int:
        """Any natural number: its length, then its bits after the first."""
        length = self.natural(3, value.bit_length())
        require(length <= _LONGEST, "a number is too long")
        return length and 1 << length - 1 | self.fixed(length - 1, value)

    def signed(self, code: Callable[[int], int], value: int) -> int:
        folded = code(2 * value if value >= 0 else -2 * value - 1)
        return ~(folded >> 1) if folded & 1 else folded >> 1

    def positive(self, value: float) -> float:
        """A double above zero. Short mantissas are short."""
        fraction, exponent = math.frexp(value)
        mantissa, denominator = fraction.as_integer_ratio()
        exponent = self.signed(lambda folded: self.natural(3, folded), exponent)
        length = self.natural(3, denominator.bit_length() - 2)
        require(length <= 52 and -1021 <= exponent <= 1024, "a number is out of range")
        return math.ldexp(
            1 << length | (length and self.fixed(length - 1, mantissa >> 1) << 1 | 1), exponent - length - 1
        )

    def real(self, value: float) -> float:
        if not self.flag(value):
            return 0.0
        return (-1 if self.flag(value < 0) else 1) * self.positive(abs(value) or 1.0)

    def text(self, value: str) -> str:
        data = value.encode()
        length = self.natural(3, len(data))
        try:
            return self.fixed(8 * length, int.from_bytes(data)).to_bytes(length).decode()
        except UnicodeDecodeError as error:
            raise CorruptStreamError("the header is invalid: a name is not UTF-8") from error

    def each(self, count: int, code: Callable[[T], T], values: Sequence[T], blank: T) -> tuple[T, ...]:
        """`count` items. A reader has no values, and codes `blank` in their place."""
        return tuple(code(values[i] if i < len(values) else blank) for i in range(count))


class BitWriter(Bits):
    def __init__(self) -> None:
        self._pieces: list[str] = []

    def fixed(self, width: int, value: int) -> int:
        value &= (1 << width) - 1
        self._pieces.append(bin(value | 1 << width)[3:])
        return value

    def to_bytes(self) -> bytes:
        digits = "".join(self._pieces)
        return (int(digits or "0", 2) << -len(digits) % 8).to_bytes(-(-len(digits) // 8))


class BitReader(Bits):
    def __init__(self, data: bytes | memoryview) -> None:
        self._data, self._position = data, 0

    def fixed(self, width: int, value: int) -> int:
        start, self._position = self._position, self._position + width
        require(self.bytes_used <= len(self._data), "it ends early")
        return int.from_bytes(self._data[start // 8 : self.bytes_used]) >> -self._position % 8 & (1 << width) - 1

    def natural(self, order: int, value: int) -> int:
        """Its zeros at one go, since a large file's head has thousands of these."""
        start = self._position
        ahead = int.from_bytes(bytes(self._data[start // 8 : start // 8 + 10]).ljust(10, b"\xff")) << start % 8
        zeros = 80 - (ahead & (1 << 80) - 1).bit_length()
        require(order + zeros <= 64, "a number is too long")
        return self.fixed(order + 2 * zeros + 1, 0) - (1 << order)

    @property
    def bytes_used(self) -> int:
        return -(-self._position // 8)

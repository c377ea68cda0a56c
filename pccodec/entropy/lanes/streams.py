"""A stream of the lanes, as Python sees it: rANS's words, plain bits, and side information through the range coder."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from pccodec.entropy.lanes.numbers import LANES_CODER
from pccodec.entropy.lanes.tokens import LOWEST_STATE, STATES, STEP_BYTES, write_backwards
from pccodec.entropy.serial.range_coder import address_of, aligned_zeros
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.errors import CorruptStreamError

_STATE_BYTES, _LENGTH_BYTES = 4 * STATES, 4


class LanesCoder(SerialCoder):
    """Side information goes through the methods of `SerialCoder`, and whole columns through `run`."""

    def __init__(self, buffer: np.ndarray, decoding: bool, fast: bool) -> None:
        super().__init__(buffer, decoding, fast)
        self._lanes: Any = None  # most streams are side information alone
        self._logs: list[np.ndarray] = []
        self._plain = np.empty(0, np.uint8)

    @classmethod
    def decoder(cls, data: bytes | memoryview, fast: bool = False) -> Self:
        """The first byte says whether there are lanes, whose two lengths then follow."""
        if not len(data) or data[0] > 1:
            raise CorruptStreamError("a lanes stream has no start")
        if not data[0]:
            return super().decoder(data[1:], fast)
        words, plain = (int.from_bytes(data[at : at + _LENGTH_BYTES], "little") for at in (1, 1 + _LENGTH_BYTES))
        start = 1 + 2 * _LENGTH_BYTES + _STATE_BYTES
        if (end := start + 2 * words + plain) > len(data):
            raise CorruptStreamError("a lanes stream is shorter than its parts")
        coder = super().decoder(data[end:], fast)
        coder._plain = np.empty(end + STEP_BYTES, np.uint8)
        coder._plain[:end], coder._plain[end:] = np.frombuffer(data, np.uint8, end), 0
        lanes = coder._lanes = aligned_zeros(1, LANES_CODER)[0]
        lanes["decoding"], lanes["states"] = 1, coder._plain[start - _STATE_BYTES : start].view("<u4")
        lanes["word"] = address = address_of(coder._plain) + start
        lanes["last_word"] = lanes["plain"] = address + 2 * words
        lanes["last_bit"] = 8 * plain
        return coder

    def run(self, kernel: Callable[..., None], values: int, prior: Any, *arguments: Any) -> None:
        """Call a kernel that codes at most this many values. `prior` is added to the counts of all its tables."""
        if not self.decoding:
            self._make_room(values)
        if (lanes := self._lanes) is None:
            raise CorruptStreamError("a lanes stream ends before its values do")
        lanes["prior"] = prior
        kernel(lanes, *arguments)
        if not self.decoding:
            self._logs[-1] = self._logs[-1][: (lanes["word"] - address_of(self._logs[-1].view(np.uint8))) // 4]
        elif lanes["word"] > lanes["last_word"] or lanes["bit"] > lanes["last_bit"]:
            raise CorruptStreamError("a lanes stream ends before its values do")

    def _make_room(self, values: int) -> None:
        lanes = self._lanes = aligned_zeros(1, LANES_CODER)[0] if self._lanes is None else self._lanes
        used = (int(lanes["bit"]) + 7) // 8
        if (needed := used + 4 * values + STEP_BYTES) > len(self._plain):
            earlier, self._plain = self._plain, np.empty(needed, np.uint8)
            self._plain[:used] = earlier[:used]
        self._logs.append(np.empty(values, np.uint32))
        lanes["plain"], lanes["word"] = address_of(self._plain), address_of(self._logs[-1].view(np.uint8))
        lanes["last_word"] = lanes["word"] + 4 * values

    def finish(self) -> bytes:
        side, lanes = super().finish(), self._lanes
        if lanes is None:
            return b"" if self.decoding else b"\0" + side
        plain = (int(lanes["bit"]) + 7) // 8
        if self.decoding:
            is_spent = lanes["word"] == lanes["last_word"] and 8 * plain == lanes["last_bit"]
            if not (is_spent and (lanes["states"] == LOWEST_STATE).all()):
                raise CorruptStreamError("a lanes stream's length does not match its values")
            return b""
        states, words = np.full(STATES, LOWEST_STATE, "<u4"), np.empty(sum(map(len, self._logs)) + 1, "<u2")
        first = len(words)
        for log in reversed(self._logs):
            first = write_backwards(log, states, words[:first])
        lengths = (each.to_bytes(_LENGTH_BYTES, "little") for each in (len(words) - first, plain))
        return b"".join([b"\1", *lengths, states.data, words[first:].data, self._plain[:plain].data, side])

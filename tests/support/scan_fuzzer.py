"""Forged exact tiles: the conformance files' own, with some of the values that their streams give replaced.

Changed bytes would turn the rest of a stream into noise, which is soon refused. This way a decoder meets an extreme
parameter and goes on, as it would in a stream that was written on purpose. As a program, with denormals flushed:

    NUMBA_BOUNDSCHECK=1 python -m support.scan_fuzzer ROUNDS [FIRST]

It prints each round's outcome, which must be the same on every machine.
"""

import sys
import warnings
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from unittest.mock import patch

import numpy as np
from support.conformance import CONFORMANCE, digest

from pccodec.codecs.lanes.tile import IN_LANES
from pccodec.codecs.scan import lists
from pccodec.codecs.scan.codec import SERIAL
from pccodec.codecs.scan.memory import FrameMemory
from pccodec.decoder.tiles import decode_tile
from pccodec.entropy.lanes.streams import LanesCoder
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.errors import CorruptStreamError, UnsupportedError
from pccodec.format.file import open_vpc
from pccodec.format.opening import open_either
from pccodec.models import Networks

EXACT_MODES = ("scan", "lanes", "listed")
INTEGERS = [
    sign * ((1 << bits) + step) for bits in (0, 8, 16, 20, 30, 31, 32, 50, 62) for step in (-1, 0) for sign in (1, -1)
]
INTEGERS += [-(2**63), 2**63 - 1]
FLOATS = [0.0, *(sign * 10.0**power for power in (-99, -40, -12, -9, -3, 0, 3, 6, 8, 15, 40, 99) for sign in (1, -1))]
NOISE = np.random.default_rng(0).bytes(1 << 17)


def coding(fast=False, **_):
    """What decodes the streams of `encode_scan` with these options."""
    return IN_LANES if fast else SERIAL


@cache
def samples():
    """Each one's name, and the files of its first two frames, or its only file."""
    found = {
        path: [open_vpc(path).read_whole()] for path in CONFORMANCE.glob("v[!1]/valid/*") if "archive" not in path.name
    }
    for path in CONFORMANCE.glob("v*/frames/*recorder-*"):
        first = (recording := open_either(path)).frame(0, None).file
        if len(recording) > 1 and recording.lineage(1) == [0, 1]:
            found[path] = [first, recording.frame(1, first).file]
    return [
        (f"{path.parents[1].name}/{path.stem}", files)
        for path, files in sorted(found.items())
        if all(x.header.exact_fields and x.tiles and x.tiles[0].tile.mode in EXACT_MODES for x in files)
    ]


def decoded(files):
    """The arrays of each one's first tile."""
    memory, arrays = FrameMemory(), []
    for file in files:
        coded = file.tiles[0]._replace(tile=replace(file.tiles[0].tile, checksums=()))
        cloud, memory = decode_tile(coded, file.header, Networks(), memory), memory.next_frame()
        assert len(cloud) == coded.tile.points and cloud.xyz.dtype == file.header.type
        arrays += [cloud.xyz, *cloud.fields.values()]
    return arrays


def _any_number(coder, limit, value=0):
    return coder.raw(limit.bit_length()) % (limit + 1)


class Forger(ExitStack):
    """While it is entered, the reads with the `chosen` numbers give other values, and no stream ends."""

    def __init__(self, random=None, chosen=()):
        super().__init__()
        self.random, self.chosen, self.reads = random, chosen, []  # the width of each; 0 for an array
        for owner, name, wrapper in [
            (SerialCoder, "raw", self._raw),
            (SerialCoder, "floats", self._floats),
            (lists, "_code_list", self._list),
            (LanesCoder, "run", self._run),
        ]:
            self.enter_context(patch.object(owner, name, wrapper(getattr(owner, name))))
        start = SerialCoder.decoder.__func__
        endless = classmethod(lambda cls, data, fast=False: start(cls, bytes(data) + NOISE, fast))
        self.enter_context(patch.multiple(SerialCoder, decoder=endless, number=_any_number, finish=lambda _: b""))
        self.enter_context(patch.object(LanesCoder, "finish", lambda _: b""))

    def _is_chosen(self, width=0):
        self.reads.append(width)
        return len(self.reads) - 1 in self.chosen

    def _raw(self, read):
        def forged(coder, width, value=0):
            value, top = read(coder, width, value), (1 << width) - 1
            if width and self._is_chosen(width):
                any_value = int(self.random.integers(top + 1)) >> int(self.random.integers(width))
                return int(self.random.choice([0, top, value ^ 1, value + 1 & top, value - 1 & top, any_value]))
            return value

        return forged

    def _replace_some(self, values, extremes):
        if self._is_chosen():
            some = self.random.random(len(values)) < self.random.choice([0.01, 0.3, 1])
            some[self.random.integers(len(values))] = True
            values[some] = self.random.choice(extremes, self.random.choice([1, some.sum()]))
        return values

    def _floats(self, read):
        return lambda *given: self._replace_some(read(*given), FLOATS)

    def _list(self, read):
        def forged(state, tables, listed, *others):
            read(state, tables, listed, *others)
            self._replace_some(listed, INTEGERS)

        return forged

    def _run(self, run):
        def forged(coder, kernel, values, *others):
            """With no words left, or if it is chosen, the lanes read noise."""
            lanes = coder._lanes
            if self._is_chosen() or lanes is None or lanes["word"] == lanes["last_word"]:
                self._go_on_with_noise(coder, values)
            try:
                run(coder, kernel, values, *others)
            except CorruptStreamError:
                self._go_on_with_noise(coder, values)

        return forged

    def _go_on_with_noise(self, coder, values):
        lengths = (2 * values).to_bytes(4, "little") + (4 * values).to_bytes(4, "little")
        other = LanesCoder.decoder(b"\1" + lengths + np.random.default_rng(values).bytes(32 + 8 * values))
        coder._lanes, coder._plain = other._lanes, other._plain


@cache
def _reads(sample):
    """The numbers of the reads that are worth replacing. Arrays are the most so, and floats' halves not at all."""
    with Forger() as forger:
        decoded(samples()[sample][1])
    return np.repeat(np.arange(len(forger.reads)), [{0: 8, 1: 1, 32: 0}.get(width, 2) for width in forger.reads])


def outcome(number):
    """Of one round: its sample's name, and a digest or a refusal. Any other error is a fault."""
    random = np.random.default_rng(number)
    name, files = samples()[sample := int(random.integers(len(samples())))]
    reads = _reads(sample)
    chosen = reads[(len(reads) * random.random(random.integers(1, 4))).astype(int)] if len(reads) else ()
    if random.random() < 0.1:
        (first, *_), count = files[-1].tiles, int(random.integers(1, 2 * files[-1].tiles[0].tile.points + 1))
        files = [*files[:-1], replace(files[-1], tiles=[first._replace(tile=replace(first.tile, points=count))])]
    try:
        with Forger(random, chosen), warnings.catch_warnings(action="error"):
            arrays = decoded(files)
    except (CorruptStreamError, UnsupportedError) as error:
        return f"{number} {name} refused: {error}"
    with np.errstate(invalid="ignore"):  # a place that converts to a denormal is invalid, but is not refused
        arrays = [np.where(np.abs(x) < np.float32(2.0**-126), 0, x) if x.dtype.kind == "f" else x for x in arrays]
    return f"{number} {name} {digest(b''.join(array.tobytes() for array in arrays))}"


def main(rounds, first=0):
    import torch

    torch.set_flush_denormal(True)
    for number in range(int(first), int(first) + int(rounds)):
        print(outcome(number), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

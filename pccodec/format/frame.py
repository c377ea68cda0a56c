"""A cloud of a stream or a recording, less what the frame before has said. formats/recording.md describes every bit."""

import struct
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import NamedTuple

from pccodec.format.bits import BitReader, Bits, BitWriter, require, require_known
from pccodec.format.file import EncodedFile, code_part_sizes
from pccodec.format.header import Header
from pccodec.format.versions import code_header

Time = int | float | None
_DOUBLE = struct.Struct(">d")


class CodedFrame(NamedTuple):
    file: EncodedFile
    time: Time = None  # apart from the other metadata, which then seldom changes
    repeats: bool = False  # all but its time is as in the frame before, whose `file` it has

    @property
    def follows(self) -> bool:
        """Whether it needs the frame before. A key frame does not."""
        return self.repeats or self.file.header.follows


def _code_time(bits: Bits, time: Time) -> Time:
    code = bits.fixed(2, 0 if time is None else 1 if isinstance(time, int) else 2)
    require_known(code < 3, "a kind of time")
    if code == 1:
        return bits.signed(bits.large, int(time or 0))
    if code == 2:
        pattern = bits.fixed(64, int.from_bytes(_DOUBLE.pack(0.0 if time is None else time)))
        return float(_DOUBLE.unpack(pattern.to_bytes(8))[0])
    return None


class _Preamble(NamedTuple):
    time: Time
    same_metadata: bool
    repeats: bool
    header: Header
    sizes: list[int]


def _code_preamble(bits: Bits, frame: CodedFrame, before: EncodedFile | None) -> _Preamble:
    time = _code_time(bits, frame.time)
    if before is not None and bits.flag(frame.repeats):
        return _Preamble(time, True, True, before.header, [])
    same_metadata = before is not None and bits.flag(frame.file.metadata == before.metadata)
    header, parts = (replace(frame.file, metadata=b"") if same_metadata else frame.file).contents()
    header = code_header(bits, header if before is None else replace(header, fields=()), with_bounds=False)
    require(header.follows == (before is not None), "a frame disagrees on whether it is a key frame")
    if before is not None:
        require(not header.fields, "a frame lists its group's fields again")
        header = replace(header, fields=before.header.fields)
    sizes = [len(part) for part in parts] if frame.file.tiles else []
    return _Preamble(time, same_metadata, False, header, code_part_sizes(bits, header, sizes, open_ended=False))


def frame_bytes(frame: CodedFrame, before: EncodedFile | None) -> bytes:
    bits = BitWriter()
    preamble = _code_preamble(bits, frame, before if frame.follows else None)
    parts = frame.file.contents()[1][preamble.same_metadata : len(preamble.sizes)]
    return b"".join([bits.to_bytes(), *parts])


def read_frame(data: bytes, version: int, before: EncodedFile | None) -> CodedFrame:
    """`before` is None for a key frame."""
    bits = BitReader(data)
    preamble = _code_preamble(bits, CodedFrame(EncodedFile(Header(version=version))), before)
    ends = list(accumulate(preamble.sizes, initial=bits.bytes_used))
    require(ends[-1] == len(data), "a frame's parts do not fill it")
    if before is not None and preamble.repeats:
        return CodedFrame(before, preamble.time, repeats=True)
    metadata, *parts = (data[start:end] for start, end in pairwise(ends))
    if before is not None and preamble.same_metadata:
        require(not metadata, "a part is given twice")
        metadata = before.metadata
    return CodedFrame(EncodedFile.of(preamble.header, [metadata, *parts]), preamble.time)

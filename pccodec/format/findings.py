"""What the encoder recognised in an exact tile. Decoding does not use it: it tells a user why a file has its size."""

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

from pccodec.format.bits import Bits, require

_MOST = 32  # findings in a tile


class Found(IntEnum):
    SPINNING = 0
    DEPTH = 1
    RAYS = 2
    SURVEY = 3
    LINES = 4
    MOVED = 5
    IN_MOTION = 6
    SOURCES = 7
    ANGLES = 8
    FLOATS = 9
    DECIMALS = 10
    DIGITS = 11
    LATTICE = 12
    TURNED_LATTICE = 13
    REPEATS = 14
    NOISE = 15


_PHRASES: dict[int, str] = {
    Found.SPINNING: "spinning LiDAR, {} beams",
    Found.DEPTH: "depth camera, {} pixels wide",
    Found.RAYS: "LiDAR rays from one origin",
    Found.SURVEY: "laser scan lines",
    Found.LINES: "points in a smooth order",
    Found.MOVED: "moved",
    Found.IN_MOTION: "in motion",
    Found.SOURCES: "{} sources",
    Found.ANGLES: "a scanner's grid of angles",
    Found.FLOATS: "once float{}",
    Found.DECIMALS: "{} decimals",
    Found.DIGITS: "{} significant digits",
    Found.LATTICE: "on a lattice",
    Found.TURNED_LATTICE: "on a turned lattice",
    Found.REPEATS: "{}% of rows repeat",
    Found.NOISE: "{} bits a point of noise in the last places",
}


class Finding(NamedTuple):
    kind: int  # a later release may know more than `Found` has
    number: int = 0  # for its phrase


def in_words(findings: Iterable[Finding]) -> str:
    phrases = (_PHRASES[kind].format(number) for kind, number in findings if kind in _PHRASES)
    return ", ".join(phrases) or "no structure recognised"


def is_sensors_frame(findings: Iterable[Finding]) -> bool:
    """Of a kind whose next frame is much like it."""
    return any(kind in (Found.SPINNING, Found.DEPTH) for kind, _ in findings)


def code_findings(bits: Bits, findings: tuple[Finding, ...]) -> tuple[Finding, ...]:
    count = bits.natural(0, len(findings[:_MOST]))
    require(count <= _MOST, "a tile has too many findings")
    return bits.each(count, lambda x: Finding(bits.natural(2, x.kind), bits.natural(0, x.number)), findings, Finding(0))

"""What the encoder recognised in an exact tile. Decoding does not use it: it tells a user why a file has its size."""

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

from pccodec.format.bits import Bits, require

_MOST = 32  # findings in a tile
_BITS_A_PLACE = 10  # a decimal place of three coordinates
WORTH_SAYING = 0.25  # of the bytes, for noise to be mentioned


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
    NOISE_PLACE = 16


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
    Found.NOISE: "{} bits a point of noise",
    Found.NOISE_PLACE: "beyond {} decimals",
}


class Finding(NamedTuple):
    kind: int  # a later release may know more than `Found` has
    number: int = 0  # for its phrase


def in_words(findings: Iterable[Finding]) -> str:
    phrases = (_PHRASES[kind].format(number) for kind, number in findings if kind in _PHRASES)
    return ", ".join(phrases) or "no structure recognised"


def noise_note(tiles: Iterable[tuple[int, Iterable[Finding]]], size: int) -> list[str]:
    """For a lossless file of `size` bytes, given each tile's points and findings: what a bound would save, if much."""
    found = [(points, dict[int, int](findings)) for points, findings in tiles]
    noisy = [(points, own[Found.NOISE], own[Found.NOISE_PLACE]) for points, own in found if Found.NOISE_PLACE in own]
    place = max((own for _, _, own in noisy), default=0)
    saved = sum(points * max(bits - _BITS_A_PLACE * (place - own), 0) for points, bits, own in noisy) / 8
    if not WORTH_SAYING * size <= saved < size:
        return []
    bound = f"{10.0**-place:.{place}f}"
    rounded = float(f"{size - saved:.2g}")
    return [f"its last digits look like noise: `max_error` {bound} would give about {rounded:,.0f} bytes"]


def is_sensors_frame(findings: Iterable[Finding]) -> bool:
    """Of a kind whose next frame is much like it."""
    return any(kind in (Found.SPINNING, Found.DEPTH, Found.RAYS, Found.ANGLES) for kind, _ in findings)


def code_findings(bits: Bits, findings: tuple[Finding, ...]) -> tuple[Finding, ...]:
    count = bits.natural(0, len(findings[:_MOST]))
    require(count <= _MOST, "a tile has too many findings")
    return bits.each(count, lambda x: Finding(bits.natural(2, x.kind), bits.natural(0, x.number)), findings, Finding(0))

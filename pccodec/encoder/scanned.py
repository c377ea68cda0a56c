"""A sensor's frame at a rate, as a scan: each point stays on its ray, where synthesis would sample the surface anew."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pccodec.codecs.checksums import with_checksums
from pccodec.encoder.budget import Attempt, is_full, search_budget
from pccodec.encoder.rate.trials import Errors
from pccodec.encoder.tiles import reconstruct
from pccodec.format.file import CodedTile, EncodedFile
from pccodec.format.modes import ScanTile
from pccodec.models import Networks
from pccodec.spatial.distances import Searchable

_LOWEST_BPP, _FEWEST_POINTS = 0.5, 1 << 12  # below these, saying which rays returned takes too much of the budget
_EVEN_BOUND = 2.8  # times another file's RMS error: a scan within this bound is about as near
_GROWTH = 0.25  # of a scan's bits, that halving its bound adds; but at most one bit a point
_TRIES = 5


def scan_or(
    synthesised: Callable[[], EncodedFile], head: EncodedFile, xyz: np.ndarray, room: int, networks: Networks
) -> EncodedFile:
    """The cloud as one scan tile in `room` bytes, or the `synthesised` file if that is nearer to the original."""
    if 8 * room < _LOWEST_BPP * len(xyz) or len(xyz) < _FEWEST_POINTS:
        return synthesised()
    from pccodec.encoder.scan.encoding import encode_frame, is_frame  # slow to import, and low rates do not need it

    if not is_frame(xyz):
        return synthesised()

    def within(bound: float) -> Attempt[tuple[EncodedFile, np.ndarray]]:
        if not (scan := encode_frame(xyz, bound)):
            return Attempt((head, xyz), -1, -1)
        file = replace(head, tiles=[with_checksums(CodedTile(ScanTile(len(xyz)), scan.geometry), scan.xyz, [])])
        octaves = (0.99 * room - file.size) / min(_GROWTH * (room + file.size) / 2, len(xyz) / 8)
        return Attempt((file, scan.xyz), room - file.size, octaves, is_full(file.size, room) and file.size <= room)

    if (exact := within(0)).spare >= 0:
        return exact.result[0]
    original, rival = Searchable(xyz), synthesised()
    if not (to_beat := Errors.between(original, reconstruct(rival.tiles[0], xyz, networks).xyz.T).distortion):
        return rival
    even = -math.log2(_EVEN_BOUND * math.sqrt(to_beat))
    best = search_budget(lambda octaves: within(2.0**-octaves), even, _TRIES, least=even, most=even + 12)
    file, decoded = best.result
    return file if best.spare >= 0 and Errors.between(original, decoded.T).distortion < to_beat else rival

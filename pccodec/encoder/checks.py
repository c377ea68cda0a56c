"""The checksums of a file at a rate. Blanks hold their room while the budget is fitted, and are filled in last."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pccodec.codecs.checksums import crc32_of
from pccodec.decoder.tiles import decode_tile
from pccodec.format.file import CodedTile, EncodedFile
from pccodec.format.header import Header
from pccodec.format.modes import ShapeTile
from pccodec.models import Networks
from pccodec.work.tasks import Work

_BYTES_A_CHECKSUM = 800  # of the file, so that its four are at most 0.5%
# Bytes to spend on points, from which two or three go to fingerprints. An object is not another's neighbouring frame.
_FINGERPRINTED, _FINGERPRINTED_OBJECT, _OBJECT_POINTS = 256, 800, 2048
_SPARE_A_TILE = 32  # bytes beyond the smallest file, without which checksums would raise the lowest rate


def checksums_afforded(budget: int, spare: int, tiles: int) -> int:
    """In each tile: none, one for its points, or one more for its fields."""
    return min(budget // (_BYTES_A_CHECKSUM * tiles), 2) if spare >= _SPARE_A_TILE * tiles else 0


def affords_fingerprints(spare: int, points: int) -> bool:
    return spare >= (_FINGERPRINTED if points > _OBJECT_POINTS else _FINGERPRINTED_OBJECT)


def with_blank_fingerprints(file: EncodedFile) -> EncodedFile:
    return replace(file, header=replace(file.header, fingerprints=(0,) * (1 + bool(file.header.fields))))


def with_blank_checksums(file: EncodedFile, count: int) -> EncodedFile:
    """Exact tiles keep those that they have. A shape has none, since its points vary with the machine."""
    wanted = [0 if isinstance(coded.tile, ShapeTile) else count - len(coded.tile.checksums) for coded in file.tiles]
    return replace(file, tiles=[_with(x, (*x.tile.checksums, *[0] * more)) for x, more in zip(file.tiles, wanted)])


def filled_in(coded: CodedTile[Any], xyz: np.ndarray, fields: Sequence[np.ndarray] = ()) -> CodedTile[Any]:
    """From the values that it decodes to. With no fields, it keeps only the points' checksum."""
    groups = ([xyz], fields)[: min(len(coded.tile.checksums), 1 + bool(fields))]
    return _with(coded, tuple(map(crc32_of, groups)))


def filled_in_by_decoding(file: EncodedFile, work: Work) -> EncodedFile:
    tasks = ((coded, file.header, work.networks) for coded in file.tiles)
    return replace(
        file, tiles=list(work.side_by_side(file.points).map("checking", _by_decoding, tasks, len(file.tiles)))
    )


def _by_decoding(coded: CodedTile[Any], header: Header, networks: Networks) -> CodedTile[Any]:
    if all(coded.tile.checksums):
        return coded
    cloud = decode_tile(_with(coded, ()), header, networks)
    return filled_in(coded, cloud.xyz, list(cloud.fields.values()))


def _with(coded: CodedTile[Any], checksums: tuple[int, ...]) -> CodedTile[Any]:
    return coded._replace(tile=replace(coded.tile, checksums=checksums))

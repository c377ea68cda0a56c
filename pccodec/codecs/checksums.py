"""Checksums of decoded values. Those of the coded bytes cannot tell that a decoder computed something else."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from pccodec.cloud.points import PointCloud
from pccodec.errors import CorruptStreamError
from pccodec.format.file import CodedTile, Mode
from pccodec.format.header import Tile

_WORTH_ONE_EACH = 1 << 12  # bytes of a tile for each field: checksums then take under 0.1% of it


def crc32_of(arrays: Iterable[np.ndarray]) -> int:
    crc = 0
    for array in arrays:
        crc = zlib.crc32(
            np.ascontiguousarray(array, array.dtype.newbyteorder("<")).reshape(-1).view(np.uint8).data, crc
        )
    return crc


def with_checksums(coded: CodedTile[Mode], xyz: np.ndarray, fields: Sequence[np.ndarray]) -> CodedTile[Mode]:
    """Given the tile's values as they must decode. A large tile's fields can be checked apart."""
    is_large = sum(map(len, coded.parts)) >= _WORTH_ONE_EACH * len(fields)
    groups = [[xyz], *([[field] for field in fields] if is_large else [list(fields)])]
    return coded._replace(tile=replace(coded.tile, checksums=tuple(map(crc32_of, groups))))


def check_values(tile: Tile, cloud: PointCloud, names: Sequence[str]) -> None:
    """`names` are the file's fields, of which `cloud` may have only some."""
    groups = [[name] for name in names] if len(tile.checksums) == 1 + len(names) else [list(names)]
    for expected, group in zip(tile.checksums, [None, *groups]):
        if group is None or (group and cloud.fields.keys() >= set(group)):
            arrays = [cloud.xyz] if group is None else [cloud.fields[name] for name in group]
            if crc32_of(arrays) != expected:
                raise CorruptStreamError(
                    f"a tile's decoded {'points' if group is None else 'fields'} fail their checksum; this machine"
                    " computes otherwise than the encoder did (has a library changed the processor's rounding?)"
                )

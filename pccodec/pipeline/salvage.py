"""What can still be read of a damaged file."""

from dataclasses import replace

import numpy as np

from pccodec.cloud import PointCloud
from pccodec.container.file import CodedTile, VpcFile
from pccodec.container.header import EXACT_MODES, Header
from pccodec.errors import CorruptStreamError
from pccodec.models import Networks
from pccodec.pipeline.tiles import decode_tile, empty_fields

GEOMETRY, LATENTS, FIELDS = range(3)


class Salvage:
    """A tile's layers are its geometry, its latents and its fields. Each is of use only with those before it."""

    def __init__(self, file: VpcFile) -> None:
        self._file = file
        self._damaged: dict[int, int] = {}  # each damaged tile's first damaged layer
        self._without_overview: set[int] = set()
        for index, tile in enumerate(file.header.tiles):
            layers = [layer for layer, part in enumerate(file.part_numbers(index)) if not self._is_intact(part)]
            if tile.mode in EXACT_MODES and LATENTS in layers:  # an overview, which nothing else needs
                layers.remove(LATENTS)
                self._without_overview.add(index)
            if layers:
                self._damaged[index] = min(layers[0], FIELDS)
        self.metadata = file.metadata() if self._is_intact(0) else None

    def _is_intact(self, part: int) -> bool:
        try:
            self._file.opened.part(part)
        except CorruptStreamError:
            return False
        return True

    def has(self, tile: int) -> bool:
        return self._damaged.get(tile) != GEOMETRY

    def tile(self, index: int, *, with_fields: bool = True) -> CodedTile:
        parts, tile = self._file.part_numbers(index), self._file.header.tiles[index]
        geometry, latents = self._file.opened.part(parts[GEOMETRY]), b""
        if self._damaged.get(index) == LATENTS or index in self._without_overview:
            tile = replace(tile, prefix=0)
        else:
            latents = self._file.opened.part(parts[LATENTS])
        fields = parts[FIELDS:] if with_fields and index not in self._damaged else ()
        return CodedTile(tile, geometry, latents, tuple(map(self._file.opened.part, fields)))

    def missing(self) -> list[str]:
        header = self._file.header
        zeroed = " and have zeros for fields" if header.fields else ""
        notes = ["the metadata is lost"] if self.metadata is None else []
        for layer, fate in enumerate(("are lost", f"are coarser{zeroed}", "have zeros for fields")):
            if tiles := [tile for tile, first in self._damaged.items() if first == layer]:
                points = sum(header.tiles[tile].points for tile in tiles)
                notes.append(f"{points:,} points in {len(tiles)} of {len(header.tiles)} tiles {fate}")
        if self._without_overview:
            notes.append(f"{len(self._without_overview)} of {len(header.tiles)} tiles have lost their overview")
        return notes


def decode_salvaged(coded: CodedTile, header: Header, networks: Networks) -> PointCloud:
    if coded.fields:
        return decode_tile(coded, header, networks)
    xyz = decode_tile(coded, replace(header, fields=()), networks).xyz
    return PointCloud(
        xyz, {name: np.zeros((len(xyz), *x.shape[1:]), x.dtype) for name, x in empty_fields(header).items()}
    )

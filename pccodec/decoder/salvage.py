"""What can still be read of a damaged file."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from pccodec.cloud.metadata import Metadata
from pccodec.cloud.points import PointCloud
from pccodec.decoder.tiles import decode_tile, template_of
from pccodec.errors import CorruptStreamError
from pccodec.format.file import FIELDS, GEOMETRY, LATENTS, OVERVIEW, CodedTile, VpcFile
from pccodec.format.header import Header, Tile
from pccodec.models import Networks


class Salvage:
    """A tile's layers are its geometry, its latents and its fields. Each is of use only with those before it."""

    def __init__(self, file: VpcFile) -> None:
        self._file = file
        self._damaged: dict[int, int] = {}  # each damaged tile's first damaged layer
        self._without_overview: set[int] = set()
        for index in range(len(file.header.tiles)):
            layers = [layer for layer, part in enumerate(file.part_numbers(index)) if not self._is_intact(part)]
            if OVERVIEW in layers:  # which nothing else needs
                layers.remove(OVERVIEW)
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

    def still_true(self, metadata: Metadata) -> Metadata:
        """Of the points that are left. With zeros for fields, they are no longer the original file's."""
        if GEOMETRY in self._damaged.values():
            return metadata.for_moved_points()
        return metadata.for_changed_points() if self._damaged else metadata

    def tile(self, index: int, *, fields: Collection[int] | None = None) -> CodedTile[Tile]:
        parts, tile, read = self._file.part_numbers(index), self._file.header.tiles[index], self._file.opened.part
        if self._damaged.get(index) == LATENTS:
            tile = replace(tile, prefix=0)
        if index in self._without_overview:
            tile = replace(tile, overview=0)
        latents, overview = (
            read(parts[LATENTS]) if tile.prefix else b"",
            read(parts[OVERVIEW]) if tile.overview else b"",
        )
        own = parts[FIELDS:] if (fields is None or fields) and index not in self._damaged else ()
        return CodedTile(tile, read(parts[GEOMETRY]), latents, overview, tuple(map(read, own)))

    def missing(self) -> list[str]:
        header = self._file.header
        zeroed = " and have zeros for fields" if header.fields else ""
        notes = ["the metadata is lost"] if self.metadata is None else []
        for layer, fate in {
            GEOMETRY: "are lost",
            LATENTS: f"are coarser{zeroed}",
            FIELDS: "have zeros for fields",
        }.items():
            if tiles := [tile for tile, first in self._damaged.items() if first == layer]:
                points = sum(header.tiles[tile].points for tile in tiles)
                notes.append(f"{points:,} points in {len(tiles)} of {len(header.tiles)} tiles {fate}")
        if self._without_overview:
            notes.append(f"{len(self._without_overview)} of {len(header.tiles)} tiles have lost their overview")
        return notes


def decode_salvaged(coded: CodedTile[Tile], header: Header, networks: Networks) -> PointCloud:
    if coded.fields:
        return decode_tile(coded, header, networks)
    xyz = decode_tile(coded, replace(header, fields=()), networks).xyz
    return PointCloud(
        xyz, {name: np.zeros((len(xyz), *x.shape[1:]), x.dtype) for name, x in template_of(header).fields.items()}
    )

"""Tiles whose points come back one for one: exactly, or within an error."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pccodec.cloud import PointCloud
from pccodec.container.file import CodedTile
from pccodec.container.header import Tile
from pccodec.models import Networks
from pccodec.tiles.exact import encode_exact
from pccodec.tiles.frame import Box, columns_of, off_grid
from pccodec.tiles.modes import Grid
from pccodec.tiles.overview import encode_overview
from pccodec.version1.header import ExactTile, GridTile


class ExactEncoder(NamedTuple):
    networks: Networks
    overviews: bool
    keep_order: bool = False
    grid: Grid | None = None  # that meets `max_error`
    max_error: float = 0.0

    @np.errstate(over="ignore", invalid="ignore")
    def encode(self, cloud: PointCloud) -> CodedTile[Any]:
        """Each point at its nearest grid point; or all exactly, if their type cannot keep that within `max_error`."""
        if self.grid:
            xyz = cloud.xyz.astype(np.float64)
            integers = np.rint((xyz - self.grid.offset) / self.grid.steps)
            decoded = off_grid(integers, self.grid, cloud.xyz.dtype)
            error = (decoded - xyz) / self.max_error
            if np.abs(integers).max() < 2**53 and np.einsum("ij,ij->i", error, error).max() <= 1 - 1e-9:
                return self._coded(GridTile(len(cloud), self.grid), integers.astype(np.int64), decoded, cloud)
        return self._coded(ExactTile(len(cloud)), cloud.xyz, cloud.xyz, cloud)

    def _coded(self, tile: Tile, stored: np.ndarray, decoded: np.ndarray, cloud: PointCloud) -> CodedTile[Any]:
        geometry, fields = encode_exact(stored, cloud.fields, self.keep_order, self.networks)
        cells, overview = (
            encode_overview(decoded, len(geometry) + sum(map(len, fields))) if self.overviews else (0, b"")
        )
        tile = replace(tile, overview=cells, bounds=Box.around(columns_of(decoded)).bounds)
        return CodedTile(tile, geometry, b"", overview, tuple(fields))

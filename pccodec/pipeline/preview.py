"""A tile's geometry, coarsely and quickly, from a small part of its bits."""

import math

import numpy as np

from pccodec.cloud import PointCloud
from pccodec.container.file import CodedTile
from pccodec.container.header import EXACT_MODES, Header
from pccodec.models import Networks
from pccodec.pipeline.tiles import decode_geometry, stored_as
from pccodec.tiles.overview import decode_overview

_FEWEST = 8  # points: the root's children must each have one


def preview_type(header: Header) -> np.dtype:
    return np.result_type(header.type, np.float32)


def _is_coarse(coded: CodedTile, bpp: float) -> bool:
    """Whether the tile has a coarse form, and `bpp` is too little for its whole geometry."""
    tile = coded.tile
    has_one = tile.prefix if tile.mode in EXACT_MODES else tile.depth
    return bool(has_one) and bpp * tile.points < 8 * (len(coded.geometry) + len(coded.latents))


def preview_points(coded: CodedTile, bpp: float) -> int:
    tile = coded.tile
    if not _is_coarse(coded, bpp):
        return tile.points
    # A scaffold takes a few bits a cell and a cell takes a few points, so that makes about a point a bit.
    return tile.prefix if tile.mode in EXACT_MODES else min(max(math.ceil(bpp * tile.points), _FEWEST), tile.points)


def preview_tile(coded: CodedTile, header: Header, networks: Networks, bpp: float) -> PointCloud:
    floats = preview_type(header)
    if not _is_coarse(coded, bpp):
        return PointCloud(decode_geometry(coded, np.dtype(header.type), networks)[0].astype(floats, copy=False))
    if coded.tile.mode in EXACT_MODES:
        return PointCloud(stored_as(decode_overview(coded.latents, coded.tile.prefix), floats))
    from pccodec.tiles.cells.codec import preview_cells
    from pccodec.tiles.cells.placing import in_frame

    positions = preview_cells(coded, networks, preview_points(coded, bpp))
    return PointCloud(stored_as(in_frame(positions, coded.tile.frame).T, floats))

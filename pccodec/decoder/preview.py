"""A tile's geometry, coarsely and quickly, from a small part of its bits."""

import numpy as np

from pccodec.cloud.points import PointCloud
from pccodec.codecs.frame import stored_as
from pccodec.codecs.registry import codec_of
from pccodec.decoder.tiles import decode_tile
from pccodec.format.file import CodedTile
from pccodec.format.header import Header, Tile
from pccodec.models import Networks


def preview_type(header: Header) -> np.dtype:
    return np.result_type(header.type, np.float32)


def coarse_points(coded: CodedTile[Tile], bpp: float) -> int:
    """0 if the tile has no coarse form, or `bpp` pays for its whole geometry."""
    is_enough = bpp * coded.tile.points >= 8 * (len(coded.geometry) + len(coded.latents) + len(coded.overview))
    return 0 if is_enough else codec_of(coded.tile).preview_points(coded.tile, bpp)


def preview_tile(coded: CodedTile[Tile], header: Header, networks: Networks, bpp: float) -> PointCloud:
    """`header` has no fields."""
    if points := coarse_points(coded, bpp):
        return PointCloud(stored_as(codec_of(coded.tile).preview(coded, points, networks), preview_type(header)))
    return PointCloud(decode_tile(coded, header, networks).xyz.astype(preview_type(header), copy=False))

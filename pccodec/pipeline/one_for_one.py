"""The two promises under which every point comes back: lossless, and within a given error."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pccodec.cloud import PointCloud, is_finite
from pccodec.container.file import EncodedFile
from pccodec.container.header import TILE_POINTS, Header
from pccodec.io import Source
from pccodec.metadata import Metadata
from pccodec.pipeline.tiling import regions
from pccodec.pipeline.work import Work
from pccodec.tiles.exact.encoding import ExactEncoder
from pccodec.tiles.frame import shortened
from pccodec.tiles.modes import Grid
from pccodec.tiles.overview import needs_overviews


def error_grid(header: Header, metadata: Metadata) -> Grid:
    """It does not depend on the points, so separately coded neighbours share it."""
    reach = min(header.max_error, 1e300) / math.sqrt(3) * (1 - 1e-6)
    if metadata.grid is None:
        # With so few bits in the step, float32 holds the grid's points exactly as far out as it resolves them well.
        return Grid((shortened(2 * reach, 6),) * 3)
    # Odd multiples of LAS's scale put the grid on values that LAS can store, so writing it adds no error.
    scale, offset = np.abs(metadata.grid[0]) * header.units, metadata.grid[1] * header.units
    remainder = offset - np.rint(offset / scale) * scale
    remainder[np.abs(remainder) < scale * 1e-4] = 0
    return Grid(tuple(((2 * np.floor(reach / scale) + 1) * scale).tolist()), tuple(remainder.tolist()))


def encode_one_for_one(source: Source, head: EncodedFile, metadata: Metadata, work: Work) -> EncodedFile:
    promise, keep_order = head.header.promise, head.header.ordered
    work = work.side_by_side(source.count)
    encoder = ExactEncoder(work.networks, needs_overviews(source.count), keep_order)
    if promise == "error":
        encoder = encoder._replace(grid=error_grid(head.header, metadata), max_error=head.header.max_error)

    def coded(clouds: Iterator[PointCloud], count: int) -> EncodedFile:
        return replace(head, tiles=list(work.map("encoding", encoder.encode, ((c,) for c in clouds if len(c)), count)))

    if keep_order:
        runs = source.chunks(TILE_POINTS)
        return coded(runs if promise == "lossless" else map(_finite_part, runs), -(-source.count // TILE_POINTS))
    with regions(source, keep_non_finite=promise == "lossless") as pieces:
        return coded((piece.load() for piece in pieces), len(pieces))


def _finite_part(cloud: PointCloud) -> PointCloud:
    finite = is_finite(cloud.xyz)
    return cloud if finite.all() else cloud[finite]

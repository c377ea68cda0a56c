"""The two promises under which every point comes back: lossless, and within a given error."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pccodec.cloud.metadata import Metadata
from pccodec.cloud.points import PointCloud
from pccodec.codecs.frame import shortened
from pccodec.codecs.scan.model import Options
from pccodec.encoder.exact_tile import ExactEncoder
from pccodec.encoder.overview import needs_overviews
from pccodec.encoder.tiling import regions
from pccodec.format.file import EncodedFile
from pccodec.format.header import TILE_POINTS, Header
from pccodec.format.modes import Grid
from pccodec.io import Source
from pccodec.work.tasks import Work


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
    moves = np.floor(reach / scale)
    for wider in np.eye(3):  # rounding down may have left room for one more step on an axis or two
        if np.square((moves + wider) * scale / reach).sum() <= 3:
            moves += wider
    return Grid(tuple(((2 * moves + 1) * scale).tolist()), tuple(remainder.tolist()))


def encode_one_for_one(source: Source, head: EncodedFile, metadata: Metadata, fast: bool, work: Work) -> EncodedFile:
    header, work = head.header, work.side_by_side(source.count)
    width = metadata.image_size[0] if metadata.image_size and 0 < metadata.image_size[0] <= TILE_POINTS else 0
    options = Options(header.ordered, fast, width=width)
    if header.promise == "error":
        steps, offset = error_grid(header, metadata)
        options = replace(options, max_error=header.max_error, steps=steps, offset=offset)
        if metadata.grid is not None:
            options = replace(options, rounding=math.hypot(*metadata.grid[0] * header.units) / 2)
    encoder = ExactEncoder(work.networks, options, needs_overviews(source.count), work.memory)

    def coded(clouds: Iterator[PointCloud], count: int) -> EncodedFile:
        return replace(head, tiles=list(work.map("encoding", encoder.encode, ((c,) for c in clouds if len(c)), count)))

    if header.ordered:
        size = TILE_POINTS - TILE_POINTS % (width or 1)
        return coded(source.chunks(size), -(-source.count // size))
    with regions(source, keep_non_finite=header.promise == "lossless") as pieces:
        return coded((piece.load() for piece in pieces), len(pieces))

"""Cells tiles with parameters of a test's choosing, and a file of each kind."""

from dataclasses import replace

import numpy as np
from support.clouds import blob, voxels

from pccodec.codecs.frame import Box, columns_of, frame_around
from pccodec.encoder.cells.tile import encode_cells
from pccodec.format.file import EncodedFile
from pccodec.format.header import Header
from pccodec.format.modes import WHOLE, CellsTile
from pccodec.models import Networks

NETWORKS = Networks()


def encoded(xyz, side, offset=(0.0, 0.0, 0.0), networks=NETWORKS, **parameters):
    columns = columns_of(xyz)
    frame = frame_around(Box.around(columns), side, (0, 0, 0), offset)
    return encode_cells(columns, CellsTile(len(xyz), frame, prefix=WHOLE, **parameters), networks, np.inf)


def file_of(tile, share=1, **changes):
    coded = tile.truncated(int(share * len(tile.latents)))
    return EncodedFile(Header(), b"", [coded._replace(tile=replace(coded.tile, **changes))]).to_bytes()


def lopsided(count):
    """Ten times as dense on one side as on the other."""
    xyz = blob(2 * count)
    return xyz[(xyz[:, 0] > 0) | (np.arange(len(xyz)) % 10 == 0)]


FILES = {
    "runs": lambda: file_of(encoded(lopsided(3000), 0.15, quality=2, contrast=-3)),
    "cut in the even cells": lambda: file_of(encoded(blob(1500), 0.3, quality=1, contrast=11), 0.24),
    "cut in the odd cells": lambda: file_of(encoded(blob(1500), 0.3), 0.37),
    "bare": lambda: file_of(encoded(lopsided(1000), 0.1), 0),
    "mirrors": lambda: file_of(encoded(abs(blob(1001)) + 0.3, 0.25), mirrors=5),
    "mirrors of more cells than points": lambda: file_of(encoded(blob(100), 0.1), mirrors=7),
    "cells that are voxels": lambda: file_of(encoded(np.vstack([voxels(6)] * 2)[9:], 1, (-0.5,) * 3, lattice=1), 0),
    "voxels": lambda: file_of(encoded(voxels(12), 4, (-0.5, -0.5, -0.5), lattice=4, quality=1)),
}

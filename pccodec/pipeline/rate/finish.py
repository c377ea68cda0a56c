"""Last choices for a small cloud, made by decoding it whole: the contrast, and shape against cells."""

from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from pccodec.container.file import EncodedFile
from pccodec.distances import Searchable
from pccodec.models import Networks
from pccodec.pipeline.rate import tuning
from pccodec.pipeline.rate.shapes import Shape, can_be_shape
from pccodec.pipeline.rate.trials import Errors
from pccodec.tiles.cells.codec import read_placing
from pccodec.tiles.cells.placing import in_frame, place_points
from pccodec.tiles.frame import columns_of
from pccodec.tiles.modes import HIGHEST_CONTRAST, LOWEST_CONTRAST
from pccodec.tiles.shape import synthesise_shapes


class _Judged(NamedTuple):
    errors: Errors
    file: EncodedFile


def finish(
    head: EncodedFile, file: EncodedFile, xyz: np.ndarray, budget: int, networks: Networks, fields_vary: bool
) -> EncodedFile:
    """The best of a file of one cells tile and its variations."""
    columns = columns_of(xyz)
    original = Searchable(columns.T)
    judged = _contrasts(file, original, networks)
    if budget <= tuning.SHAPE_BYTES and can_be_shape(columns) and not fields_vary:
        judged += _shapes(head, original, budget, min(x.errors.distortion for x in judged), networks)
    return min(judged, key=lambda each: each.errors.distortion).file


def _contrasts(file: EncodedFile, original: Searchable, networks: Networks) -> list[_Judged]:
    """Bisect for the contrast that balances the errors of the two directions."""
    coded, judged, low, high = file.tiles[0], [], LOWEST_CONTRAST, HIGHEST_CONTRAST
    tile, placing = coded.tile, read_placing(coded, networks, original.xyz.T)
    while low <= high:
        errors = Errors.between(
            original, in_frame(place_points([placing._replace(tile=tile)], networks)[0], tile.frame)
        )
        judged.append(_Judged(errors, replace(file, tiles=[coded._replace(tile=tile)])))
        if tile.lattice or abs(errors.original - errors.decoded) < 0.1 * errors.decoded:
            break
        low, high = (tile.contrast + 1, high) if errors.original < errors.decoded else (low, tile.contrast - 1)
        tile = replace(tile, contrast=(low + high) // 2)
    return judged


def _shapes(head: EncodedFile, original: Searchable, budget: int, rival: float, networks: Networks) -> list[_Judged]:
    candidates = Shape.of_each([original.xyz.T], networks)[0].candidates(head, budget, networks)
    judged: list[_Judged] = []
    for count in (1, 3):  # the likeliest, and then the next three in a close contest
        if all(each.errors.distortion < tuning.CLOSE_CONTEST * rival for each in judged):
            tried = list(islice(candidates, count))
            decoded = synthesise_shapes([each.shape for each in tried], networks)
            judged += [_Judged(Errors.between(original, xyz), each.file) for xyz, each in zip(decoded, tried)]
    return judged

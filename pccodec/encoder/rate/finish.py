"""Choices for a small cloud that are made by decoding it whole: the contrast, and shape against cells."""

from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from pccodec.codecs.cells.codec import CellsCodec
from pccodec.codecs.cells.placing import in_frame, place_points
from pccodec.codecs.frame import columns_of
from pccodec.codecs.shape import synthesise_shapes
from pccodec.encoder.cells.binning import keys_of
from pccodec.encoder.rate import tuning
from pccodec.encoder.rate.plan import first_guess
from pccodec.encoder.rate.screening import can_be_screened, expected_distortion
from pccodec.encoder.rate.shapes import Shape, can_be_shape
from pccodec.encoder.rate.summary import Summary
from pccodec.encoder.rate.trials import Errors
from pccodec.format.file import EncodedFile
from pccodec.format.modes import HIGHEST_CONTRAST, LOWEST_CONTRAST, CellsTile
from pccodec.models import Networks
from pccodec.spatial.distances import Searchable

_HEADER_BYTES = 12  # about, of a small file of cells


class _Judged(NamedTuple):
    errors: Errors
    file: EncodedFile


def _best(judged: list[_Judged]) -> _Judged:
    return min(judged, key=lambda each: each.errors.distortion)


def finish(
    cells: Callable[[], EncodedFile],
    head: EncodedFile,
    xyz: np.ndarray,
    summary: Summary,
    budget: int,
    networks: Networks,
    fields_vary: bool,
) -> EncodedFile:
    """The best of the file that `cells` makes, its variations, and shapes. A shape far ahead spares the rest."""
    columns, judged = columns_of(xyz), []
    if budget <= tuning.SHAPE_BYTES and can_be_shape(columns) and not fields_vary:
        first = first_guess(summary, bits := 8 * max(budget - _HEADER_BYTES, 1))
        expected = expected_distortion(summary, first, bits) if can_be_screened(summary, first) else None
        judged = _shapes(head, Searchable(columns.T), budget, expected or np.inf, networks)
        if judged and expected and _best(judged).errors.distortion < tuning.CLEAR_LEAD * expected:
            return _best(judged).file
    file = cells()
    if not isinstance(tile := file.tiles[0].tile, CellsTile):
        return file
    if judged or (len(xyz) > tuning.OBJECT_POINTS and (summary.is_whole or tile.contrast)):
        return _best(_contrasts(file, Searchable(columns.T), networks) + judged).file
    return file


def _contrasts(file: EncodedFile, original: Searchable, networks: Networks) -> list[_Judged]:
    """Bisect for the contrast that balances the errors of the two directions."""
    coded, judged, low, high = file.tiles[0], [], LOWEST_CONTRAST, HIGHEST_CONTRAST
    tile, placing = coded.tile, CellsCodec().read_placing(coded, networks, keys_of(original.xyz.T, coded.tile))
    while low <= high:
        errors = Errors.between(
            original, in_frame(place_points([placing._replace(tile=tile)], networks)[0], tile.frame)
        )
        judged.append(_Judged(errors, replace(file, tiles=[coded._replace(tile=tile)])))
        is_balanced = abs(errors.original - errors.decoded) < 0.1 * errors.decoded
        if tile.lattice or is_balanced or tile.points <= tuning.OBJECT_POINTS:
            break
        low, high = (tile.contrast + 1, high) if errors.original < errors.decoded else (low, tile.contrast - 1)
        tile = replace(tile, contrast=(low + high) // 2)
    return judged


def _shapes(head: EncodedFile, original: Searchable, budget: int, rival: float, networks: Networks) -> list[_Judged]:
    candidates = Shape.of_each([original.xyz.T], networks)[0].candidates(head, budget, networks)
    judged: list[_Judged] = []
    for count in (1, 2):  # the likeliest, and then the next two if it has a chance
        if all(each.errors.distortion < tuning.CLOSE_CONTEST * rival for each in judged):
            tried = list(islice(candidates, count))
            decoded = synthesise_shapes([each.shape for each in tried], networks, is_trial=True)
            judged += [_Judged(Errors.between(original, xyz), each.file) for xyz, each in zip(decoded, tried)]
    return judged

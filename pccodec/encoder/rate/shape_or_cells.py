"""A small cloud in a few bytes, as a shape or as cells: whichever decodes nearer to it."""

from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

import numpy as np

from pccodec.codecs.frame import columns_of
from pccodec.codecs.shape import synthesise_shapes
from pccodec.encoder.rate import tuning
from pccodec.encoder.rate.plan import first_guess
from pccodec.encoder.rate.screening import can_be_screened, expected_distortion
from pccodec.encoder.rate.shapes import Shape, can_be_shape
from pccodec.encoder.rate.summary import Summary
from pccodec.encoder.rate.trials import Errors
from pccodec.encoder.tiles import reconstruct
from pccodec.format.file import EncodedFile
from pccodec.models import Networks
from pccodec.spatial.distances import Searchable

_HEADER_BYTES = 12  # about, of a small file of cells


class _Judged(NamedTuple):
    errors: Errors
    file: EncodedFile


def _best(judged: list[_Judged]) -> _Judged:
    return min(judged, key=lambda each: each.errors.distortion)


def shape_or(
    cells: Callable[[], EncodedFile],
    head: EncodedFile,
    xyz: np.ndarray,
    summary: Summary,
    budget: int,
    networks: Networks,
) -> EncodedFile:
    """The best shape, or the file that `cells` makes. A shape far ahead spares the making."""
    if budget > tuning.SHAPE_BYTES or not can_be_shape(columns := columns_of(xyz)):
        return cells()
    original, first = Searchable(columns.T), first_guess(summary, bits := 8 * max(budget - _HEADER_BYTES, 1))
    expected = expected_distortion(summary, first, bits) if can_be_screened(summary, first) else None
    judged = _shapes(head, original, budget, expected or np.inf, networks)
    if judged and expected and _best(judged).errors.distortion < tuning.CLEAR_LEAD * expected:
        return _best(judged).file
    file = cells()
    errors = Errors.between(original, reconstruct(file.tiles[0], columns.T, networks).xyz.T)
    return _best([_Judged(errors, file), *judged]).file


def _shapes(head: EncodedFile, original: Searchable, budget: int, rival: float, networks: Networks) -> list[_Judged]:
    candidates = Shape.of_each([original.xyz.T], networks)[0].candidates(head, budget, networks)
    judged: list[_Judged] = []
    for count in (1, 2):  # the likeliest, and then the next two if it has a chance
        if all(each.errors.distortion < tuning.CLOSE_CONTEST * rival for each in judged):
            tried = list(islice(candidates, count))
            decoded = synthesise_shapes([each.shape for each in tried], networks, is_trial=True)
            judged += [_Judged(Errors.between(original, xyz), each.file) for xyz, each in zip(decoded, tried)]
    return judged

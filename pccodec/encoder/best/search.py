"""The nearest geometry that much time can find: on other grids, with other contrasts, and with optimised latents."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pccodec.encoder.best.refining import refined
from pccodec.encoder.measuring import errors_of
from pccodec.encoder.rate.summary import Summary
from pccodec.encoder.rate.trials import CONTRASTS, Errors
from pccodec.encoder.rate.tuning import OBJECT_POINTS
from pccodec.encoder.tiling import Piece
from pccodec.format.file import CodedTile, EncodedFile
from pccodec.format.modes import CellsTile
from pccodec.work.tasks import Work

_MOST_RIVALS, _RIVALS_POINTS = 16, 1 << 21  # and their points in all: how its grid falls matters less to a large cloud
_HOPE = 0.35  # of the error, that optimising would take away if a file were all latents
_FEW_LATENTS = 0.04  # of a file: so few only top up its scaffold, and optimising them gains next to nothing
_OBJECT_FINALISTS = 3
_CONTRAST_STEP = 2


class _Judged(NamedTuple):
    file: EncodedFile
    errors: Errors

    @property
    def loss(self) -> float:
        """Objects are compared by their Chamfer distance, and scans by D1."""
        return max(self.errors) if self.file.points > OBJECT_POINTS else sum(self.errors)

    @property
    def latents_share(self) -> float:
        return sum(len(coded.latents) for coded in self.file.tiles) / self.file.size

    @property
    def hoped(self) -> float:
        return self.loss * (1 - _HOPE * self.latents_share)


def best_geometry(
    default: EncodedFile,
    code: Callable[[Summary], EncodedFile],
    summary: Summary,
    pieces: Sequence[Piece],
    room: int,
    work: Work,
) -> EncodedFile:
    """Never worse than the `default`. `code` fits the cloud to the room as a summary suggests."""

    def judged(file: EncodedFile) -> _Judged:
        return _Judged(file, errors_of(file, pieces, work))

    found = [judged(default)]
    if not found[0].loss:
        return default
    for variation in range(1, min(2 + _RIVALS_POINTS // summary.points, _MOST_RIVALS)):
        file = code(replace(summary, variation=variation))
        if file.size <= room and all(file != other.file for other in found):
            found.append(judged(file))
    for finalist in sorted(found, key=lambda x: x.hoped)[: 1 if summary.points > OBJECT_POINTS else _OBJECT_FINALISTS]:
        found.append(finalist := _with_best_contrast(finalist, judged))
        if finalist.latents_share > _FEW_LATENTS:
            found.append(_with_best_contrast(judged(refined(finalist.file, pieces, room, work)), judged))
    return min((x for x in found if max(x.errors) <= max(found[0].errors)), key=lambda x: x.loss).file


def _with_best_contrast(best: _Judged, judged: Callable[[EncodedFile], _Judged]) -> _Judged:
    step = _CONTRAST_STEP if best.errors.decoded > best.errors.original else -_CONTRAST_STEP
    while True:
        file = replace(best.file, tiles=[_with_more_contrast(coded, step) for coded in best.file.tiles])
        if file == best.file or (rival := judged(file)).loss >= best.loss:
            return best
        best = rival


def _with_more_contrast(coded: CodedTile[Any], step: int) -> CodedTile[Any]:
    if not isinstance(tile := coded.tile, CellsTile) or tile.lattice:
        return coded
    return coded._replace(tile=replace(tile, contrast=int(np.clip(tile.contrast + step, *CONTRASTS))))

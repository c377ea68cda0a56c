"""How far a file's geometry lies from the original."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pccodec.encoder.rate.trials import Errors
from pccodec.encoder.tiles import reconstruct
from pccodec.encoder.tiling import Piece
from pccodec.format.file import CodedTile, EncodedFile
from pccodec.models import Networks
from pccodec.spatial.distances import nearest
from pccodec.work.tasks import Work


def errors_of(file: EncodedFile, pieces: Sequence[Piece], work: Work) -> Errors:
    """Over all its points, a tile at a time."""
    tasks = ((coded, piece.load().xyz, work.networks) for coded, piece in zip(file.tiles, pieces))
    sums = list(work.side_by_side(file.points).map("comparing", _squared_errors, tasks, len(pieces)))
    return Errors(*np.sum(sums, 0) / file.points)


def _squared_errors(coded: CodedTile[Any], xyz: np.ndarray, networks: Networks) -> list[float]:
    decoded = reconstruct(coded, xyz, networks).xyz
    return [float(np.square(nearest(*pair)[0]).sum()) for pair in ((xyz, decoded), (decoded, xyz))]

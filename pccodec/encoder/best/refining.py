"""A file's geometry with better latents in the same room."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from pccodec.codecs.latents import UntruncatedTile
from pccodec.codecs.registry import codec_of
from pccodec.encoder.best import annealing
from pccodec.encoder.best.cells import CellsTuning
from pccodec.encoder.best.shape import ShapeTuning
from pccodec.encoder.prefixes import truncate_to_fit
from pccodec.encoder.rate.tuning import OBJECT_POINTS
from pccodec.encoder.tiling import Piece
from pccodec.format.file import CodedTile, EncodedFile
from pccodec.format.modes import ShapeTile
from pccodec.models import Networks
from pccodec.models.threads import one_thread
from pccodec.work.tasks import Work

_MARGIN = 0.003  # of the latents' bits: the search lands only near its aim, and an excess must be cut off the end


def refined(file: EncodedFile, pieces: Sequence[Piece], room: int, work: Work) -> EncodedFile:
    """For a file that has latents."""
    spent = sum(len(coded.latents) for coded in file.tiles)
    common: list[Any] = [8 * ((room - file.size) / spent - _MARGIN), work.networks]
    if (report := work.progress) and not work.executor:  # a tile can take minutes, so count steps where they are seen
        steps, total = itertools.count(), annealing.STEPS * sum(bool(coded.latents) for coded in file.tiles)
        common.append(on_step := lambda: report("optimising", next(steps), total))
        work = replace(work, progress=None)
        on_step()
    tasks = ((coded, piece.load().xyz, *common) for coded, piece in zip(file.tiles, pieces))
    tiles = list(work.side_by_side(file.points).map("optimising", refine_tile, tasks, len(pieces)))
    return truncate_to_fit(file, tiles, room) or file


def refine_tile(
    coded: CodedTile[Any],
    xyz: np.ndarray,
    extra_a_byte: float,
    networks: Networks,
    on_step: Callable[[], None] = lambda: None,
) -> UntruncatedTile[Any]:
    if not coded.latents:
        return codec_of(coded.tile).untruncated(coded, networks)
    with torch.inference_mode(False), torch.enable_grad(), one_thread():
        tuning = (ShapeTuning if isinstance(coded.tile, ShapeTile) else CellsTuning)(coded, xyz, networks)
        extra_bits, for_d1 = extra_a_byte * len(coded.latents), len(xyz) > OBJECT_POINTS
        best = annealing.annealed(tuning.problem(), extra_bits, for_d1, networks.device, on_step)
    return UntruncatedTile(coded, tuning.latents(best))

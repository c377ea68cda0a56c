"""Whether a small object is better off as one shape than as cells."""

import numpy as np

from pccodec.container.file import Draft
from pccodec.container.header import Tile
from pccodec.geometry.cells import decode_cells, in_frame
from pccodec.geometry.frame import planes_of
from pccodec.geometry.shape import MOST_POINTS, STEPS, analyse_shapes, encode_shape, shape_frame, synthesise_shapes
from pccodec.models import Networks
from pccodec.policy.fit import cut_to_fit
from pccodec.policy.trials import Errors

MOST_BYTES = 100
DEBUG=False

def best_shape(shell: Draft, xyz: np.ndarray, budget: int, rival: Draft | None, networks: Networks) -> Draft | None:
    planes = planes_of(xyz)
    if budget > MOST_BYTES or len(xyz) > MOST_POINTS or not np.ptp(planes, axis=1).max() > 1e-100:
        return rival
    frame = shape_frame(planes)
    latent = analyse_shapes([planes], [frame], networks)[0]
    uncut = [encode_shape(latent, Tile("shape", len(xyz), frame, grade=grade), networks) for grade in range(len(STEPS))]
    fitting = [(draft, each.latents) for each in uncut if (draft := cut_to_fit(shell, [each], budget))]
    drafts = [draft for draft, _ in fitting]
    decoded = synthesise_shapes([(draft.tiles[0].tile, latents) for draft, latents in fitting], networks) if drafts else []
    if rival and rival.tiles[0].tile.mode != "cells":
        return rival
    if rival:
        drafts.append(rival)
        decoded.append(in_frame(decode_cells(rival.tiles[0], networks), rival.tiles[0].tile.frame))
    return min(zip(drafts, decoded), key=lambda pair: Errors.between(planes, pair[1]).distortion, default=(None,))[0]

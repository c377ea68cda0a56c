"""Last choices for a small cloud, made by decoding it whole: the contrast, and shape against cells."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pccodec.container.file import EncodedFile
from pccodec.container.header import HIGHEST_CONTRAST, Tile
from pccodec.distances import Searchable
from pccodec.models import Networks
from pccodec.pipeline.rate.fit import cut_to_fit
from pccodec.pipeline.rate.trials import Errors
from pccodec.tiles.cells.codec import read_features
from pccodec.tiles.cells.placing import in_frame, place_points
from pccodec.tiles.frame import columns_of
from pccodec.tiles.shape import MOST_POINTS, STEPS, analyse_shapes, encode_shape, shape_frame, synthesise_shapes

SHAPE_BYTES = 200  # a shape stops improving well before this, and cells go on


class _Judged(NamedTuple):
    errors: Errors
    draft: EncodedFile


def finish(head: EncodedFile, draft: EncodedFile, xyz: np.ndarray, budget: int, networks: Networks) -> EncodedFile:
    """The best of a one-tile draft and its variations."""
    if draft.tiles[0].tile.mode != "cells":
        return draft
    columns = columns_of(xyz)
    original = Searchable(columns.T)
    judged = _contrasts(draft, original, networks)
    if budget <= SHAPE_BYTES and len(xyz) <= MOST_POINTS and not head.header.fields:
        judged += _shapes(head, original, budget, min(x.errors.distortion for x in judged), networks)
    return min(judged, key=lambda each: each.errors.distortion).draft


def _contrasts(draft: EncodedFile, original: Searchable, networks: Networks) -> list[_Judged]:
    """Bisect for the contrast that balances the errors of the two directions."""
    coded, judged, low, high = draft.tiles[0], [], 0, HIGHEST_CONTRAST
    tile, (features, corner) = coded.tile, read_features(coded, networks, original.xyz.T)
    while low <= high:
        errors = Errors.between(original, in_frame(place_points([(features, corner, tile)], networks)[0], tile.frame))
        judged.append(_Judged(errors, replace(draft, tiles=[coded._replace(tile=tile)])))
        if tile.lattice or abs(errors.original - errors.decoded) < 0.1 * errors.decoded:
            break
        low, high = (tile.contrast + 1, high) if errors.original < errors.decoded else (low, tile.contrast - 1)
        tile = replace(tile, contrast=(low + high) // 2)
    return judged


def _shapes(head: EncodedFile, original: Searchable, budget: int, rival: float, networks: Networks) -> list[_Judged]:
    columns = original.xyz.T
    if not np.ptp(columns, axis=1).max() > 1e-100:
        return []
    frame = shape_frame(columns)
    latent = analyse_shapes([(columns, frame)], networks)[0]
    tiles = [Tile("shape", columns.shape[1], frame, quality=quality) for quality in range(len(STEPS))]
    uncut = [encode_shape(latent, tile, networks) for tile in tiles]
    # The finest quality that nearly fits whole is about the best. Its neighbours matter only in a close contest.
    likely = max(sum(each.latents.bits().sum() < 10 * (budget - 6) for each in uncut) - 1, 0)
    judged: list[_Judged] = []
    for qualities in (
        uncut[likely : likely + 1],
        [*uncut[max(likely - 1, 0) : likely], *uncut[likely + 1 : likely + 3]],
    ):
        fitting = [(draft, each.latents) for each in qualities if (draft := cut_to_fit(head, [each], budget))]
        if fitting and all(each.errors.distortion < 1.2 * rival for each in judged):
            decoded = synthesise_shapes([(draft.tiles[0].tile, latents) for draft, latents in fitting], networks)
            judged += [_Judged(Errors.between(original, each), draft) for each, (draft, _) in zip(decoded, fitting)]
    return judged

"""Clouds whose budget is so small that only the shape mode is worth trying, through its networks together."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pccodec.cloud import is_finite
from pccodec.container.file import EncodedFile
from pccodec.container.header import Tile
from pccodec.datasets.batch.inputs import Input
from pccodec.distances import Searchable
from pccodec.lockstep import batches
from pccodec.models import Networks
from pccodec.pipeline.encoding import Encoded, Request
from pccodec.pipeline.rate.trials import Errors
from pccodec.tiles.frame import columns_of
from pccodec.tiles.latents import Latents, UntruncatedTile
from pccodec.tiles.shape import MOST_POINTS, STEPS, analyse_shapes, encode_shape, shape_frame, synthesise_shapes

OBJECT_BYTES = 32  # with more than this, cells may be better than a shape
QUALITIES = range(len(STEPS))


class Object(NamedTuple):
    head: EncodedFile
    notes: list[str]
    tile: Tile
    latent: np.ndarray

    def at(self, quality: int, networks: Networks) -> UntruncatedTile:
        return encode_shape(self.latent, replace(self.tile, quality=quality), networks)


def _finite_columns(xyz: np.ndarray) -> np.ndarray:
    return columns_of(xyz[is_finite(xyz)])


def _as_object(input: Input, request: Request, networks: Networks) -> tuple[Encoded, np.ndarray] | None:
    source = input.open()
    if source.count > MOST_POINTS or not 0 < (request.bpp or 0) * source.count <= 8 * OBJECT_BYTES:
        return None
    cloud = source.read()
    columns = _finite_columns(cloud.xyz)
    if not (columns.size and np.abs(columns).max() < 2.0**53 and np.ptp(columns, axis=1).max() > 1e-100):
        return None
    # With no finite points, the encoder gives all of a file but its tiles.
    empty = input._replace(cloud=cloud[~is_finite(cloud.xyz)]).encode(request, networks)
    return None if empty.draft.header.fields else (empty, columns)


def analyse_objects(inputs: Sequence[Input], request: Request, networks: Networks) -> list[Object | None]:
    """None for each cloud that is too large, has fields, or is given too many bits to be treated so."""
    found = {at: each for at, input in enumerate(inputs) if (each := _as_object(input, request, networks))}
    objects: list[Object | None] = [None] * len(inputs)
    framed = [(columns, shape_frame(columns)) for _, columns in found.values()]
    for at, (columns, frame), latent in zip(found, framed, analyse_shapes(framed, networks)):
        objects[at] = Object(*found[at][0], Tile("shape", columns.shape[1], frame), latent)
    return objects


def errors_of(
    inputs: Sequence[Input], trials: Sequence[Sequence[tuple[Tile, Latents]]], networks: Networks
) -> list[list[Errors]]:
    """Of each cloud's trials, in squared sides of its frame, so that clouds of any size can be compared."""
    decoded = (x for batch in batches(t for own in trials for t in own) for x in synthesise_shapes(batch, networks))
    errors = []
    for input, own in zip(inputs, trials):
        side = own[0][0].frame.side
        original = Searchable(_finite_columns(input.open().read().xyz).T / side)
        errors.append([Errors.between(original, next(decoded) / side) for _ in own])
    return errors

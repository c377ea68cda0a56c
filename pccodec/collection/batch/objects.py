"""Clouds whose budget is so small that only the shape mode is worth trying, through its networks together."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pccodec.cloud.points import is_finite
from pccodec.codecs.frame import columns_of
from pccodec.codecs.latents import Latents
from pccodec.codecs.shape import MOST_POINTS, synthesise_shapes
from pccodec.codecs.splats.gaussians import splat_names
from pccodec.collection.batch.inputs import Input
from pccodec.encoder.encoding import Encoded, Request, choose, lossy_head
from pccodec.encoder.fields.encoding import constant_parts, varying
from pccodec.encoder.rate import tuning
from pccodec.encoder.rate.shapes import Shape, can_be_shape
from pccodec.encoder.rate.trials import Errors
from pccodec.errors import naming
from pccodec.format.file import EncodedFile
from pccodec.format.modes import ShapeTile
from pccodec.models import Networks
from pccodec.models.batching import batches
from pccodec.spatial.distances import Searchable


class Object(NamedTuple):
    head: EncodedFile
    notes: list[str]
    shape: Shape


def finite_columns(xyz: np.ndarray) -> np.ndarray:
    return columns_of(xyz[is_finite(xyz)])


def _as_object(
    input: Input, request: Request, networks: Networks
) -> tuple[Encoded, np.ndarray, tuple[bytes, ...]] | None:
    source = input.open()
    if source.count > MOST_POINTS or not 0 < (request.bpp or 0) * source.count <= 8 * tuning.OBJECT_BYTES:
        return None
    with naming(input.label):
        chosen = choose(source, input.suited(request), networks)
        cloud = chosen.source.read()
    columns, fields = finite_columns(cloud.xyz), cloud.fields
    if not can_be_shape(columns) or varying(fields) or splat_names(fields):
        return None
    return lossy_head(chosen, columns.shape[1], request.bpp or 0), columns, constant_parts(fields)


def analyse_objects(inputs: Sequence[Input], request: Request, networks: Networks) -> list[Object | None]:
    """None for each cloud that is too large, has fields that vary, or is given too many bits to be treated so."""
    found = [_as_object(input, request, networks) for input in inputs]
    shapes = iter(Shape.of_each([each[1] for each in found if each], networks))
    return [each and Object(*each[0], next(shapes)._replace(constants=each[2])) for each in found]


def errors_of(
    inputs: Sequence[Input], trials: Sequence[Sequence[tuple[ShapeTile, Latents]]], networks: Networks
) -> list[list[Errors]]:
    """Of each cloud's trials, in squared sides of its frame, so that clouds of any size can be compared."""
    decoded = (
        x
        for batch in batches(t for own in trials for t in own)
        for x in synthesise_shapes(batch, networks, is_trial=True)
    )
    errors = []
    for input, own in zip(inputs, trials):
        side = own[0][0].frame.side
        original = Searchable(finite_columns(input.open().read().xyz).T / side)
        errors.append([Errors.between(original, next(decoded) / side) for _ in own])
    return errors

"""Clouds whose budget is so small that only the shape mode is worth trying, through its networks together."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pccodec.batching import batches
from pccodec.cloud import is_finite
from pccodec.container.file import EncodedFile
from pccodec.datasets.batch.inputs import Input
from pccodec.distances import Searchable
from pccodec.errors import naming
from pccodec.models import Networks
from pccodec.pipeline.encoding import Encoded, Request, choose, lossy_head
from pccodec.pipeline.rate import tuning
from pccodec.pipeline.rate.shapes import Shape, can_be_shape
from pccodec.pipeline.rate.trials import Errors
from pccodec.tiles.fields.encoding import constant_parts, varying
from pccodec.tiles.frame import columns_of
from pccodec.tiles.latents import Latents
from pccodec.tiles.modes import ShapeTile
from pccodec.tiles.shape import MOST_POINTS, synthesise_shapes
from pccodec.tiles.splats.gaussians import splat_names


class Object(NamedTuple):
    head: EncodedFile
    notes: list[str]
    shape: Shape


def _finite_columns(xyz: np.ndarray) -> np.ndarray:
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
    columns, fields = _finite_columns(cloud.xyz), cloud.fields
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
    decoded = (x for batch in batches(t for own in trials for t in own) for x in synthesise_shapes(batch, networks))
    errors = []
    for input, own in zip(inputs, trials):
        side = own[0][0].frame.side
        original = Searchable(_finite_columns(input.open().read().xyz).T / side)
        errors.append([Errors.between(original, next(decoded) / side) for _ in own])
    return errors

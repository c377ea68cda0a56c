"""The ways to code an object as a shape. Single clouds, batches and archives all choose among these."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pccodec.codecs.latents import Latents, UntruncatedTile, truncate_to_fit
from pccodec.codecs.shape import MOST_POINTS, STEPS, analyse_shapes, encode_shape, shape_frame
from pccodec.encoder.rate import tuning
from pccodec.format.file import EncodedFile
from pccodec.format.modes import ShapeTile
from pccodec.models import Networks
from pccodec.models.shape import LARGEST_SYMBOL

QUALITIES = range(len(STEPS))
_CLIPPED = 3  # steps by which a latent may exceed the largest symbol; more ruins the shape
_HEADER_BYTES = 6  # about, of a shape's file


def can_be_shape(columns: np.ndarray) -> bool:
    return 0 < columns.shape[1] <= MOST_POINTS and np.ptp(columns, axis=1).max() > 1e-100


def rank_qualities(totals: Sequence[float], bits: float) -> list[int]:
    """Quality levels, the likeliest first, from the bits that each one's latents take and the bits to spend."""
    return np.abs(np.log(np.divide(totals, tuning.SHAPE_OVERSHOOT * max(bits, 1)))).argsort().tolist()


class ShapeCandidate(NamedTuple):
    file: EncodedFile
    shape: tuple[ShapeTile, Latents]  # for `synthesise_shapes`


class Shape(NamedTuple):
    """An object's unrounded latent vector."""

    tile: ShapeTile
    latent: np.ndarray
    constants: tuple[bytes, ...] = ()  # the parts of its fields, none of which may vary

    @classmethod
    def of_each(cls, clouds: Sequence[np.ndarray], networks: Networks) -> list["Shape"]:
        framed = [(columns, shape_frame(columns)) for columns in clouds]
        latents = analyse_shapes(framed, networks)
        return [cls(ShapeTile(columns.shape[1], frame), latent) for (columns, frame), latent in zip(framed, latents)]

    def at(self, quality: int, networks: Networks) -> UntruncatedTile[ShapeTile]:
        return encode_shape(self.latent, replace(self.tile, quality=quality), networks, self.constants)

    def candidates(self, head: EncodedFile, budget: int, networks: Networks) -> Iterator[ShapeCandidate]:
        """A file within the budget for each quality level, the likeliest to be best first."""
        finest_step = 1024 * np.abs(self.latent).max() / (LARGEST_SYMBOL + _CLIPPED)
        each = [self.at(quality, networks) for quality in QUALITIES if not quality or STEPS[quality] >= finest_step]
        for quality in rank_qualities([x.latents.bits().sum() for x in each], 8 * (budget - _HEADER_BYTES)):
            if file := truncate_to_fit(head, [each[quality]], budget):
                yield ShapeCandidate(file, (file.tiles[0].tile, each[quality].latents))

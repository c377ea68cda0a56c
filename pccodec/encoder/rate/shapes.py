"""The ways to code an object as a shape. Single clouds, batches and archives all choose among these."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pccodec.codecs.frame import corner_of, shortened
from pccodec.codecs.latents import Latents, UntruncatedTile
from pccodec.codecs.shape import MOST_POINTS, STEPS, shape_latents
from pccodec.encoder.prefixes import truncate_to_fit
from pccodec.encoder.rate import tuning
from pccodec.format.file import CodedTile, EncodedFile
from pccodec.format.modes import UNIT_SPHERE, Frame, ShapeTile
from pccodec.models import Networks
from pccodec.models.exact import by_rows
from pccodec.models.shape import LARGEST_SYMBOL, POINTS, farthest_first

QUALITIES = range(len(STEPS))
_CLIPPED = 3  # steps by which a latent may exceed the largest symbol; more ruins the shape
_NEARLY_UNIT = 0.05  # an object that is this near to filling the unit sphere saves the bits of its own frame
_HEADER_BYTES = 6  # about, of a shape's file


def can_be_shape(columns: np.ndarray) -> bool:
    return 0 < columns.shape[1] <= MOST_POINTS and np.ptp(columns, axis=1).max() > 1e-100


def _frame(columns: np.ndarray) -> Frame:
    """A frame whose corner is near the centroid, and in which the object's radius is about four sides."""
    centre = columns.mean(1)
    radius = float(np.linalg.norm(columns - centre[:, None], axis=0).max())
    if np.abs(centre).max() < _NEARLY_UNIT and abs(radius - 1) < _NEARLY_UNIT:
        return UNIT_SPHERE
    side = shortened(radius / 4 * 1.03, 5)
    return Frame(side, tuple(round(4 * x / side) for x in centre.tolist()))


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
        """From each cloud's columns."""
        if not clouds:
            return []
        tiles = [ShapeTile(columns.shape[1], _frame(columns)) for columns in clouds]
        resampled = [
            (columns[:, np.arange(POINTS) * tile.points // POINTS] - corner_of(tile.frame)).T / (4 * tile.frame.side)
            for columns, tile in zip(clouds, tiles)
        ]
        with networks.running():
            encoder, xyz = networks.shape.encoder, farthest_first(networks.tensor([np.array(resampled, np.float32)]))
            latents = by_rows(lambda rows: encoder(xyz[rows]), len(xyz), xyz.device, cached=4).cpu().numpy()
        return list(map(cls, tiles, latents))

    def at(self, quality: int, networks: Networks) -> UntruncatedTile[ShapeTile]:
        symbols = np.rint(self.latent * 1024 / STEPS[quality]).clip(-LARGEST_SYMBOL, LARGEST_SYMBOL) + LARGEST_SYMBOL
        coded = CodedTile(replace(self.tile, quality=quality), fields=self.constants)
        return UntruncatedTile(coded, shape_latents(networks, quality, symbols.astype(np.uint8)))

    def candidates(self, head: EncodedFile, budget: int, networks: Networks) -> Iterator[ShapeCandidate]:
        """A file within the budget for each quality level, the likeliest to be best first."""
        finest_step = 1024 * np.abs(self.latent).max() / (LARGEST_SYMBOL + _CLIPPED)
        each = [self.at(quality, networks) for quality in QUALITIES if not quality or STEPS[quality] >= finest_step]
        for quality in rank_qualities([x.latents.bits().sum() for x in each], 8 * (budget - _HEADER_BYTES)):
            if file := truncate_to_fit(head, [each[quality]], budget):
                yield ShapeCandidate(file, (file.tiles[0].tile, each[quality].latents))

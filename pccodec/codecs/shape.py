"""The shape mode: a whole small object as a prefix of one latent vector."""

from collections.abc import Sequence
from copy import deepcopy
from functools import lru_cache

import numpy as np
import torch

from pccodec.cloud.points import PointCloud
from pccodec.codecs.codec import DecodedTile, TileCodec
from pccodec.codecs.frame import corner_of, stored_as
from pccodec.codecs.latents import Latents, UntruncatedTile
from pccodec.entropy.bulk.coder import BulkDecoder, BulkEncoder, normalise
from pccodec.entropy.bulk.tables import logistic_masses
from pccodec.errors import CorruptStreamError
from pccodec.format.file import CodedTile
from pccodec.format.modes import ShapeTile
from pccodec.models import Networks
from pccodec.models.shape import LARGEST_SYMBOL, POINTS, ShapeDecoder, ShapeModel
from pccodec.spatial.distances import nearest

MOST_POINTS = 4 * POINTS
STEPS = (1024, 724, 512, 362, 256, 182, 128, 90)  # of each quality, in 1024ths


@lru_cache(maxsize=32)
def _weights(model: ShapeModel, quality: int) -> np.ndarray:
    """The prior as coder weights, a row a latent. Stored parameters times powers of two round alike everywhere."""
    logit, mean, log_scale = np.rint(model.prior.cpu().numpy() * np.array([[[64]], [[1024]], [[64]]])).astype(np.int64)
    edges = (2 * np.arange(-LARGEST_SYMBOL, LARGEST_SYMBOL + 2) - 1) * STEPS[quality] // 2
    return normalise(logistic_masses(edges, logit, mean, log_scale))


def shape_latents(networks: Networks, quality: int, symbols: np.ndarray) -> Latents:
    return Latents(_weights(networks.shape, quality), np.arange(len(symbols), dtype=np.uint16), symbols)


def write_shapes(shapes: Sequence[tuple[ShapeTile, Latents]]) -> bytes:
    """One stream for all the shapes' prefixes."""
    encoder = BulkEncoder()
    for tile, latents in shapes:
        encoder.symbols(latents.weights[: tile.prefix], latents.symbols[: tile.prefix])
    return encoder.finish()


def read_shapes(decoder: BulkDecoder, tiles: Sequence[ShapeTile], networks: Networks) -> list[Latents]:
    if any(tile.prefix > networks.shape.prior.shape[1] or tile.points > MOST_POINTS for tile in tiles):
        raise CorruptStreamError("a shape has too many latents or points")
    symbols = decoder.symbols(np.vstack([_weights(networks.shape, tile.quality)[: tile.prefix] for tile in tiles]))
    each = np.split(symbols.astype(np.uint8), np.cumsum([tile.prefix for tile in tiles]))
    return [shape_latents(networks, tile.quality, own) for tile, own in zip(tiles, each)]


class ShapeCodec(TileCodec[ShapeTile]):
    def decode(self, coded: CodedTile[ShapeTile], template: PointCloud, networks: Networks) -> DecodedTile:
        columns = synthesise_shapes([(coded.tile, self.untruncated(coded, networks).latents)], networks)[0]
        return DecodedTile(stored_as(columns.T, template.xyz.dtype), {})

    def untruncated(self, coded: CodedTile[ShapeTile], networks: Networks) -> UntruncatedTile[ShapeTile]:
        return UntruncatedTile(coded, read_shapes(BulkDecoder(coded.latents), [coded.tile], networks)[0])


def synthesise_shapes(
    shapes: Sequence[tuple[ShapeTile, Latents]], networks: Networks, is_trial: bool = False
) -> list[np.ndarray]:
    """Each tile's columns, from the prefix of its latents that it names.

    Midpoints follow a choice of neighbours, which float32's rounding would tip one way on one processor and the other
    way on the next. So shapes that have them run in doubles, unless an encoder only wants to know their error.
    """
    if not shapes:
        return []
    latent = np.zeros((len(shapes), networks.shape.prior.shape[1]))
    for row, (tile, latents) in zip(latent, shapes):
        row[: tile.prefix] = (latents.symbols[: tile.prefix] - float(LARGEST_SYMBOL)) * STEPS[tile.quality] / 1024
    settings = np.array([(STEPS[tile.quality] / 1024, max(tile.prefix, 1)) for tile, _ in shapes])
    decoder = networks.shape.decoder
    with networks.running():
        if not is_trial and any(tile.points > POINTS for tile, _ in shapes):
            decoder = _in_doubles(networks.shape, networks.device)
        batch = decoder(
            *(torch.from_numpy(x).to(decoder.tokens.dtype).to(networks.device) for x in (latent, *settings.T))
        )[0]
    return [
        _resized(xyz, tile.points).T.astype(np.float64) * (4 * tile.frame.side) + corner_of(tile.frame)
        for xyz, (tile, _) in zip(batch.cpu().numpy(), shapes)
    ]


@lru_cache(maxsize=2)
def _in_doubles(model: ShapeModel, device: torch.device) -> ShapeDecoder:
    return deepcopy(model.decoder).double().to(device)


def _resized(xyz: np.ndarray, count: int) -> np.ndarray:
    """Thin evenly over the patches, or fill with the midpoints between points and their nearest neighbours."""
    if count <= POINTS:
        return xyz[np.arange(count) * POINTS // count]
    between = (xyz + xyz[nearest(xyz, xyz, 6)[1].T[1::2]]).reshape(-1, 3) / 2
    whole, rest = divmod(count - POINTS, POINTS)
    return np.vstack(
        [xyz, between[: whole * POINTS], between[whole * POINTS + np.arange(rest) * POINTS // max(rest, 1)]]
    )

"""A file's geometry with better latents in the same room, or as it was if they prove no better."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from pccodec.codecs.frame import corner_of
from pccodec.codecs.latents import UntruncatedTile
from pccodec.codecs.shape import STEPS, ShapeCodec, shape_latents
from pccodec.encoder.best.annealing import annealed, log_distortion
from pccodec.encoder.best.cells import refine_cells
from pccodec.encoder.prefixes import truncate_to_fit
from pccodec.encoder.rate.shapes import Shape
from pccodec.encoder.tiles import reconstruct
from pccodec.encoder.tiling import Piece
from pccodec.format.file import CodedTile, EncodedFile
from pccodec.format.modes import ShapeTile
from pccodec.models import Networks
from pccodec.models.shape import LARGEST_SYMBOL, POINTS, ShapeModel
from pccodec.models.storage import load_network
from pccodec.models.threads import one_thread
from pccodec.spatial.distances import Searchable, nearest
from pccodec.work.tasks import Work

_MARGIN = 0.004  # of the latents' bits: the search lands only near its aim, and an excess must be cut off the end


def refined(files: Sequence[EncodedFile], pieces: Sequence[Piece], room: int, work: Work) -> EncodedFile:
    """The nearest to the original of these files, as they are and with their latents optimised."""
    networks, files = (
        replace(work.networks, device_name="cpu"),
        [x for at, x in enumerate(files) if x not in files[:at]],
    )

    def each(stage: str, function: Callable[..., Any], file: EncodedFile, *common: Any) -> list[Any]:
        tasks = ((coded, piece.load().xyz, *common, networks) for coded, piece in zip(file.tiles, pieces))
        return list(work.side_by_side(file.points).map(stage, function, tasks, len(pieces)))

    def optimised(file: EncodedFile) -> EncodedFile | None:
        if not (spent := sum(len(coded.latents) for coded in file.tiles)):
            return None
        return truncate_to_fit(
            file, each("optimising", refine_tile, file, 8 * ((room - file.size) / spent - _MARGIN)), room
        )

    candidates = [*files, *filter(None, map(optimised, files))]
    return min(candidates, key=lambda file: np.sum(each("comparing", _squared_errors, file), 0).max())


def _squared_errors(coded: CodedTile[Any], xyz: np.ndarray, networks: Networks) -> list[float]:
    decoded = reconstruct(coded, xyz, networks).xyz
    return [float(np.square(nearest(*pair)[0]).sum()) for pair in ((xyz, decoded), (decoded, xyz))]


def refine_tile(
    coded: CodedTile[Any], xyz: np.ndarray, extra_a_byte: float, networks: Networks
) -> UntruncatedTile[Any]:
    if not coded.tile.prefix:
        return UntruncatedTile(coded)
    refine = _refine_shape if isinstance(coded.tile, ShapeTile) else refine_cells
    with torch.inference_mode(False), torch.enable_grad(), torch.autocast("cpu", enabled=False), one_thread():
        return refine(coded, xyz, extra_a_byte * len(coded.latents), networks)


def _refine_shape(
    coded: CodedTile[Any], xyz: np.ndarray, extra_bits: float, networks: Networks
) -> UntruncatedTile[Any]:
    tile, plain = coded.tile, ShapeCodec().untruncated(coded, networks).latents
    decoder = cast(ShapeModel, load_network("shape", networks.weights)).decoder.requires_grad_(False)
    step, unsent = STEPS[tile.quality] / 1024, networks.shape.prior.shape[1] - tile.prefix
    settings = torch.tensor([[step], [tile.prefix]], dtype=torch.float32)
    original = Searchable(((xyz - corner_of(tile.frame).T) / (4 * tile.frame.side)).astype(np.float32))
    costs = torch.from_numpy(-np.log2((plain.weights[: tile.prefix] + 1) / 2**24))
    shown = np.arange(min(tile.points, POINTS)) * POINTS // min(tile.points, POINTS)

    def log_error(latents: Tensor) -> Tensor:
        points = decoder(torch.nn.functional.pad(latents * step, (0, unsent))[None], *settings)[0][0]
        return log_distortion(points[shown], original)

    def symbols(latents: Tensor) -> Tensor:
        return latents.clamp(-LARGEST_SYMBOL, LARGEST_SYMBOL).long() + LARGEST_SYMBOL

    def bits(low: Tensor, _: Tensor) -> tuple[Tensor, Tensor]:
        below, above = (costs[range(tile.prefix), symbols(x)] for x in (low, low + 1))
        return below, above

    start = plain.symbols - np.float32(LARGEST_SYMBOL)
    wanted = Shape.of_each([xyz.T.astype(np.float64)], networks)[0].latent[: tile.prefix] / step
    best = annealed(torch.from_numpy(start + (wanted - start).clip(-0.49, 0.49)), log_error, bits, extra_bits)
    return UntruncatedTile(coded, shape_latents(networks, tile.quality, symbols(best).numpy().astype(np.uint8)))

"""A shape's latents, optimised through the decoder."""

from typing import cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from pccodec.codecs.frame import corner_of
from pccodec.codecs.latents import Latents
from pccodec.codecs.shape import STEPS, ShapeCodec, shape_latents
from pccodec.encoder.best.annealing import Problem, Term, Weights
from pccodec.encoder.best.pulls import Pulls
from pccodec.encoder.rate.shapes import Shape
from pccodec.format.file import CodedTile
from pccodec.format.modes import ShapeTile
from pccodec.models import Networks
from pccodec.models.shape import LARGEST_SYMBOL, POINTS, ShapeModel
from pccodec.models.storage import load_network
from pccodec.spatial.distances import Searchable


class ShapeTuning:
    def __init__(self, coded: CodedTile[ShapeTile], xyz: np.ndarray, networks: Networks) -> None:
        tile, plain = coded.tile, ShapeCodec().untruncated(coded, networks).latents
        self._quality, self._step, self._networks = tile.quality, STEPS[tile.quality] / 1024, networks
        model = cast(ShapeModel, load_network("shape", networks.weights).to(networks.device))
        self._decoder = model.decoder.requires_grad_(False)
        self._original = Searchable((xyz - corner_of(tile.frame).T) / (4 * tile.frame.side))
        self._costs = networks.tensor([-np.log2((plain.weights[: tile.prefix] + 1) / 2**24)])
        self._shown = networks.tensor([np.arange(min(tile.points, POINTS)) * POINTS // min(tile.points, POINTS)])
        start = plain.symbols - np.float32(LARGEST_SYMBOL)
        wanted = Shape.of_each([xyz.T.astype(np.float64)], networks)[0].latent[: tile.prefix] / self._step
        self._start = start + (wanted - start).clip(-0.49, 0.49)

    def problem(self) -> Problem:
        terms = [Term(np.arange(len(self._start)), self._loss)]
        return Problem(self._start, terms, lambda values: float(self.latents(values).bits().sum()))

    def latents(self, values: np.ndarray) -> Latents:
        symbols = values.clip(-LARGEST_SYMBOL, LARGEST_SYMBOL) + LARGEST_SYMBOL
        return shape_latents(self._networks, self._quality, symbols.astype(np.uint8))

    def _loss(self, low: Tensor, up: Tensor, weights: Weights) -> tuple[Tensor, np.ndarray]:
        latents = F.pad((low + up) * self._step, (0, self._networks.shape.prior.shape[1] - len(low)))
        points = self._decoder(latents[None], *low.new_tensor([[self._step], [len(low)]]))[0][0][self._shown].float()
        pulls = Pulls.between(self._original, points.detach().cpu().numpy(), slice(None), slice(None))
        means = 1 / np.array([len(self._original.xyz), len(points)])
        error = (points * self._networks.tensor([pulls.gradient(weights.errors * means, len(points))])).sum()
        symbols = torch.stack([low, low + 1], 1).clamp(-LARGEST_SYMBOL, LARGEST_SYMBOL).long() + LARGEST_SYMBOL
        below, above = self._costs.gather(1, symbols).T
        return error + weights.bits * (below * (1 - up) + above * up).sum(), pulls.errors * means

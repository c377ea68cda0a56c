"""The shape network's objective: the paper's distortion plus weighted entropy, at random steps and prefixes."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from pccodec.models.exact import rounded
from pccodec.models.shape import LARGEST_SYMBOL, ShapeModel, farthest_first
from pccodec.training.distances import chamfer, earth_movers
from pccodec.training.objective import Figures, Objective
from pccodec.training.samples import Samples

FINEST_STEP = 0.08
PRICE = 6e-5  # of a bit at step 1, in Chamfer distance


class TruncatedShape(NamedTuple):
    """An object, the step that its latents are rounded to, and how many of them are kept."""

    xyz: np.ndarray
    step: float
    prefix: int


def logistic_bits(prior: Tensor, latent: Tensor, step: Tensor) -> Tensor:
    """The factorised prior: bits [batch, latents] for bins that are `step` [batch] wide."""
    logit, mean, log_scale = prior
    distance, half, scale = (latent[..., None] - mean).abs(), step[:, None, None] / 2, log_scale.exp()
    mass = torch.sigmoid((half - distance) / scale) - torch.sigmoid((-half - distance) / scale)
    return -((mass * logit.softmax(1)).sum(2) + 1e-7).log2()


class ShapeObjective(Objective[ShapeModel, TruncatedShape]):
    def draw(self, samples: Samples, rng: Generator) -> TruncatedShape:
        xyz, step, latents = samples.object(rng, tumble=0.03), FINEST_STEP ** rng.random(), self.model.prior.shape[1]
        short, cut = round(latents ** rng.uniform(0.2, 1)), rng.random() < 0.5
        return TruncatedShape(xyz, step, short if cut and self.settings.random_prefixes else latents)

    def measure(self, batch: list[TruncatedShape], maturity: Tensor) -> Figures:
        model, latents, done = self.model, self.model.prior.shape[1], float(maturity)
        xyz, step, prefix = (torch.tensor(np.array(x), dtype=torch.float32, device=self.device) for x in zip(*batch))
        kept = torch.arange(latents, device=self.device) < prefix[:, None]
        ordered = farthest_first(xyz)
        with self.autocast():
            symbols = (model.encoder(ordered).float() / step[:, None]).clamp(-LARGEST_SYMBOL, LARGEST_SYMBOL)
            whole = rounded(symbols) * step[:, None]
            noisy = (symbols + torch.rand_like(symbols) - 0.5) * step[:, None] if model.training else whole
            sent = noisy if self.settings.paper or done < 0.5 else whole
            decoded, centres = model.decoder(sent * kept, step, prefix)
        bits = logistic_bits(model.prior, noisy, step) * kept
        distance = torch.stack([*map(chamfer if self.settings.loss == "chamfer" else earth_movers, decoded, xyz)])
        error = distance if self.settings.loss == "chamfer" else distance.square()
        rate = PRICE * step**2 * min(5 * done, 1) * (bits @ bits.new_tensor(self.settings.entropy_weights(latents)))
        if self.settings.paper:
            loss = 100 * (error + rate)
        else:
            # Patches that drift off the shape early on get no gradient that would bring them back.
            spread = torch.stack([*map(chamfer, centres, xyz)]) * (0.02 + 0.2 * max(1 - 3 * done, 0))
            # Each object counts by its relative error. The rate gets the same weight, and so keeps its price.
            scale = error.detach() + 2e-3
            loss = scale.log() + (error - error.detach() + spread + rate) / scale
        return {"loss": loss, f"{self.settings.loss} x 100": 100 * distance, "bits": bits.sum(1)}

"""Whole latents with the least error for their bits: stochastic Gumbel annealing (Yang, Bamler and Mandt 2020)."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from pccodec.spatial.distances import Searchable

_STEPS = 80
_FIRST_HEAT, _LAST_HEAT = 0.5, 0.05
_TRAVEL, _PRICE_TRAVEL = 4, 60  # over all steps: how far a latent may move, and the power of the excess in the price
_SHARPNESS = 12  # of the soft maximum of the two directions' errors
# The bits of latents that round down and of those that round up, given the soft values of them all.
Bits = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


def annealed(start: Tensor, log_error: Callable[[Tensor], Tensor], bits: Bits, extra_bits: float) -> Tensor:
    """From latents that round to today's, to ones that take about `extra_bits` more."""

    def spent(latents: Tensor) -> float:
        with torch.no_grad():
            return float(bits(latents.round(), latents.round())[0].sum()) + 1

    free, budget, noise = start.clone().requires_grad_(), spent(start) + extra_bits, np.random.default_rng(0)
    optimiser, price = torch.optim.Adam([free], _TRAVEL / _STEPS, betas=(0.8, 0.99), eps=1e-12), 0.25 / budget
    for step in range(_STEPS):
        heat, low = _FIRST_HEAT * (_LAST_HEAT / _FIRST_HEAT) ** (step / _STEPS), free.detach().floor()
        part, gumbel = (free - low).clamp(1e-4, 1 - 1e-4), noise.logistic(size=free.shape).astype(np.float32)
        up = torch.sigmoid(2 * ((part.atanh() - (1 - part).atanh()) / heat + torch.from_numpy(gumbel)))
        below, above = bits(low, low + up)
        optimiser.zero_grad()
        (log_error(low + up) + price * (below * (1 - up) + above * up).sum()).backward()
        optimiser.step()
        price *= (spent(free) / budget) ** (_PRICE_TRAVEL / _STEPS)
    return free.detach().round()


def log_distortion(points: Tensor, original: Searchable) -> Tensor:
    """Of about the worse direction's mean squared distance."""
    target, decoded = torch.from_numpy(original.xyz), points.detach().numpy()
    there = target - points.index_select(0, torch.from_numpy(Searchable(decoded).nearest(original.xyz)[1]))
    back = points - target[original.nearest(decoded)[1]]
    errors = torch.stack([there.square().mean(), back.square().mean()]) + 1e-12
    return (_SHARPNESS * errors.log()).logsumexp(0) / _SHARPNESS

"""What latents cost under their Gaussians, and how they round, with gradients."""

import math
from typing import Any

import torch
from torch import Tensor

from pccodec.entropy.bulk.tables import LOG_SCALES
from pccodec.models.exact import ONE


class _SoftClamp(torch.autograd.Function):
    """A clamp that still passes the gradients that lead back inside, as CompressAI's `LowerBound` does."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, low: float, high: float) -> Tensor:
        bounded = x.clamp(low, high)
        ctx.save_for_backward(x - bounded)
        return bounded

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return grad * (grad * ctx.saved_tensors[0] >= 0), None, None


def gaussian_bits(value: Tensor, mean: Tensor, log_scale: Tensor) -> Tensor:
    distance, scale = (value - mean).abs(), log_scale.exp() * math.sqrt(2)
    near, far = (distance - 0.5) / scale, (distance + 0.5) / scale
    # The last term keeps a gradient where the mass underflows.
    return -((near.erfc() - far.erfc()) / 2 + 1e-7).log2() + (near - 3.5).relu()


def latent_bits(latents: Tensor, gaussians: Tensor) -> Tensor:
    mean, log_scale = gaussians.float().unbind(1)
    return gaussian_bits(latents, mean / ONE, _SoftClamp.apply(log_scale, LOG_SCALES[0], LOG_SCALES[-1]) / ONE)


def softly_rounded(latents: Tensor, heat: float, logistic_noise: Tensor) -> tuple[Tensor, Tensor]:
    """Rounded down, and how far each then goes up: stochastic Gumbel annealing (Yang, Bamler and Mandt 2020)."""
    low = latents.detach().floor()
    share = (latents - low).clamp(1e-4, 1 - 1e-4)
    return low, torch.sigmoid((share.atanh() - (1 - share).atanh()) / heat + logistic_noise)


def soft_bits(low: Tensor, up: Tensor, gaussians: Tensor) -> Tensor:
    return latent_bits(low, gaussians) * (1 - up) + latent_bits(low + 1, gaussians) * up

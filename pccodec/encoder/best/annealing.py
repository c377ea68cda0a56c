"""Whole latents with the least error for their bits, by gradient descent while their rounding hardens."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pccodec.models.bits import softly_rounded
from pccodec.models.threads import mixed_precision, side_by_side

STEPS = 60
_FIRST_HEAT, _LAST_HEAT = 0.35, 0.05
_TRAVEL, _PRICE_TRAVEL = 4, 25  # over all steps: how far a latent may move, and the power of the excess in the price
_FIRST_PRICE = 0.25  # of all the bits, in the logarithm of the error
_FAVOUR, _GROWING_FAVOUR = 6, 20  # for the worse direction's error, by their log ratio: at once, and over all steps
_SETTLED = 0.85  # of the steps, after which any may give the result
_BETAS = 0.3, 0.9  # little momentum, since a gradient holds only until a neighbouring latent moves


class Weights(NamedTuple):
    errors: np.ndarray  # of the squared distances from the original points, and from the decoded ones
    bits: float


class Term(NamedTuple):
    """A part of the loss. Taking one at a time bounds the memory that gradients need."""

    rows: np.ndarray  # of the latents that it depends on
    # From those rounded down and how far each goes up: a value with the term's gradient, and its share of the errors.
    loss: Callable[[Tensor, Tensor, Weights], tuple[Tensor, np.ndarray | float]]


class Problem(NamedTuple):
    start: np.ndarray  # rounds to today's latents
    terms: Sequence[Term]
    bits: Callable[[np.ndarray], float]  # of whole latents, exactly


def annealed(
    problem: Problem, extra_bits: float, for_d1: bool, device: torch.device, on_step: Callable[[], None]
) -> np.ndarray:
    """Latents that take about `extra_bits` more than today's. D1 is the worse of the two errors, not their sum."""
    free, noise = torch.tensor(problem.start, dtype=torch.float32, requires_grad=True), np.random.default_rng(0)
    budget = max(problem.bits(problem.start.round()) + extra_bits, 0) + 1
    optimiser, price, favour = torch.optim.Adam([free], _TRAVEL / STEPS, _BETAS), _FIRST_PRICE / budget, 0.0
    errors, _ = _evaluated(problem.terms, free.round(), 0 * free, Weights(np.ones(2), price), device)
    best, least_excess = problem.start.round(), 1.0
    for step in range(STEPS):
        heat = _FIRST_HEAT * (_LAST_HEAT / _FIRST_HEAT) ** (step / STEPS)
        low, up = softly_rounded(free, heat, torch.from_numpy(noise.logistic(size=free.shape).astype(np.float32)))
        ratio = np.log(errors[0] / errors[1]) * for_d1
        favour = np.clip(favour + _GROWING_FAVOUR * ratio / STEPS, -2, 2)
        weights = (1 + np.tanh((favour + _FAVOUR * ratio) / 2) * np.array([1, -1])) / errors.sum()
        errors, gradient = _evaluated(problem.terms, low, up, Weights(weights, price), device)
        optimiser.zero_grad()
        up.backward(gradient)
        optimiser.param_groups[0]["eps"] = price  # a latent that matters far less than a bit stays where it is
        optimiser.step()
        excess = (problem.bits(whole := free.detach().round().numpy()) + 1) / budget
        price *= excess ** (_PRICE_TRAVEL / STEPS)
        if step <= _SETTLED * STEPS or excess <= max(least_excess, 1):  # bits beyond the budget would be cut off
            best, least_excess = whole, excess
        on_step()
    return best


def _evaluated(
    terms: Sequence[Term], low: Tensor, up: Tensor, weights: Weights, device: torch.device
) -> tuple[np.ndarray, Tensor]:
    """The two errors, and the gradient of the loss with respect to `up`."""
    errors, gradients = np.zeros((len(terms), 2)), dict[int, Tensor]()

    def evaluate(at: slice) -> None:
        rows, loss = terms[at.start]
        with torch.inference_mode(False), torch.enable_grad():
            own_low, own_up = (x.detach()[rows].to(device) for x in (low, up))
            with mixed_precision(device):
                value, errors[at] = loss(own_low, own_up.requires_grad_(), weights)
            gradients[at.start] = torch.autograd.grad(value, own_up)[0].cpu()

    side_by_side(evaluate, [slice(at, at + 1) for at in range(len(terms))], device, pieces_a_thread=1)
    gradient = torch.zeros_like(low)
    for at, term in enumerate(terms):
        gradient[term.rows] += gradients[at]
    return errors.sum(0) + 1e-12, gradient

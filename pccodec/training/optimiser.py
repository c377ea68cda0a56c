"""Muon for matrices and Adam for the rest, or the paper's plain Adam. A step reads nothing back from the device."""

import math
from collections import defaultdict

import torch
from torch import Tensor, nn

from pccodec.training.settings import Settings

WARM_UP_STEPS = 20
_MOMENTUM, _WEIGHT_DECAY, _LARGEST_GRADIENT = 0.95, 0.1, 2.0


def _orthogonalised(matrices: Tensor) -> Tensor:
    """Muon's Newton-Schulz iteration (Jordan et al. 2024). Torch's own takes one matrix at a time, and a fixed rate."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    x = (x / (x.norm(dim=(1, 2), keepdim=True) + 1e-7)).to(torch.float32 if x.is_cpu else torch.bfloat16)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.mT if tall else x


class Optimiser:
    def __init__(self, model: nn.Module, settings: Settings) -> None:
        self._settings, self._parameters = settings, [p for p in model.parameters() if p.requires_grad]
        self._rate = self._parameters[0].new_zeros(())
        self._matrices: dict[str, list[Tensor]] = defaultdict(list)  # by shape
        for weight in (layer.weight for layer in model.modules() if isinstance(layer, nn.Linear)):
            if weight.requires_grad and min(weight.shape) >= 16 and not settings.paper:
                self._matrices["x".join(map(str, weight.shape))].append(weight)
        self._momenta = {shape: torch.zeros_like(torch.stack(group)) for shape, group in self._matrices.items()}
        matrices = {id(matrix) for group in self._matrices.values() for matrix in group}
        others, on_gpu = [p for p in self._parameters if id(p) not in matrices], self._rate.is_cuda
        betas = 0.9, 0.999 if settings.paper else 0.99
        self._adam = torch.optim.Adam(others, self._rate, betas, fused=on_gpu, capturable=on_gpu)

    def schedule(self, steps: int, done: float) -> None:
        """The rate rises over the first steps, holds, and falls to nothing as `done` nears 1. The paper's is fixed."""
        share = 1 if self._settings.paper else min((steps + 1) / WARM_UP_STEPS, 1, max((1 - done) / 0.7, 0.01))
        self._rate.fill_(self._settings.peak_rate * share)

    def descend(self, loss: Tensor) -> None:
        gradients = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        flat = torch.cat([gradient.flatten() for gradient in gradients])
        # One batch that overflows must not ruin a long run: its gradient becomes zero.
        flat = (flat * (_LARGEST_GRADIENT / flat.norm()).clamp(max=1)).nan_to_num_(0, 0, 0)
        for parameter, gradient in zip(self._parameters, flat.split([p.numel() for p in self._parameters])):
            parameter.grad = gradient.view_as(parameter)
        self._adam.step()
        for shape, group in self._matrices.items():
            self._muon(group, self._momenta[shape])

    @torch.no_grad()
    def _muon(self, group: list[Tensor], momentum: Tensor) -> None:
        gradient = torch.stack([matrix.grad for matrix in group if matrix.grad is not None])
        direction = _orthogonalised(gradient.lerp(momentum.lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM))
        size = 0.2 * math.sqrt(max(group[0].shape))  # gives the root mean square of Adam's steps
        change = (torch.stack(group) * _WEIGHT_DECAY).add_(direction, alpha=size) * self._rate
        torch._foreach_sub_(group, change.unbind())

    def state(self) -> dict[str, Tensor]:
        adam = self._adam.state_dict()["state"]
        tensors = {f"adam.{index}.{name}": value for index, values in adam.items() for name, value in values.items()}
        return tensors | {f"muon.{shape}": momentum for shape, momentum in self._momenta.items()}

    def restore(self, tensors: dict[str, Tensor]) -> None:
        state = self._adam.state_dict()
        for key, value in tensors.items():
            match key.split("."):
                case "adam", index, name:
                    state["state"].setdefault(int(index), {})[name] = value
                case "muon", shape:
                    self._momenta[shape].copy_(value)
                case _:
                    raise KeyError(key)
        self._adam.load_state_dict(state)
        self._adam.param_groups[0]["lr"] = self._rate  # loading made a copy

"""Layers whose results are the same integers on every device.

Activations are 8-bit *codes* (sixteenths) and weights are 8-bit 128ths, so a layer's *sums* are 2048ths.
In evaluation mode codes are int8 and sums int32. In training mode both are floats that hold the same
integers, and gradients pass straight through the rounding.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pccodec.models.dense import Dense
from pccodec.models.threads import side_by_side

ONE = 16  # as a code
UNIT = 2048  # as a sum
_ROWS = 4096  # at a time, so that a chain of layers stays in the CPU's cache


def rounded(x: Tensor) -> Tensor:
    return x + (x.round() - x).detach() if x.requires_grad else x.round()


def shifted(sums: Tensor, bits: int) -> Tensor:
    """`sums / 2**bits`, halves rounded up. Integer sums are overwritten, which keeps them in the cache."""
    if not sums.is_floating_point():
        return sums.add_(1 << bits - 1).bitwise_right_shift_(bits)
    x = sums / (1 << bits)
    return x + ((x + 0.5).floor() - x).detach()


def codes(sums: Tensor, lowest: int, bits: int = 7) -> Tensor:
    """Round and clamp to 8 bits. With `lowest` 0 this is a ReLU."""
    if not sums.is_floating_point():
        return shifted(sums, bits).clamp_(lowest, 127).to(torch.int8)
    # Training spends much of its time here, so: few passes, and rounding where autograd does not see it.
    x = F.hardtanh(torch.add(torch.tensor(0.5 / (1 << bits)), sums, alpha=1 / (1 << bits)), lowest, 127)
    x.detach().round_()
    return x


def relu8(sums: Tensor) -> Tensor:
    return codes(sums, 0)


def signed8(sums: Tensor) -> Tensor:
    return codes(sums, -127)


def _float_product(x: Tensor, weight: Tensor) -> Tensor:
    # Over 1024 terms each partial sum stays below 2**24, so float32 adds it exactly in any order.
    # The factors have 8 bits, so TF32 and bfloat16 units are exact too.
    sums = (x[:, :1024].float() @ weight[:1024].float()).int()
    return sums if len(weight) <= 1024 else sums.add_(_float_product(x[:, 1024:], weight[1024:]))


def affine(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    if weight.is_floating_point():
        return torch.addmm(bias, x if x.is_floating_point() else x.float(), weight)
    return _float_product(x, weight).add_(bias)


class Frozen(nn.Module):
    """A module with a `frozen` value that follows from its parameters: worked out once, unless it is training."""

    def derive(self) -> Any:
        raise NotImplementedError

    @cached_property
    def _derived(self) -> Any:
        with torch.no_grad():
            return self.derive()

    @property
    def frozen(self) -> Any:
        return self.derive() if self.training else self._derived

    def train(self, mode: bool = True) -> Self:
        self.__dict__.pop("_derived", None)
        return super().train(mode)


class Parameters(NamedTuple):
    weight: Tensor  # [inputs, outputs]
    bias: Tensor
    compiled: Dense | None = None  # in evaluation mode, for the CPU


class Linear(Frozen, nn.Linear):
    """Codes to sums."""

    def derive(self) -> Parameters:
        weight, bias = rounded(self.weight * 128), rounded(self.bias * UNIT)
        if self.training:  # an overgrown weight still gets the gradient that can bring it back
            weight = weight + (weight.clamp(-127, 127) - weight).detach()
            return Parameters(weight.T, bias)
        weight, bias = weight.clamp(-127, 127).to(torch.int8), bias.int()
        return Parameters(weight.T, bias, Dense(_in_fours(weight).cpu().numpy(), bias.cpu().numpy()))

    def integers(self) -> tuple[np.ndarray, np.ndarray]:
        """In evaluation mode: the weights [outputs, inputs] and the biases."""
        return self.frozen.weight.T.cpu().numpy(), self.frozen.bias.cpu().numpy()

    def forward(self, *parts: Tensor) -> Tensor:
        return self._run(parts, Dense.sums, lambda sums: sums)

    def relu8(self, *parts: Tensor) -> Tensor:
        return self._run(parts, Dense.relu8, relu8)

    def signed8(self, *parts: Tensor) -> Tensor:
        return self._run(parts, Dense.signed8, signed8)

    def _run(
        self, parts: Sequence[Tensor], on_cpu: Callable[..., np.ndarray], end: Callable[[Tensor], Tensor]
    ) -> Tensor:
        x, (weight, bias, compiled) = joined(parts, 1), self.frozen
        if compiled and x.is_cpu:
            return torch.from_numpy(on_cpu(compiled, _in_fours(x).contiguous().numpy()))
        return end(affine(x, weight, bias))


def _in_fours(x: Tensor) -> Tensor:
    """With columns of zeros added, as `Dense` needs."""
    return F.pad(x, (0, -x.shape[1] % 4)) if x.shape[1] % 4 else x


def joined(parts: Sequence[Tensor], dim: int = 0) -> Tensor:
    """`torch.cat`, without copying a lone part."""
    return torch.cat(list(parts), dim) if len(parts) > 1 else parts[0]


class Embedding(Frozen):
    """Learned rows of sums."""

    def __init__(self, rows: int, width: int) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.empty(rows, width).uniform_(-0.2, 0.2))

    def derive(self) -> Tensor:
        sums = rounded(self.table * UNIT)
        return sums if self.training else sums.int()


def by_rows(work: Callable[[slice], Tensor], count: int, device: torch.device, cached: int = _ROWS) -> Tensor:
    """`work` on all of `count` rows, in pieces where that is faster. A CPU's cache holds `cached` rows."""
    step = cached if device.type == "cpu" else 64 * cached
    if count <= step or torch.is_grad_enabled():
        return work(slice(0, count))
    first = work(slice(0, step))
    whole = first.new_empty(count, *first.shape[1:])
    whole[:step] = first

    def fill(rows: slice) -> None:
        whole[rows] = work(rows)

    pieces = [slice(start, min(start + step, count)) for start in range(step, count, step)]
    side_by_side(fill, pieces, device)
    return whole


def gather(table: Tensor, index: Tensor) -> Tensor:
    """`table[index]`, several times as fast."""
    rows = table.index_select(0, index.reshape(-1))
    return rows if index.dim() == 1 else rows.view(*index.shape, *table.shape[1:])  # autograd copies altered views


def with_absent(x: Tensor) -> Tensor:
    """Append the row of zeros that an absent neighbour's index points to."""
    return F.pad(x, (0, 0, 0, 1))


def gpu_kernels(x: Tensor) -> ModuleType | None:
    """The kernels that speed up training, if this tensor is on a GPU that has them."""
    return import_module("pccodec.models.kernels") if x.is_cuda and find_spec("triton") else None


class _GatherAround(torch.autograd.Function):
    """Neighbourhood is symmetric, so the backward pass is a gather as well, not a slow scatter."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, neighbours: Tensor) -> Tensor:
        ctx.save_for_backward(neighbours)
        return gather(x, neighbours)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        (neighbours,) = ctx.saved_tensors
        slots = neighbours.flip(1) * 27 + torch.arange(27, device=grad.device)
        return with_absent(F.embedding_bag(slots, F.pad(grad.flatten(0, 1), (0, 0, 0, 27)), mode="sum")), None


def around(x: Tensor, neighbours: Tensor) -> Tensor:
    """Features `with_absent` [n + 1, c], to those of some nodes' neighbours [m, 27 * c]. Training takes all nodes."""
    if x.requires_grad and (kernels := gpu_kernels(x)):
        return kernels.Around.apply(x, neighbours)
    return (_GatherAround.apply(x, neighbours) if x.requires_grad else gather(x, neighbours)).flatten(1)

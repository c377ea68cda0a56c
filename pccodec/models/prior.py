"""The entropy model of cells' latents: a Gaussian for each, from the latents already coded in the 27 cells around it.

Latents come channel after channel, so that any prefix decodes. Within a channel, the even cells of a 3D checkerboard
come first and the odd ones see them, as in He et al. (2021). Every step is exact.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pccodec.jit.compiling import compiled
from pccodec.models.cells import CHANNELS, CONTEXT, Cells
from pccodec.models.dense import Dense
from pccodec.models.exact import ONE, Frozen, Linear, around, shifted, with_absent

_MESSAGE = 8  # codes, which coders move as one 64-bit word
_HEARD, _SETTING = 27 * _MESSAGE, CONTEXT - 27
_CURRENT = slice(CHANNELS - 1, CHANNELS + 1)  # the codes of a message that tell of the channel being coded
_ROWS = 1024  # at a time, so that the layers stay in the CPU's cache


def _message(latents: Any, channel: int, known: Any) -> list[Any]:
    """What cells tell their neighbours, from latents [CHANNELS, n]. Those that are `known` tell of this channel too.

    It takes arrays from coders, and tensors from training.
    """
    nothing, current, size = 0 * latents[0], ONE * latents[channel], ONE // 2 * abs(latents[:channel]).sum(0)
    earlier = [*(ONE * latents[:channel]), *[nothing] * (CHANNELS - 1 - channel)]
    return [*earlier, current * known, (abs(current) - ONE // 2) * known, size, nothing + ONE]


class _Compiled(NamedTuple):
    first: Dense
    setting: np.ndarray  # the first layer's weights for the inputs that a whole pass shares
    second: Dense
    out: Dense


class _ChannelPrior(Frozen):
    def __init__(self) -> None:
        super().__init__()
        self.first, self.second, self.out = Linear(_HEARD + _SETTING + 1, 128), Linear(128, 64), Linear(64, 2)
        # For training alone: the Gaussians of latents with noise in place of rounding, which are wider.
        self.noisy = Linear(64, 2)

    def derive(self) -> _Compiled:
        (weight, bias), second, out = (layer.integers() for layer in (self.first, self.second, self.out))
        heard, setting = np.split(weight, [_HEARD], 1)
        return _Compiled(Dense(heard, bias), setting.astype(np.int32), Dense(*second), Dense(*out))


class Prior(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.channels = cast(Sequence[_ChannelPrior], nn.ModuleList(_ChannelPrior() for _ in range(CHANNELS)))

    def forward(self, latents: Tensor, cells: Cells) -> tuple[Tensor, Tensor]:
        """For training, from all the rounded latents [n, CHANNELS]: their Gaussians, and those of the noisy ones.

        Each is [n, 2, CHANNELS]: means and log scales, in sixteenths.
        """
        kind = torch.int8
        if self.training:  # codes are exact in autocast's type, and half as much to move
            device = latents.device.type
            kind = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else latents.dtype
        odd = cells.odd[:, None].to(kind)
        audible = odd.new_ones(len(odd), 1, _MESSAGE)
        audible[:, 0, _CURRENT] = odd
        setting, real, noisy = F.pad(cells.context[:, 27:].to(kind), (0, 1)), [], []
        setting[:, -1:] = ONE * odd
        for channel, layers in enumerate(self.channels):
            messages = torch.stack(_message(latents.T, channel, ~cells.odd), 1).clamp(-127, 127).to(kind)
            heard = around(with_absent(messages), cells.neighbours).unflatten(1, (27, _MESSAGE)) * audible
            hidden = layers.second.relu8(layers.first.relu8(heard.flatten(1), setting))
            real.append(shifted(layers.out(hidden), 7))
            noisy.append(shifted(layers.noisy(hidden), 7))
        return torch.stack(real, 2), torch.stack(noisy, 2)


class TilePrior:
    """The prior as coders run it over one tile: compiled, and on the CPU, where the range coder is."""

    def __init__(self, prior: Prior, cells: Cells) -> None:
        self._prior, self._neighbours = prior, cells.neighbours.cpu().numpy()
        self._setting, self._even = cells.context[0, 27:].tolist(), ~cells.odd.cpu().numpy()
        self._messages = np.zeros((len(self._even) + 1, _MESSAGE), np.int8)  # an absent neighbour sends zeros
        self.members = np.flatnonzero(self._even), np.flatnonzero(~self._even)

    def __call__(self, latents: np.ndarray, channel: int, parity: int) -> np.ndarray:
        """From the int16 latents so far, [CHANNELS, n]: the means and log scales [2, m] of `members[parity]`."""
        layers, members = self._prior.channels[channel].frozen, self.members[parity]
        codes = np.array(_message(latents, channel, self._even & bool(parity)), np.int16)
        self._messages[:-1] = codes.clip(-127, 127).T
        bias = layers.first.bias + layers.setting @ np.array([*self._setting, ONE * parity], np.int32)
        sums = np.empty((len(members), 2), np.int32)
        for start in range(0, len(members), _ROWS):
            rows = slice(start, start + _ROWS)
            heard = np.empty((len(members[rows]), 27), np.uint64)
            _listen(self._messages.view(np.uint64), self._neighbours, members[rows], heard)
            sums[rows] = layers.out.sums(layers.second.relu8(layers.first.relu8(heard.view(np.int8), bias)))
        return sums.T + 64 >> 7


@compiled
def _listen(messages: np.ndarray, neighbours: np.ndarray, members: np.ndarray, heard: np.ndarray) -> None:
    """The messages of each member's 27 neighbours, from which its latent's Gaussian is predicted."""
    for row in range(len(members)):
        for offset in range(27):
            heard[row, offset] = messages[np.uint32(neighbours[members[row], offset]), 0]

"""Muon for matrices and Adam for the rest, or the paper's plain Adam."""

import torch
from torch import Tensor, nn

from pccodec.training.settings import Settings

WARM_UP_STEPS = 20


class Optimiser:
    def __init__(self, model: nn.Module, settings: Settings) -> None:
        self._settings, self._parameters = settings, list(model.parameters())
        self._parts: list[torch.optim.Optimizer]
        if settings.paper:
            self._parts = [torch.optim.Adam(self._parameters, betas=(0.9, 0.999))]
            return
        matrices = [x.weight for x in model.modules() if isinstance(x, nn.Linear) and min(x.weight.shape) >= 16]
        others = [p for p in self._parameters if all(p is not matrix for matrix in matrices)]
        self._parts = [
            torch.optim.Muon(matrices, weight_decay=0.02, adjust_lr_fn="match_rms_adamw"),
            torch.optim.Adam(others, betas=(0.9, 0.99)),
        ]

    def descend(self, loss: Tensor, steps: int, done: float) -> None:
        """The rate rises over the first steps, holds, and falls to nothing as `done` nears 1. The paper's is fixed."""
        schedule = 1 if self._settings.paper else min((steps + 1) / WARM_UP_STEPS, 1, max((1 - done) / 0.7, 0.01))
        loss.backward()
        sound = nn.utils.clip_grad_norm_(self._parameters, 2.0).isfinite()  # one bad batch must not ruin a long run
        for part in self._parts:
            part.param_groups[0]["lr"] = self._settings.peak_rate * schedule
            if sound:
                part.step()
            part.zero_grad()

    def state(self) -> dict[str, Tensor]:
        return {
            f"{part}.{parameter}.{name}": value
            for part, optimiser in enumerate(self._parts)
            for parameter, values in optimiser.state_dict()["state"].items()
            for name, value in values.items()
        }

    def restore(self, tensors: dict[str, Tensor]) -> None:
        states = [optimiser.state_dict() for optimiser in self._parts]
        for key, value in tensors.items():
            part, parameter, name = key.split(".")
            states[int(part)]["state"].setdefault(int(parameter), {})[name] = value
        for optimiser, state in zip(self._parts, states):
            optimiser.load_state_dict(state)

"""What the three networks' training objectives have in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Generic, TypeVar

import torch
from numpy.random import Generator
from torch import Tensor, nn

from pccodec.training.samples import Samples
from pccodec.training.settings import Settings

Model = TypeVar("Model", bound=nn.Module)
Example = TypeVar("Example")
Figures = dict[str, Tensor]  # one value an example; "loss" is what training lowers


@dataclass
class Objective(ABC, Generic[Model, Example]):
    model: Model
    settings: Settings

    @abstractmethod
    def draw(self, samples: Samples, rng: Generator) -> Example:
        """One random example."""

    @abstractmethod
    def measure(self, batch: list[Example], maturity: float) -> Figures:
        """`maturity` runs from 0 to 1 in a run from scratch, which needs gentler terms early on. Otherwise it is 1."""

    def batch(self, samples: Samples, rng: Generator) -> list[Example]:
        return [self.draw(samples, rng) for _ in range(self.settings.batch_size)]

    @property
    def device(self) -> torch.device:
        return next(self.model.parameters()).device

    def autocast(self) -> torch.autocast:
        """bfloat16 for training, on hardware that has it. Validation runs the networks as the codec does."""
        if self.device.type == "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            native = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
        return torch.autocast(self.device.type, torch.bfloat16 if native else None, native and self.model.training)

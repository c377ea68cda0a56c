"""What the three networks' training objectives have in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

import torch
from numpy.random import Generator
from torch import Tensor, nn

from pccodec.models.threads import mixed_precision
from pccodec.training.samples import Samples
from pccodec.training.settings import Settings

Model = TypeVar("Model", bound=nn.Module)
Example = TypeVar("Example")
Figures = dict[str, Tensor]  # one value an example; "loss" is what training lowers, and others may be NaN for none


@dataclass
class Objective(ABC, Generic[Model, Example]):
    model: Model
    settings: Settings
    replayable: ClassVar[bool] = False  # batches are tuples of tensors, and `measure` can be recorded as a CUDA graph

    @abstractmethod
    def draw(self, samples: Samples, rng: Generator) -> Example:
        """One random example."""

    @abstractmethod
    def measure(self, batch: Any, maturity: Tensor) -> Figures:
        """`maturity` runs from 0 to 1 in a run from scratch, which needs gentler terms early on. Otherwise it is 1."""

    def collate(self, examples: list[Example], fixed_size: bool) -> Any:
        return examples

    def batch(self, samples: Samples, rng: Generator, fixed_size: bool = False) -> Any:
        """On the CPU, so that a worker process can draw it."""
        return self.collate([self.draw(samples, rng) for _ in range(self.settings.batch_size)], fixed_size)

    def placed(self, batch: Any) -> Any:
        return type(batch)(*(tensor.to(self.device) for tensor in batch)) if self.replayable else batch

    @property
    def device(self) -> torch.device:
        return next(self.model.parameters()).device

    def autocast(self) -> torch.autocast:
        """Validation runs the networks as the codec does."""
        return mixed_precision(self.device, self.model.training)

"""What decides a training run."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from pccodec.errors import InputError

NETWORKS, LOSSES, PRESETS = ("shape", "cells", "scaffold"), ("chamfer", "emd"), ("default", "paper")
PAPER_A, PAPER_B = 15.0, 0.003
_BATCHES = {"shape": 16, "cells": 8, "scaffold": 4}
_LEARNING_RATES = {"shape": (1e-3, 1e-4), "cells": (2e-3, 2.5e-4), "scaffold": (3e-3, 5e-4)}  # scratch, continued


@dataclass(frozen=True)
class Settings:
    """A run can be resumed only with the same settings."""

    network: str
    preset: str = "default"
    scratch: bool = False
    loss: str = "chamfer"
    entropy_a: float = PAPER_A
    entropy_b: float = PAPER_B
    random_prefixes: bool = True
    batch: int | None = None
    learning_rate: float | None = None
    validation: float = 0.1
    seed: int = 0
    prior_only: bool = False
    reuse: int = 1
    analysis_only: bool = False

    def __post_init__(self) -> None:
        for value, choices in ((self.network, NETWORKS), (self.preset, PRESETS), (self.loss, LOSSES)):
            _require(value in choices, f"{value!r} is not one of {', '.join(choices)}")
        if self.network != "shape":
            _require(self.preset == "default", "the paper preset is for the shape network only")
            _require(self.loss == "chamfer", "the earth mover's loss is for the shape network only")
        if self.prior_only:
            _require(self.network == "cells", "only the cells network has a prior that can be trained alone")
        if self.analysis_only:
            _require(self.network == "cells", "only the cells network has an analysis that can be trained alone")
            _require(not (self.prior_only or self.scratch), "the analysis can be trained alone only for trained others")
        if self.network == "scaffold":
            latent_options = (self.entropy_a, self.entropy_b, self.random_prefixes)
            _require(latent_options == (PAPER_A, PAPER_B, True), "the scaffold has no latents to weight or to cut")
        _require(all(0 <= x < math.inf for x in (self.entropy_a, self.entropy_b)), "a and b must be 0 or more")
        _require(self.batch is None or self.batch > 0, "the batch must be 1 or more")
        _require(self.reuse > 0, "reuse must be 1 or more")
        _require(self.learning_rate is None or 0 < self.learning_rate < 1, "the learning rate must be between 0 and 1")
        _require(0 <= self.validation < 1, "the validation share must be at least 0 and below 1")
        _require(self.seed >= 0, "the seed must be 0 or more")

    @property
    def paper(self) -> bool:
        return self.preset == "paper"

    @property
    def batch_size(self) -> int:
        return self.batch or _BATCHES[self.network]

    @property
    def peak_rate(self) -> float:
        return self.learning_rate or (1e-4 if self.paper else _LEARNING_RATES[self.network][not self.scratch])

    def entropy_weights(self, latents: int, stride: int = 1) -> list[float]:
        """The paper's a e^(-b i), relative to its a. Each latent stands for `stride` places in its vector."""
        return [self.entropy_a / PAPER_A * math.exp(-self.entropy_b * stride * i) for i in range(latents)]


class Progress(NamedTuple):
    steps: int = 0
    seconds: float = 0


@dataclass(frozen=True)
class Limit:
    """A run ends at whichever comes first. Both count from its first start, not from a resumption."""

    minutes: float | None = None
    steps: int | None = None
    clock: Callable[[], float] = time.monotonic

    def __post_init__(self) -> None:
        given = [limit for limit in (self.minutes, self.steps) if limit is not None]
        _require(bool(given) and all(0 < x < math.inf for x in given), "give minutes or steps, finite and above 0")

    def share(self, progress: Progress) -> float:
        return max(progress.seconds / 60 / (self.minutes or math.inf), progress.steps / (self.steps or math.inf))


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise InputError(problem)

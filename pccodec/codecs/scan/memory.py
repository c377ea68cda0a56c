"""Where a model's networks and counts start from: what the frame before left, or the trained networks."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load

from pccodec.entropy.serial.network import new_nets
from pccodec.entropy.serial.range_coder import aligned_zeros
from pccodec.entropy.serial.residuals import new_tables
from pccodec.entropy.serial.symbols import new_counts

Weights = dict[str, np.ndarray]  # by role and part, as "range.bias"

STARTING_NETWORKS = Path(__file__).with_name("starting_networks.safetensors")
TRAINED_PARTS = ("first", "second", "bias")
TRAINED_RATE = 2.0**-9  # half an untrained network's


class FrameMemory:
    """What one frame reads of the frame before, and leaves for the next. Encoder and decoder each have their own.

    Coding never changes what it reads, so a trial or a damaged frame spoils nothing. Key frames start from `Memory()`.
    """

    def __init__(self, earlier: dict[str, Any] | None = None, weights: Weights | None = None) -> None:
        """`weights` replace the package's, for training."""
        self._earlier, self._weights = earlier or {}, weights
        self.kept: dict[str, Any] = {}
        self.roles: dict[str, str] = {}  # of the networks that are kept

    def next_frame(self) -> "FrameMemory":
        return FrameMemory(self.kept, self._weights)

    def next_key_frame(self) -> "FrameMemory":
        """Empty as far as coding goes. The encoder may still try the last calibration before it searches for one."""
        hints = {"last sensor": "spinning", "last sources": "sources", "search": "search", "sensor": "sensor"}
        hints["exact habit"] = "exact habit"
        return FrameMemory({hint: self.kept.get(name) for hint, name in hints.items()}, self._weights)

    def trial(self) -> "FrameMemory":
        """For one attempt at this frame. Pass the attempt that wins to `adopt`."""
        return FrameMemory(self._earlier, self._weights)

    def adopt(self, trial: "FrameMemory") -> None:
        self.kept.update(trial.kept)
        self.roles.update(trial.roles)

    def recall(self, name: str) -> Any:
        """What the frame before kept under this name, or None. Do not change it."""
        return self._earlier.get(name)

    def keep(self, name: str, value: Any) -> None:
        self.kept[name] = value

    def net(self, name: str, trained_as: str | None = None) -> Any:
        """The network that has learned under this name. At first it is the trained one of that role, if any."""
        role = self.roles[name] = trained_as or name
        weights = trained_weights() if self._weights is None else self._weights
        return self.learner(name, lambda: starting_net(role, weights))[0]

    def counts(self, name: str, values: int) -> Any:
        return self.learner(name, lambda: new_counts(1, values))[0]

    def tables(self, name: str, count: int) -> np.ndarray:
        return self.learner(f"{name}/{count}", lambda: new_tables(count))

    def chances(self, name: str, count: int) -> np.ndarray:
        return self.learner(f"{name}/{count}", lambda: np.zeros(count, np.int32))

    def learner(self, name: str, make: Callable[[], np.ndarray]) -> np.ndarray:
        if name not in self.kept:
            if (earlier := self.recall(name)) is None:
                self.kept[name] = make()
            else:
                self.kept[name] = aligned_zeros(len(earlier), earlier.dtype)
                self.kept[name].view(np.uint8)[:] = earlier.view(np.uint8)
        return self.kept[name]


def starting_net(role: str, trained: Weights) -> np.ndarray:
    nets = new_nets(1)
    if f"{role}.bias" in trained:
        for part in TRAINED_PARTS:
            nets[part] = trained[f"{role}.{part}"]
        nets["second_t"], nets["rate"] = nets["second"].transpose(0, 2, 1), TRAINED_RATE
    return nets


@functools.cache
def trained_weights() -> Weights:
    return load(STARTING_NETWORKS.read_bytes())

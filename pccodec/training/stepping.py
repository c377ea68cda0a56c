"""The steps of a run: where their batches come from, and how a GPU replays them."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from pccodec.models.exact import gpu_kernels
from pccodec.training.objective import Objective
from pccodec.training.optimiser import Optimiser
from pccodec.training.samples import Samples
from pccodec.training.settings import Limit, Progress

START, STEP, BATCH, VALIDATION = range(4)  # independent streams of random numbers
_LAG = 7  # new batches between one use of a batch and the next
_WARM_UP = 3  # steps that run as usual before one is recorded


def steps(
    objective: Objective[Any, Any],
    optimiser: Optimiser,
    samples: Samples,
    limit: Limit,
    progress: Progress,
    workers: int = 0,
) -> Iterator[Progress]:
    """Each step's randomness follows from the seed and its number, so a resumed run goes on as an unbroken one."""
    settings, maturity = objective.settings, torch.ones((), device=objective.device)

    def descend(batch: Any) -> None:
        optimiser.descend(objective.measure(batch, maturity)["loss"].mean())

    replayed = objective.replayable and gpu_kernels(maturity) is not None
    step = _Replayed(descend) if replayed else descend
    batches = _batches(_Batches(objective, samples, fixed_size=replayed), progress.steps, workers)
    while (done := limit.share(progress)) < 1:
        began = limit.clock()
        if not objective.model.training:
            objective.model.train()
        optimiser.schedule(progress.steps, done)
        maturity.fill_(done if settings.scratch else 1)
        with seeded(objective.device, settings.seed, STEP, progress.steps), torch.enable_grad():
            step(next(batches))
        progress = Progress(progress.steps + 1, progress.seconds + limit.clock() - began)
        yield progress


@dataclass
class _Batches(Dataset[Any]):
    objective: Objective[Any, Any]
    samples: Samples
    fixed_size: bool

    def __getitem__(self, number: int) -> Any:
        rng = np.random.default_rng([self.objective.settings.seed, BATCH, number])
        return self.objective.batch(self.samples, rng, self.fixed_size)


def _unchanged(batch: Any) -> Any:
    return batch


def _batches(source: _Batches, first_step: int, workers: int) -> Iterator[Any]:
    """Each step's batch. One is drawn every `reuse` steps, and recent ones serve the steps between."""
    reuse, recent = source.objective.settings.reuse, {}
    kept = (reuse - 1) * _LAG
    newest = max(first_step // reuse - kept, 0) - 1
    numbers, seeds = itertools.count(newest + 1), torch.Generator()  # the loader must not draw on torch's own
    drawn = iter(DataLoader(source, None, sampler=numbers, num_workers=workers, collate_fn=_unchanged, generator=seeds))
    for step in itertools.count(first_step):
        while newest < step // reuse:
            newest += 1
            recent[newest] = source.objective.placed(next(drawn))
            recent.pop(newest - kept - 1, None)
        yield recent[max(newest - step % reuse * _LAG, 0)]


class _Replayed:
    """A step as a CUDA graph. Launching its thousands of small kernels one by one takes longer than running them."""

    def __init__(self, step: Callable[[Any], None]) -> None:
        self._step, self._calls, self._graph, self._stream = step, 0, torch.cuda.CUDAGraph(), torch.cuda.Stream()
        self._inputs: tuple[Tensor, ...] = ()

    def __call__(self, batch: tuple[Tensor, ...]) -> None:
        self._calls += 1
        if self._calls <= _WARM_UP:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                self._step(batch)
            torch.cuda.current_stream().wait_stream(self._stream)
            return
        if not self._inputs:
            self._inputs = type(batch)(*(tensor.clone() for tensor in batch))
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._step(self._inputs)
        for recorded, tensor in zip(self._inputs, batch):
            recorded.copy_(tensor)
        self._graph.replay()


@contextmanager
def seeded(device: torch.device, *seed: int) -> Iterator[np.random.Generator]:
    """Seed numpy and torch, and leave torch's generators as they were found."""
    rng, gpus = np.random.default_rng(seed), [device] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus):
        torch_seed = int(rng.integers(1 << 62))
        torch.default_generator.manual_seed(torch_seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(torch_seed)
        yield rng

"""Where and with what a job's tiles are coded."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from typing import Any, TypeVar

from pccodec.models import Networks

T = TypeVar("T")
Progress = Callable[[str, int, int], None]  # the stage, and how many of how many tiles it has done


@dataclass(frozen=True)
class Work:
    networks: Networks
    executor: Executor | None = None
    progress: Progress | None = None

    def map(self, stage: str, function: Callable[..., T], tasks: Iterable[tuple[Any, ...]], count: int) -> Iterator[T]:
        """`function(*task)` for each task, in order."""
        report = self.progress or (lambda *_: None)
        report(stage, 0, count)
        if self.executor is None:
            results: Iterator[T] = (function(*task) for task in tasks)
        else:
            results = in_order(self.executor, function, tasks)
        for done, result in enumerate(results, 1):
            report(stage, done, count)
            yield result


def in_order(executor: Executor, function: Callable[..., T], tasks: Iterable[tuple[Any, ...]]) -> Iterator[T]:
    """`Executor.map` would take every task at once, and so hold the whole cloud in memory."""
    in_flight = int(os.environ.get("PCCODEC_IN_FLIGHT", 16))
    pending: deque[Future[T]] = deque()
    try:
        for task in tasks:
            pending.append(executor.submit(function, *task))
            if len(pending) >= in_flight:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()

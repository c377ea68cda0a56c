"""Where and with what a job's tiles are coded."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from pccodec.container.header import TILE_POINTS
from pccodec.errors import PccodecError
from pccodec.lockstep import batches
from pccodec.models import Networks

T = TypeVar("T")
_WORTH_STARTING = 3 * TILE_POINTS // 2
Progress = Callable[[str, int, int], None]  # the stage, and how many of how many tiles it has done


@dataclass(frozen=True)
class Work:
    networks: Networks
    executor: Executor | None = None
    progress: Progress | None = None
    reserve: Callable[[], Executor] | None = None  # starts processes, where the caller has left that choice to us

    def side_by_side(self, points: int) -> "Work":
        """For exact tiles, each of which keeps only one core busy."""
        return replace(self, executor=self.reserve()) if self.reserve and points > _WORTH_STARTING else self

    def map(self, stage: str, function: Callable[..., T], tasks: Iterable[tuple[Any, ...]], count: int) -> Iterator[T]:
        """`function(*task)` for each task, in order."""
        report = self.progress or (lambda *_: None)
        report(stage, 0, count)
        if self.executor is None:
            results: Iterator[T] = (function(*task) for task in tasks)
        else:
            results = map(outcome, submitted(self.executor, function, tasks))
        for done, result in enumerate(results, 1):
            report(stage, done, count)
            yield result

    def map_batches(self, stage: str, function: Callable[..., list[T]], items: Iterable[Any], *common: Any) -> list[T]:
        """A result for each item, from `function(batch, *common)`."""
        tasks = [(batch, *common) for batch in batches(items)]
        return [result for results in self.map(stage, function, tasks, len(tasks)) for result in results]


def _workers(executor: Executor) -> int:
    """`Executor` has no public way to ask this, so look where the standard pools and Dask keep it."""
    if count := getattr(executor, "_max_workers", None):
        return int(count)
    threads: dict[str, int] = getattr(getattr(executor, "_client", None), "nthreads", dict)()
    return sum(threads.values()) or 8


def submitted(executor: Executor, function: Callable[..., T], tasks: Iterable[tuple[Any, ...]]) -> Iterator[Future[T]]:
    """Futures in order, two a worker at a time. `Executor.map` takes every task at once: a whole cloud's memory."""
    in_flight = 2 * _workers(executor)
    pending: deque[Future[T]] = deque()
    try:
        for task in tasks:
            with _workers_alive():
                pending.append(executor.submit(function, *task))
            if len(pending) >= in_flight:
                yield pending.popleft()
        while pending:
            yield pending.popleft()
    finally:
        for future in pending:
            future.cancel()


def outcome(future: Future[T]) -> T:
    with _workers_alive():
        return future.result()


@contextmanager
def _workers_alive() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # Dask's error is known by name, since Dask may not be installed.
        if isinstance(error, BrokenExecutor) or type(error).__name__ == "KilledWorker":
            raise PccodecError("a worker process died, perhaps for lack of memory") from error
        raise

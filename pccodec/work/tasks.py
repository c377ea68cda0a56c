"""Where and with what a job's tiles are coded."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pccodec.errors import PccodecError, is_out_of_memory
from pccodec.format.header import TILE_POINTS
from pccodec.models import Networks
from pccodec.models.batching import batches
from pccodec.models.fallback import falling_back

if TYPE_CHECKING:
    from pccodec.codecs.scan.memory import FrameMemory

T = TypeVar("T")
PathLike = str | os.PathLike[str]
Progress = Callable[[str, int, int], None]  # the stage, and how many of how many tiles it has done
_WORTH_THREADS = 1 << 14  # points: less is mostly Python, which threads only take turns at
_here = threading.local()


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Work:
    networks: Networks
    executor: Executor | None = None
    progress: Progress | None = None
    most_threads: int = 2  # without an executor: more tiles at once could take over 4 GB together
    threads: int = 1
    memory: "FrameMemory | None" = None  # what the frame before left for a stream's frame, which must be one tile

    def side_by_side(self, points: float) -> "Work":
        """For tiles, each of which keeps one core busy in compiled code, outside the interpreter's lock."""
        return replace(self, threads=min(self.most_threads, cores())) if points > _WORTH_THREADS else self

    def for_files(self, usual_points: float) -> "Work":
        """For tasks that each code a cloud exactly. Large clouds go one by one, and share out their tiles instead."""
        return self.side_by_side(usual_points) if usual_points <= 2 * TILE_POINTS else self

    def alone(self) -> "Work":
        """What a task takes with it."""
        return Work(self.networks, most_threads=self.most_threads)

    def path_for_tasks(self, path: str) -> str:
        """A worker on a cluster has a current folder of its own."""
        is_local = isinstance(self.executor, ProcessPoolExecutor | ThreadPoolExecutor | None)
        return path if is_local else str(Path(path).absolute())

    def run(self, function: Callable[..., T], *arguments: Any) -> T:
        """Here and now, with the care that a task gets."""
        return _guarded(self.networks.device_name, function, *arguments)

    def map(self, stage: str, function: Callable[..., T], tasks: Iterable[tuple[Any, ...]], count: int) -> Iterator[T]:
        """`function(*task)` for each task, in order."""
        report = self.progress or (lambda *_: None)
        report(stage, 0, count)
        with closing(self.outcomes(function, tasks)) as outcomes:
            for done, outcome in enumerate(outcomes, 1):
                result = outcome()
                report(stage, done, count)
                yield result

    def outcomes(self, function: Callable[..., T], tasks: Iterable[tuple[Any, ...]]) -> Generator[Callable[[], T]]:
        """For each task in order, a call that gives its result or raises its error."""
        executor, tasks = self.executor, iter(tasks)
        with ExitStack() as stack:
            if executor is None and self.threads > 1 and not hasattr(_here, "is_worker"):
                first = list(islice(tasks, 2))
                if len(first) > 1:
                    executor = stack.enter_context(ThreadPoolExecutor(self.threads))
                tasks = chain((first.pop(0) for _ in range(len(first))), tasks)  # popped, so that they can be freed
            if executor is None:
                yield from (partial(self.run, function, *task) for task in tasks)
            else:
                sent = ((os.getpid(), self.networks.device_name, function, *task) for task in tasks)
                futures = stack.enter_context(closing(_submitted(executor, _as_worker, sent)))
                yield from (partial(_outcome, future) for future in futures)

    def map_batches(self, stage: str, function: Callable[..., list[T]], items: Iterable[Any], *common: Any) -> list[T]:
        """A result for each item, from `function(batch, *common)`."""
        tasks = [(batch, *common) for batch in batches(items)]
        return [result for results in self.map(stage, function, tasks, len(tasks)) for result in results]


def work_on(device: object, weights: PathLike | None, executor: Executor | None = None) -> Work:
    return Work(Networks.checked(str(device), None if weights is None else Path(weights)), executor)


def _guarded(device_name: str, function: Callable[..., T], *arguments: Any) -> T:
    try:
        return falling_back(device_name, partial(function, *arguments))
    except RuntimeError as error:
        if is_out_of_memory(error):
            raise MemoryError(str(error)) from error
        raise


def _as_worker(sender: int, device_name: str, function: Callable[..., T], *arguments: Any) -> T:
    if sender != os.getpid():
        # A forked process inherits OpenMP's record of the forking thread's team, but not the team, and would wait
        # for it for ever. A new thread has no such record.
        with ThreadPoolExecutor(1) as fresh:
            return fresh.submit(lambda: _as_worker(os.getpid(), device_name, function, *arguments)).result()
    _here.is_worker = True  # the cores are shared out already, so it starts no threads for its own tiles
    try:
        return _guarded(device_name, function, *arguments)
    finally:
        vars(_here).clear()


def _workers(executor: Executor) -> int:
    """`Executor` has no public way to ask this, so look where the standard pools and Dask keep it."""
    if count := getattr(executor, "_max_workers", None):
        return int(count)
    threads: dict[str, int] = getattr(getattr(executor, "_client", None), "nthreads", dict)()
    return sum(threads.values()) or 8


def _submitted(
    executor: Executor, function: Callable[..., T], tasks: Iterable[tuple[Any, ...]]
) -> Generator[Future[T]]:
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


def _outcome(future: Future[T]) -> T:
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

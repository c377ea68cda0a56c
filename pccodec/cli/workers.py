"""`--jobs` and `--scheduler`: the processes that a command's tasks run in."""

import os
import signal
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from multiprocessing import get_context, parent_process
from pathlib import Path
from threading import Thread

from pccodec.cli.address_space import guard_imports
from pccodec.cli.console import Report
from pccodec.cli.options import work_for
from pccodec.cli.signals import end_at_once, end_tidily_on_signals
from pccodec.errors import InputError, UnsupportedError
from pccodec.work.tasks import Work, cores

_CONNECT_SECONDS = 10


@contextmanager
def working(
    device: str, weights: str | None, jobs: int | None, scheduler: str | None, report: Report
) -> Iterator[Work]:
    if scheduler and (jobs or 1) > 1:
        raise InputError("choose one of --jobs and --scheduler")
    work = work_for(device, weights and str(Path(weights).absolute()), report)
    with ExitStack() as stack:
        if scheduler:
            work = replace(work, executor=stack.enter_context(_cluster(scheduler)))
        elif jobs and jobs > 1:
            work = replace(work, executor=stack.enter_context(_processes(jobs)))
        elif jobs:
            work = replace(work, most_threads=1)
        try:
            yield work
        except OSError as error:
            if error.filename is None:
                raise
            raise InputError(f"{error.filename}: {error.strerror}") from error  # a path too long to look up, say


@contextmanager
def _processes(jobs: int) -> Iterator[Executor]:
    # Spawned, since a fork of a process that has used CUDA or OpenMP can hang.
    pool = ProcessPoolExecutor(jobs, get_context("spawn"), _start_worker, (max(cores() // jobs, 1),))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(threads: int) -> None:
    os.environ.setdefault("OMP_NUM_THREADS", str(threads))  # torch reads it when a task first imports it
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle, in one line
    end_tidily_on_signals(end_at_once)
    guard_imports()
    Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A pool's workers would wait for ever on a parent that was killed."""
    if parent := parent_process():
        parent.join()
        end_at_once(1)


@contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ModuleNotFoundError as error:
        raise UnsupportedError("--scheduler needs Dask: pip install 'pccodec[dask]'") from error
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{address}: cannot reach a Dask scheduler there: {error}") from error
    with client:
        yield client.get_executor(pure=False)

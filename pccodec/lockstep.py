"""Run code that was written for one cloud on many, so that they share each pass through a network.

Each cloud's job is a greenlet, which pauses at every `batched` function. Greenlets take turns on one thread, in a
fixed order, so results are repeatable. A job must not pause inside torch's per-thread modes, which all would share.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import wraps
from itertools import accumulate, islice, pairwise
from typing import Any, NamedTuple, TypeVar, cast

from greenlet import getcurrent, greenlet

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., list[Any]])
BATCH = 32  # fixed, since the floats that a network gives may depend on its batch, and files must not on the workers


class _Job(greenlet):
    pass


class _Call(NamedTuple):
    step: tuple[Any, ...]  # the function, and its arguments after the requests
    requests: Sequence[Any]


def batches(items: Iterable[T]) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, BATCH)):
        yield batch


def slices(sizes: Iterable[int]) -> list[slice]:
    """Where pieces of these sizes lie, once they are joined."""
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]


def batched(function: F) -> F:
    """For a function from a list of requests to a list of answers. Calls whose other arguments are equal can merge."""

    @wraps(function)
    def call(requests: Sequence[Any], *common: Hashable) -> list[Any]:
        if not requests:
            return []
        if isinstance(job := getcurrent(), _Job) and job.parent is not None:
            return job.parent.switch(_Call((function, *common), requests))
        return function(requests, *common)

    return cast(F, call)


def in_lockstep(tasks: Iterable[Callable[[], T]]) -> list[T]:
    """Each task's result. Steps that were met earlier go first, so that leaders wait for stragglers."""
    jobs = [_Job(task) for task in tasks]
    ranks: dict[tuple[Any, ...], int] = {}
    try:
        states = {job: job.switch() for job in jobs}  # a call while the job lives, and then its result
        while waiting := [job for job in jobs if not job.dead]:
            steps = [states[job].step for job in waiting]
            function, *common = step = min(steps, key=lambda step: ranks.setdefault(step, len(ranks)))
            served = [job for job in waiting if states[job].step == step]
            answers = iter(function([request for job in served for request in states[job].requests], *common))
            for job in served:
                states[job] = job.switch(list(islice(answers, len(states[job].requests))))
        return list(states.values())
    finally:
        for job in jobs:
            job.throw()  # unwinds one that an error has left paused

"""What `best` does in the exact modes: wherever the encoder guesses, it also codes the alternatives in full.

A guess goes through `decided`, which outside a search only hands it back. Every alternative must give a valid stream.
"""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")
Option = TypeVar("Option", bound=Hashable)
Choices = Mapping[str, Any]  # for some guesses' names, what to take instead
Alternatives = dict[tuple[str, Any], int]  # each name and option that a run could have taken, with its cost
Report = Callable[[int, int], None]  # how many runs are done, of how many are known so far

_run: ContextVar[tuple[Choices, Alternatives]] = ContextVar("run")


def decided(name: str, guess: Option, options: Collection[Any] = (False, True), cost: int = 0) -> Option:
    """The `guess`, unless a search is trying another of the `options`.

    One that slows every later run has a `cost`, so that it is tried after those with a lower one.
    """
    if (run := _run.get(None)) is None:
        return guess
    choices, alternatives = run
    taken = choices[name] if name in choices and choices[name] in options else guess
    alternatives |= {(name, option): cost for option in options if option not in (taken, guess)}
    return taken


@contextmanager
def following(choices: Choices) -> Iterator[Alternatives]:
    """The guesses inside take these choices, and are hidden from any search outside."""
    alternatives: Alternatives = {}
    token = _run.set((choices, alternatives))
    try:
        yield alternatives
    finally:
        _run.reset(token)


class _Outcome(NamedTuple):
    result: Any
    size: float
    choices: Choices
    alternatives: Alternatives


def smallest(code: Callable[[], T], size_of: Callable[[T], float], report: Report | None = None) -> tuple[T, Choices]:
    """Runs `code` on its own guesses, and then once for each alternative. A change stays if the result shrinks.

    Only two results are held at a time.
    """

    def outcome(choices: Choices) -> _Outcome:
        with following(choices) as alternatives:
            result = code()
        return _Outcome(result, size_of(result), choices, alternatives)

    best, tried = outcome({}), set[tuple[str, Any]]()
    while waiting := [each for each in best.alternatives if each not in tried]:
        if report:
            report(len(tried) + 1, len(tried) + 1 + len(waiting))
        name, option = min(waiting, key=best.alternatives.__getitem__)
        tried.add((name, option))
        best = min(best, outcome({**best.choices, name: option}), key=lambda each: each.size)
    return best.result, best.choices

"""Budgets of bytes, and the one search that meets them."""

import itertools
import math
from collections.abc import Callable
from fractions import Fraction
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")
FULL = 0.97  # of its budget: what the manual promises that a file takes
_PATIENCE = 4  # after so many attempts with nothing that fits, each step is twice the last


def budget_of(bpp: float, points: int) -> int:
    """The most bytes whose rate is at most `bpp`, whichever way round a user works it out in floats."""
    budget = math.floor(min(bpp, 1e12) * points / 8)
    return budget - (8 * budget / points > bpp)


def lowest_rate(size: int, points: int) -> float:
    """The lowest rate of three significant digits whose budget is `size`."""
    unit = Fraction(10) ** (math.floor(math.log10(8 * size / points)) - 2)
    rates = (float(units * unit) for units in itertools.count(Fraction(8 * size, points) // unit))
    return next(rate for rate in rates if budget_of(rate, points) >= size)


def is_full(size: int, budget: int) -> bool:
    return size >= min(FULL * (budget + 1), budget - 1)


class Attempt(NamedTuple, Generic[T]):
    result: T
    spare: float  # what it leaves of the budget; negative if it does not fit
    step: float  # the change of aim that should spend the budget
    is_final: bool = False  # no other aim would do much better


def search_budget(
    attempt: Callable[[float], Attempt[T]], aim: float, tries: int = 1, least: float = -math.inf, most: float = math.inf
) -> Attempt[T]:
    """The attempt that fits with the least to spare; or, if none fits, the last. A higher aim spends more.

    Each attempt says which way to go, which narrows a bracket around the right aim; a step out of it bisects it.
    The search ends after `tries` attempts if one fits, and otherwise goes on down as far as `least`.
    """
    low, high, best = -math.inf, math.inf, None
    for count in itertools.count(1):
        last = attempt(aim)
        if last.spare >= 0 and (best is None or last.is_final or last.spare <= best.spare):
            best = last
        if last.is_final or (best and count >= tries):
            break
        low, high = (aim, high) if last.step > 0 else (low, aim)
        target = aim + last.step * 2 ** (0 if best else max(count - _PATIENCE, 0))
        if not low < target < high and math.isfinite(high - low):
            target = (low + high) / 2
        if (target := min(max(target, least), most)) == aim:
            break
        aim = target
    return best or last

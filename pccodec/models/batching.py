"""Many clouds in one pass through a network, or in one task."""

from collections.abc import Iterable, Iterator
from itertools import accumulate, islice, pairwise
from typing import TypeVar

T = TypeVar("T")
BATCH = 32  # fixed, since the floats that a network gives may depend on its batch, and files must not on the workers


def batches(items: Iterable[T]) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, BATCH)):
        yield batch


def slices(sizes: Iterable[int]) -> list[slice]:
    """Where pieces of these sizes lie, once they are joined."""
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]

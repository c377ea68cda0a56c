"""Many small clouds at once. As elsewhere, torch is imported only where a network is needed."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

T = TypeVar("T")
BATCH = 32  # fixed, since the floats that a network gives may depend on its batch, and files must not on the workers


def batches(items: Iterable[T]) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, BATCH)):
        yield batch

"""Phrases that summaries and errors share."""

from collections.abc import Sequence

_MOST_NAMED = 8


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def some_of(names: Sequence[str], most: int = _MOST_NAMED) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def clouds_and_files(clouds: int, others: int) -> str:
    return plural(clouds, "cloud") + f" and {plural(others, 'other file')}" * bool(others)

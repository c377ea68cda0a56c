"""Which fields a list of names and wildcards chooses."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from pccodec.cloud.columns import NULL_SUFFIX
from pccodec.errors import InputError


def chosen_fields(names: Sequence[str], keep: Sequence[str] | None, drop: Sequence[str] | None) -> list[str]:
    """The field that marks another's nulls goes or stays with it."""
    kept = set(names if keep is None else matched(names, keep)) - matched(names, drop or ())
    return [name for name in names if (own if (own := name.removesuffix(NULL_SUFFIX)) in names else name) in kept]


def meant(names: Sequence[str], pattern: str) -> list[str]:
    """A field's very name, such as "normal[0]", means that field. A packed colour's name means its channels."""
    if pattern in names:
        return [pattern]
    if pattern in ("rgb", "rgba"):
        return [name for name in names if name in ("red", "green", "blue", "alpha")]
    return [name for name in names if fnmatchcase(name, str(pattern))]


def matched(names: Sequence[str], patterns: Sequence[str]) -> set[str]:
    """A pattern that means no field is a slip."""
    found = set()
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        own = meant(names, pattern)
        if not own:
            raise InputError(f"there is no field {pattern!r}; the fields are: {', '.join(names) or 'none'}")
        found.update(own)
    return found


def matching_patterns(names: Sequence[str], patterns: Iterable[str]) -> list[str]:
    """Those that mean some field, for one of several clouds whose fields differ."""
    patterns = [patterns] if isinstance(patterns, str) else patterns
    return [x for x in patterns if meant(names, x)]

"""The named columns that most formats store."""

import re
from collections.abc import Iterable

import numpy as np

from pccodec.cloud.metadata import Metadata, type_code
from pccodec.errors import InputError

Columns = dict[str, np.ndarray]
NULL_SUFFIX = ".null"  # of the field that marks where another has no value
# What people call an array or a column that has all three coordinates, the likeliest first.
POINT_NAMES = ("xyz", "points", "pos", "positions", "vertices", "coords", "coord", "pc", "point_cloud", "cloud")
_MOST_TEXT_PADDING = 256  # times the texts themselves


def default_names(count: int) -> list[str]:
    """Names for the columns of a file that gives none."""
    return ["x", "y", "z", *(f"column_{number}" for number in range(4, count + 1))][:count]


def check_distinct(names: Iterable[str]) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise InputError(f"two columns are called {name!r}")
        seen.add(name)


def find_axes(names: list[str]) -> list[str]:
    """The names of the x, y and z columns."""
    found = []
    for axis in "xyz":
        spellings = [name for name in (axis, axis.upper()) if name in names]
        if not spellings:
            raise InputError(f"there is no {axis} coordinate among the columns {names[:12]}")
        found.append(spellings[0])
    return found


def cast_if_exact(values: np.ndarray, dtype: np.dtype) -> np.ndarray | None:
    if values.dtype == dtype:
        return values
    with np.errstate(invalid="ignore", over="ignore"):
        cast = values.astype(dtype)
        # The first test misses large integers rounded to floats; the second misses a change of sign.
        same = np.array_equal(cast, values, equal_nan=True) and np.array_equal(cast.astype(values.dtype), values, True)
    return cast if same else None


def exactly(values: np.ndarray, dtype: np.dtype, name: str) -> np.ndarray:
    cast = cast_if_exact(values, dtype)
    if cast is None:
        raise InputError(f"{name!r} has values that {dtype} cannot hold")
    return cast


def is_mostly_padding(lengths: np.ndarray) -> bool:
    """Whether a field of texts this long would be, since it is as wide as its longest value."""
    return bool(lengths.max(initial=0) * len(lengths) > _MOST_TEXT_PADDING * (lengths.sum() + len(lengths)))


def widely_known(values: np.ndarray) -> np.ndarray:
    """The same values in a type that every binary format has."""
    return values.astype({"b1": "u1", "f2": "f4"}.get(type_code(values.dtype), values.dtype), copy=False)


def one_word_names(names: Iterable[str], unwanted: str = r"\s") -> tuple[list[str], list[str]]:
    """Names fit for a header that splits at spaces, and notes on those that changed."""
    words = {name: re.sub(unwanted, "_", name) for name in names}
    check_distinct(words.values())
    return list(words.values()), [f"{name!r} written as {word}" for name, word in words.items() if name != word]


def flattened(columns: Columns) -> Columns:
    """Each (N, k) column as k columns: name_0, name_1 and so on."""
    flat: list[tuple[str, np.ndarray]] = []
    for name, values in columns.items():
        flat += [(name, values)] if values.ndim == 1 else [(f"{name}_{i}", part) for i, part in enumerate(values.T)]
    check_distinct(name for name, _ in flat)
    return dict(flat)


def record_type(columns: Columns) -> np.dtype:
    return np.dtype([(name, values.dtype.newbyteorder("<"), values.shape[1:]) for name, values in columns.items()])


def records_of(columns: Columns) -> np.ndarray:
    """The columns side by side, little-endian."""
    records = np.empty(len(next(iter(columns.values()))), record_type(columns))
    for name, values in columns.items():
        records[name] = values
    return records


def columns_in(records: np.ndarray) -> Columns:
    return {name: records[name] for name in records.dtype.names or ()}


def check_holds(available: int, needed: int, what: str) -> None:
    """Called before any allocation that a header asks for."""
    if needed > available:
        raise InputError(
            f"the header promises {what} in at least {needed:,} bytes, but {max(available, 0):,} remain; "
            "the file is cut short or damaged"
        )


def comment_of(line: str) -> str:
    """A line of a text or PCD file that is not data, in the form that `Metadata.comments` holds."""
    return f"comment {line}" if line.startswith("#") else f"comment # {line}"


def hash_comments(metadata: Metadata) -> list[str]:
    """The lines that `comment_of` made. PLY's own comments would only trip up the readers of a CSV file."""
    return [line.removeprefix("comment ") for line in metadata.comments if line.startswith("comment #")]

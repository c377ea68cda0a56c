"""Values for a whole cloud: a class, a time, a pose."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from pccodec.errors import InputError

_DEEPEST = 16


class Values(Mapping[str, Any]):
    """A read-only mapping from names to numbers, text, bytes, None, arrays, and lists, tuples or dicts of those."""

    def __init__(self, values: Mapping[str, Any] | None = None) -> None:
        if not isinstance(values, Mapping | None):
            raise InputError(f"metadata must map names to values, as in {{'label': 3}}, not be {type(values).__name__}")
        self._values: dict[str, Any] = _checked(values or {}, "metadata", 0)

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Mapping) and _identity(self._values) == _identity(dict(other))

    def __hash__(self) -> int:
        return hash(frozenset(self._values))

    def __repr__(self) -> str:
        return repr(self._values)


def without_torch(value: Any) -> Any:
    """A tensor as an array, with no need to import torch. numpy has no bfloat16."""
    if not hasattr(value, "detach"):
        return value
    return (value.float() if str(value.dtype) == "torch.bfloat16" else value).detach().cpu().numpy()


def _checked(value: Any, place: str, depth: int) -> Any:
    """A copy made of the types that can be stored."""
    if depth > _DEEPEST:
        raise InputError(f"{place} is nested more than {_DEEPEST} deep")
    value = without_torch(value)
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind not in "biufUSMm" or (value.dtype.kind == "f" and value.itemsize > 8):
            raise InputError(f"{place} cannot be an array of type {value.dtype}")
        return value.astype(value.dtype.newbyteorder("="))
    if value is None or type(value) in (bool, int, float, str, bytes):
        return value
    if isinstance(value, list | tuple):
        items = [_checked(item, f"{place}[{index}]", depth + 1) for index, item in enumerate(value)]
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, Mapping):
        if not all(isinstance(name, str) for name in value):
            raise InputError(f"the names in {place} must be text")
        return {str(name): _checked(item, f"{place}[{name!r}]", depth + 1) for name, item in value.items()}
    raise InputError(f"{place} cannot be a {type(value).__name__}; use numbers, text, bytes, arrays, lists or dicts")


def _identity(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return type(value), value.dtype, value.shape, value.tobytes()
    if isinstance(value, dict):
        return {name: _identity(item) for name, item in value.items()}
    return type(value), list(map(_identity, value)) if isinstance(value, list | tuple) else repr(value)

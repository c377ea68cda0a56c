"""Which fields are coded together, and as what."""

import math
from collections.abc import Mapping
from enum import Enum
from typing import NamedTuple

import numpy as np

Fields = Mapping[str, np.ndarray]


class Kind(Enum):
    COLOUR = "colour"
    PACKED_COLOUR = "packed colour"  # PCL's: blue, green, red and alpha in the bytes of one 32-bit value
    NORMAL = "normal"
    OTHER = "other"


_TRIPLES = {
    "red green blue": Kind.COLOUR,
    "r g b": Kind.COLOUR,
    "diffuse_red diffuse_green diffuse_blue": Kind.COLOUR,
    "f_dc_0 f_dc_1 f_dc_2": Kind.COLOUR,
    "nx ny nz": Kind.NORMAL,
    "normal_x normal_y normal_z": Kind.NORMAL,
    "normalx normaly normalz": Kind.NORMAL,
}
_COLOUR_NAMES = {"rgb", "rgba", "color", "colors", "colour", "colours"}
_NORMAL_NAMES = {"normal", "normals"}
_RGBA_OF_BGRA = [2, 1, 0, 3]


class Group(NamedTuple):
    """One field, or three that make a colour or a normal, seen as a table with a row for each point."""

    names: tuple[str, ...]
    kind: Kind
    dtype: np.dtype  # of the table
    columns: int

    def gather(self, fields: Fields) -> np.ndarray:
        if len(self.names) > 1:
            return np.stack([fields[name] for name in self.names], 1).astype(self.dtype, copy=False)
        values = fields[self.names[0]]
        if self.kind is Kind.PACKED_COLOUR:
            return values.astype(values.dtype.newbyteorder("<")).view(np.uint8).reshape(-1, 4).take(_RGBA_OF_BGRA, 1)
        return np.ascontiguousarray(values, self.dtype).reshape(len(values), self.columns)

    def scatter(self, rows: np.ndarray, templates: Fields) -> dict[str, np.ndarray]:
        if len(self.names) > 1:
            return {name: column.astype(templates[name].dtype) for name, column in zip(self.names, rows.T)}
        template = templates[self.names[0]]
        if self.kind is Kind.PACKED_COLOUR:
            rows = rows.take(_RGBA_OF_BGRA, 1).view(template.dtype.newbyteorder("<"))
        return {self.names[0]: rows.astype(template.dtype, copy=False).reshape(len(rows), *template.shape[1:])}

    @property
    def is_colour(self) -> bool:
        return self.kind in (Kind.COLOUR, Kind.PACKED_COLOUR)


def find_groups(fields: Fields) -> list[Group]:
    """In the order of their first fields. Only names, types and trailing shapes matter."""
    by_lower_case = {name.lower(): name for name in reversed(list(fields))}
    triples: dict[str, Group] = {}
    for spelling, kind in _TRIPLES.items():
        names = tuple(by_lower_case[part] for part in spelling.split() if part in by_lower_case)
        dtypes = {fields[name].dtype.newbyteorder("=") for name in names}
        if len(names) == 3 and len(dtypes) == 1 and all(fields[name].ndim == 1 for name in names):
            dtype = dtypes.pop()
            if dtype.kind in ("iuf" if kind is Kind.COLOUR else "f"):
                triples.update(dict.fromkeys(names, Group(names, kind, dtype, 3)))
    return list(dict.fromkeys(triples.get(name) or _lone_group(name, values) for name, values in fields.items()))


def _lone_group(name: str, values: np.ndarray) -> Group:
    dtype, kind = values.dtype.newbyteorder("="), Kind.OTHER
    if dtype.kind in "iuf":
        if name.lower() in ("rgb", "rgba") and values.ndim == 1 and dtype.itemsize == 4:
            return Group((name,), Kind.PACKED_COLOUR, np.dtype(np.uint8), 4)
        if name.lower() in _COLOUR_NAMES and values.shape[1:] in ((3,), (4,)):
            kind = Kind.COLOUR
        if name.lower() in _NORMAL_NAMES and values.shape[1:] == (3,) and dtype.kind == "f":
            kind = Kind.NORMAL
    return Group((name,), kind, dtype, math.prod(values.shape[1:]))

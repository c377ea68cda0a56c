"""Between a PLY file's vertex element, which may have lists, and columns."""

import numpy as np

from pccodec.cloud.columns import Columns, one_word_names
from pccodec.cloud.metadata import Element, Property
from pccodec.errors import InputError

_LENGTH_SUFFIX = ".length"
_MOST_PADDING = 256


def vertex_columns(element: Element) -> Columns:
    """A list becomes an (N, k) column. Uneven lists are padded with zeros, and a second column has their lengths."""
    columns = {}
    for column in element.properties:
        if column.lengths is None:
            columns[column.name] = column.values
            continue
        width = max(int(column.lengths.max(initial=0)), 1)
        if element.count * width > _MOST_PADDING * (element.count + len(column.values)):
            raise InputError(f"the lists in vertex property {column.name!r} are too uneven: one has {width:,} items")
        columns[column.name] = np.zeros((element.count, width), column.values.dtype)
        columns[column.name][np.arange(width) < column.lengths[:, None]] = column.values
        if (column.lengths != width).any() or column.lengths.dtype != np.min_scalar_type(width):
            columns[column.name + _LENGTH_SUFFIX] = column.lengths
    return columns


def vertex_element(columns: Columns) -> tuple[Element, list[str]]:
    """The inverse of `vertex_columns`, and notes on names that had to change."""
    count = len(next(iter(columns.values())))
    list_lengths = {}
    for name, values in list(columns.items()):
        if values.ndim == 2:
            width, stated = values.shape[1], columns.get(name + _LENGTH_SUFFIX)
            if stated is not None and stated.ndim == 1 and stated.dtype.kind in "iu":
                list_lengths[name] = np.clip(columns.pop(name + _LENGTH_SUFFIX), 0, width)
            else:
                list_lengths[name] = np.full(count, width, np.min_scalar_type(width))
    words, notes = one_word_names(columns)
    properties = []
    for word, (name, values) in zip(words, columns.items()):
        lengths = list_lengths.get(name)
        if lengths is not None:
            values = values[np.arange(values.shape[1]) < lengths[:, None]]
        properties.append(Property(word, values.astype(np.float32) if values.dtype == np.float16 else values, lengths))
    return Element("vertex", count, tuple(properties)), notes

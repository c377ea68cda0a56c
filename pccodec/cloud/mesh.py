"""Faces and edges after a selection of points."""

import numpy as np

from pccodec.cloud.metadata import Element, Property

# Other elements, such as triangle strips and range grids, cannot lose a row and keep their meaning.
_INDEX_NAMES = {"face": ("vertex_indices", "vertex_index"), "edge": ("vertex1", "vertex2")}


def among(element: Element, new_places: np.ndarray) -> Element | None:
    """The rows whose points were all selected, renumbered; None if that cannot be done. -1 is no new place."""
    names = _INDEX_NAMES.get(element.name.lower(), ())
    indices = [column for column in element.properties if column.name in names and column.values.dtype.kind in "iu"]
    if not indices:
        return None
    places = np.append(new_places, -1)
    whole, renumbered = np.ones(element.count, bool), {}
    for column in indices:
        is_point = (column.values >= 0) & (column.values < len(new_places))
        renumbered[column.name] = places[np.where(is_point, column.values.astype(np.int64), -1)]
        whole[_row_of_each_value(column)[renumbered[column.name] < 0]] = False
    properties = []
    for column in element.properties:
        values = renumbered.get(column.name, column.values)[whole[_row_of_each_value(column)]]
        if column.name in renumbered and values.max(initial=0) <= np.iinfo(column.values.dtype).max:
            values = values.astype(column.values.dtype)
        properties.append(Property(column.name, values, None if column.lengths is None else column.lengths[whole]))
    return Element(element.name, int(whole.sum()), tuple(properties))


def _row_of_each_value(column: Property) -> np.ndarray:
    if column.lengths is None:
        return np.arange(len(column.values))
    return np.repeat(np.arange(len(column.lengths)), column.lengths.astype(np.int64))

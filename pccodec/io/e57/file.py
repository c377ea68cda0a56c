"""Reading E57: the scans one after another, placed by their poses. The rest of the file's tree is metadata."""

import json
from collections.abc import Iterator
from itertools import repeat
from pathlib import Path

import numpy as np

from pccodec.cloud.columns import check_distinct, columns_in
from pccodec.cloud.metadata import Metadata, Scan, Verbatim
from pccodec.cloud.points import PointCloud
from pccodec.cloud.scans import SCAN, as_stored, placed
from pccodec.errors import InputError
from pccodec.io.e57 import columns as e57_columns
from pccodec.io.e57 import tree as e57_tree
from pccodec.io.e57.columns import CARTESIAN, SPHERICAL
from pccodec.io.e57.tree import Node
from pccodec.io.e57.writer import write
from pccodec.io.records import regrouped
from pccodec.io.source import Source

__all__ = ["open_file", "write"]


def open_file(path: Path) -> Source:
    blobs: list[bytes] = []
    with e57_tree.opened(path, "r") as file:
        root = e57_tree.described(file, file.root(), blobs)[1]
        extensions = {file.extensionsPrefix(i): file.extensionsUri(i) for i in range(file.extensionsCount())}
        nodes = [node[1] for node in root["data3D"][2]]
        scans, tables = tuple(map(_scan_of, nodes)), [node["points"] for node in nodes]
    if not scans:
        raise InputError("the file has no scans")
    places = [_places(table[1], scan) for table, scan in zip(tables, scans)]
    row = _row_type([table[1] for table in tables], places)
    outline = json.dumps([extensions, root], separators=(",", ":")).encode()
    metadata = Metadata(scans=scans, e57=(outline, *blobs), verbatim=Verbatim("e57"))
    if set(scans) != {Scan()}:
        metadata = as_stored(metadata)

    def blocks() -> Iterator[np.ndarray]:
        with e57_tree.opened(path, "r") as file:
            for number, (_, prototype, *_) in enumerate(tables):
                for stored in e57_tree.read_rows(file, file.root()["data3D"][number]["points"], prototype):
                    records = np.zeros(len(next(iter(stored.values()))), row)  # for what this scan lacks
                    for name, values in stored.items():
                        place = places[number][name]
                        records[place] = e57_columns.values_of(values, name, prototype[name], row[place])
                    if len(scans) > 1:
                        records[SCAN] = number
                    yield records

    def cloud_of(records: np.ndarray) -> PointCloud:
        fields = {name: np.ascontiguousarray(values) for name, values in columns_in(records).items()}
        return placed(PointCloud(np.stack([fields.pop(axis) for axis in "xyz"], axis=1), fields, metadata))

    count = sum(table[2] for table in tables)
    return Source(count, cloud_of(np.empty(0, row)), lambda size: map(cloud_of, regrouped(blocks(), repeat(size))))


def _scan_of(node: dict[str, Node]) -> Scan:
    pose, columns = node.get("pose", [None, {}])[1], node["points"][1].keys()
    if not (columns >= set(CARTESIAN) or columns >= set(SPHERICAL)):
        raise InputError(f"a scan has no coordinates among its columns {list(columns)[:12]}")
    numbers = [
        e57_tree.number_in(pose[part][1][name]) if part in pose else float(name == "w")
        for part, names in (("rotation", "wxyz"), ("translation", "xyz"))
        for name in names
    ]
    return Scan(tuple(numbers), is_spherical=not columns >= set(CARTESIAN))


def _places(prototype: dict[str, Node], scan: Scan) -> dict[str, str]:
    """The axis or field of each column."""
    axes = dict(zip(SPHERICAL if scan.is_spherical else CARTESIAN, "xyz"))
    places = {column: axes.get(column) or e57_columns.field_name(column) for column in prototype}
    check_distinct(places.values())
    return places


def _row_type(prototypes: list[dict[str, Node]], places: list[dict[str, str]]) -> np.dtype:
    """Types that hold every scan's values."""
    types: dict[str, np.dtype] = {}
    for prototype, names in zip(prototypes, places):
        for column, name in names.items():
            dtype = e57_columns.dtype_of(prototype[column])
            types[name] = np.result_type(types.get(name, dtype), dtype)
    if len(prototypes) > 1:
        check_distinct([*types, SCAN])
        types[SCAN] = np.min_scalar_type(len(prototypes) - 1)
    return np.dtype(list(types.items()))

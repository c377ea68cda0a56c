"""Writing E57: the original's tree and scans where the cloud has them, and otherwise one new scan."""

import json
import pickle
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import numpy as np
from pye57 import libe57

from pccodec.cloud.columns import Columns, check_distinct, flattened
from pccodec.cloud.metadata import Scan
from pccodec.cloud.points import PointCloud
from pccodec.cloud.scans import SCAN, PlacedCloud, has_scan_numbers, rows_by_scan, to_common_frame, to_scanner_frame
from pccodec.errors import InputError
from pccodec.io import conversions
from pccodec.io.e57 import columns as e57_columns
from pccodec.io.e57 import tree as e57_tree
from pccodec.io.e57.columns import CARTESIAN, SPHERICAL, as_stored, new_column
from pccodec.io.e57.tree import Node
from pccodec.io.outgoing import LAID_OUT_ANEW, Outgoing

_UNTRUE_OF_OTHER_POINTS = ("cartesianBounds", "sphericalBounds", "pointGroupingSchemes")
_ROUNDING = 16 * 2.0**-52  # of placing a point and taking it back, as a share of its largest coordinate


def write(file: BinaryIO, suffix: str, points: Outgoing, ascii: bool) -> None:
    metadata = points.metadata
    has_tree = bool(metadata.e57) and (len(metadata.scans) == 1 or has_scan_numbers(points.template))
    points.notes.extend([LAID_OUT_ANEW] if metadata.verbatim.format == "e57" else [])
    if not has_tree:
        points = conversions.with_usual_names(points, "ply")
        points.notes.extend(["the scans were merged into one"] if metadata.e57 else [])
    with TemporaryDirectory() as folder, Path(folder, "rows").open("w+b") as spool:
        with e57_tree.opened(Path(folder, "out.e57"), "w") as out:  # libE57 writes only to a path
            extensions, root = json.loads(metadata.e57[0]) if has_tree else ({}, _new_root())
            nodes = [node[1] for node in root["data3D"][2]]
            known = {column for node in nodes for column in node["points"][1]}
            poses = metadata.scans if has_tree else [Scan()]
            scans = [_ScanRows(node, scan, spool) for node, scan in zip(nodes, poses, strict=True)]
            names = _column_names(points, known, skip_scan=len(scans) > 1)
            for scan in scans:
                scan.declare(points.template, names, known)
            for chunk in points:
                for number, rows in rows_by_scan(chunk) if has_tree else [(0, slice(None))]:
                    scans[number].add(chunk, rows, names)
            for scan in scans:
                scan.finish(is_original=metadata.verbatim.format == "e57")
            prefixes = {column.partition(":")[0] for column in names.values()}
            ours = {prefix: uri for prefix, uri in e57_columns.EXTENSIONS.items() if prefix in prefixes}
            for prefix, uri in ({"": libe57.E57_V1_0_URI} | ours | extensions).items():
                out.extensionsAdd(prefix, uri)
            e57_tree.fill(out, out.root(), root, metadata.e57[1:])
            for number, scan in enumerate(scans):
                e57_tree.write_rows(out, out.root()["data3D"][number]["points"], scan.prototype, scan.blocks())
        with Path(folder, "out.e57").open("rb") as written:
            shutil.copyfileobj(written, file)


def _new_root() -> dict[str, Node]:
    def guid() -> Node:
        return ["string", f"{{{uuid.uuid4()}}}"]

    return {
        "formatName": ["string", "ASTM E57 3D Imaging Data File"],
        "guid": guid(),
        "versionMajor": ["integer", 1],
        "versionMinor": ["integer", 0],
        "data3D": ["vector", True, [["structure", {"guid": guid(), "points": ["table", {}, 0, None]}]]],
        "images2D": ["vector", True, []],
    }


def _column_names(points: Outgoing, known: set[str], skip_scan: bool) -> dict[str, str]:
    original = {e57_columns.field_name(column): column for column in known}
    fields = [name for name in flattened(points.template.fields) if name != SCAN or not skip_scan]
    names = {name: original.get(name) or e57_columns.column_name(name) for name in fields}
    check_distinct(names.values())
    changed = {name: column for name, column in names.items() if e57_columns.field_name(column) != name}
    points.notes.extend(f"{name!r} written as {column}" for name, column in changed.items())
    return names


class _ScanRows:
    """One scan's rows, gathered from wherever they lie in the cloud, and the columns that hold them."""

    def __init__(self, node: dict[str, Node], scan: Scan, spool: BinaryIO) -> None:
        self._node, self._scan, self._spool = node, scan, spool
        self._axes = SPHERICAL if scan.is_spherical else CARTESIAN
        self.prototype: dict[str, Node] = node["points"][1]
        self._places: list[int] = []
        self._count, self._was_widened = 0, False
        self._limits: dict[str, tuple[float, float]] = {}

    def declare(self, template: PointCloud, names: dict[str, str], known: set[str]) -> None:
        """Keep the original's columns that the cloud still has, and add those that no scan had."""
        for column in self.prototype.keys() - {*self._axes, *names.values()}:
            del self.prototype[column]
        fields = flattened(template.fields)
        for axis in self._axes:
            self.prototype.setdefault(axis, new_column(np.result_type(template.xyz.dtype, np.float32)))
        self.prototype |= {
            column: new_column(fields[name].dtype) for name, column in names.items() if column not in known
        }

    def add(self, chunk: PointCloud, rows: slice | np.ndarray, names: dict[str, str]) -> None:
        xyz, fields, slack = chunk.xyz[rows], flattened(chunk.fields), 0.0
        if isinstance(chunk, PlacedCloud) and np.array_equal(
            to_common_frame(chunk.stored[rows], self._scan), xyz, True
        ):
            xyz = chunk.stored[rows]
        elif self._scan != Scan():
            slack = _ROUNDING * max(np.abs(xyz[np.isfinite(xyz)]).max(initial=1), *map(abs, self._scan.pose))
            xyz = to_scanner_frame(xyz, self._scan)
        block = dict(zip(self._axes, xyz.T))
        block |= {
            column: fields[name][rows]
            for name, column in names.items()
            if column in self.prototype and column not in block
        }
        for column, values in block.items():
            if as_stored(values, self.prototype[column], slack * (column in self._axes)) is None:
                wide = np.result_type(values.dtype, e57_columns.dtype_of(self.prototype[column]))
                self.prototype[column], self._was_widened = new_column(wide), True
            if column == "intensity" or column.startswith("color"):
                finite, limits = values[np.isfinite(values)], self._limits.get(column, (0, 0))
                self._limits[column] = min(limits[0], finite.min(initial=0)), max(limits[1], finite.max(initial=0))
        self._count += len(xyz)
        self._places.append(self._spool.tell())
        pickle.dump((block, slack), self._spool)

    def finish(self, is_original: bool) -> None:
        if not is_original or self._was_widened or self._count != self._node["points"][2]:
            for name in _UNTRUE_OF_OTHER_POINTS:
                self._node.pop(name, None)
        if is_original:
            return
        # Readers scale intensity and colour by these.
        for column, (low, high) in self._limits.items():
            group = self._node.setdefault(
                "intensityLimits" if column == "intensity" else "colorLimits", ["structure", {}]
            )
            is_colour = column != "intensity" and self.prototype[column][0] == "integer"
            top = max(colour[1] for name, colour in self._limits.items() if name != "intensity") if is_colour else high
            ends = (0, 255 if top <= 255 else max(int(top), 65535)) if is_colour else (low, high)
            for name, value in zip(("Minimum", "Maximum"), ends):
                node = ["integer", value] if is_colour else ["float", float(value), *new_column(np.dtype("f8"))[2:]]
                group[1].setdefault(column + name, node)

    def blocks(self) -> Iterator[Columns]:
        for place in self._places:
            self._spool.seek(place)
            block, slack = pickle.load(self._spool)
            for column, values in block.items():
                block[column] = as_stored(values, self.prototype[column], slack * (column in self._axes))
                if block[column] is None:
                    raise InputError(f"{e57_columns.field_name(column)!r} has values that E57 cannot hold")
            yield block

"""Writing E57: the original's tree and scans where the cloud has them, and otherwise one new scan."""

import json
import shutil
import uuid
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import numpy as np
from pye57 import libe57

from pccodec.cloud.columns import Columns, check_distinct, flattened
from pccodec.cloud.metadata import Metadata, Scan
from pccodec.cloud.points import PointCloud, is_finite
from pccodec.cloud.scans import (
    INVALID_STATES,
    SCAN,
    has_position,
    has_scan_numbers,
    invalid_states,
    rows_by_scan,
    stored_xyz,
    to_scanner_frame,
)
from pccodec.errors import InputError
from pccodec.io import conversions
from pccodec.io.e57 import columns as e57_columns
from pccodec.io.e57 import tree as e57_tree
from pccodec.io.e57.columns import CARTESIAN, SPHERICAL, as_stored, new_column
from pccodec.io.e57.tree import Node
from pccodec.io.outgoing import LAID_OUT_ANEW, Outgoing
from pccodec.io.spool import Spool

_GROUPS = "pointGroupingSchemes"
_NO_RETURN = 2  # the invalid state of a point whose coordinates mean nothing
_BOUNDS_ROUNDING = 1e-6  # writers print bounds with eight digits, or take them before rounding to float32
_ROUNDING = 16 * 2.0**-52  # of placing a point and taking it back, as a share of its largest coordinate


def write(file: BinaryIO, suffix: str, points: Outgoing, ascii: bool) -> None:
    metadata = points.metadata
    has_tree = bool(metadata.e57) and (len(metadata.scans) == 1 or has_scan_numbers(points.template))
    points.notes.extend([LAID_OUT_ANEW] if metadata.verbatim.format == "e57" else [])
    if not has_tree:
        points = conversions.with_usual_names(points, "ply")
        points.notes.extend(["the scans were merged into one"] if metadata.e57 else [])
    with TemporaryDirectory() as folder:
        with e57_tree.opened(Path(folder, "out.e57"), "w") as out:  # libE57 writes only to a path
            extensions, root = json.loads(metadata.e57[0]) if metadata.e57 else ({}, _new_root())
            if not has_tree:
                root["data3D"] = _new_root()["data3D"]
            nodes = [node[1] for node in root["data3D"][2]]
            known = {column for node in nodes for column in node["points"][1]}
            poses, spool = metadata.scans if has_tree else [Scan()], Spool(0)
            scans = [_ScanRows(node, scan, spool) for node, scan in zip(nodes, poses, strict=True)]
            names = _column_names(points, known, skip_scan=len(scans) > 1)
            for scan in scans:
                scan.declare(points.template, names, known)
            for chunk in points:
                chunk.stored = stored_xyz(chunk) if has_tree else None
                for number, rows in rows_by_scan(chunk) if has_tree else [(0, slice(None))]:
                    scans[number].add(chunk.rows(rows, metadata), names)
            points.notes.extend({note for scan in scans for note in scan.finish(metadata)})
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


def _float_node(value: float) -> Node:
    return ["float", float(value), *new_column(np.dtype("f8"))[2:]]


def _enclosing(limits: Sequence[float], values: np.ndarray) -> tuple[float, float]:
    finite = values[np.isfinite(values)].astype(np.float64)
    return float(finite.min(initial=limits[0])), float(finite.max(initial=limits[1]))


class _ScanRows:
    """One scan's rows, gathered from wherever they lie in the cloud, and the columns that hold them."""

    def __init__(self, node: dict[str, Node], scan: Scan, spool: Spool) -> None:
        self._node, self._scan, self._spool = node, scan, spool
        self._axes = SPHERICAL if scan.is_spherical else CARTESIAN
        self.prototype: dict[str, Node] = node["points"][1]
        self._loaders: list[Callable[[], tuple[Columns, float]]] = []
        self._count, self._has_unmarked_gaps = 0, False
        self._state = INVALID_STATES[scan.is_spherical]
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

    def add(self, cloud: PointCloud, names: dict[str, str]) -> None:
        xyz, fields, slack = cloud.xyz, flattened(cloud.fields), 0.0
        is_original = cloud.metadata.verbatim.format == "e57"
        if cloud.stored is not None:
            xyz = cloud.stored
        elif self._scan != Scan():
            slack = _ROUNDING * max(np.abs(xyz[np.isfinite(xyz)]).max(initial=1), *map(abs, self._scan.pose))
            xyz = to_scanner_frame(xyz, self._scan)
        if cloud.stored is None and not is_original:
            self._widen_bounds(cloud.xyz[has_position(cloud)])
        if cloud.metadata.scans and not is_original and not invalid_states(cloud):
            self._has_unmarked_gaps |= not is_finite(xyz).all()
        block = dict(zip(self._axes, xyz.T))
        block |= {column: fields[x] for x, column in names.items() if column in self.prototype and column not in block}
        for column, values in block.items():
            if as_stored(values, self.prototype[column], slack * (column in self._axes)) is None:
                wide = np.result_type(values.dtype, e57_columns.dtype_of(self.prototype[column]))
                self.prototype[column] = new_column(wide)
            elif self.prototype[column][0] == "float" and not is_original:
                self.prototype[column][2:4] = _enclosing(self.prototype[column][2:4], values)
            if column == "intensity" or column.startswith("color"):
                self._limits[column] = _enclosing(self._limits.get(column, (0, 0)), values)
        self._count += len(xyz)
        self._loaders.append(self._spool.keep((block, slack), sum(values.nbytes for values in block.values())))

    def _widen_bounds(self, xyz: np.ndarray) -> None:
        """To hold points that have moved. Bounds are in the scanner's frame, and its field of view is as it was."""
        local = to_scanner_frame(xyz, self._scan._replace(is_spherical=False)).astype(np.float64)
        for name, values in [*zip("xyz", local.T), ("range", np.sqrt(np.square(local).sum(1)))]:
            bounds = self._node.get("sphericalBounds" if name == "range" else "cartesianBounds", [None, {}])[1]
            ends = [end for end in (f"{name}Minimum", f"{name}Maximum") if end in bounds]
            stated = [e57_tree.number_in(bounds[end]) for end in ends]
            for end, old, new in zip(ends, stated, _enclosing(stated, values)) if len(ends) == 2 else ():
                if abs(new - old) > _BOUNDS_ROUNDING * abs(old):
                    bounds[end] = _float_node(new)

    def _groups_hold(self, metadata: Metadata) -> bool:
        """Whether each line of the scan still has the points that its group says."""
        by_line = self._node[_GROUPS][1].get("groupingByLine", [None, {}])[1]
        if self._count != self._node["points"][2] or not by_line.keys() >= {"groups", "idElementName"}:
            return False
        groups, column = e57_tree.table_columns(by_line["groups"], metadata.e57[1:]), by_line["idElementName"][1]
        if not groups.keys() >= {"idElementValue", "startPointIndex", "pointCount"}:
            return True
        if column not in self.prototype:
            return False
        lines = np.concatenate([np.empty(0, np.int64), *(block[column] for block in self.blocks())])
        runs = zip(groups["idElementValue"], groups["startPointIndex"], groups["pointCount"])
        return all((lines[start : start + count] == line).all() for line, start, count in runs)

    def finish(self, metadata: Metadata) -> list[str]:
        """Returns notes for the user."""
        if metadata.verbatim.format == "e57" and self._count == self._node["points"][2]:
            return []
        if self._has_unmarked_gaps:
            self.prototype[self._state] = ["integer", 0, 0, _NO_RETURN]
        loses_groups = _GROUPS in self._node and not self._groups_hold(metadata)
        if loses_groups:
            del self._node[_GROUPS]
        # Readers scale intensity and colour by these.
        for column, (low, high) in self._limits.items():
            group = self._node.setdefault(
                "intensityLimits" if column == "intensity" else "colorLimits", ["structure", {}]
            )
            is_colour = column != "intensity" and self.prototype[column][0] == "integer"
            top = max(colour[1] for name, colour in self._limits.items() if name != "intensity") if is_colour else high
            ends = (0, 255 if top <= 255 else max(int(top), 65535)) if is_colour else (low, high)
            for name, value in zip(("Minimum", "Maximum"), ends):
                node = ["integer", int(value)] if is_colour else _float_node(value)
                group[1].setdefault(column + name, node)
        return ["groups of points left out, since their lines have changed"] * loses_groups

    def blocks(self) -> Iterator[Columns]:
        for load in self._loaders:
            block, slack = load()
            if self._has_unmarked_gaps:
                block[self._state] = _NO_RETURN * ~is_finite(np.stack([block[axis] for axis in self._axes], axis=1))
            for column, values in block.items():
                if (stored := as_stored(values, self.prototype[column], slack * (column in self._axes))) is None:
                    raise InputError(f"{e57_columns.field_name(column)!r} has values that E57 cannot hold")
                block[column] = stored
            yield block

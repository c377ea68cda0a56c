"""An E57 file's tree as plain lists, and back, through pye57's binding of libE57.

pye57's own scan functions know few fields and no images. A node is its kind and then:

    structure  {name: node}                       integer  value, minimum, maximum
    vector     is heterogeneous, [node]           scaled   value, minimum, maximum, scale, offset
    string     text                               float    value, minimum, maximum, is single
    blob       index of its bytes                 table    prototype, rows, index of each column's bytes or None
"""

import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from pye57 import libe57

from pccodec.cloud.columns import Columns, check_holds
from pccodec.cloud.metadata_bytes import MAX_UNPACKED_BYTES
from pccodec.errors import InputError, PccodecError

Node = list[Any]
ROWS_AT_ONCE = 1 << 16
_HEADER = struct.Struct("<8s16xQQ8x")  # the signature, and where the XML starts and its length
_PAGE, _PAGE_DATA = 1024, 1020  # a checksum ends each page


def _check_prototypes(path: Path) -> None:
    """libE57 crashes the process on a table that has none."""
    with path.open("rb") as file:
        signature, start, length = _HEADER.unpack(file.read(_HEADER.size))
        if signature != b"ASTM-E57":
            raise InputError("it does not begin as an E57 file does")
        file.seek(start - start % _PAGE)
        pages = file.read(min(length // _PAGE_DATA * _PAGE + 2 * _PAGE, path.stat().st_size))
    xml = b"".join(pages[at : at + _PAGE_DATA] for at in range(0, len(pages), _PAGE))[start % _PAGE :][:length]
    for table in ElementTree.fromstring(xml).iterfind(".//*[@type='CompressedVector']"):
        if table.find("{*}prototype") is None:
            raise ValueError("a table of points or groups has no prototype")


@contextmanager
def opened(path: Path, mode: str) -> Iterator[Any]:
    cause = "the file is damaged" if mode == "r" else "E57 cannot hold this cloud"
    try:
        if mode == "r":
            _check_prototypes(path)
        file = libe57.ImageFile(str(path), mode)
        try:
            yield file
            file.close()
        finally:
            file.cancel()  # which does nothing to a closed file
    except PccodecError:
        raise
    except (
        libe57.E57Exception,
        AttributeError,
        LookupError,
        TypeError,
        ValueError,
        RecursionError,
        struct.error,
        SyntaxError,
    ) as error:
        raise InputError(f"{cause} ({str(error).strip().splitlines()[0]})") from error


def described(file: Any, node: Any, blobs: list[bytes]) -> Node:
    """Adds to `blobs`. A scan's points are left in the file."""
    match node:
        case libe57.StructureNode():
            children = (node[index] for index in range(len(node)))
            return ["structure", {child.elementName(): described(file, child, blobs) for child in children}]
        case libe57.VectorNode():
            return ["vector", node.allowHeteroChildren(), [described(file, node[i], blobs) for i in range(len(node))]]
        case libe57.IntegerNode():
            return ["integer", node.value(), node.minimum(), node.maximum()]
        case libe57.ScaledIntegerNode():
            return ["scaled", node.rawValue(), node.minimum(), node.maximum(), node.scale(), node.offset()]
        case libe57.FloatNode():
            return ["float", node.value(), node.minimum(), node.maximum(), node.precision() == libe57.E57_SINGLE]
        case libe57.StringNode():
            return ["string", node.value()]
        case libe57.BlobNode():
            check_holds(MAX_UNPACKED_BYTES - sum(map(len, blobs)), node.byteCount(), "images")
            blobs.append(bytes(node.read_buffer()))
            return ["blob", len(blobs) - 1]
    prototype = dict(_leaves(described(file, libe57.StructureNode(node.prototype()), blobs)[1]))
    if other := [name for name, column in prototype.items() if column[0] not in ("integer", "scaled", "float")]:
        raise InputError(f"the column {other[0]!r} does not hold numbers, which is not supported")
    if re.fullmatch(r"/data3D/\d+/points", node.pathName()):
        return ["table", prototype, node.childCount(), None]
    check_holds(MAX_UNPACKED_BYTES - sum(map(len, blobs)), 8 * len(prototype) * node.childCount(), "a table")
    blocks = list(read_rows(file, node, prototype))
    blobs += [
        b"".join(block[name].astype(f"<{_code(c)}").tobytes() for block in blocks) for name, c in prototype.items()
    ]
    return ["table", prototype, node.childCount(), list(range(len(blobs) - len(prototype), len(blobs)))]


def _leaves(structure: dict[str, Node]) -> Iterator[tuple[str, Node]]:
    """A record's columns by their paths, such as cartesianBounds/xMinimum."""
    for name, node in structure.items():
        yield from ((f"{name}/{x}", leaf) for x, leaf in _leaves(node[1])) if node[0] == "structure" else [(name, node)]


def _nested(prototype: dict[str, Node]) -> dict[str, Node]:
    """The inverse of `_leaves`. A column's own value means nothing, but libE57 wants it within the limits."""
    root: dict[str, Node] = {}
    for path, (kind, value, low, high, *rest) in prototype.items():
        *parents, name = path.split("/")
        structure = root
        for parent in parents:
            structure = structure.setdefault(parent, ["structure", {}])[1]
        structure[name] = [kind, value if low <= value <= high else low, low, high, *rest]
    return root


def table_columns(table: Node, blobs: tuple[bytes, ...]) -> Columns:
    return {
        name: np.frombuffer(blobs[at], f"<{_code(column)}") for (name, column), at in zip(table[1].items(), table[3])
    }


def _code(column: Node) -> str:
    """numpy's "l" is the same type as "q", but the binding takes it for 32 bits."""
    return "q" if column[0] != "float" else "f" if column[4] else "d"


def _buffers(file: Any, prototype: dict[str, Node]) -> tuple[Columns, Any]:
    arrays, buffers = {}, libe57.VectorSourceDestBuffer()
    for name, column in prototype.items():
        arrays[name] = np.zeros(ROWS_AT_ONCE, _code(column))
        buffers.append(libe57.SourceDestBuffer(file, name, arrays[name], ROWS_AT_ONCE, True, False))
    return arrays, buffers


def read_rows(file: Any, table: Any, prototype: dict[str, Node]) -> Iterator[Columns]:
    """Scaled integers come unscaled."""
    if not (left := table.childCount()):
        return
    arrays, buffers = _buffers(file, prototype)
    reader = table.reader(buffers)
    try:
        while left:
            if not (count := min(reader.read(), left)):
                raise InputError(f"{left:,} of the rows that it promises are missing; the file is cut short or damaged")
            left -= count
            yield {name: values[:count].copy() for name, values in arrays.items()}
    finally:
        reader.close()


def write_rows(file: Any, table: Any, prototype: dict[str, Node], blocks: Iterator[Columns]) -> None:
    arrays, buffers = _buffers(file, prototype)
    writer = table.writer(buffers)
    try:
        for block in blocks:
            for start in range(0, len(next(iter(block.values()))), ROWS_AT_ONCE):
                for name, values in arrays.items():
                    part = block[name][start : start + ROWS_AT_ONCE]
                    values[: len(part)] = part
                writer.write(len(part))
    finally:
        writer.close()


def fill(file: Any, parent: Any, children: dict[str, Node] | list[Node], blobs: tuple[bytes, ...]) -> None:
    """Add nodes to one that is in the file's tree already, as blobs and tables need."""
    for name, node in children.items() if isinstance(children, dict) else ((None, child) for child in children):
        made = _made(file, node, blobs)
        parent.append(made) if name is None else parent.set(name, made)
        match node:
            case ["structure", grandchildren] | ["vector", _, grandchildren]:
                fill(file, made, grandchildren, blobs)
            case ["blob", index]:
                made.write(np.frombuffer(bytearray(blobs[index]), np.uint8), 0, len(blobs[index]))
            case ["table", prototype, _, [_, *_]]:
                write_rows(file, made, prototype, iter([table_columns(node, blobs)]))


def _made(file: Any, node: Node, blobs: tuple[bytes, ...]) -> Any:
    match node:
        case ["structure", _]:
            return libe57.StructureNode(file)
        case ["vector", _, _]:
            return libe57.VectorNode(file, True)  # a homogeneous vector would refuse to have its children filled
        case ["integer", *numbers]:
            return libe57.IntegerNode(file, *numbers)
        case ["scaled", *numbers]:
            return libe57.ScaledIntegerNode(file, *numbers)
        case ["float", value, low, high, is_single]:
            precision = libe57.E57_SINGLE if is_single else libe57.E57_DOUBLE
            return libe57.FloatNode(file, value, precision, min(low, value), max(high, value))
        case ["string", text]:
            return libe57.StringNode(file, text)
        case ["blob", index]:
            return libe57.BlobNode(file, len(blobs[index]))
    prototype = libe57.StructureNode(file)
    fill(file, prototype, _nested(node[1]), blobs)
    return libe57.CompressedVectorNode(file, prototype, libe57.VectorNode(file, True))


def number_in(node: Node) -> float:
    return float(node[1] * node[4] + node[5] if node[0] == "scaled" else node[1])

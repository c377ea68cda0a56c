"""The JSON that starts packed metadata. Imports no numpy, since `info` needs it."""

import json
import lzma
from typing import Any

from pccodec.cloud.crs import coordinate_system, is_crs_record
from pccodec.errors import CorruptStreamError

LONGEST_OUTLINE = 1 << 23  # parsed JSON can take over 20 times the memory of its text
LZMA = {"id": lzma.FILTER_LZMA2, "dict_size": 1 << 22}
DAMAGE = (lzma.LZMAError, ValueError, TypeError, AttributeError, LookupError, OverflowError, RecursionError)


def summarise_metadata(packed: bytes) -> dict[str, Any]:
    """`crs`, the coordinate system's name or None, and `values`, those of the whole cloud as JSON can show them."""
    if not packed:
        return {"crs": None, "values": {}}
    try:
        start = lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=[LZMA]).decompress(packed, LONGEST_OUTLINE + 1)
        line, _, blobs = start.partition(b"\n")
        outline = json.loads(line)
        system = coordinate_system(_crs_records(outline, blobs))
        return {"crs": system and system.name, "values": _shown({"dict": outline.get("values", {})})}
    except DAMAGE as error:
        raise CorruptStreamError(f"the metadata is damaged: {error}") from error


def _crs_records(outline: dict[str, Any], blobs: bytes) -> dict[int, bytes]:
    columns = (column for _, _, columns in outline.get("elements", ()) for column in columns)
    at = sum(int(array[0][1:]) * array[1] for _, *arrays in columns for array in arrays if array)
    at += outline.get("las_header", 0)
    records = {}
    for user_id, record_id, _, _, size in outline.get("las_records", ()):
        if is_crs_record(user_id, record_id):
            records[record_id] = blobs[at : at + size]
        at += size
    return records


def _shown(value: Any) -> Any:
    match value:
        case {"dict": items}:
            return {name: _shown(item) for name, item in items.items()}
        case {"tuple": items} | [*items]:
            return list(map(_shown, items))
        case {"array": [code, shape, _]}:
            return f"{' x '.join(map(str, shape)) or 'one'} {code[1:]}"
        case {"scalar": [code, _]}:
            return f"one {code[1:]}"
        case {"bytes": size}:
            return f"{size:,} bytes"
    return value

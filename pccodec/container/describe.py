"""What a file holds, from its header alone."""

from collections import Counter
from typing import Any

from pccodec.container.envelope import VERSION
from pccodec.container.file import Stream, open_vpc
from pccodec.errors import naming

_KINDS = {"f": "float", "i": "int", "u": "uint"}


def _type_name(code: str) -> str:
    return "bool" if code == "b1" else "text" if code[0] == "U" else f"{_KINDS[code[0]]}{8 * int(code[1:])}"


def info(data: Stream) -> dict[str, Any]:
    """A description of a .vpc file, given its bytes or its path, ready for JSON. Nothing is decoded."""
    with naming(data):
        file = open_vpc(data)
        file.opened.check_length()
    header, size, spans = file.header, file.opened.size, file.opened.spans
    each_tile = [[spans[part].size for part in file.part_numbers(tile)] for tile in range(len(header.tiles))]
    geometry, latents, *fields = [sum(sizes) for sizes in zip(*each_tile)] or [0] * (2 + len(header.fields))
    return {
        "version": VERSION,
        "points": header.points,
        "bytes": size,
        "bpp": 8 * size / header.points if header.points else None,
        "promise": header.promise,
        "max_error": header.max_error if header.promise == "error" else None,
        "order_kept": header.ordered,
        "coordinates": _type_name(header.type),
        "mode": "+".join(Counter(tile.mode for tile in header.tiles)) or None,
        "tiles": len(header.tiles),
        "weights": "bundled" if header.weights is None else f"{header.weights:08x}",
        "fields": [
            {"name": field.name, "type": _type_name(field.type), "columns": field.columns or 1, "bytes": part}
            for field, part in zip(header.fields, fields)
        ],
        "parts": {
            "header": size - sum(span.size for span in spans),
            "metadata": spans[0].size,
            "geometry": geometry,
            "latents": latents,
            "fields": sum(fields),
        },
    }

"""What a file holds, from its header alone."""

import math
from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

from pccodec.cloud.metadata_outline import summarise_metadata
from pccodec.errors import naming
from pccodec.format.archive import ArchiveFile
from pccodec.format.bounds import Bounds, bounds_of, enclosing
from pccodec.format.file import FIELDS, VpcFile
from pccodec.format.findings import in_words
from pccodec.format.header import Field, Header
from pccodec.format.members import REPLACES, MemberFile
from pccodec.format.opening import as_shard, open_either
from pccodec.format.origin import Origin, Streams
from pccodec.format.recording import RecordingFile
from pccodec.format.segments import BLOCK, KEY_FRAME, RECORDS, Label

_KINDS = {"f": "float", "i": "int", "u": "uint"}


def _type_name(code: str) -> str:
    return "bool" if code == "b1" else "text" if code[0] == "U" else f"{_KINDS[code[0]]}{8 * int(code[1:])}"


def info(data: Streams, *, names: bool = False) -> dict[str, Any]:
    """A description of a .vpc file, given its bytes or its path, ready for JSON. Nothing is decoded.

    An archive's has the key "clouds", and lists their `names` and its other "files" if asked to. A recording's has
    "frames" and "topics" too, with times in nanoseconds. A list or a folder of shards is described as one archive.
    """
    with naming(data):
        (path, source), *_ = (origin := Origin.of(data)).files
        if path is not None:
            return _shards(origin, names)
        file = open_either(source)
        if isinstance(file, VpcFile):
            file.opened.check_length()
            return _cloud(file)
        if isinstance(file, RecordingFile):
            return _recording(file) | ({"names": file.frame_names()} if names else {})
        return _archive(file, names)


def _either(header: Header, points: int, size: int) -> dict[str, Any]:
    return {
        "version": header.version,
        "points": points,
        "bytes": size,
        "bpp": 8 * size / points if points else None,
        "promise": "tolerance" if header.promise == "lossless" and header.tolerances else header.promise,
        "tolerance": header.tolerances,
        "max_error": header.max_error if header.promise == "error" else None,
        "order_kept": header.ordered,
        "coordinates": _type_name(header.type),
        "weights": "bundled" if header.weights is None else f"{header.weights:08x}",
    }


def _corners(bounds: Bounds) -> list[float] | None:
    """As `box` takes them, if they are known."""
    corners = [*bounds[0], *bounds[1]]
    return corners if all(map(math.isfinite, corners)) else None


def _field(field: Field) -> dict[str, Any]:
    return {"name": field.name, "type": _type_name(field.type), "columns": field.columns or 1}


def _cloud(file: VpcFile) -> dict[str, Any]:
    header, size, spans = file.header, file.opened.size, file.opened.spans
    each_tile = [[spans[part].size for part in file.part_numbers(tile)] for tile in range(len(header.tiles))]
    geometry, latents, overviews, *fields = [sum(sizes) for sizes in zip(*each_tile)] or [0] * (
        FIELDS + len(header.fields)
    )
    return _either(header, header.points, size) | {
        "mode": "+".join(Counter(tile.mode for tile in header.tiles)) or None,
        "tiles": len(header.tiles),
        "recognised": [in_words(tile.findings) for tile in header.tiles if tile.keeps_points and header.version > 2],
        "bounds": _corners(bounds_of(header)),
        **summarise_metadata(file.metadata()),
        "fields": [_field(field) | {"bytes": part} for field, part in zip(header.fields, fields)],
        "parts": {
            "header": size - sum(span.size for span in spans),
            "metadata": spans[0].size,
            "geometry": geometry,
            "latents": latents,
            "overviews": overviews,
            "fields": sum(fields),
        },
    }


def _archive(file: ArchiveFile | MemberFile, names: bool) -> dict[str, Any]:
    """The coordinates' type and system, and the fields, are those of its first cloud or of most."""
    clouds, catalogue = (isinstance(file, MemberFile) and file.pool) or file, file.catalogue
    listed = {"names": list(clouds.names) if clouds.names else None, "files": catalogue.other_files} if names else {}
    return _either(clouds.header, clouds.points, file.size) | {
        "clouds": len(clouds),
        "named": bool(clouds.names),
        "other_files": len(catalogue.other_files),
        "byte_for_byte": len({*catalogue.checksums, *catalogue.clouds}) == len(clouds) and file.header.version > 1,
        "bounds": _corners(enclosing(clouds.bounds)),
        "crs": summarise_metadata(clouds.metadata)["crs"],
        "fields": [_field(field) for field in clouds.header.fields],
        "parts": file.part_sizes,
        **listed,
    }


def _shards(origin: Origin, names: bool) -> dict[str, Any]:
    """What they do not add up to is told of the one with the loosest promise."""
    each, points, latest = list[dict[str, Any]](), 0, dict[str | int, int]()
    for path, source in origin.files:
        with naming(path):
            each.append(_archive(file := as_shard(open_either(source)), names=True))
        points += each[-1]["points"]
        for member in file.members if isinstance(file, MemberFile) else ():
            points -= latest.get(member.name, 0) if member.flags & REPLACES else 0
            latest[member.name] = member.cloud_points
    is_cloud = {name: key == "names" for own in each for key in ("names", "files") for name in own[key] or ()}
    clouds, others = [x for x in is_cloud if is_cloud[x]], [x for x in is_cloud if not is_cloud[x]]
    unnamed, size = sum(own["clouds"] for own in each if not own["named"]), sum(own["bytes"] for own in each)
    boxes = [own["bounds"] for own in each if own["points"]]
    facts = max(each, key=lambda own: (bool(own["clouds"]), own["promise"] != "lossless")) | {
        "points": points,
        "bytes": size,
        "bpp": 8 * size / points if points else None,
        "clouds": len(clouds) + unnamed,
        "named": bool(clouds) and not unnamed,
        "other_files": len(others),
        "byte_for_byte": all(own["byte_for_byte"] for own in each),
        "bounds": _corners(enclosing((box[:3], box[3:]) for box in boxes)) if all(boxes) else None,
        "parts": dict(sum((Counter(own["parts"]) for own in each), Counter[str]())),
        "shards": len(each),
        "missing": origin.missing,
        "names": None if unnamed else clouds or None,
        "files": others,
    }
    return {key: value for key, value in facts.items() if names or key not in ("names", "files")}


def _recording(file: RecordingFile) -> dict[str, Any]:
    """The coordinates' type, the fields and what was recognised are those of the first frame."""
    first, size = file.frame(0, None).file.header if len(file) else Header(), file.opened.size
    header = replace(file.head.header, type=first.type, fields=first.fields)
    tracks: dict[int, list[Label]] = defaultdict(list)
    for label, _ in file.frames:
        tracks[label.track].append(label)
    topics = [
        topic._asdict()
        | ({} if topic.messages else {"start": None, "end": None})
        | {"frames": len(own), "points": sum(x.amount for x in own), "bytes": sum(x.size for x in own)}
        for topic, own in ((topic, tracks[track]) for track, topic in enumerate(file.topics))
    ]
    start, end = file.span or (None, None)
    parts = {"clouds": file.frame_bytes, "records": sum(label.size for label, _ in file.of_kind(RECORDS, BLOCK))}
    is_loose = header.promise == "lossless" and file.head.has_tolerances
    return _either(header, file.points, size) | {
        **({"promise": "tolerance"} if is_loose else {}),
        "clouds": len(file),
        "named": True,
        "frames": len(file),
        "recognised": [in_words(tile.findings) for tile in first.tiles if tile.keeps_points and first.version > 2],
        "key_frames": len(file.of_kind(KEY_FRAME)),
        "bag": file.head.bag or None,
        "closed": file.head.closed,
        "start": start,
        "end": end,
        "topics": topics,
        "fields": [_field(field) for field in header.fields],
        "parts": {"header": size - sum(parts.values())} | parts,
    }

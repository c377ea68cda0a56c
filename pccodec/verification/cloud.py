"""One cloud against its original."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pccodec.cloud.metadata import Metadata
from pccodec.cloud.points import PointCloud
from pccodec.collection.batch.inputs import Input
from pccodec.collection.same_bytes import rebuilds
from pccodec.errors import InputError, MismatchError
from pccodec.format.header import Header
from pccodec.io import Source, suffix_of
from pccodec.verification.records import check_any_order, check_by_pairing, check_in_order, comparable
from pccodec.verification.resemblance import check_resemblance

BYTE_FOR_BYTE = "byte for byte"
_ESSENTIAL = {"crs": "coordinate system", "own_values": "values for the whole cloud"}
_SINCE_VERSION_1 = {"comments": "comments", "elements": "faces", "image_size": "image layout", "viewpoint": "viewpoint"}
_SINCE_VERSION_2 = {
    "e57": "scans' descriptions and images",
    "las_header": "LAS header",
    "las_records": "LAS records",
    "values": "arrays that index points",
}
_SELF_DESCRIBING = (".ply", ".pcd", ".las", ".laz", ".npy")  # what else they hold is more than a matter of style


def check_cloud(decoded: Source, header: Header, original: Input) -> str:
    """Raises `MismatchError`, or says what holds."""
    is_whole = header.promise == "lossless" and header.ordered and not (header.fields_left_out or header.tolerances)
    path = original.cloud if isinstance(original.cloud, str) and Path(original.cloud).is_file() else None
    if is_whole and path:
        with suppress(InputError):  # then its format cannot hold these points, and the records will say why
            if rebuilds(path, decoded):
                return BYTE_FOR_BYTE
    source = _named_alike(original.open(), decoded, header)
    lost = _check_fields(source.template, decoded.template, header)
    if decoded.count > source.count or (decoded.count < source.count and header.promise == "lossless"):
        raise MismatchError(f"it has {decoded.count:,} points, and the original {source.count:,}")
    verdict = _check_points(source, decoded, header)
    dropped = source.count - decoded.count
    lost += [f"{dropped:,} non-finite point{'s' * (dropped > 1)}"] * bool(dropped)
    ours, theirs = source.template.metadata, decoded.template.metadata
    lost += _check_metadata(ours, theirs, header, may_lose=header.promise == "rate" or bool(dropped))
    if is_whole and path:
        is_kept = ours.verbatim == theirs.verbatim or not ours.verbatim.format or header.version == 1
        is_described = suffix_of(path).endswith(_SELF_DESCRIBING)
        if not is_kept and is_described and theirs.verbatim.format in ("", ours.verbatim.format):
            raise MismatchError("the points are equal, but not what the original holds before or after them")
        verdict += f", but not {BYTE_FOR_BYTE}"
    return verdict + f"; {', '.join(lost)} left out" * bool(lost)


def _named_alike(source: Source, decoded: Source, header: Header) -> Source:
    """Release 1 gave other names to columns that their files do not name."""
    names = list(decoded.template.fields)
    if header.version > 1 or len(names) != len(source.template.fields) or set(names) == set(source.template.fields):
        return source

    def renamed(cloud: PointCloud) -> PointCloud:
        return PointCloud(cloud.xyz, dict(zip(names, cloud.fields.values())), cloud.metadata)

    def chunks(size: int) -> Iterator[PointCloud]:
        return map(renamed, source.chunks(size))

    return replace(source, template=renamed(source.template), chunks=chunks)


def _check_fields(original: PointCloud, decoded: PointCloud, header: Header) -> list[str]:
    """Returns those that were left out on request. A file at a rate does not record whether they were."""
    for name, values in decoded.fields.items():
        if name not in original.fields or original.fields[name].shape[1:] != values.shape[1:]:
            raise MismatchError(f"the original has no such field as its {name!r}")
    lost = [name for name in original.fields if name not in decoded.fields]
    if lost and header.promise != "rate" and not header.fields_left_out:
        raise MismatchError(f"it lacks the original's field{'s' * (len(lost) > 1)} {', '.join(lost)}")
    return lost


def _check_points(source: Source, decoded: Source, header: Header) -> str:
    if not header.exact_fields:
        typical = check_resemblance(source, decoded, header)
        return f"lossy, with as many points, typically {typical:.3g} from the original's"
    original = comparable(source, decoded, exact_xyz=header.promise != "error")
    order = "" if header.ordered else ", in another order"
    if header.ordered or header.promise == "error" or header.tolerances:
        worst = (check_in_order if header.ordered else check_by_pairing)(original, decoded, header)
    else:
        check_any_order(original, decoded)
    fields = "fields within their tolerances" if header.tolerances else "exact fields"
    if header.promise == "error":
        return f"every point is within {header.max_error:g} (at most {worst:.3g}), with {fields}{order}"
    return f"exact points, with {fields}{order}" if header.tolerances else f"every record is equal{order}"


def _check_metadata(original: Metadata, decoded: Metadata, header: Header, may_lose: bool) -> list[str]:
    """Returns what the promise allowed to be left out."""
    parts = _ESSENTIAL | _SINCE_VERSION_1 | (_SINCE_VERSION_2 if header.version > 1 else {})
    lost = [name for name in parts if getattr(original, name) and getattr(original, name) != getattr(decoded, name)]
    if wrong := [parts[name] for name in lost if name in _ESSENTIAL or not may_lose]:
        raise MismatchError(f"it does not have the original's {' or '.join(wrong)}")
    return [parts[name] for name in lost]

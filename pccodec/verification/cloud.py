"""One cloud, alone or against its original."""

from collections import deque
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from pccodec.cloud.metadata import Metadata
from pccodec.cloud.packed_splats import is_packed, unpacked
from pccodec.cloud.points import PointCloud
from pccodec.cloud.scans import SCAN, blanked, invalid_states
from pccodec.collection.batch.inputs import Input
from pccodec.collection.same_bytes import holds, is_ascii, pieces_of, write_cloud
from pccodec.encoder.tiling import spooled
from pccodec.encoder.tolerance import changed_columns
from pccodec.errors import InputError, MismatchError, is_installed
from pccodec.format.header import TILE_POINTS, Header
from pccodec.format.wording import plural
from pccodec.io import COPC_SUFFIX, READ_SUFFIXES, Source, open_cloud, suffix_of
from pccodec.verification.contents import check_contents
from pccodec.verification.records import check_any_order, check_by_pairing, check_in_order, comparable
from pccodec.verification.resemblance import check_resemblance

BYTE_FOR_BYTE = "byte for byte"
_BARE = Metadata()
_ESSENTIAL = {"crs": "coordinate system", "own_values": "values for the whole cloud"}
_SINCE_VERSION_1 = {"comments": "comments", "elements": "faces", "image_size": "image layout", "viewpoint": "viewpoint"}
_SINCE_VERSION_2 = {
    "e57": "scans' descriptions and images",
    "las_header": "LAS header",
    "las_records": "LAS records",
    "long_numbers": "digits beyond float64's",
    "npy_types": "types of times and byte strings",
    "scan_grids": "scans' grids",
    "trailer": "bytes after the points",
    "values": "arrays that index points",
}


def check_decodes(decoded: Source) -> None:
    """An E57 file's cloud must be written as one too, since libE57 reads trees that it will not write."""
    has_text = any(values.dtype.kind == "U" for values in decoded.template.fields.values())  # which a program added
    if not decoded.template.metadata.e57 or has_text or not is_installed("pye57"):
        deque(decoded.chunks(TILE_POINTS), 0)
        return
    try:
        with TemporaryFile() as file:
            write_cloud(file, "a.e57", decoded)
    except InputError as error:
        raise MismatchError(f"it cannot be decoded to the original's format: {error}") from error


def check_cloud(decoded: Source, header: Header, original: Input) -> str:
    """Raises `MismatchError`, or says what holds. If the original is a file, so is what it is compared with."""
    if not (isinstance(original.cloud, str) and Path(original.cloud).is_file()):
        return _compared(original.open(), decoded, decoded, header)
    path, is_text = Path(original.cloud), is_ascii(original.cloud)
    is_whole = header.promise == "lossless" and header.ordered and not (header.fields_left_out or header.tolerances)
    decoded = decoded if header.exact_fields else spooled(decoded)  # it is both written and compared
    with TemporaryDirectory() as folder:
        suffix = suffix_of(path).replace(COPC_SUFFIX, ".laz")  # a new octree would reorder the same records
        restored = Path(folder, f"restored{suffix}")
        try:
            with restored.open("w+b") as file:
                write_cloud(file, restored.name if suffix.endswith(READ_SUFFIXES) else "", decoded, is_text)
        except InputError as error:
            _compared(original.open(), decoded, decoded, header)  # a difference says more than the refusal
            raise MismatchError(f"it cannot be decoded to the original's format: {error}") from error
        if is_whole and holds(path, pieces_of(restored)):
            return BYTE_FOR_BYTE
        # A rate promises nothing of single values, and a format may have columns that cannot be left out.
        written = _read_back(restored, decoded, original) if header.exact_fields else decoded
        verdict = _compared(original.open(), decoded, written, header, f", but not {BYTE_FOR_BYTE}" * is_whole)
        if header.promise != "rate" and header.version > 1:  # release 1 kept no more than the points and fields
            merges = len(decoded.template.metadata.scans) > 1 and SCAN not in decoded.template.fields  # as was asked
            check_contents(path, restored, is_ascii=is_text, is_whole=is_whole, merges_scans=merges)
    return verdict


def _read_back(restored: Path, decoded: Source, original: Input) -> Source:
    """The restored file's points, with the decoded cloud's fields. A format may have filled in others."""
    names = list(decoded.template.fields)
    columns = original.columns and [name for name in original.columns if name in (*"xyz", *names)]
    try:
        source = open_cloud(restored, columns=columns)
    except InputError as error:
        raise MismatchError(f"the file that it decodes to cannot be read: {error}") from error
    ours, theirs = decoded.template.metadata, source.template.metadata
    lost = [name for name in ours.indexing_elements if name not in theirs.indexing_elements]
    if lost := lost + [_SINCE_VERSION_2["trailer"]] * bool(ours.trailer.format and ours.trailer != theirs.trailer):
        raise MismatchError(f"decoding it to the original's format would lose its {' and '.join(lost)}")
    if not source.template.fields.keys() >= set(names):
        if len(source.template.fields) < len(names):
            raise MismatchError("decoding it to the original's format would lose fields")
        return decoded  # under names that the format gives them

    def chosen(cloud: PointCloud) -> PointCloud:
        return PointCloud(cloud.xyz, {name: cloud.fields[name] for name in names}, cloud.metadata)

    return source.mapped(chosen)


def _compared(source: Source, decoded: Source, written: Source, header: Header, caveat: str = "") -> str:
    source = _named_alike(source, decoded, header)
    source = source if is_packed(decoded.template) else source.mapped(unpacked)
    if header.promise == "rate" or not set(invalid_states(source.template)) <= decoded.template.fields.keys():
        source = source.mapped(blanked)
    lost = _check_fields(source.template, decoded.template, header)
    if written.count > source.count or (written.count < source.count and header.promise == "lossless"):
        raise MismatchError(f"it has {written.count:,} points, and the original {source.count:,}")
    verdict = _check_points(source, written, header)
    dropped = source.count - written.count
    lost += [plural(dropped, "non-finite point")] * bool(dropped)
    metadata = source.template.metadata.for_changed_points(changed_columns(source.template, header))
    kept = [decoded.template.metadata, written.template.metadata]  # release 2 held some only among the file's own bytes
    lost += _check_metadata(metadata, kept, header)
    lost += ["table's schema"] * bool(metadata.arrow and not kept[0].arrow)  # whose bytes may vary with pyarrow
    return verdict + caveat + f"; {', '.join(lost)} left out" * bool(lost)


def _named_alike(source: Source, decoded: Source, header: Header) -> Source:
    """Release 1 gave other names to columns that their files do not name."""
    names = list(decoded.template.fields)
    if header.version > 1 or len(names) != len(source.template.fields) or set(names) == set(source.template.fields):
        return source

    def renamed(cloud: PointCloud) -> PointCloud:
        return PointCloud(cloud.xyz, dict(zip(names, cloud.fields.values())), cloud.metadata)

    return source.mapped(renamed)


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


def _check_metadata(original: Metadata, kept: list[Metadata], header: Header) -> list[str]:
    """Returns what the promise allowed to be left out."""
    parts = _ESSENTIAL | _SINCE_VERSION_1 | (_SINCE_VERSION_2 if header.version > 1 else {})
    stated = (name for name in parts if getattr(original, name) != getattr(_BARE, name))
    lost = [name for name in stated if all(getattr(original, name) != getattr(each, name) for each in kept)]
    if wrong := [parts[name] for name in lost if name in _ESSENTIAL or header.promise != "rate"]:
        raise MismatchError(f"it does not have the original's {' or '.join(wrong)}")
    return [parts[name] for name in lost]

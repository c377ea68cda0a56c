"""A file of any kind, alone or against what it was made from."""

import os
from collections import Counter, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, cast

from pccodec.cloud.points import PointCloud
from pccodec.cloud.values import Values
from pccodec.collection.batch.inputs import Input, usual_points
from pccodec.collection.folders import Listing, has_suffix, is_hidden, list_inputs
from pccodec.collection.reading import Reader
from pccodec.collection.recording.groups import DecodedFrame
from pccodec.collection.recording.reading import RecordingReader
from pccodec.collection.restoring import restored_entries
from pccodec.collection.same_bytes import holds, is_ascii
from pccodec.decoder.decoding import Selection, decode_source
from pccodec.encoder.budget import budget_of
from pccodec.errors import CorruptStreamError, InputError, MismatchError
from pccodec.format.entries import FolderEntry, empty_folders
from pccodec.format.file import VpcFile, open_vpc
from pccodec.format.wording import plural, some_of
from pccodec.io import Source
from pccodec.verification.cloud import BYTE_FOR_BYTE, check_cloud, check_decodes
from pccodec.verification.recordings import check_bag, how_kept, promise_kept
from pccodec.work.tasks import Work


class Against(NamedTuple):
    original: Any
    exclude: str | Iterable[str] = ()
    columns: Sequence[str] | None = None
    max_bytes: int | None = None


def check_budget(file: VpcFile | Reader, bpp: float) -> None:
    if isinstance(file, VpcFile):
        size, points = file.opened.size, file.header.points
    else:
        size, points = file.rated_bytes, file.points
    if points and size > budget_of(bpp, points):
        raise MismatchError(f"it takes {8 * size / points:.4g} bpp, which is over {bpp:g}")


def check(file: VpcFile | Reader, path: object, against: Against, quick: bool, work: Work) -> str | None:
    """Raises unless it is whole, decodes, and keeps its promise for the original if there is one."""
    if isinstance(file, VpcFile):
        file.opened.check()
        return None if quick else _check_file(file, against, work)
    if (reader := file).is_recorded:
        cast(RecordingReader, reader).file.check()
    reader.check()
    if reader.bag and not quick:
        return check_bag(cast(RecordingReader, reader), against.original, path)
    if against.original is not None:
        return _check_many(reader, path, against, work)
    if reader.damage:
        raise CorruptStreamError("; ".join(reader.damage))
    if not quick:
        deque((piece for name in reader.catalogue.files for piece in reader.stored_file(name)), 0)
        deque((chunk for source in reader.sources(range(len(reader))) for chunk in source.chunks(1 << 62)), 0)
    return "; ".join([f"{len(reader):,} frames", *reader.notes]) if reader.notes else None


def _check_file(file: VpcFile, against: Against, work: Work) -> str | None:
    decoded = decode_source(file, work, Selection(max_bytes=against.max_bytes)).source
    if file.overview_spacing:
        _check_file(file.overview(), Against(None, max_bytes=against.max_bytes), work)
    if against.original is None:
        check_decodes(decoded)
        return None
    if isinstance(against.original, str | os.PathLike) and Path(against.original).is_dir():
        raise InputError(f"it holds a single cloud, and {against.original} is a folder")
    original = Input.of(against.original, "the original", against.columns)
    verdict = check_cloud(decoded, file.header, original)
    has_rate = file.header.promise == "rate" and decoded.count
    return f"{8 * file.opened.size / decoded.count:.4g} bpp, {verdict}" if has_rate else verdict


def _check_many(reader: Reader, path: object, against: Against, work: Work) -> str:
    """`path` is the archive's own, which may lie in the folder. Every difference is found before any is raised."""
    given, listing = _originals(reader, path, against)
    catalogue, names = reader.catalogue, _cloud_names(reader, list(given), bool(listing.files))
    if listing.files:
        restored_entries(reader)  # refuses names that could not all be restored
    held = {*names, *catalogue.files, *_empty_folders_and_links(catalogue.entries, names)}
    there = [*given, *_empty_folders_and_links(listing.entries, ()), *listing.passed_over]
    stored = [name for name in catalogue.files if name in given]
    differences = [f"{name}: its bytes differ" for name in stored if not _is_file_of(given[name], reader, name)]
    coded = {index: name for index, name in enumerate(names) if name in given and index not in catalogue.clouds}
    columns = next((cloud.columns for cloud in catalogue.clouds.values()), None)
    inputs = [Input.of(given[name], name, against.columns or columns or None) for name in coded.values()]
    frames, alone = reader.frames(filter(reader.is_frame, coded)), work.alone()
    tasks = (
        (
            next(frames) if reader.is_frame(at) else reader.cloud_file(at),
            input,
            at in catalogue.ascii if at in catalogue.checksums and listing.files else None,
            reader.is_recorded,
            against.max_bytes,
            alone,
        )
        for at, input in zip(coded, inputs)
    )
    results = list(work.for_files(usual_points(inputs)).map("verifying", _verdict, tasks, len(coded)))
    differences += [f"{name}: {said}" for name, (is_kept, said) in zip(coded.values(), results) if not is_kept]
    problems = {
        "not in the archive": [name for name in there if name not in held],
        "not in the original": sorted(held.difference(there)),
        "different": differences,
    }
    if any(problems.values()):
        raise MismatchError("; ".join(f"{title}: {some_of(found)}" for title, found in problems.items() if found))
    if reader.is_recorded:
        return promise_kept(cast(RecordingReader, reader), len(reader))
    return "; ".join([*_tally([said for _, said in results] + [BYTE_FOR_BYTE] * len(stored), reader), *listing.notes])


def _originals(reader: Reader, path: object, against: Against) -> tuple[dict[str, Any], Listing]:
    """By name. Before version 3, every link was followed."""
    if isinstance(against.original, Mapping):
        return dict(against.original), Listing()
    if not isinstance(against.original, str | os.PathLike):
        labels = (reader.label(at) if at < len(reader) else f"cloud {at}" for at in count())
        return dict(zip(labels, against.original)), Listing()
    keep_links = reader.header.version > 2 and not reader.is_recorded
    listing = list_inputs([against.original], against.exclude, path, keep_links=keep_links)
    if reader.is_recorded:  # which holds only frames
        listing = Listing({name: path for name, path in listing.files.items() if _is_cloud(name)})
    return dict(listing.files), listing


def _empty_folders_and_links(entries: Mapping[str, FolderEntry], clouds: Iterable[str]) -> list[str]:
    links = [f"{name} -> {entry.link}" for name, entry in entries.items() if entry.link]
    return [*(f"{name}/" for name in empty_folders(entries, clouds)), *links]


def _cloud_names(reader: Reader, given: Sequence[str], is_folder: bool) -> list[str]:
    """The clouds of an archive with no names are the original's, in order."""
    if reader.names and not reader.is_recorded:
        return reader.names
    catalogue = reader.catalogue
    clouds = [x for x in given if x not in reader.other_files and (not is_folder or _is_cloud(x))]
    if len(clouds) != len(reader):
        raise MismatchError(f"it has {len(reader):,} clouds with no names, and the original {len(clouds):,}")
    return [catalogue.clouds[at].name if at in catalogue.clouds else name for at, name in enumerate(clouds)]


def _is_cloud(name: str) -> bool:
    return has_suffix(name) and not is_hidden(name)


def _is_file_of(original: Any, reader: Reader, name: str) -> bool:
    return isinstance(original, str | os.PathLike) and holds(os.fspath(original), reader.stored_file(name))


def _verdict(
    cloud: bytes | DecodedFrame,
    original: Input,
    exact_as_text: bool | None,
    is_recorded: bool,
    max_bytes: int | None,
    work: Work,
) -> tuple[bool, str]:
    """Whether the cloud keeps the promise, and what was found. `exact_as_text` is None if its bytes may change."""
    if exact_as_text is not None and exact_as_text != is_ascii(str(original.cloud)):
        return False, f"it would be restored as {'text' if exact_as_text else 'binary'}"
    if isinstance(cloud, DecodedFrame):
        header, decoded = cloud.header, Source.of(cloud.cloud)
    else:
        file = open_vpc(cloud)
        header, decoded = file.header, decode_source(file, work, Selection(max_bytes=max_bytes)).source
    try:
        if is_recorded and isinstance(cloud, DecodedFrame):
            decoded, original = _without_added_values(cloud.cloud, original.open().read())
        said = check_cloud(decoded, header, original)
    except (MismatchError, InputError) as error:
        return False, str(error).removeprefix(f"{original.cloud}: ")
    return said == BYTE_FOR_BYTE or exact_as_text is None, said


def _without_added_values(frame: PointCloud, given: PointCloud) -> tuple[Source, Input]:
    """A recorder adds some of its own, such as the time."""
    values = {name: x for name, x in frame.metadata.values.items() if name in given.metadata.values}
    frame.metadata = replace(frame.metadata, values=Values(values))
    return Source.of(frame), Input(given, "the original")


def _tally(verdicts: Sequence[str], reader: Reader) -> list[str]:
    header, exact = reader.header, verdicts.count(BYTE_FOR_BYTE)
    way = "with equal records" if header.promise == "lossless" and not header.tolerances else how_kept(header)
    counts = {BYTE_FOR_BYTE: exact, way: len(verdicts) - exact}
    lost = Counter(verdict.partition("; ")[2] for verdict in verdicts if "; " in verdict)
    kept = ", ".join(f"{plural(count, 'file')} {way}" for way, count in counts.items() if count)
    return [kept, *(f"{what} of {count:,}" for what, count in lost.most_common(4))]

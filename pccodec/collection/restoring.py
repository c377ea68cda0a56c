"""From a file of many clouds back to its folder or its bag."""

import os
from contextlib import closing
from pathlib import Path
from typing import NamedTuple, cast

from pccodec.collection.bags import BAG_SUFFIXES
from pccodec.collection.bags.restoring import restore_bag
from pccodec.collection.folders import has_suffix, tallied
from pccodec.collection.reading import LEAST_BYTES, NOT_THE_SAME_BYTES, Reader
from pccodec.collection.recording.reading import RecordingReader
from pccodec.collection.region import clouds_within, near
from pccodec.collection.same_bytes import checksum_of, restore_cloud, write_cloud
from pccodec.collection.targets import Destination, refuse_clashes
from pccodec.decoder.decoding import EVERYTHING, Selection
from pccodec.errors import CorruptStreamError, InputError
from pccodec.format.entries import FOLDER, LINK, FolderEntry
from pccodec.format.wording import clouds_and_files, plural, some_of
from pccodec.io import READ_SUFFIXES, Source
from pccodec.work.tasks import PathLike

_ANY_CLOUD = ".npy"  # the format that holds every type of field


class RestoreOptions(NamedTuple):
    overwrite: bool = False
    origin: object = None  # the .vpc file's path, if it has one, which is never written over
    selection: Selection = EVERYTHING
    suffix: str = ".ply"  # of the clouds whose names have none
    ascii: bool = False


class Restored(NamedTuple):
    points: int
    summary: str
    notes: list[str]  # on what changed


def names_a_folder(target: PathLike) -> bool:
    is_file = has_suffix(Path(target).name, (*READ_SUFFIXES, *BAG_SUFFIXES, ".vpc")) or Path(target).is_file()
    return os.fspath(target).endswith(("/", os.sep)) or Path(target).is_dir() or not is_file


def restore(reader: Reader, target: PathLike, options: RestoreOptions) -> Restored:
    """A bag as a bag. Otherwise everything under a folder, or the points of each cloud that are in a box."""
    if reader.bag:
        return _restore_bag(cast(RecordingReader, reader), target, options)
    if reader.is_recorded and not names_a_folder(target):
        raise InputError(f"each frame becomes a file, so {target} must be a folder; end it with /, or choose a `cloud`")
    return (_restore_box if options.selection.is_partial else _restore_all)(reader, Path(target), options)


def _restore_bag(reader: RecordingReader, target: PathLike, options: RestoreOptions) -> Restored:
    if not (names_a_folder(target) or has_suffix(Path(target).name, BAG_SUFFIXES)):
        raise InputError(
            f"it holds a bag, so {target} must be an .mcap, .bag or .db3 file or a folder;"
            " for its clouds, choose a `topic` and name a folder"
        )
    format = "folder" if names_a_folder(target) else Path(target).suffix.lower()[1:]
    messages, points, notes, frames = restore_bag(reader, Path(target), format, options.overwrite, options.origin)
    if frames:
        folder = Path(target).with_name(f"{Path(target).stem}_frames")
        _restore_all(RecordingReader(reader.file, reader.work, reader.limit, numbers=frames), folder, options)
        notes.append(f"{len(frames):,} frames whose messages are lost are in {folder}")
    return Restored(points, plural(messages, "message"), notes)


def _restore_box(reader: Reader, folder: Path, options: RestoreOptions) -> Restored:
    names = {index: reader.file_name(index, options.suffix) for index in near(reader, options.selection)}
    refuse_clashes(names.values())
    destination = Destination(folder, dict.fromkeys(names.values(), FolderEntry()), options.overwrite, options.origin)
    counts, notes = [], []
    for index, cloud in clouds_within(reader, options.selection):
        counts.append(len(cloud))
        notes += _write_cloud(Source.of(cloud), destination, names[index], options.ascii)[1]
    destination.finish()
    return Restored(sum(counts), f"from {len(counts):,} of {len(reader):,} clouds", tallied(notes))


def restored_entries(reader: Reader, suffix: str = ".ply") -> tuple[dict[int, str], dict[str, FolderEntry]]:
    """The name of each cloud that is not a stored file, and all that the restored folder holds."""
    catalogue = reader.catalogue
    names = {at: reader.file_name(at, suffix) for at in range(len(reader)) if at not in catalogue.clouds}
    links = [name for name, entry in catalogue.entries.items() if entry.kind == LINK]
    folders = [name for name, entry in catalogue.entries.items() if entry.kind == FOLDER]
    refuse_clashes([*names.values(), *catalogue.files, *links], folders)
    return names, dict.fromkeys(names.values(), FolderEntry()) | dict(catalogue.entries)


def _restore_all(reader: Reader, folder: Path, options: RestoreOptions) -> Restored:
    catalogue, (names, entries) = reader.catalogue, restored_entries(reader, options.suffix)
    if reader.is_salvaged:
        reader.refuse_beyond(
            LEAST_BYTES * len(entries) + 12 * reader.points + sum(x.size for x in catalogue.files.values())
        )
    else:
        reader.check()
    destination = Destination(folder, entries, options.overwrite, options.origin)
    sources, notes, inexact, lost = reader.sources(names), list[str](), list[str](), list[str]()

    def write(name: str, index: int | None) -> None:
        if index is None:
            with destination.file(name) as file:
                file.writelines(reader.stored_file(name))
            return
        source = next(reader.sources([index]) if reader.is_salvaged else sources)  # an error ends a generator
        written, own = _write_cloud(source, destination, name, options.ascii or index in catalogue.ascii)
        notes.extend(own)
        if index in catalogue.checksums and checksum_of(written) != catalogue.checksums[index]:
            inexact.append(name)

    files = {name: index for index, name in names.items()} | dict.fromkeys(catalogue.files)
    reader.progress("restoring", 0, len(files))
    with closing(sources):
        for done, (name, index) in enumerate(files.items(), 1):
            try:
                write(name, index)
            except CorruptStreamError:
                if not reader.is_salvaged:
                    raise
                lost.append(name)
            reader.progress("restoring", done, len(files))
    destination.finish()
    if lost:
        reader.damage = [*reader.damage, f"lost: {', '.join(lost)}"]
    notes = [*tallied(notes), *[f"{NOT_THE_SAME_BYTES}: {some_of(inexact)}"] * bool(inexact)]
    whole = clouds_and_files(len(reader), len(reader.other_files))
    return Restored(reader.points, plural(len(files) - len(lost), "file") if reader.damage else whole, notes)


def _write_cloud(source: Source, destination: Destination, name: str, ascii: bool) -> tuple[Path, list[str]]:
    """Where it went, and the writer's notes. A cloud that its name's format cannot hold gets a second suffix."""
    refusal = None
    try:
        with destination.file(name) as file:
            try:
                return destination.folder / name, restore_cloud(file, name, source, ascii)
            except InputError as error:
                refusal = error
                raise
    except InputError:
        if refusal is None:
            raise
    with destination.file(name, _ANY_CLOUD) as file:
        notes = [f"{_ANY_CLOUD} added to the name ({refusal})", *write_cloud(file, name + _ANY_CLOUD, source)]
    return destination.folder / (name + _ANY_CLOUD), notes

"""From a file of many clouds back to its folder or its bag."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, cast

from pccodec.collection.bags import BAG_SUFFIXES
from pccodec.collection.folders import has_suffix, some_of, tallied
from pccodec.collection.reading import Reader
from pccodec.collection.recording.reading import RecordingReader
from pccodec.collection.region import clouds_within, near
from pccodec.collection.same_bytes import checksum_of, write_cloud
from pccodec.collection.targets import make_folder, refuse_clashes, refuse_targets
from pccodec.decoder.decoding import EVERYTHING, Selection
from pccodec.errors import InputError
from pccodec.format.names import numbered
from pccodec.io import READ_SUFFIXES, Source
from pccodec.io.atomic import replacing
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
    from pccodec.collection.bags.restoring import restore_bag  # needs the `ros` extra

    if not (names_a_folder(target) or has_suffix(Path(target).name, BAG_SUFFIXES)):
        raise InputError(
            f"it holds a bag, so {target} must be an .mcap, .bag or .db3 file or a folder;"
            " for its clouds, choose a `topic` and name a folder"
        )
    format = "folder" if names_a_folder(target) else Path(target).suffix.lower()[1:]
    messages = sum(topic.messages for topic in reader.file.topics)
    notes = restore_bag(reader, Path(target), format, options.overwrite, options.origin)
    return Restored(reader.points, f"{messages:,} message{'s' * (messages != 1)}", notes)


def _restore_box(reader: Reader, folder: Path, options: RestoreOptions) -> Restored:
    names = {index: reader.file_name(index, options.suffix) for index in near(reader, options.selection)}
    refuse_clashes(names.values())
    refuse_targets(folder, names.values(), options.overwrite, options.origin)
    make_folder(folder)
    counts, notes = [], []
    for index, cloud in clouds_within(reader, options.selection):
        counts.append(len(cloud))
        notes += restore_cloud(Source.of(cloud), folder / names[index], options.overwrite, options.ascii)[1]
    return Restored(sum(counts), f"from {len(counts):,} of {len(reader):,} clouds", tallied(notes))


def _restore_all(reader: Reader, folder: Path, options: RestoreOptions) -> Restored:
    reader.check()
    catalogue = reader.catalogue
    names = {at: reader.file_name(at, options.suffix) for at in range(len(reader)) if at not in catalogue.clouds}
    targets = [*names.values(), *catalogue.files]
    refuse_clashes([*targets, *(f"{name}/" for name in catalogue.folders)])
    refuse_targets(folder, targets, options.overwrite, options.origin)
    for name in ["", *numbered(catalogue.folders, plain=os.name == "nt")]:
        make_folder(folder / name)
    notes: list[str] = []
    inexact: list[str] = []

    def files_written() -> Iterator[None]:
        for (index, name), source in zip(names.items(), reader.sources(names)):
            as_text = options.ascii or index in catalogue.ascii
            written, own = restore_cloud(source, folder / name, options.overwrite, as_text)
            notes.extend(own)
            if catalogue.checksums and checksum_of(written) != catalogue.checksums[index]:
                inexact.append(name)
            yield
        for name in catalogue.files:
            restore_file(reader, name, folder / name, options.overwrite)
            yield

    reader.progress("restoring", 0, len(targets))
    for done, _ in enumerate(files_written(), 1):
        reader.progress("restoring", done, len(targets))
    notes = [*tallied(notes), *[f"the same points, but not byte for byte: {some_of(inexact)}"] * bool(inexact)]
    return Restored(reader.points, catalogue.describe(len(reader)), notes)


def restore_cloud(source: Source, target: Path, overwrite: bool, ascii: bool) -> tuple[Path, list[str]]:
    """Where it went, and the writer's notes. A cloud that its name's format cannot hold gets a second suffix."""
    make_folder(target.parent)
    refusal = None
    try:
        with replacing(target, overwrite=overwrite) as file:
            try:
                return target, write_cloud(file, target.name, source, ascii)
            except InputError as error:
                refusal = error
                raise
    except InputError:
        if refusal is None:
            raise
    other = target.with_name(target.name + _ANY_CLOUD)
    with replacing(other, overwrite=overwrite) as file:
        return other, [f"{_ANY_CLOUD} added to the name ({refusal})", *write_cloud(file, other.name, source)]


def restore_file(reader: Reader, name: str, target: Path, overwrite: bool) -> None:
    make_folder(target.parent)
    with replacing(target, overwrite=overwrite) as file:
        file.writelines(reader.stored_file(name))
        if reader.catalogue.files[name].is_executable and hasattr(os, "fchmod"):
            mode = stat.S_IMODE(os.fstat(file.fileno()).st_mode)
            os.fchmod(file.fileno(), mode | (mode & 0o444) >> 2)  # for whoever may read it

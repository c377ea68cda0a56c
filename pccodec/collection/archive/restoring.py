"""From an archive back to its folder."""

import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from pccodec.collection.archive.folders import has_suffix, some_of, tallied
from pccodec.collection.archive.reading import Reader
from pccodec.collection.archive.same_bytes import checksum_of, write_cloud
from pccodec.errors import InputError
from pccodec.format.catalogue import Catalogue
from pccodec.format.names import numbered
from pccodec.io import Source
from pccodec.io.atomic import refuse_existing, replacing
from pccodec.work.tasks import Progress

_ANY_CLOUD = ".npy"  # the format that holds every type of field


def file_name(names: Sequence[str] | None, count: int, index: int) -> str:
    """What one of an archive's clouds is restored as. It always has a cloud's suffix."""
    name = names[index] if names else f"{index:0{len(str(count - 1))}}"
    return name if has_suffix(name) else f"{name}.ply"


def restored_names(names: Sequence[str] | None, count: int, catalogue: Catalogue) -> list[str]:
    """Those of all its clouds. Nothing in the archive may be in another's way."""
    stored = catalogue.clouds
    files = [stored[index].name if index in stored else file_name(names, count, index) for index in range(count)]
    paths = [*files, *catalogue.other_files, *(f"{folder}/" for folder in catalogue.folders)]
    for first, second in pairwise(sorted(path.split("/") for path in paths)):
        if second[: len(first)] == first:
            raise InputError(f"two of its files need the path {'/'.join(first)!r}; take them one by one with `cloud`")
    return files


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot make this folder: {error.strerror}") from error


def refuse_targets(folder: Path, names: Iterable[str], overwrite: bool, archive: object) -> None:
    """All of them before any is written, so that a refusal leaves nothing half restored."""
    for name in numbered(names, plain=os.name == "nt"):  # there, a backslash or a colon could lead out of the folder
        try:
            if (target := folder / name).is_dir():
                raise InputError(f"{target}: a folder is in the way of this file")
            if isinstance(archive, str | os.PathLike) and target.exists() and target.samefile(archive):
                raise InputError(f"{target}: the output would replace the input; choose another folder")
        except OSError as error:
            raise InputError(f"{error.filename}: {error.strerror}") from error
        if not overwrite:
            refuse_existing(target)


def restore(
    reader: Reader, folder: Path, *, overwrite: bool, archive: object, ascii: bool = False, progress: Progress | None
) -> list[str]:
    """Write everything under `folder`, but never over `archive`, if that is a path. Returns notes for the user."""
    reader.check()
    catalogue = reader.file.catalogue
    names = restored_names(reader.names, len(reader.file), catalogue)
    coded = [index for index in range(len(names)) if index not in catalogue.clouds]
    targets = [*(names[index] for index in coded), *catalogue.files]
    refuse_targets(folder, targets, overwrite, archive)
    for name in numbered(catalogue.folders, plain=os.name == "nt"):
        make_folder(folder / name)
    notes: list[str] = []
    inexact: list[str] = []

    def files_written() -> Iterator[None]:
        for index, source in zip(coded, reader.sources(coded)):
            as_text = index in catalogue.ascii
            written, own = restore_cloud(source, folder / names[index], overwrite, ascii or as_text)
            notes.extend(own)
            if catalogue.checksums and checksum_of(written) != catalogue.checksums[index]:
                inexact.append(names[index])
            yield
        for name in catalogue.files:
            restore_file(reader, name, folder / name, overwrite)
            yield

    report = progress or (lambda *_: None)
    report("restoring", 0, len(targets))
    for done, _ in enumerate(files_written(), 1):
        report("restoring", done, len(targets))
    return [*tallied(notes), *[f"the same points, but not byte for byte: {some_of(inexact)}"] * bool(inexact)]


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
        if reader.file.catalogue.files[name].is_executable and hasattr(os, "fchmod"):
            mode = stat.S_IMODE(os.fstat(file.fileno()).st_mode)
            os.fchmod(file.fileno(), mode | (mode & 0o444) >> 2)  # for whoever may read it

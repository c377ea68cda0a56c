"""Between a folder's files and the names of an archive's clouds."""

import os
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from pccodec.errors import InputError
from pccodec.io import READ_SUFFIXES


class Listing(NamedTuple):
    files: dict[str, str]  # paths, by their names within the folder
    others: int  # files with other suffixes


def clouds_in(folder: str | os.PathLike[str], suffixes: Sequence[str] = READ_SUFFIXES) -> Listing:
    """At any depth, sorted by name. Hidden files and folders are passed over, and links to folders not followed."""
    paths = list(_visible_files(folder))
    files = {
        x.relative_to(folder).as_posix(): str(x) for x in paths if x.suffix.lower() in suffixes and not x.is_fifo()
    }
    if not files:
        raise InputError(f"{folder}: no file in it ends in {', '.join(suffixes)}")
    return Listing(dict(sorted(files.items())), len(paths) - len(files))


def _visible_files(folder: str | os.PathLike[str]) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: {error.strerror}") from error

    for parent, folders, files in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield from (Path(parent, name) for name in files if not name.startswith("."))


def file_name(names: Sequence[str] | None, count: int, index: int) -> str:
    """What one of an archive's clouds is restored as. It always has a cloud's suffix."""
    name = names[index] if names else f"{index:0{len(str(count - 1))}}"
    return name if PurePosixPath(name).suffix.lower() in READ_SUFFIXES else f"{name}.ply"


def file_names(names: Sequence[str] | None, count: int) -> list[str]:
    """Those of all its clouds, of which none may be in another's way."""
    files = [file_name(names, count, index) for index in range(count)]
    ordered = sorted(file.split("/") for file in files)
    for first, second in pairwise(ordered):
        if second[: len(first)] == first:
            raise InputError(f"two of its clouds need the path {'/'.join(first)!r}; take them one by one with --cloud")
    return files

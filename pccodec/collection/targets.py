"""Where restored files go, and what is refused there."""

import os
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

from pccodec.errors import InputError
from pccodec.format.names import numbered
from pccodec.io.atomic import refuse_existing


def refuse_clashes(paths: Iterable[str]) -> None:
    """A folder's ends in /."""
    for first, second in pairwise(sorted(path.split("/") for path in paths)):
        if second[: len(first)] == first:
            raise InputError(f"two of its files need the path {'/'.join(first)!r}; take them one by one with `cloud`")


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

"""Output files that appear whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from pccodec.errors import InputError
from pccodec.format.virtual import refuse_replacing_virtual

_drafts: set[Path] = set()


def remove_drafts() -> None:
    """For a process that is about to end without unwinding its threads."""
    for draft in list(_drafts):
        draft.unlink(missing_ok=True)


@contextmanager
def replacing(path: str | os.PathLike[str], *, overwrite: bool) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` if the block ends well, and vanishes if it does not."""
    target = Path(path)
    try:
        if target.exists() and not target.is_file():  # a device or a pipe, which a rename would destroy
            with target.open("wb") as file:
                yield file
        else:
            with _draft_of(target, overwrite) as file:
                yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"{path}: cannot write: {error.strerror or error}") from error


def refuse_existing(path: str | os.PathLike[str]) -> None:
    """Raise if writing to `path` would destroy a file."""
    if Path(path).is_file():
        refuse_replacing_virtual(path)
        raise InputError(f"{path}: already exists; use -f to overwrite it")


@contextmanager
def _draft_of(path: Path, overwrite: bool) -> Iterator[BinaryIO]:
    if not overwrite:
        refuse_existing(path)
    target = Path(os.path.realpath(path))  # write through a symbolic link, as `open` does
    draft = target.with_name(f".pccodec-{os.urandom(8).hex()}.part")
    _drafts.add(draft)
    try:
        with draft.open("xb") as file:
            with suppress(OSError):  # there may be no old file, or no permissions on this file system
                shutil.copymode(target, draft)
            yield file
        if not overwrite:
            refuse_existing(path)  # another process may have made it during a long encode
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
        _drafts.discard(draft)

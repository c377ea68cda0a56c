"""Inputs and outputs that may be `-`, and the rules that keep existing files safe."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from os.path import realpath
from pathlib import Path
from typing import BinaryIO

from pccodec.collection.bags import BAG_SUFFIXES
from pccodec.errors import InputError
from pccodec.format.file import Stream
from pccodec.format.sources import is_url
from pccodec.io import READ_SUFFIXES

PIPE = "-"


def shown(name: str, pipe: str) -> str:
    return pipe if name == PIPE else name


def derived_name(source: str, suffix: str) -> str:
    path = Path(Path(source.partition("?")[0]).name if is_url(source) else source)  # a URL's output is local
    return (
        PIPE if source == PIPE else str(path.with_suffix(suffix) if path.name else path.resolve().with_suffix(suffix))
    )


def vpc_input(name: str) -> Stream:
    return sys.stdin.buffer.read() if name == PIPE else name


def is_folder(name: str) -> bool:
    """Whether an output's name means a folder, which need not exist yet."""
    return name != PIPE and (name.endswith(("/", os.sep)) or Path(name).is_dir())


def refuse_replacing(name: str, source: str) -> None:
    if source != PIPE and Path(name).is_file() and Path(source).exists() and Path(name).samefile(source):
        raise InputError(f"{name}: the output would replace the input; choose another name with -o")


def refuse_cloud_suffix(name: str, source: str) -> None:
    """For the name of a .vpc file, which other programs would take for what its suffix says."""
    refuse_replacing(name, source)
    if (suffix := Path(name).suffix.lower()) in (
        *READ_SUFFIXES,
        *BAG_SUFFIXES,
    ) and suffix != ".bin":  # which says nothing
        raise InputError(f"{name}: this writes a .vpc file, not {suffix}; `pccodec decode` writes the other formats")


@contextmanager
def output(name: str, source: str, force: bool, *, binary: bool = True) -> Iterator[BinaryIO]:
    """Open this before the work starts, so that a refusal comes at once."""
    from pccodec.io.atomic import replacing

    if name != PIPE:
        refuse_replacing(name, source)
        with replacing(name, overwrite=force) as file:
            yield file
    elif binary and sys.stdout.isatty() and not force:
        raise InputError("refusing to write binary data to a terminal; use -o, or -f to insist")
    else:
        try:
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        except BrokenPipeError:
            raise
        except OSError as error:
            raise InputError(f"standard output: cannot write: {error.strerror}") from error


def output_from(name: str, sources: Sequence[str], force: bool) -> AbstractContextManager[BinaryIO]:
    """An output that may replace none of several inputs."""
    return output(name, max(sources, key=lambda source: realpath(source) == realpath(name)), force)

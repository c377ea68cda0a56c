"""Where the bytes of a .vpc file are, or those of several archives that are read as one."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from pccodec.errors import InputError, naming
from pccodec.format.file import Stream, reader_of
from pccodec.format.remote import remote_names
from pccodec.format.sources import ByteSource, is_url, plain_errors
from pccodec.format.wording import some_of

Streams = Stream | list[Stream] | tuple[Stream, ...]  # a path or a URL may be a folder of archives
UNFINISHED = ".part"
_SHARD = re.compile(r"shard-(\d{5,})\.vpc")


class Origin(NamedTuple):
    """It can be sent to another process."""

    files: list[tuple[str | None, ByteSource]]  # each with its path, if there are several
    missing: list[str]  # from a folder of shards, as far as their names tell

    @classmethod
    def of(cls, data: Streams) -> "Origin":
        missing = []
        if isinstance(data, str | os.PathLike) and (names := _names_in(os.fspath(data))) is not None:
            missing = _missing_from(names)
            data = [f"{os.fspath(data).rstrip('/')}/{x}" for x in sorted(names) if x.endswith(".vpc") and x[0] != "."]
            if not data:
                raise InputError(next(iter(missing), "no file in it ends in .vpc"))
        if not isinstance(data, list | tuple):
            return cls([(None, reader_of(data)[0])], missing)
        if not data:
            raise InputError("the list of archives is empty")
        files: list[tuple[str | None, ByteSource]] = []
        for at, each in enumerate(data):
            with naming(label := os.fspath(each) if isinstance(each, str | os.PathLike) else f"archive {at}"):
                files.append((label, reader_of(each)[0]))
        return cls(files, missing)


def _names_in(folder: str) -> list[str] | None:
    """None unless it is a folder."""
    if is_url(folder):
        return remote_names(folder)
    with plain_errors():
        return [path.name for path in Path(folder).iterdir()] if Path(folder).is_dir() else None


def _missing_from(names: list[str]) -> list[str]:
    lacking = list(map(shard_name, gaps_among(names)))
    said = [f"it lacks {some_of(lacking)}"] * bool(lacking)
    is_unfinished = any(_is_shard(name, UNFINISHED) for name in names)
    return said + ["its last shard is unfinished, so run `pccodec encode` again"] * is_unfinished


def shard_name(number: int) -> str:
    return f"shard-{number:05}.vpc"


def gaps_among(names: Iterable[str]) -> list[int]:
    """The numbers of the shards that there must once have been. A longer number may be a date that someone chose."""
    numbers = {int(found[1]) for found in map(_SHARD.fullmatch, names) if found and len(found[1]) == 5}
    return [number for number in range(max(numbers, default=0)) if number not in numbers]


def _is_shard(name: str, ending: str) -> bool:
    return name.endswith(ending) and bool(_SHARD.fullmatch(name.removesuffix(ending)))


def shards_in(folder: str | Path, ending: str = "") -> list[Path]:
    """Those that `shard_size` wrote, in order. Empty if it is no folder on this machine."""
    return sorted(path for path in Path(folder).glob("shard-*") if _is_shard(path.name, ending))

"""What an archive of a folder holds besides its clouds' points. An archive of blocks gives it as JSON."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

from pccodec.errors import CorruptStreamError, InputError
from pccodec.format.entries import FOLDER, FolderEntry
from pccodec.format.names import MOST_NAME_BYTES, numbered
from pccodec.format.stored import compress, decompress

_GREATEST_EXPANSION = 1 << 10  # parsed JSON takes many times the memory of its text
_ALWAYS_ALLOWED = 1 << 24


class StoredFile(NamedTuple):
    start: int  # among the stored bytes
    size: int


class StoredCloud(NamedTuple):
    """A cloud whose file could not be rebuilt from its points."""

    name: str  # of its stored file
    points: int
    columns: Sequence[str] = ()  # that it is read with


@dataclass(frozen=True)
class Catalogue:
    files: Mapping[str, StoredFile] = field(default_factory=dict)
    entries: Mapping[str, FolderEntry] = field(default_factory=dict)  # of files, folders and links
    clouds: Mapping[int, StoredCloud] = field(default_factory=dict)
    checksums: Mapping[int, int] = field(default_factory=dict)  # CRC-32s of the clouds that come back byte for byte
    ascii: frozenset[int] = frozenset()  # the clouds that were text PLY or PCD
    groups: tuple[range, ...] = ()  # of frames: a key frame and those that follow it, in order

    @property
    def other_files(self) -> list[str]:
        clouds = {cloud.name for cloud in self.clouds.values()}
        return [name for name in self.files if name not in clouds]


def groups_of(followers: Iterable[int]) -> tuple[range, ...]:
    """Given, in order, the frames that follow the one before."""
    groups: list[range] = []
    for at in followers:
        groups.append(range(groups.pop().start if groups and groups[-1].stop == at else at - 1, at + 1))
    return tuple(groups)


def pack_listing(text: bytes) -> bytes:
    if len(text) > _limit(packed := compress(text)):
        raise InputError("the folder has too many files for one archive; use `shard_size`")
    return packed


def unpack_listing(packed: bytes, what: str) -> bytes:
    return decompress(packed, _limit(packed), what)


def _limit(packed: bytes) -> int:
    return min(max(_ALWAYS_ALLOWED, _GREATEST_EXPANSION * len(packed)), MOST_NAME_BYTES)


def unpack_catalogue(packed: bytes, clouds: int, stored_bytes: int) -> Catalogue:
    try:
        stated = json.loads(unpack_listing(packed, "the archive's catalogue")) if packed else {}
        return _checked(stated, clouds, stored_bytes)
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise CorruptStreamError(f"the archive's catalogue is invalid: {error}") from error


def _checked(stated: dict[str, Any], count: int, stored_bytes: int) -> Catalogue:
    files, end = {}, 0
    entries = dict.fromkeys(stated.get("folders", ()), FolderEntry(FOLDER))
    numbered([*(name for name, _, _ in stated.get("files", ())), *stated.get("folders", ())])
    for name, size, is_executable in stated.get("files", ()):
        files[name] = StoredFile(end, below(stored_bytes + 1, size))
        entries[name] = FolderEntry(mode=0o777 if is_executable else 0o666)
        end += size
    columns = tuple(map(str, stated.get("columns", ())))
    clouds = {
        below(count, at): StoredCloud(name, below(1 << 63, n), columns) for at, name, n in stated.get("clouds", ())
    }
    checksums = {at: below(1 << 32, checksum) for at, checksum in enumerate(stated.get("checksums", ()))}
    if end != stored_bytes or len(checksums) not in (0, count) or any(x.name not in files for x in clouds.values()):
        raise ValueError("it does not match the head")
    ascii = frozenset(below(count, index) for index in stated.get("ascii", ()))
    groups = tuple(range(below(count, at), at + below(count - at + 1, n)) for at, n in stated.get("groups", ()))
    if any(a.stop > b.start for a, b in pairwise(groups)) or any(len(group) < 2 for group in groups):
        raise ValueError("its groups of frames overlap or are too short")
    return Catalogue(files, entries, clouds, checksums, ascii, groups)


def below(limit: int, value: object) -> int:
    if type(value) is not int or not 0 <= value < limit:
        raise ValueError(f"{value!r:.40} is out of range")
    return value

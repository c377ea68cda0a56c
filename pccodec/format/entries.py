"""What a folder says of each name in it, besides a file's bytes."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

FILE, FOLDER, LINK = "file", "folder", "link"
PERMISSIONS = 0o777  # set-user-ID and its like are not kept, since the owner is not


class FolderEntry(NamedTuple):
    kind: str = FILE
    mode: int = 0o666  # with no `time` it was not recorded either, and the umask applies to it
    time: int | None = None  # of its last change, in nanoseconds
    link: str = ""  # where a link points, as it is spelled


def folders_above(names: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for name in names:
        while (name := name.rpartition("/")[0]) and name not in found:
            found.add(name)
    return found


def empty_folders(entries: Mapping[str, FolderEntry], other_names: Iterable[str] = ()) -> list[str]:
    filled = folders_above([*entries, *other_names])
    return [name for name, entry in entries.items() if entry.kind == FOLDER and name not in filled]

"""A restored bag's files beside the original's, as seen without pccodec's own readers."""

import filecmp
import os
import stat
from collections.abc import Container, Iterator
from pathlib import Path

from pccodec.collection.bags import bag_format


def folder_differences(original: Path, copy: Path, passed_over: Container[str], prefix: str = "") -> Iterator[str]:
    """Where the copy has no link, it must have what the original's link leads to. Times are not compared."""
    for name in sorted({each.name for folder in (original, copy) for each in folder.iterdir()}):
        theirs, ours, own = original / name, copy / name, prefix + name
        if own in passed_over or (theirs.exists() and not (theirs.is_file() or theirs.is_dir() or theirs.is_symlink())):
            continue  # a pipe or a socket holds nothing
        if not (os.path.lexists(ours) and os.path.lexists(theirs)):
            yield f"{own} is not in the {'original' if os.path.lexists(ours) else 'recording'}"
        elif ours.is_symlink():
            yield from [f"the link {own} differs"] * (not theirs.is_symlink() or theirs.readlink() != ours.readlink())
        elif ours.is_dir() and theirs.is_dir():
            yield from folder_differences(theirs, ours, passed_over, f"{own}/")
        elif not filecmp.cmp(theirs, ours, shallow=False) if theirs.is_file() else True:
            yield f"{own} differs"
        elif (theirs.stat().st_mode ^ ours.stat().st_mode) & stat.S_IXUSR:
            yield f"{own} differs in whether it is executable"


def mark(time: int, data: bytes) -> int:
    """Stands for a message, within one process."""
    return hash((time % 2**64, data))


def marks_by_index(path: Path) -> Iterator[int]:
    """Of the messages that other libraries find through its indexes, as a player would."""
    from mcap.reader import make_reader
    from rosbags import rosbag1, rosbag2

    if (format := bag_format(path)) == "mcap":
        with path.open("rb") as file:
            yield from (mark(x.log_time, x.data) for *_, x in make_reader(file).iter_messages(log_time_order=False))
    else:
        with (rosbag1.Reader if format == "bag" else rosbag2.Reader)(path) as reader:
            yield from (mark(time, bytes(data)) for _, time, data in reader.messages())

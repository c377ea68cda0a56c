"""From records to a bag of any kind."""

import os
import struct
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

from pccodec.collection.bags import FOLDER_METADATA
from pccodec.collection.bags.converting import converted, refuse_other_encoding
from pccodec.collection.bags.records import FilePiece, FolderName, Part, Record
from pccodec.collection.bags.storage import storage
from pccodec.collection.bags.topics import Topics
from pccodec.collection.targets import Destination, make_folder
from pccodec.errors import CorruptStreamError, InputError, PccodecError
from pccodec.format.bits import require
from pccodec.format.entries import FILE, FOLDER, LINK, PERMISSIONS, FolderEntry

# What the writers raise for a number that their format cannot hold, or for records that do not belong together.
_UNWRITABLE = (struct.error, OverflowError, ValueError, LookupError, TypeError, AttributeError)
EXCERPT = "excerpt"  # in place of a kind of bag: some of a bag's records, with one `Part` and no tables


def write_bag(
    records: Iterator[Record], source: str, target: Path, format: str, overwrite: bool = False, origin: object = None
) -> list[str]:
    """It appears whole or not at all, and never over `origin`. Returns notes on what its kind could not hold."""
    path = Path(os.path.realpath(target))
    storage(format)  # a missing extra is reported before anything is made
    folder, first = (path, FOLDER_METADATA) if format == "folder" else (path.parent, path.name)
    if format != "folder" and path.exists() and not path.is_file():
        raise InputError(f"{target}: a bag can be written only to a plain file")
    Destination(folder, {first: FolderEntry()}, overwrite, origin)
    try:
        if format == "folder":
            make_folder(path.parent)
        with TemporaryDirectory(".part", ".pccodec-", path if path.is_dir() else path.parent) as scratch:
            draft = _Draft(Path(scratch))
            draft.write(records, source, format, path.name)
            files, entries = draft.listing(may_be_partial=source == EXCERPT)
            destination = Destination(folder, entries, overwrite, origin)
            for name in sorted(files, key=FOLDER_METADATA.__eq__):  # last, since it makes the folder a bag
                destination.move_in(name, draft.folder / name)
        destination.finish()
    except OSError as error:
        raise InputError(f"{target}: cannot write: {error.strerror or error}") from error
    except PccodecError:
        raise
    except _UNWRITABLE as error:
        raise InputError(f"{target}: this kind of bag cannot hold one of its records ({error!r:.200})") from error
    return [f"{', '.join(sorted(draft.lost))} left out"] * bool(draft.lost)


class _Draft:
    """A bag's files, in a folder of their own. Links are made only when they have left it."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.lost = folder, set[str]()
        self._names: dict[str, FolderName] = {}

    def write(self, records: Iterator[Record], source: str, format: str, name: str) -> None:
        records = self._without_other_files(records, are_written=format == "folder")
        if source == format == "folder":
            return self._write_parts(records)
        if not isinstance(part := next(records, Part("", "", {})), Part):
            raise CorruptStreamError("a record belongs to none of the bag's files")
        own = part.format if format == "folder" else format
        if format == "folder":
            if own == "bag":
                raise InputError("it is a ROS 1 bag; name a .bag or .mcap file, or choose a `topic` for its clouds")
            records = _seen_as_ros2(records, topics := Topics())
        if source != own:
            records = converted(records, part.settings.get("distro", ""), own, self.lost)
        if part.format != own:
            part = Part(name, own, {"profile": "ros1" if part.format == "bag" else "ros2"} if own == "mcap" else {})
        if format != "folder":
            return storage(format).write(self.folder / name, part, records)
        part = part._replace(name=f"{name}_0.{own}")
        storage(own).write(self.folder / part.name, part, records)
        for rewritten in (part.name, FOLDER_METADATA):
            self._names.pop(rewritten, None)
        return storage("folder").write_metadata(self.folder, part, topics)

    def _without_other_files(self, records: Iterable[Record], *, are_written: bool) -> Iterator[Record]:
        for record in records:
            if not isinstance(record, (FolderName, FilePiece)):
                yield record
            elif not are_written:
                if record.name != FOLDER_METADATA and (isinstance(record, FilePiece) or record.kind != FILE):
                    self.lost.add("the folder's other files")
            elif isinstance(record, FolderName):
                require(record.kind in (FILE, FOLDER, LINK), "a name in the folder is of an unknown kind")
                self._names[record.name] = record
            else:
                with storage("folder").place(self.folder, record.name).open("ab") as file:
                    file.write(record.data)

    def _write_parts(self, records: Iterable[Record]) -> None:
        parts = 0

        def parts_so_far(record: Record) -> int:
            nonlocal parts
            return (parts := parts + isinstance(record, Part))

        for _, own in groupby(records, parts_so_far):
            if not isinstance(part := next(own), Part):
                raise CorruptStreamError("a record belongs to none of the folder's files")
            require(part.format in ("db3", "mcap"), "a folder holds an unknown kind of file")
            storage("folder").write(self.folder, part, own)  # noqa: B031 (the rest of it)

    def listing(self, *, may_be_partial: bool) -> tuple[list[str], dict[str, FolderEntry]]:
        """The files to move into place, and all that the folder is to hold."""
        names = self._names
        sizes = {x.relative_to(self.folder).as_posix(): x.stat().st_size for x in self.folder.rglob("*") if x.is_file()}
        for name, own in names.items():
            if own.size >= 0 and sizes.get(name) != own.size:
                if not may_be_partial:
                    raise CorruptStreamError(f"the file {name!r:.200} has the wrong size")
                self.lost.add(f"the damaged file {name}")
                sizes.pop(name, None)
        entries = dict.fromkeys(sizes, FolderEntry())
        for name, kind, mode, time, link, _ in names.values():
            if kind != FILE or name in sizes:
                entries[name] = FolderEntry(kind, mode & PERMISSIONS, time, link)
        return [name for name in sizes if entries[name].kind == FILE], entries


def _seen_as_ros2(records: Iterable[Record], topics: Topics) -> Iterator[Record]:
    for record in records:
        topics.see(record)
        refuse_other_encoding(record, "db3")
        yield record

"""From a plan to an archive. What is finished waits in a temporary file, since the head that sizes it comes first."""

import math
import os
import stat
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import IO, NamedTuple

from pccodec.collection.archive.packing import Entry, pack
from pccodec.collection.archive.planning import ArchivePlan, Member
from pccodec.collection.archive.runs import encode_group, likely_groups
from pccodec.collection.batch.inputs import usual_points
from pccodec.collection.folders import some_of, tallied
from pccodec.collection.same_bytes import pieces_of
from pccodec.collection.targets import refuse_clashes
from pccodec.encoder.encoding import Encoded, Request
from pccodec.errors import BudgetError, InputError
from pccodec.format import stored
from pccodec.format.archive import Packed
from pccodec.format.catalogue import Catalogue, StoredCloud, StoredFile
from pccodec.format.entries import FOLDER, FolderEntry
from pccodec.format.file import EncodedFile
from pccodec.format.names import pack_names
from pccodec.work.tasks import Work

_STORED_SHARE = 0.1  # of a budget, that stored files may take from the clouds
_SPOOL_IN_MEMORY = 1 << 25


class WrittenArchive(NamedTuple):
    packed: Packed
    notes: list[str]


@dataclass(frozen=True)
class _Spooled:
    file: IO[bytes]
    start: int
    size: int

    def __len__(self) -> int:
        return self.size

    def __bytes__(self) -> bytes:
        self.file.seek(self.start)
        return self.file.read(self.size)


class _Spool(NamedTuple):
    file: IO[bytes]
    folder: str

    def keep(self, data: bytes) -> _Spooled:
        try:
            return _Spooled(self.file, self.file.seek(0, os.SEEK_END), self.file.write(data))
        except OSError as error:
            raise InputError(f"{self.folder}: cannot write a temporary file: {error.strerror}") from error


@contextmanager
def archive_of(
    plan: ArchivePlan, request: Request, work: Work, scratch: Path | None = None
) -> Iterator[WrittenArchive]:
    """It can be written out until the block ends. `scratch` is the folder for the temporary file."""
    folder = str(scratch or tempfile.gettempdir())
    with tempfile.SpooledTemporaryFile(_SPOOL_IN_MEMORY, dir=folder) as file:
        spool = _Spool(file, folder)
        names = [member.name for member in plan.members] if plan.has_names else None
        packed_names = pack_names(names) if names else b""
        catalogue, segments = _store(plan, spool, work)
        if plan.stored:
            coded = (member.name for member in _coded(plan.members) if names)
            refuse_clashes([*coded, *plan.stored], plan.folders)
        packed_catalogue, notes = catalogue.to_bytes(), []

        if request.bpp:
            stored_size = len(packed_catalogue) + sum(map(len, segments))
            clouds, on_top = work.run(_within_budget, plan, request, packed_names, stored_size, work)
            notes += [f"the stored files' {stored_size:,} bytes come on top of `bpp`"] * on_top
        else:
            clouds = _encoded(plan, work)
        lost: list[str] = []
        groups: list[range] = []
        entries = _noting_groups(_entries(plan.members, _files_of(clouds, lost)), groups)
        packed = pack(entries, request, packed_names, work.networks, spool.keep)
        head = packed.head._replace(stored_bytes=sum(file.size for file in catalogue.files.values()))
        packed_catalogue = replace(catalogue, groups=tuple(groups)).to_bytes() if groups else packed_catalogue
        packed = packed._replace(head=head, catalogue=packed_catalogue, segments=segments)
        yield WrittenArchive(packed, [_summary(plan, request, catalogue), *notes, *tallied(lost), *plan.notes])


def _summary(plan: ArchivePlan, request: Request, catalogue: Catalogue) -> str:
    summary = f"an archive of {catalogue.describe(len(plan.members))}"
    if plan.is_exact:
        return f"{summary}, all byte for byte"
    changed = [member.name for member in _coded(plan.members)]
    return summary + f"; not byte for byte: {some_of(changed, 3)}" * (bool(changed) and request.promise == "lossless")


def _store(plan: ArchivePlan, spool: _Spool, work: Work) -> tuple[Catalogue, list[_Spooled]]:
    files: dict[str, StoredFile] = {}
    tasks = ((segment,) for segment in _segments(plan.stored, files))
    count = math.ceil(sum(Path(path).stat().st_size for path in plan.stored.values()) / stored.SEGMENT_BYTES)
    here = replace(work, executor=None).side_by_side(math.inf)
    segments = [spool.keep(packed) for packed in here.map("storing", stored.compress, tasks, count)]
    members = list(enumerate(plan.members))
    catalogue = Catalogue(
        files,
        {
            name: FolderEntry(mode=0o777 if Path(x).stat().st_mode & stat.S_IXUSR else 0o666)
            for name, x in plan.stored.items()
        }
        | dict.fromkeys(plan.folders, FolderEntry(FOLDER)),
        {at: StoredCloud(x.name, x.found.points) for at, x in members if x.found.must_be_stored},
        {at: member.found.checksum for at, member in members if plan.is_exact},
        frozenset(at for at, member in members if member.found.is_ascii),
        tuple(plan.columns),
    )
    return catalogue, segments


def _segments(paths: Mapping[str, str], files: dict[str, StoredFile]) -> Iterator[bytes]:
    """Adds to `files` where each one lies, by the bytes that were read, since a log may still be growing."""
    waiting, end = bytearray(), 0
    for name, path in paths.items():
        start = end
        for piece in pieces_of(path):
            waiting += piece
            end += len(piece)
            while len(waiting) >= stored.SEGMENT_BYTES:
                yield bytes(waiting[: stored.SEGMENT_BYTES])
                del waiting[: stored.SEGMENT_BYTES]
        files[name] = StoredFile(start, end - start)
    if waiting:
        yield bytes(waiting)


def _coded(members: Sequence[Member]) -> list[Member]:
    return [member for member in members if not member.found.must_be_stored]


def _encoded(plan: ArchivePlan, work: Work) -> Iterable[Encoded]:
    if len(coded := _coded(plan.members)) == 1:  # then the workers take its tiles
        return [coded[0].input.encode_on(coded[0].request, work)]
    groups = likely_groups(plan.members, plan.key_every)
    tasks = [([member.input for member in group], group[0].request, work.alone()) for group in groups]
    work = work.for_files(usual_points([member.input for member in coded]))
    return chain.from_iterable(work.map("encoding", encode_group, tasks, len(tasks)))


def _noting_groups(entries: Iterable[Entry], groups: list[range]) -> Iterator[Entry]:
    for index, entry in enumerate(entries):
        if entry.file.header.follows:
            start = groups.pop().start if groups and groups[-1].stop == index else index - 1
            groups.append(range(start, index + 1))
        yield entry


def _files_of(clouds: Iterable[Encoded], notes: list[str]) -> Iterator[EncodedFile]:
    for cloud in clouds:
        notes += cloud.notes
        yield cloud.file


def _entries(members: Sequence[Member], files: Iterable[EncodedFile]) -> Iterator[Entry]:
    """`files` has one for each member that is not stored."""
    files = iter(files)
    for _, _, _, found in members:
        yield Entry.stored(found.points, found.bounds) if found.must_be_stored else Entry.of(next(files))


def _within_budget(
    plan: ArchivePlan, request: Request, names: bytes, stored_size: int, work: Work
) -> tuple[Iterable[Encoded], bool]:
    """The coded clouds, and whether the stored files are too large to be paid for from their budget."""
    from pccodec.collection.archive.budget import share_budget  # imports torch, which the other promises may not need

    def share(room_for_files: int) -> list[Encoded]:
        def size_of(files: Sequence[EncodedFile]) -> int:
            return pack(_entries(plan.members, files), request, names, work.networks).size + room_for_files

        return share_budget([member.input for member in coded], request, len(names), size_of, work) if coded else []

    coded = _coded(plan.members)
    if not stored_size:
        return share(0), False
    room = stored_size + 16 + 12 * (len(plan.members) // 64 + 4)  # with more of the head, and a checksum for each part
    if room <= _STORED_SHARE * (request.bpp or 0) * sum(member.found.finite_points for member in coded) / 8:
        try:
            return share(room), False
        except BudgetError:
            pass
    return share(0), True

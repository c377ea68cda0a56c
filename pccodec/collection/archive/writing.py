"""From a plan to an archive's members, in one pass."""

import binascii
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, groupby
from pathlib import Path
from typing import NamedTuple

from pccodec.collection.archive.examining import Candidate, Examined, examine
from pccodec.collection.archive.packing import pack
from pccodec.collection.archive.planning import ArchivePlan
from pccodec.collection.archive.runs import CodedMember, encode_run, likely_runs
from pccodec.collection.archive.tables import KEPT_EXACTLY
from pccodec.collection.bags import BAG_SUFFIXES
from pccodec.collection.batch.inputs import Input, usual_points
from pccodec.collection.folders import has_suffix, tallied
from pccodec.collection.recording.frames import promised_head
from pccodec.collection.same_bytes import pieces_of
from pccodec.encoder.encoding import Encoded
from pccodec.errors import BudgetError
from pccodec.format import members
from pccodec.format.bounds import EVERYWHERE, bounds_of
from pccodec.format.entries import FOLDER, LINK, FolderEntry
from pccodec.format.file import EncodedFile
from pccodec.format.members import Member, MemberPiece, MembersHead, MemberWriter, coded_pieces, stored_piece
from pccodec.format.names import pack_names
from pccodec.format.stored import SEGMENT_BYTES
from pccodec.format.wording import clouds_and_files, some_of
from pccodec.work.tasks import Work

_STORED_SHARE = 0.1  # of a budget, that stored files may take from the clouds
_WORTH_A_LABEL = 1600  # bytes of a cloud at a rate, of which its label and its line in the contents take a twentieth
_WORTH_BOUNDS = 1 << 13  # bytes of a cloud, of which they take under 1%
_HELD_BYTES = 1 << 26  # of stored files, which wait in memory while a budget is shared
_SHARING_IN_SHARDS = 64  # clouds that share a budget, and are then written, so that an interruption loses no more
_MOST_EXPLAINED = 3
_NOT_REBUILT = (
    "clouds stored as they are, since their points do not give their bytes back"
    " (-o FOLDER/ codes them, as does `clouds` for Parquet and Feather)"
)


class NewMember(NamedTuple):
    member: Member
    pieces: Iterable[MemberPiece] = ()
    file: EncodedFile | None = None  # if it is a coded cloud


class WrittenArchive(NamedTuple):
    points: int
    size: int
    notes: list[str]


def write_archive(plan: ArchivePlan, write: Callable[[bytes], object], work: Work) -> WrittenArchive:
    archiving = Archiving(plan, work)
    size = archiving.write(write, archiving.members())
    return WrittenArchive(archiving.points, size, [f"an archive of {archiving.summary}", *archiving.notes])


class Archiving:
    """It tallies what became of each file as the members pass."""

    def __init__(self, plan: ArchivePlan, work: Work, is_sharded: bool = False) -> None:
        self._plan, self._work, self._is_sharded = plan, work, is_sharded
        self._found: dict[str, Examined] = {}
        self._clouds_notes: list[str] = []
        self._own_notes: list[str] = []
        self.points = self.clouds = 0

    def head(self, first: NewMember | None) -> MembersHead:
        header = promised_head(self._plan.options.request, self._work).header
        if first and first.file:
            header = replace(header, type=first.file.header.type, fields=first.file.header.fields)
        return MembersHead(header, self._plan.options.names)

    def write(self, write: Callable[[bytes], object], given: Iterable[NewMember]) -> int:
        """Returns its size. A pool with nothing beside it is the whole archive."""
        given = iter(given)
        first, second = next(given, None), next(given, None) if self._plan.options.request.bpp else None
        if first and first.member.kind == members.POOL and second is None:
            write(data := b"".join(piece.data for piece in first.pieces))
            return len(data)
        writer = MemberWriter(write, self.head(first))
        for member, pieces, _ in chain(filter(None, [first, second]), given):
            writer.add(member, pieces)
        writer.finish()
        return writer.position

    def members(self) -> Iterator[NewMember]:
        """The clouds, then the other files, the links and the folders."""
        if self._plan.options.request.bpp:
            candidates = self._plan.candidates
            step = _SHARING_IN_SHARDS if self._is_sharded else len(candidates) or 1
            for start in range(0, len(candidates) or 1, step):
                is_last = start + step >= len(candidates)
                yield from self._work.run(self._within_budget, candidates[start : start + step], is_last)
            return
        for name, found, encoded in self._coded():
            self._found[name] = found
            if found.points is not None:
                yield self._cloud(self.clouds, name, found, encoded)
                self._count(found.points, encoded)
        yield from self._others()

    def _coded(self) -> Iterator[CodedMember]:
        candidates, options, work = self._plan.candidates, self._plan.options, self._work
        if len(candidates) == 1:  # then the workers take its tiles
            return iter(encode_run(candidates, options.names, options.key_every, work))
        alone = work.alone()
        tasks = [(run, options.names, options.key_every, alone) for run in likely_runs(candidates, options.key_every)]
        work = work.for_files(usual_points([candidate.input for candidate in candidates]))
        return chain.from_iterable(work.map("encoding", encode_run, tasks, len(tasks)))

    def _count(self, points: int, encoded: Encoded | None) -> None:
        self.clouds, self.points = self.clouds + 1, self.points + (encoded.file.points if encoded else points)
        self._clouds_notes += encoded.notes if encoded else ()

    def _cloud(self, number: int, name: str, found: Examined, encoded: Encoded | None) -> NewMember:
        entry = self._plan.listing.entries.get(name, FolderEntry())
        if encoded is None:
            columns = self._plan.candidates[0].input.columns or ()
            stored = Member(members.STORED, name, entry, points=found.points, columns=columns, bounds=found.bounds)
            return next(self._stored([stored]))
        file, has_names = encoded.file, self._plan.options.names
        flags = members.EXACT * (found.checksum is not None) | members.FOLLOWS * file.header.follows
        flags |= members.ASCII * (found.is_ascii and has_names)
        data = file.to_bytes()
        bounds = bounds_of(file.contents()[0]) if len(data) >= _WORTH_BOUNDS else EVERYWHERE
        member = Member(members.CLOUD, name if has_names else number, entry, flags, bounds=bounds)
        return NewMember(member, coded_pieces(data, file.points, found.checksum or 0), file)

    def _other_files(self) -> list[str]:
        return [x for x in self._plan.listing.files if x not in self._found or self._found[x].points is None]

    def _others(self, folders: Iterable[str] | None = None) -> Iterator[NewMember]:
        entries = self._plan.listing.entries
        yield from self._stored([Member(members.STORED, name, entries[name]) for name in self._other_files()])
        yield from (NewMember(Member(members.SYMLINK, name, x)) for name, x in entries.items() if x.kind == LINK)
        folders = (name for name, entry in entries.items() if entry.kind == FOLDER) if folders is None else folders
        yield from (NewMember(Member(members.SUBFOLDER, name, entries[name])) for name in folders)

    def _stored(self, files: Sequence[Member]) -> Iterator[NewMember]:
        """Each one's pieces must be taken before the next is."""

        def tasks() -> Iterator[tuple[int, bytes, int]]:
            for at, member in enumerate(files):
                checksum = 0
                for count, data in enumerate(
                    chain(pieces_of(self._plan.listing.files[str(member.name)], SEGMENT_BYTES), [b""])
                ):
                    if data or not count:
                        yield at, data, (checksum := binascii.crc32(data, checksum))

        here = replace(self._work, executor=None, progress=None).side_by_side(math.inf)
        for at, own in groupby(here.map("storing", _packed, tasks(), 0), lambda pair: pair[0]):
            yield NewMember(files[at], (piece for _, piece in own))

    def _within_budget(self, candidates: Sequence[Candidate], with_others: bool) -> Iterable[NewMember]:
        from pccodec.collection.archive.budget import share_budget  # imports torch, which other promises may not need

        options, work = self._plan.options, self._work
        tasks = ((candidate, options.names) for candidate in candidates)
        inputs: dict[str, Input] = {}
        for candidate, (found, fields) in zip(candidates, work.map("examining", _examined, tasks, len(candidates))):
            self._found[candidate.name] = found if found.request else found._replace(points=None)
            inputs |= {candidate.name: candidate.input._replace(fields=fields)} if found.request else {}
        points = sum(self._found[name].points or 0 for name in inputs)
        budget = (options.request.bpp or 0) * points / 8
        are_small = budget < _WORTH_A_LABEL * len(inputs)
        is_pooled = bool(inputs) and not self._is_sharded and (are_small or not options.names)
        names = pack_names(list(inputs)) if is_pooled and options.names else b""

        def clouds(files: Sequence[Encoded]) -> list[NewMember]:
            if not is_pooled:
                return [self._cloud(at, name, self._found[name], x) for at, (name, x) in enumerate(zip(inputs, files))]
            packed = pack([each.file for each in files], names, work.networks)
            return [NewMember(Member(members.POOL, 0), coded_pieces(b"".join(packed.pieces()), 0))]

        def share(counted: Sequence[NewMember]) -> list[Encoded]:
            def size_of(files: Sequence[Encoded]) -> int:
                return self.write(len, [*clouds(files), *counted])

            return share_budget(list(inputs.values()), options.request, len(names), size_of, work) if inputs else []

        files, others = self._with_others(share, budget, is_pooled) if with_others else (share([]), ())
        for encoded in files:
            self._count(0, encoded)
        if is_pooled and self._plan.listing.files:
            self._own_notes.append("the clouds' times and permissions left out to fit `bpp`")
        return chain(clouds(files), others)

    def _with_others(
        self, share: Callable[[Sequence[NewMember]], list[Encoded]], budget: float, is_pooled: bool
    ) -> tuple[list[Encoded], Iterable[NewMember]]:
        """The clouds, and the other members. Those are within the budget if they take little of it."""
        listing = self._plan.listing
        others: Iterable[NewMember] = self._others(listing.folders if is_pooled else None)
        if sum(Path(listing.files[name]).stat().st_size for name in self._other_files()) <= _HELD_BYTES:
            if not (others := [each._replace(pieces=list(each.pieces)) for each in others]):
                return share([]), []
            with suppress(BudgetError):
                if self.write(len, others) <= _STORED_SHARE * budget:
                    return share(others), others
        self._own_notes.append("the stored files come on top of `bpp`")
        return share([]), others

    @property
    def summary(self) -> str:
        said = clouds_and_files(self.clouds, len(self._other_files()))
        changed = [name for name, found in self._found.items() if found.request and found.checksum is None]
        if self._plan.listing.entries and not changed:
            return f"{said}, all byte for byte"
        is_expected = self._plan.options.request.promise != "lossless"
        return said if is_expected else f"{said}; not byte for byte: {some_of(changed, _MOST_EXPLAINED)}"

    @property
    def notes(self) -> list[str]:
        found, listing = self._found.items(), self._plan.listing
        strangers = [(name, each.why_no_cloud) for name, each in found if each.why_no_cloud]
        lists = {
            KEPT_EXACTLY: [name for name, each in found if each.is_doubtful],
            "not clouds, so stored as they are": [
                f"{name} ({why})" if at < _MOST_EXPLAINED else name for at, (name, why) in enumerate(strangers)
            ],
            _NOT_REBUILT: [
                name
                for name, each in found
                if not (each.request or each.is_doubtful) and each.bounds != Examined().bounds
            ],
            "bags stored as they are, and smaller if encoded one by one": [
                name for name in listing.files if has_suffix(name, BAG_SUFFIXES)
            ],
            "links kept as links": [name for name, entry in listing.entries.items() if entry.kind == LINK],
        }
        own = [type(title)(f"{title}: {some_of(names)}") for title, names in lists.items() if names]
        return [*self._own_notes, *tallied(self._clouds_notes), *own, *self._plan.notes, *listing.notes]


def _packed(at: int, data: bytes, checksum: int) -> tuple[int, MemberPiece]:
    return at, stored_piece(data, checksum) if data else MemberPiece(b"")


def _examined(candidate: Candidate, has_names: bool) -> tuple[Examined, list[str]]:
    """With its fields."""
    found, source = examine(candidate, has_names)
    return found, list(source.template.fields) if source else []

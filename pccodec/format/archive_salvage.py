"""What can still be read of a damaged archive, in either layout."""

from contextlib import suppress
from dataclasses import replace

from pccodec.errors import CorruptStreamError, InputError, PccodecError, UnsupportedError
from pccodec.format.archive import ArchiveFile, open_envelope
from pccodec.format.blocks import Block
from pccodec.format.catalogue import Catalogue, groups_of
from pccodec.format.envelope import SEGMENTED_FROM, ReadAt
from pccodec.format.header import Header
from pccodec.format.kinds import MEMBERS, OtherKindError
from pccodec.format.members import (
    CLOUD,
    CONTENTS,
    CONTINUED,
    FOLLOWS,
    MALFORMED,
    PIECE,
    POOL,
    Member,
    MemberFile,
    MembersHead,
    described,
    listed_members,
    read_head,
)
from pccodec.format.mending import Mender
from pccodec.format.segments import Segment, found_segments, last_segment

_LONGEST_DESCRIPTION = 1 << 16


def found_members(file: Mender, start: int) -> tuple[list[Member], list[str]]:
    """Those that are whole and need no other that is not, and what is lost."""
    runs: list[tuple[list[Segment], bool]] = []
    contents, gaps, end = None, [], start
    for segment, is_whole in found_segments(file, start):
        is_next, end = segment.start == end, segment.end
        gaps += [segment.start] * (not is_next)
        if segment.label.kind == CONTENTS:
            contents = segment if is_whole else None
        elif segment.label.kind == PIECE and is_next and runs and runs[-1][0][-1].label.track & CONTINUED:
            runs[-1] = [*runs[-1][0], segment], runs[-1][1] and is_whole
        elif segment.label.kind >= CLOUD:
            runs.append(([segment], is_whole))
    members: list[Member] = []
    lost: list[str] = []
    for segments, is_whole in runs:
        name = f"a file at byte {segments[0].start:,}"
        with suppress(*MALFORMED, PccodecError):
            first = file.read_at(
                segments[0].end - 4 - (size := segments[0].label.size), min(size, _LONGEST_DESCRIPTION)
            )
            member = described(segments, first.partition(b"\n")[0])
            name, before = _called(member), members[-1].segments[-1].end if members else 0
            is_alone = not member.flags & FOLLOWS or before == segments[0].start
            # A pool's blocks have checksums of their own.
            if (is_whole or member.kind == POOL) and is_alone and not segments[-1].label.track & CONTINUED:
                members.append(member)
                continue
        lost.append(name)
    members = list({member.description: member for member in members}.values())  # a copy may have started anew
    listed = None
    with suppress(CorruptStreamError):
        listed = contents and listed_members(file.read_at, None, contents)
    if listed is not None:
        kept = {member.description for member in members}
        return members, [_called(member) for member in listed if member.description not in kept]
    lost += [f"whatever ended at byte {gap:,}" for gap in gaps]
    return members, [*lost, f"its index, and anything after {_called(members[-1]) if members else 'its head'}"]


def _called(member: Member) -> str:
    if member.kind == POOL:
        return "its clouds"
    return member.name if isinstance(member.name, str) else f"cloud {member.name}"


def salvaged_archive(read_at: ReadAt, size: int) -> ArchiveFile | MemberFile | None:
    """None if it is no archive, or nothing of it can be found."""
    file = Mender(read_at, size)
    if not file.mend_head() and 4 < size < 2 * SEGMENTED_FROM:
        file.mend(0, size - 4)  # a compact file has one checksum
    try:
        return _SalvagedBlocks(file)
    except InputError as error:
        if not (isinstance(error, OtherKindError) and error.kind == MEMBERS):
            return None
        (head, start), lost = read_head(file.read_at, size), []
    except (CorruptStreamError, UnsupportedError):
        head, start, lost = MembersHead(Header()), 0, ["its head"]  # which no member needs
    members, missing = found_members(file, start)
    if not (members or start):
        return None
    width = len(str(max((x.name for x in members if isinstance(x.name, int)), default=0)))
    # A cloud with no name keeps its number, whichever others are lost.
    members = [x._replace(name=f"{x.name:0{width}}") if x.kind == CLOUD and type(x.name) is int else x for x in members]
    salvaged = MemberFile(head._replace(has_names=True), members, file.read_at, size)
    try:
        last_segment(file.read_at, start, size, CONTENTS)
    except CorruptStreamError:
        missing = missing or ["its last bytes, which held no file"]
    salvaged.damage = _said(file, lost + missing)
    for pool in (salvaged.window(member) for member in members if member.kind == POOL):
        try:
            salvaged.pool = _SalvagedBlocks(Mender(pool, pool.size))
        except CorruptStreamError:
            salvaged.pool, salvaged.damage = None, [*salvaged.damage, "lost: its clouds"]
    return salvaged


def _said(file: Mender, lost: list[str]) -> list[str]:
    return [f"lost: {', '.join(lost)}"] * bool(lost) + file.notes


class _SalvagedBlocks(ArchiveFile):
    """It does without what all its clouds share. A damaged block or segment is refused when it is read, as ever."""

    def __init__(self, file: Mender) -> None:
        super().__init__(open_envelope(file.read_at, file.size))
        for span in self.opened.spans if self.opened.segmented else ():
            file.mend(*span)
        self._lost: list[str] = []
        self._missing: set[str] = set()
        no_metadata = self.head.shared._replace(metadata=bytes(self.header.metadata_bytes))
        self._instead("shared", no_metadata, "the metadata that its clouds share")
        self._instead("names", None, "the clouds' names")
        self._instead("bounds", [], "its bounds, which only a box needs")
        self._instead("catalogue", Catalogue(), "the list of its other files, and so all of them")
        if "catalogue" in self._missing:
            self.catalogue = Catalogue(groups=self._groups())
        try:
            self.opened.check_length()
        except CorruptStreamError:
            self._lost.append("its end")
        self.damage = _said(file, self._lost)

    def _instead(self, name: str, substitute: object, loss: str) -> None:
        try:
            getattr(self, name)
        except CorruptStreamError:
            setattr(self, name, substitute)
            self._lost.append(loss)
            self._missing.add(name)

    def _groups(self) -> tuple[range, ...]:
        followers = []
        for number in range(len(self.head.counts)):
            with suppress(CorruptStreamError):
                clouds = enumerate(super().block(number).clouds, sum(self.head.counts[:number]))
                followers += [at for at, cloud in clouds if cloud.header.follows and at]
        return groups_of(followers)

    def block(self, number: int) -> Block:
        clouds, latents = super().block(number)
        if "shared" in self._missing:
            clouds = [replace(x, metadata=b"") if x.metadata == self.shared.metadata else x for x in clouds]
        if "catalogue" in self._missing:  # a cloud with no tiles may stand for a stored file, and so must not decode
            clouds = [x if x.tiles else replace(x, header=replace(x.header, follows=True)) for x in clouds]
        return Block(clouds, latents)

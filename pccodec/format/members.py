"""An archive whose members each describe and check themselves, so that damage to one costs no other.

It is written in one pass, as labelled segments. formats/archive.md has every bit.
"""

import binascii
import json
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, NamedTuple

from pccodec.errors import CorruptStreamError, InputError
from pccodec.format.archive import ArchiveFile
from pccodec.format.bits import Bits, require, require_known
from pccodec.format.bounds import EVERYWHERE, Bounds
from pccodec.format.catalogue import Catalogue, StoredCloud, StoredFile, below, groups_of, pack_listing, unpack_listing
from pccodec.format.entries import FILE, FOLDER, LINK, PERMISSIONS, FolderEntry
from pccodec.format.envelope import ReadAt, seal_head, unseal
from pccodec.format.file import open_vpc
from pccodec.format.header import Header
from pccodec.format.kinds import MEMBERS, code_kind
from pccodec.format.names import numbered
from pccodec.format.segments import NO_TIME, Label, Segment, SegmentWriter, labelled, last_segment, packed_labels
from pccodec.format.sources import ByteSource, local_source
from pccodec.format.stored import SEGMENT_BYTES, compress, decompress
from pccodec.format.versions import code_header

# The kinds of segment. Each of the first five starts a member.
CLOUD, STORED, SUBFOLDER, SYMLINK, POOL, PIECE, CONTENTS = range(16, 23)
_ENTRY_KINDS = {SUBFOLDER: FOLDER, SYMLINK: LINK}
# Flags, above the permissions in a label's track.
EXACT, ASCII, FOLLOWS, REPLACES, CONTINUED = (1 << bit for bit in range(9, 14))
LONGEST_PIECE = 1 << 30  # of a cloud or a pool
# Stored bytes are each one higher, so that salvage never takes the labels of a stored archive for this one's own.
_RAISED, _LOWERED = (bytes((byte + step) % 256 for byte in range(256)) for step in (1, -1))
_SIZE = struct.Struct(">Q")
MALFORMED = ValueError, TypeError, AttributeError, RecursionError, LookupError, OverflowError, struct.error


class MembersHead(NamedTuple):
    header: Header  # the promise and the weights, with the first cloud's types and fields
    has_names: bool = True
    options: int = 0  # a digest of the encoder's, so that shards are never added to with others

    @property
    def version(self) -> int:
        return self.header.version


def _layout(bits: Bits, head: MembersHead, sizes: Sequence[int], segmented: bool) -> tuple[MembersHead, list[int]]:
    code_kind(bits, head.version, MEMBERS)
    header = code_header(bits, head.header, with_bounds=False)
    require(segmented and not (header.tiles or header.metadata_bytes), "an archive's head describes a cloud")
    return MembersHead(header, bits.flag(head.has_names), bits.fixed(32, head.options)), [0]


def read_head(read_at: ReadAt, size: int) -> tuple[MembersHead, int]:
    """With where the segments start."""
    opened = unseal(_layout, lambda version: MembersHead(Header(version=version)), read_at, size)
    return opened.head, opened.spans[0].start


class MemberPiece(NamedTuple):
    data: bytes
    amount: int = 0  # a cloud's points, or the bytes that it unpacks to
    checksum: int = 0  # the CRC-32 of the original file, up to here


def stored_piece(data: bytes, checksum: int) -> MemberPiece:
    return MemberPiece(compress(data).translate(_RAISED), len(data), checksum)


def coded_pieces(data: bytes, points: int, checksum: int = 0) -> list[MemberPiece]:
    starts = range(0, len(data), LONGEST_PIECE)
    return [MemberPiece(data[start : start + LONGEST_PIECE], 0 if start else points, checksum) for start in starts]


class Member(NamedTuple):
    kind: int
    name: str | int  # the place of a cloud that has no name
    entry: FolderEntry = FolderEntry()
    flags: int = 0
    points: int | None = None  # of a stored file that is among the clouds
    columns: Sequence[str] = ()  # that such a file is read with
    bounds: Bounds = EVERYWHERE  # only the contents give them
    segments: Sequence[Segment] = ()
    description: bytes = b""  # the line that its first segment starts with

    @property
    def amount(self) -> int:
        return sum(segment.label.amount for segment in self.segments)

    @property
    def cloud_points(self) -> int:
        return self.amount if self.kind == CLOUD else self.points or 0

    @property
    def checksum(self) -> int:
        return self.segments[-1].label.number

    @property
    def size(self) -> int:
        return self.segments[-1].end - self.segments[0].start

    @property
    def is_listed(self) -> bool:
        """Whether a folder had it under this name. A cloud from elsewhere may be restored under a longer one."""
        return isinstance(self.name, str) and (self.kind != CLOUD or self.entry.time is not None)

    @property
    def is_cloud(self) -> bool:
        return self.kind == CLOUD or self.points is not None


def _description(member: Member) -> bytes:
    more = {"link": member.entry.link or None, "points": member.points, "columns": member.columns or None}
    more = {key: value for key, value in more.items() if value is not None}
    return json.dumps([member.name, more] if more else [member.name], separators=(",", ":")).encode()


def described(segments: Sequence[Segment], description: bytes) -> Member:
    """Raises `ValueError` and its like if they are not a member's."""
    kind, track, _, _, time, _ = segments[0].label
    require_known(CLOUD <= kind < PIECE and track < 2 * CONTINUED, "a kind of member")
    stated: list[Any] = json.loads(description)
    name, more = stated[0], stated[1] if len(stated) > 1 else {}
    link, points = more.get("link", ""), more.get("points")
    if type(name) is not str and (type(name) is not int or kind not in (CLOUD, POOL)):
        raise ValueError("a member has no name")
    if (kind == SYMLINK) != bool(link.encode(errors="surrogateescape")) or "\0" in link:
        raise ValueError("a link has no valid target")
    if kind == STORED and any(segment.label.amount > SEGMENT_BYTES for segment in segments):
        raise ValueError("a piece of a stored file is too long")
    entry = FolderEntry(_ENTRY_KINDS.get(kind, FILE), track & PERMISSIONS, None if time == NO_TIME else time, link)
    points = below(1 << 63, points) if kind == STORED and points is not None else None
    columns = tuple(map(str, more.get("columns", ())))
    return Member(kind, name, entry, track & ~PERMISSIONS, points, columns, EVERYWHERE, segments, description)


class MemberWriter:
    def __init__(self, write: Callable[[bytes], object], head: MembersHead, written: Sequence[Member] = ()) -> None:
        """It goes on after the head and any members that are `written` already."""
        start = seal_head(_layout, head)
        self._segments = SegmentWriter(write, written[-1].segments[-1].end if written else len(start))
        self._segments.labels += packed_labels(segment.label for each in written for segment in each.segments)
        self._descriptions = [member.description for member in written]
        self._bounds: list[list[float]] = []
        if not written:
            write(start)

    @property
    def position(self) -> int:
        return self._segments.position

    def add(self, member: Member, pieces: Iterable[MemberPiece]) -> None:
        description, (_, mode, time, _) = _description(member), member.entry
        label = Label(member.kind, mode | member.flags, time=NO_TIME if time is None else _clamped(time))
        first = description + b"\n"
        pieces = iter(pieces)
        for piece, after in pairwise(chain([next(pieces, MemberPiece(b""))], pieces, [None])):
            assert piece is not None
            own = label._replace(
                track=label.track | CONTINUED * bool(after), number=piece.checksum, amount=piece.amount
            )
            self._segments.add(own, first + piece.data)
            label, first = Label(PIECE), b""
        if member.bounds != EVERYWHERE and member.bounds[0] <= member.bounds[1]:
            self._bounds.append([len(self._descriptions), *member.bounds[0], *member.bounds[1]])
        self._descriptions.append(description)

    def finish(self) -> None:
        labels, bounds = self._segments.labels, json.dumps(self._bounds, separators=(",", ":")).encode()
        text = b"\n".join([bounds, *self._descriptions])
        self._segments.end_with(Label(CONTENTS), pack_listing(_SIZE.pack(len(labels)) + labels + text))


def _clamped(time: int) -> int:
    return max(NO_TIME + 1, min(time, -NO_TIME - 1))


def listed_members(read_at: ReadAt, start: int | None, contents: Segment) -> list[Member]:
    """With no `start`, where they lie is not known."""
    data = unpack_listing(contents.payload(read_at), "the archive's contents")
    try:
        end = _SIZE.size + _SIZE.unpack_from(data)[0]
        runs: list[list[Segment]] = []
        for segment in labelled(data[_SIZE.size : end], start or 0):
            if (segment.label.kind == PIECE) != bool(runs and runs[-1][-1].label.track & CONTINUED):
                raise ValueError("a member's pieces do not follow it")
            runs[-1].append(segment) if segment.label.kind == PIECE else runs.append([segment])
        reached = runs[-1][-1].end if runs else start
        if (runs and runs[-1][-1].label.track & CONTINUED) or (start is not None and reached != contents.start):
            raise ValueError("they do not describe the file")
        bounds, *descriptions = data[end:].split(b"\n")
        members = [described(*pair) for pair in zip(runs, descriptions, strict=True)]
        for at, *corners in json.loads(bounds):
            x0, y0, z0, x1, y1, z1 = map(float, corners)
            members[below(len(members), at)] = members[at]._replace(bounds=((x0, y0, z0), (x1, y1, z1)))
    except MALFORMED as error:
        raise CorruptStreamError(f"the archive's contents are invalid: {error}") from error
    return members


class _Subrange(ByteSource):
    def __init__(self, read_at: ReadAt, start: int, size: int) -> None:
        self._read_at, self._start, self.size = read_at, start, size

    def _read(self, start: int, length: int) -> bytes:
        return self._read_at(self._start + start, length)


class MemberFile:
    """An open archive of members. Their bytes are read, and checked, only when asked for."""

    damage: Sequence[str] = ()  # what salvage found

    def __init__(self, head: MembersHead, members: Sequence[Member], read_at: ReadAt, size: int) -> None:
        self.head, self.header, self.members, self.read_at, self.size = head, head.header, members, read_at, size
        self.clouds = [member for member in members if member.is_cloud]
        try:
            numbered(member.name for member in members if isinstance(member.name, str))
            self.names = numbered(x.name for x in self.clouds) if head.has_names else None  # type: ignore[misc]
        except InputError as error:
            raise CorruptStreamError(f"the archive's names are invalid: {error}") from error
        require(sum(member.kind == POOL for member in members) <= (not self.clouds), "a pool lacks some clouds")

    @classmethod
    def read_by(cls, read_at: ReadAt, size: int) -> "MemberFile":
        head, start = read_head(read_at, size)
        return cls(head, listed_members(read_at, start, last_segment(read_at, start, size, CONTENTS)), read_at, size)

    def __len__(self) -> int:
        return len(self.clouds)

    @cached_property
    def points(self) -> int:
        return sum(member.cloud_points for member in self.clouds)

    @property
    def bounds(self) -> list[Bounds]:
        return [member.bounds for member in self.clouds]

    @cached_property
    def pool(self) -> ArchiveFile | None:
        """Clouds too small for a label each, as an archive of blocks."""
        windows = (self.window(member) for member in self.members if member.kind == POOL)
        return next((ArchiveFile.read_by(window, window.size) for window in windows), None)

    @property
    def metadata(self) -> bytes:
        """Of its first coded cloud."""
        return next((open_vpc(self.window(x)).metadata() for x in self.clouds if x.kind == CLOUD), b"")

    @cached_property
    def catalogue(self) -> Catalogue:
        """A stored file's `start` is its place among the members."""
        clouds = list(enumerate(self.clouds))
        followers = [at for at, member in clouds if member.flags & FOLLOWS]
        for at in followers:
            require(at and self.clouds[at - 1].kind == self.clouds[at].kind == CLOUD, "a frame follows no other")
        return Catalogue(
            {str(x.name): StoredFile(at, x.amount) for at, x in enumerate(self.members) if x.kind == STORED},
            {str(x.name): x.entry for x in self.members if x.is_listed},
            {at: StoredCloud(str(x.name), x.points, x.columns) for at, x in clouds if x.points is not None},
            {at: member.checksum for at, member in clouds if member.flags & EXACT},
            frozenset(at for at, member in clouds if member.flags & ASCII),
            groups_of(followers),
        )

    @property
    def part_sizes(self) -> dict[str, int]:
        clouds = sum(member.size for member in self.members if member.kind in (CLOUD, POOL))
        files = sum(member.size for member in self.members) - clouds
        start = self.members[0].segments[0].start if self.members else self.size
        return {"header": start, "clouds": clouds, "files": files, "index": self.size - start - clouds - files}

    def payloads(self, member: Member) -> Iterator[bytes]:
        first = member.description + b"\n"
        for segment in member.segments:
            payload = segment.payload(self.read_at)
            require(payload.startswith(first), "a member is not the one that the contents describe")
            yield payload[len(first) :]
            first = b""

    def body(self, member: Member) -> bytes:
        return b"".join(self.payloads(member))

    def window(self, member: Member) -> ByteSource:
        """A cloud's or a pool's file, to be read in parts. They have checksums of their own."""
        if len(member.segments) > 1:
            return local_source(self.body(member))
        end = member.segments[0].end - 4
        start = end - member.segments[0].label.size + len(member.description) + 1
        return _Subrange(self.read_at, start, max(min(end, self.size) - start, 0))

    def stored_pieces(self, member: Member) -> Iterator[bytes]:
        checksum = 0
        for (label, _), packed in zip(member.segments, self.payloads(member)):
            data = decompress(packed.translate(_LOWERED), label.amount, "a stored file") if packed else b""
            if (len(data), checksum := binascii.crc32(data, checksum)) != (label.amount, label.number):
                raise CorruptStreamError("a stored file fails its checksum")
            yield data

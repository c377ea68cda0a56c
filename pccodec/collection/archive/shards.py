"""A folder as several archives of a given size. Run again, it codes only what they lack."""

import binascii
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from pccodec.collection.archive.planning import ArchiveOptions, ArchivePlan, plan_files
from pccodec.collection.archive.writing import Archiving, NewMember, WrittenArchive
from pccodec.collection.folders import Listing, list_inputs
from pccodec.collection.same_bytes import checksum_of
from pccodec.collection.targets import make_folder
from pccodec.errors import CorruptStreamError, InputError, naming
from pccodec.format import members
from pccodec.format.archive_salvage import found_members
from pccodec.format.entries import FILE
from pccodec.format.file import open_vpc, reader_of
from pccodec.format.members import Member, MemberFile, MembersHead, MemberWriter, read_head
from pccodec.format.mending import Mender
from pccodec.format.origin import UNFINISHED, gaps_among, shard_name, shards_in
from pccodec.format.wording import plural
from pccodec.io.atomic import replacing
from pccodec.work.tasks import PathLike, Work

_LABEL_BYTES = 320  # more than a member's label, description and bounds take, twice over, but for its name
_Held = dict[str | int, tuple[MemberFile, Member, int]]  # with the time at which its shard was finished


def bytes_in(size: object) -> int:
    """Of a number, or of text such as "1G" or "1.5 GiB", whose units are powers of 1,024."""
    parsed = re.fullmatch(r"(\d+\.?\d*(?:e\+?\d\d?)?) ?(?:([kmgt])i?)?b?", str(size).lower())
    if not parsed or float(parsed[1]) * (unit := 1024 ** " kmgt".index(parsed[2] or " ")) < 1:
        raise InputError(f"`shard_size` must be a number of bytes, such as 500M or 1G, not {size!r}")
    return int(float(parsed[1]) * unit)


def write_shards(
    sources: Sequence[PathLike], folder: Path, options: ArchiveOptions, afresh: bool, work: Work
) -> WrittenArchive:
    """`afresh` removes the shards that are there."""
    if not options.names:
        raise InputError("shards need their clouds' names; choose one of `shard_size` and `names=False`")
    if any(Path(source).resolve() == folder.resolve() for source in sources):
        raise InputError(f"{folder}: the shards need a folder of their own")
    asked = replace(options.request, lossless=False), options.columns, list(options.clouds), work.networks.fingerprint
    digest = binascii.crc32(repr(asked).encode(errors="replace")) or 1  # 0 is an archive that is no shard
    plan = plan_files(list_inputs(sources, options.exclude, folder, keep_links=True), options, work)
    make_folder(folder)
    try:
        with _alone_in(folder):
            for path in [*shards_in(folder), *shards_in(folder, UNFINISHED)] if afresh else ():
                path.unlink()
            for path in shards_in(folder, UNFINISHED):
                _finish_interrupted(path)
            held, before = _held_by(shards_in(folder), digest), len(shards_in(folder))
            archiving = Archiving(missing := _missing(plan, held), work, is_sharded=True)
            size = _write(archiving, missing.listing, held, folder, digest, options.shard_size or 0)
            new = len(shards_in(folder)) - before
            _fill_gaps(folder, archiving.head(None)._replace(options=digest))
    except OSError as error:
        raise InputError(f"{error.filename or folder}: cannot write: {error.strerror}") from error
    old = len(plan.listing.files) - len(missing.listing.files)
    notes = [plural(new, "new shard") + f" of {archiving.summary}" * bool(missing.listing.files)]
    notes += [f"{plural(old, 'file')} skipped, already done"] * bool(old)
    return WrittenArchive(archiving.points, size, [*notes, *archiving.notes])


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """A second run would take the first one's unfinished shard for an interrupted one."""
    if os.name != "posix":
        yield
        return
    import fcntl

    handle = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"{folder}: another process is writing shards there") from None
        except OSError:  # not every file system has locks
            pass
        yield
    finally:
        os.close(handle)


def _finish_interrupted(path: Path) -> None:
    """It keeps the members that are whole, up to the first that is not."""
    whole: list[Member] = []
    with suppress(CorruptStreamError):
        file = Mender(*reader_of(path))
        head, end = read_head(file.read_at, file.size)
        found = found_members(file, end)[0]
        for member in found:
            if member.segments[0].start != end or member.segments[-1].end > min(file.flips, default=file.size):
                break
            whole.append(member)
            end = member.segments[-1].end
    if not whole:
        return path.unlink()
    status = path.stat()
    with path.open("r+b") as shard:
        shard.truncate(shard.seek(end))
        _finish(MemberWriter(shard.write, head, whole), shard)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))  # files may have changed since the interruption
    path.replace(path.with_suffix(""))
    return None


def _finish(writer: MemberWriter, shard: BinaryIO) -> None:
    writer.finish()
    shard.flush()
    os.fsync(shard.fileno())  # or after a power cut, a shard's name could promise bytes that were never written


def _fill_gaps(folder: Path, head: MembersHead) -> None:
    """With empty shards, since what the lost ones held has been coded again, and a gap would say that it has not."""
    for number in gaps_among(path.name for path in shards_in(folder)):
        with replacing(folder / shard_name(number), overwrite=False) as shard:
            MemberWriter(shard.write, head).finish()


def _held_by(shards: Iterable[Path], digest: int) -> _Held:
    held: _Held = {}
    for path in shards:
        with naming(path):
            file = MemberFile.read_by(*reader_of(path))
            if file.head.options != digest:
                raise InputError("it was made with other options; use those, another folder, or -f to start again")
        finished = path.stat().st_mtime_ns
        held |= {member.name: (file, member, finished) for member in file.members}
    return held


def _missing(plan: ArchivePlan, held: _Held) -> ArchivePlan:
    """A file that was touched since its shard was written is coded again, unless a checksum shows it to be the same."""
    listing = plan.listing
    in_order = {each.name for each in plan.candidates if plan.options.request.any_order and not each.request.any_order}

    def is_done(name: str) -> bool:
        if name not in held:
            return False
        (file, member, finished), entry = held[name], listing.entries[name]
        if name in in_order and member.kind == members.CLOUD and not open_vpc(file.window(member)).header.ordered:
            return False  # its labels came later
        is_exact = member.kind == members.STORED or member.flags & members.EXACT
        if member.entry._replace(time=entry.time) != entry:
            return False
        if entry.kind != FILE:
            return True
        # A file can be given its old time again, as by tar, but its status then says when that was done.
        is_untouched = member.entry.time == entry.time and Path(listing.files[name]).stat().st_ctime_ns < finished
        return is_untouched or bool(is_exact and checksum_of(listing.files[name]) == member.checksum)

    entries = {name: entry for name, entry in listing.entries.items() if not is_done(name)}
    files = {name: path for name, path in listing.files.items() if name in entries}
    candidates = [each for each in plan.candidates if each.name in files]
    return replace(plan, candidates=candidates, listing=replace(listing, files=files, entries=entries))


def _write(archiving: Archiving, listing: Listing, held: _Held, folder: Path, digest: int, most: int) -> int:
    """Returns the bytes written. Only a shard with one file, or one group of frames, has more than `most`."""

    def bytes_of(group: Sequence[NewMember]) -> int:
        own = (
            x.file.size if x.file else Path(listing.files.get(str(x.member.name), os.devnull)).stat().st_size
            for x in group
        )
        return sum(own) + labels_of(group)

    def labels_of(group: Sequence[NewMember]) -> int:
        return sum(_LABEL_BYTES + 2 * len(ascii((x.member.name, x.member.entry.link))) for x in group)

    groups, total = _groups(archiving.members()), 0
    number = max((int(path.stem.partition("-")[2]) + 1 for path in shards_in(folder)), default=0)
    group = next(groups, None)
    while group:
        path = folder / (shard_name(number) + UNFINISHED)
        with path.open("xb") as shard:
            writer, contents = MemberWriter(shard.write, archiving.head(group[0])._replace(options=digest)), 0
            while group and (not contents or writer.position + contents + bytes_of(group) <= most):
                for member, pieces, _ in group:
                    writer.add(member._replace(flags=member.flags | members.REPLACES * (member.name in held)), pieces)
                shard.flush()
                contents, group = contents + labels_of(group) // 2, next(groups, None)
            _finish(writer, shard)
        path.replace(path.with_suffix(""))
        number, total = number + 1, total + writer.position
    return total


def _groups(given: Iterable[NewMember]) -> Iterator[list[NewMember]]:
    """A key frame with those that follow it, and every other member alone."""
    group: list[NewMember] = []
    for each in given:
        if group and not each.member.flags & members.FOLLOWS:
            yield group
            group = []
        group.append(each)
        if each.file is None:  # whose pieces must be taken before the next member is
            yield group
            group = []
    yield from [group] * bool(group)

"""What is left of a damaged recording."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby

from pccodec.errors import CorruptStreamError, InputError, UnsupportedError
from pccodec.format.envelope import Opened, ReadAt, Span
from pccodec.format.frame import read_frame
from pccodec.format.header import Header
from pccodec.format.mending import Mender
from pccodec.format.pages import Page
from pccodec.format.recording import Damage, RecordingFile, RecordingHead, open_head
from pccodec.format.segments import FRAME, INDEX, KEY_FRAME, PAGES, RECORDS, SUMMARY, Label, Segment, found_segments
from pccodec.format.versions import VERSIONS
from pccodec.format.wording import some_of

_MOST_NAMED = 8


def salvaged_recording(read_at: ReadAt, size: int) -> RecordingFile | None:
    """With its `damage`, if it has any. None if it is some other kind of file."""
    file, opened = Mender(read_at, size), None
    with suppress(CorruptStreamError, UnsupportedError):  # a damaged version looks like a newer one
        try:
            (whole := RecordingFile.read_by(read_at, size)).check()
        except InputError:
            return None
        return whole
    if file.mend_head():
        try:
            opened = open_head(file.read_at, size)
        except InputError:
            return None
    found = list(found_segments(file, start := opened.spans[0].start if opened else 0))
    if any(segment.label.kind > PAGES for segment, _ in found) or not (opened or found):
        return None
    intact, lost, gaps = _sorted_out(found, start, file.read_at)
    is_ended = any(x.label.kind in (SUMMARY, INDEX) for x, _ in found)
    gaps += [] if is_ended else [Span(end := found[-1][0].end if found else start, max(size - end, 0))]
    opened = opened or Opened(_likely_head(file.read_at, intact), [Span(0, 0)], size, True, file.read_at)
    notes = file.notes + ([] if opened.head.bag else _lost_frames(intact, lost, is_ended))
    notes += [f"bytes {x.start:,} to {x.start + x.size:,} are unreadable" for x in gaps[:_MOST_NAMED] if x.size]
    notes += ["its end is cut off"] * (not is_ended)
    notes += [] if lost or gaps else ["nothing is lost" if file.flips else "only its index is lost"]
    notes = notes or ["some of its segments are broken"]  # though they may have held only what it says twice
    return RecordingFile(opened, [Page(lambda: intact)], Damage(notes, lost, [gap.start for gap in gaps]))


def _sorted_out(
    found: list[tuple[Segment, bool]], end: int, read_at: ReadAt
) -> tuple[list[Segment], list[Segment], list[Span]]:
    """Those that can be decoded, those that cannot, and the gaps between them. A frame needs the one before it."""
    intact, lost, gaps = list[Segment](), list[Segment](), list[Span]()
    going: set[int] = set()  # the tracks whose latest frame is intact
    first_seen: dict[tuple[Label, bytes], int] = {}  # how many gaps lay before each, by its label and checksum
    for segment, is_whole in found:
        kind, track, *_ = segment.label
        if segment.start != end:
            gaps.append(Span(min(end, segment.start), max(segment.start - end, 0)))
            going.clear()
        if kind in (INDEX, PAGES):
            break
        if kind in (KEY_FRAME, FRAME):
            is_whole = is_whole and (kind == KEY_FRAME or track in going)
            going.add(track) if is_whole else going.discard(track)
        if not is_whole:
            lost.append(segment)
        elif first_seen.setdefault((segment.label, read_at(segment.end - 4, 4)), len(gaps)) == len(gaps):
            intact.append(segment)  # and not again, where a copy of the file broke off and started anew
        end = segment.end
    return intact, lost, gaps


def _likely_head(read_at: ReadAt, segments: list[Segment]) -> RecordingHead:
    """It promises nothing. The version is the newest in which a frame can be read."""
    kinds, versions = {label.kind for label, _ in segments}, sorted(VERSIONS, reverse=True)
    key = next((x for x in segments if x.label.kind == KEY_FRAME), None)

    def readable() -> Iterator[int]:
        for version in versions if key else ():
            with suppress(CorruptStreamError, UnsupportedError, InputError):
                read_frame(key.payload(read_at) if key else b"", version, None)
                yield version

    return RecordingHead(Header(version=next(readable(), versions[0])), "mcap" * (max(kinds, default=0) >= RECORDS))


def _lost_frames(intact: list[Segment], lost: list[Segment], is_ended: bool) -> list[str]:
    """Of a Recorder's file, whose segments are all frames, in turn."""
    kept = sorted(label.number for label, _ in intact)
    last = max((label.number for label, _ in [*intact, *lost]), default=-1)
    runs = [(a + 1, b - 1) for a, b in zip([-1, *kept], [*kept, last + 1]) if b > a + 1]
    named = [" to ".join(f"{number:,}" for number, _ in groupby(run)) for run in runs]
    named = [some_of(named)] * bool(named) + [f"any from {last + 1:,} on"] * (not is_ended)
    return [f"frames lost: {', '.join(named)}"] * bool(named)

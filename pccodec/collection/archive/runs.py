"""A sensor's consecutive frames among an archive's clouds. They are coded in groups, as a stream's are."""

from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from pccodec.collection.archive.planning import Member
from pccodec.collection.batch.inputs import Input
from pccodec.collection.folders import has_suffix
from pccodec.collection.recording.frames import Past, encode_after
from pccodec.encoder.encoding import Encoded, Request
from pccodec.errors import naming
from pccodec.format.findings import Finding, Found, is_sensors_frame
from pccodec.format.header import TILE_POINTS
from pccodec.work.tasks import Work

_FEWEST_POINTS = 1000
_SIZE_RATIO = 1.5  # that one sensor's consecutive frames stay within
_SURVEYS = (".las", ".laz", ".e57")


def likely_groups(members: Sequence[Member], key_every: int) -> Iterator[list[Member]]:
    """Those that are coded, in order. Neighbours that look like frames, by their names and sizes, come together."""
    group: list[Member] = []
    for member in members:
        if group and not (len(group) < key_every and _may_follow(member, group[-1])):
            yield group
            group = []
        group += [member] * (not member.found.must_be_stored)
    yield from [group] * bool(group)


def _may_follow(member: Member, before: Member) -> bool:
    fewer, more = sorted(each.found.points or each.input.likely_points for each in (member, before))
    kinds = {(PurePosixPath(str(x.name)).parent, PurePosixPath(str(x.name)).suffix) for x in (member, before)}
    is_alike = len(kinds) == 1 and member.request == before.request and not member.found.must_be_stored
    is_frame_sized = fewer >= _FEWEST_POINTS and more <= min(_SIZE_RATIO * fewer, TILE_POINTS)
    return is_alike and is_frame_sized and not has_suffix(str(member.name), _SURVEYS)


def encode_group(inputs: Sequence[Input], request: Request, work: Work) -> list[Encoded]:
    """Each alone, unless the first is in a scanner's order. Other clouds gain too little to be slower to fetch."""
    coded: list[Encoded] = []
    past: Past | None = None
    for input in inputs if len(inputs) > 1 else ():
        cloud = input.open().read()
        with naming(input.label):
            encoded, past = encode_after(cloud, past, request, work)
        findings = [found for each in encoded.file.tiles for found in each.tile.findings]
        if not coded and (not is_sensors_frame(findings) or request.any_order):
            alone = input.encode_on(request, work)  # which may be an octree
            if (
                not (is_sensors_frame(findings) or Finding(Found.LINES) in findings)
                or alone.file.size < encoded.file.size
            ):
                coded.append(alone)
                break
        coded.append(encoded)
    return coded + [input.encode_on(request, work) for input in inputs[len(coded) :]]
